"""The docstrings, from which the reference is made, are whole, and their examples run."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import griffe
import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver

from teamgraph.models import OpenAIChat

ROOT = Path(__file__).parent.parent
MAIN_NAMES = [
    *("Agent", "Team", "Thread", "Thread.fork", "Thread.steps", "Team.run", "Team.stream"),
    *("Team.resume", "Team.cancel", "Team.compile", "Team.draw", "Team.replay", "Team.thread"),
    *("tool", "RunContext", "Requirement", "Limits", "Rules", "Stop", "Hooks", "Member", "File"),
    *("Coordinate", "Route", "Broadcast", "Tasks", "Pipeline", "Swarm", "OpenTable", "Map"),
    *("Branch", "Loop", "Toolbox", "Knowledge", "evaluate", "load_team", "Checkpointer"),
    *("testing.ScriptedModel", "testing.AutoModel", "web.create_app", "workers.Worker"),
]
# The filters of mkdocs.yml go by a name's last part, which these share with public members.
ENGINE_ONLY = {
    *("Agent.output", "Team.starters", "Thread.store", "Skills.tools", "Decision.read"),
    *("Stop.kind", "Stop.value", "Stop.reason", "StoredFile.at", "models.LangChainModel.id"),
}
NOT_BUILT_BY_USERS = {"Tool", "Stop", "recall.memory.Memories", "recall.memory.Fact"}


def examples():
    for path in sorted(ROOT.glob("teamgraph/**/*.py")):
        if ">>> " in path.read_text("utf-8"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            found = doctest.DocTestFinder().find(importlib.import_module(name))
            yield from (docstring for docstring in found if docstring.examples)


@pytest.mark.parametrize("docstring", list(examples()), ids=lambda docstring: docstring.name)
def test_an_example_gives_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
    assert not outcome.failed, "".join(report)


@pytest.fixture(scope="module")
def shown():
    """What the reference has a place for: its names, and their members that are not filtered."""
    package = griffe.load("teamgraph", search_paths=[ROOT], docstring_parser="google")
    cells = re.findall(r"^\| `[^|]*", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.M)
    hidden = "|".join(re.findall(r'- "!(.*)"', (ROOT / "mkdocs.yml").read_text("utf-8")))
    found = {name: package[name] for name in re.findall(r"`([\w.]+)`", "".join(cells))}
    events = found.pop("state.events").classes.values()
    found |= {event.name: event for event in events if not event.is_alias}
    for name, owner in list(found.items()):
        if owner.is_class:
            members = owner.all_members.items()
            found |= {f"{name}.{k}": member for k, member in members if not re.match(hidden, k)}
    return {name: thing for name, thing in found.items() if name not in ENGINE_ONLY}


def described(thing):
    """The names in the `Args:` and `Attributes:` of its docstring."""
    sections = thing.docstring.parsed if thing.docstring else ()
    lists = [each.value for each in sections if each.kind.value in ("parameters", "attributes")]
    return {entry.name.lstrip("*") for entries in lists for entry in entries}


def has_docstring(member):
    """Its own or a base's, or for an attribute, a line in its class's."""
    if member.docstring or not member.parent.is_class:
        return bool(member.docstring)
    for kind in (member.parent, *member.parent.mro()):
        inherited = kind.members.get(member.name)
        if member.name in described(kind) or (inherited and inherited.docstring):
            return True
    return False


def is_a_tool(thing):
    """Its docstring is written for models, and every word of it is paid for."""
    return any(each.callable_path == "teamgraph.spec.tool.tool" for each in thing.decorators)


def is_described_elsewhere(name):
    """LangGraph describes what every saver has, and `OpenAIChat` the settings of its sibling."""
    owner, _, member = name.rpartition(".")
    if owner == "models.OpenAIResponses":
        return member in inspect.signature(OpenAIChat).parameters
    return owner == "Checkpointer" and hasattr(BaseCheckpointSaver, member)


def test_every_public_name_and_member_has_a_docstring(shown):
    missing = [name for name, thing in shown.items() if not has_docstring(thing)]
    assert [name for name in missing if not is_described_elsewhere(name)] == []


def test_every_argument_is_described(shown):
    missing = []
    for name, thing in shown.items():
        has_arguments = thing.is_function or (thing.is_class and "__init__" in thing.members)
        if not (has_arguments and thing.docstring) or "for async code" in thing.docstring.value:
            continue
        if (
            "Keyword Args:" in thing.docstring.value
            or name in NOT_BUILT_BY_USERS
            or is_a_tool(thing)
        ):
            continue
        for argument in thing.parameters:
            field = f"{name}.{argument.name}"
            is_field = field in shown and has_docstring(shown[field])
            is_private = argument.name in ("self", "cls") or argument.name.startswith("_")
            if not (is_private or is_field or argument.name in described(thing)):
                missing.append(field)
    assert missing == []


def test_no_signature_has_an_internal_class_or_untyped_keywords(shown):
    for name, thing in shown.items():
        function = thing.all_members.get("__init__") if thing.is_class else thing
        if function and function.is_function:
            types = [function.returns, *(argument.annotation for argument in function.parameters)]
            assert "Spec" not in " ".join(map(str, types)), name
            for argument in function.parameters:
                is_keywords = argument.kind is griffe.ParameterKind.var_keyword
                assert not (is_keywords and str(argument.annotation) == "Any"), name


def test_the_main_names_have_an_example(shown):
    assert [name for name in MAIN_NAMES if ">>> " not in shown[name].docstring.value] == []
