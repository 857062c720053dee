"""From a checked document to a team. All that needs trust passes through `Loader._may`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import operator
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput, suggest
from teamgraph.graphs.modes import MODES, mode_of
from teamgraph.library.defaults import lacks_model
from teamgraph.library.document import Document, Key, TeamFileError, dotted
from teamgraph.library.error_location import key_at_fault
from teamgraph.library.imports import import_object
from teamgraph.library.trust import (
    TrustNeeded,
    guarded_against_leaks,
    model_asks,
    runs_command,
    store_without_secrets,
    tool_asks,
)
from teamgraph.library.validation import check
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import resolve_model
from teamgraph.spec.agent import Agent
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.json_schemas import check_schema
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import Mode
from teamgraph.spec.rules import Rules
from teamgraph.spec.stop import Stop
from teamgraph.spec.tool import tool
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.tools import catalogue

MAX_MEMBERS = 1000


class Loader:
    """Builds one team. Each `_read_<key>` method turns that key's value into an argument.

    Once the file has asked for something that it may not have, nothing more is built. The walk
    goes on only to list the rest of what it asks for.
    """

    def __init__(self, document: Document, folder: Path, trust: bool, overrides: Json) -> None:
        known = inspect.signature(Team).parameters
        for option in overrides:
            if option not in known:
                raise DefinitionError(f"There is no option {option!r}. {suggest(option, known)}")
        self.document, self.folder, self.trust = document, folder, trust
        self.overrides = dict(overrides)
        model = self.overrides.pop("model", None)
        self.by_name = model if isinstance(model, Mapping) else None
        self.model = None if isinstance(model, Mapping) else model
        self.asks: list[str] = []
        self.members = 0

    def load(self) -> Team:
        check(self.document)
        if self.model is not None:
            resolve_model(self.model)  # the caller's mistake must not be blamed on a line
        team: Team = self._definition(self.document.data, (), None, self.overrides)
        if self.asks:
            raise TrustNeeded(self.document.name, self.asks)
        team = team if self.trust else guarded_against_leaks(team)
        return team.replace(model=self.by_name) if self.by_name else team

    def _definition(self, data: Json, key: Key, model: Any, overrides: Json) -> Any:
        if "import" in data:
            return self._import(data["import"], (*key, "import"))
        given = {k: v for k, v in data.items() if v is not None and k not in overrides}
        given.pop("$schema", None)
        is_team = "members" in data
        if self.model is not None:
            model = self.model
        elif "model" in given:
            model = self._model(given["model"], (*key, "model"))
        # A nested team's lead needs its model as it is built, before the outer team exists.
        arguments = {"model": model} if is_team or "model" in given else {}
        given.pop("model", None)
        for option, value in given.items():
            at = (*key, option)
            with self._at(at):
                if option in ("lead", "members"):
                    value = self._inside(value, at, model)
                elif read := getattr(self, f"_read_{option}", None):
                    value = read(value, at)
            arguments[option] = value
        arguments |= overrides
        if is_team and model is None and not self.asks and _needs_model_to_be_built(arguments):
            arguments["model"] = DefaultModel()
        return self._construct(Team if is_team else Agent, arguments, data, key)

    def _inside(self, value: Any, key: Key, model: Any) -> Any:
        if isinstance(value, dict):
            return self._definition(value, key, model, {})
        self.members += len(value)
        if self.members > MAX_MEMBERS:
            raise DefinitionError(f"A team file can have at most {MAX_MEMBERS:,} members.")
        return [self._definition(member, at, model, {}) for member, at in _each(value, key)]

    def _construct(self, kind: Callable[..., Any], arguments: Json, data: Json, key: Key) -> Any:
        try:
            return None if self.asks else kind(**arguments)
        except DefinitionError as error:
            fault = key_at_fault(kind, arguments, data, error)
            raise self.document.error((*key, *fault), str(error)) from error

    @contextlib.contextmanager
    def _at(self, key: Key) -> Iterator[None]:
        try:
            yield
        except TeamFileError:
            raise
        except (DefinitionError, InvalidInput) as error:
            raise self.document.error(key, str(error)) from error

    def _may(self, key: Key, *asks: str) -> bool:
        """Whether to go on building, once the file has asked to do these things."""
        line = self.document.lines.get(key)
        place = f"line {line}, {dotted(key)}" if line else dotted(key)
        if not self.trust:
            self.asks += [f"{place}: {ask}" for ask in asks]
        return not self.asks

    def _import(self, reference: str, key: Key) -> Any:
        if not self._may(key, f"import and run the code of {reference!r}"):
            return None
        with self._at(key):
            return import_object(reference, self.folder)

    def _path(self, text: str) -> str:
        if "\0" in text or not text.strip():
            raise DefinitionError(f"{text!r} is not a path.")
        return text if "://" in text else str(self.folder / os.path.expanduser(text))

    def _model(self, value: Any, key: Key) -> Any:
        if isinstance(value, dict) and "import" in value:
            return self._import(value["import"], key)
        if isinstance(value, dict) and "fallback" in value:
            return self._model(value["fallback"], (*key, "fallback"))
        if isinstance(value, list):
            return [self._model(item, at) for item, at in _each(value, key)]
        with self._at(key):
            model = resolve_model(value)
            self._may(key, *model_asks(model))
        return value if isinstance(value, str) else model

    def _read_reasoning(self, value: Any, key: Key) -> Any:
        if isinstance(value, bool) or self.model is not None:
            return bool(value)
        return self._model(value, key)

    def _read_instructions(self, value: Any, key: Key) -> Any:
        return self._import(value["import"], key) if isinstance(value, dict) else value

    def _read_tools(self, value: Any, key: Key) -> Any:
        if isinstance(value, dict) and "import" in value:
            return self._import(value["import"], key)
        return [self._tool(entry, at) for entry, at in _each(value, key)]

    def _tool(self, entry: str | Json, key: Key) -> Any:
        with self._at(key):
            if isinstance(entry, str):
                return self._import(entry, key) if ":" in entry else self._ready(entry, {}, key)
            if "tool" not in entry:
                [(name, options)] = entry.items()
                return self._ready(name, options or {}, key)
            options = dict(entry)
            source = self._tool(options.pop("tool"), (*key, "tool"))
            if isinstance(options.get("approval"), str):
                options["approval"] = self._import(options["approval"], (*key, "approval"))
            if not self._may(key, *tool_asks(entry)):
                return None
            if hasattr(source, "tools"):
                raise DefinitionError("`tool` takes one tool. Guard a toolkit with `rules`.")
            return tool(source, **options)

    def _ready(self, name: str, options: Json, key: Key) -> Any:
        if not self._may(key, *catalogue.trust_needed(name, options)):
            return None
        if name == "mcp" and runs_command(options):
            options = {"cwd": "."} | options
        paths = {k: self._path(options[k]) for k in ("folder", "cwd") if k in options}
        return catalogue.build(name, options | paths, trust=self.trust)

    def _read_mode(self, value: str | Json, key: Key) -> Any:
        options = {"name": value} if isinstance(value, str) else dict(value)
        name = options.pop("name")
        mode = self._import(name, key) if ":" in name else MODES[name]
        if self.asks or (name in MODES and not options):
            return name
        kind = mode if isinstance(mode, type) else type(mode)
        if not issubclass(kind, Mode):
            raise DefinitionError(f"{name!r} is not a Mode.")
        fields = [field.name for field in dataclasses.fields(kind)]
        for option in options:
            if option not in fields:
                problem = f"{name!r} has no option {option!r}. {suggest(option, fields)}"
                raise self.document.error((*key, option), problem)
        try:
            if mode is kind:
                return kind(**options)
            return dataclasses.replace(mode, **options) if options else mode
        except TypeError as error:
            raise DefinitionError(f"{name!r} cannot be built: {error}.") from error

    def _read_limits(self, value: Json, key: Key) -> Limits:
        self._refuse_blanks(value, key)
        for name, amount in value.items():
            with self._at((*key, name)):
                Limits(**{name: amount})
        return Limits(**value)

    def _read_rules(self, value: Json, key: Key) -> Rules:
        self._refuse_blanks(value, key)
        options = dict(value)
        for verdict in options.keys() & {"ask", "never"}:
            options[verdict] = [
                entry if isinstance(entry, str) else SimpleNamespace(name=entry["tool"])
                for entry, _ in _each(value[verdict], key)
            ]
        return Rules(**options)

    def _refuse_blanks(self, value: Json, key: Key) -> None:
        for name in value:
            if self.document.unquoted.get((*key, name)) == "":
                problem = "It is empty. Give a number, or write null to lift the limit."
                raise self.document.error((*key, name), problem)

    def _read_history(self, value: Json, key: Key) -> History:
        return History(**value)

    def _read_stop(self, value: Json, key: Key) -> Any:
        [(kind, term)] = value.items()
        key = (*key, kind)
        with self._at(key):
            if kind in ("any", "all"):
                stops = [self._read_stop(stop, at) for stop, at in _each(term, key)]
                join = operator.or_ if kind == "any" else operator.and_
                return None if self.asks else functools.reduce(join, stops)
            term = self._import(term, key) if kind == "when" else term
            return None if self.asks else getattr(Stop, kind)(term)

    def _read_hooks(self, value: Json, key: Key) -> Hooks | None:
        hooks = {
            when: [self._import(reference, at) for reference, at in _each(named, (*key, when))]
            for when, named in value.items()
        }
        return None if self.asks else Hooks(**hooks)

    def _read_knowledge(self, value: Any, key: Key) -> list[Any]:
        from teamgraph.recall.knowledge import Knowledge

        paths, sources = [], []
        for entry, at in _each(value, key):
            if isinstance(entry, dict):
                sources.append(self._import(entry["import"], at))
            elif self._may(at, f"read the files at {entry!r}"):
                paths.append(self._path(entry))
        return [Knowledge(paths), *sources] if paths else sources

    def _read_output_schema(self, value: str | Json, key: Key) -> Any:
        if isinstance(value, str):
            return self._import(value, key)
        try:
            check_schema(value)
        except DefinitionError as error:
            inside = getattr(error.__cause__, "absolute_path", ())
            raise self.document.error((*key, *inside), str(error)) from None
        return value

    def _read_store(self, value: str, key: Key) -> str:
        if value == ":memory:":
            return value
        self._may(key, f"keep threads in {store_without_secrets(value)!r}")
        return self._path(value)


def _needs_model_to_be_built(team: Json) -> bool:
    """A team with no lead is left alone, since it may yet take the model of an outer team."""
    mode = mode_of(team.get("mode", "coordinate"))
    if not (mode.has_lead or mode.review):
        return False
    lead, members = team.get("lead"), team.get("members")
    parts = [lead, *members] if isinstance(members, list) else [lead]
    return lead is None or any(map(lacks_model, parts))


def _each(value: Any, key: Key) -> list[tuple[Any, Key]]:
    """The items of a list, or one item alone, each with its key."""
    if not isinstance(value, list):
        return [(value, key)]
    return [(item, (*key, place)) for place, item in enumerate(value)]
