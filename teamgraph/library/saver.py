"""From a team to the data of its file. What a file cannot hold is an error, never left out."""

import dataclasses
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from teamgraph.errors import DefinitionError
from teamgraph.graphs.modes import MODES, mode_of
from teamgraph.library.file_models import MODES_WITH_FUNCTION
from teamgraph.library.function_members import function_member_data
from teamgraph.library.imports import imported_as, required_reference
from teamgraph.library.tool_saver import changed_fields, path_in_file, tool_entries
from teamgraph.library.trust import store_without_secrets
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import Fallback, ModelLike, resolve_model
from teamgraph.spec.base import Definition
from teamgraph.spec.function_member import Member
from teamgraph.spec.handoffs import listed_targets
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.mode import HandoffMap, Mode
from teamgraph.spec.options import is_factory
from teamgraph.spec.rules import CATEGORIES
from teamgraph.spec.stop import Stop
from teamgraph.state.values import Json, storable
from teamgraph.team import Team
from teamgraph.team_methods import TeamMethods

_KEY_ORDER = (
    *("name", "role", "mode", "model", "store", "limits", "rules", "stop", "history", "memory"),
    *("knowledge", "reasoning", "hooks", "tools", "output_schema", "instructions", "lead"),
    *("members", "handoffs"),
)
_SECRET_FIELD = re.compile(r"(api.?key|secret|password|authorization|token)': '", re.IGNORECASE)


def team_data(team: Team, folder: Path) -> Json:
    """A team as the data of a file in `folder`."""
    return _member_data(team, folder, team.name, None)


def _member_data(member: Definition, folder: Path, path: str, inherited_model: object) -> Json:
    data: Json = {}

    def data_of(inner: Definition | Member) -> Json:
        inner_path = f"{path}/{inner.name}"
        if isinstance(inner, Definition):
            return _member_data(inner, folder, inner_path, data.get("model", inherited_model))
        try:
            return function_member_data(inner)
        except DefinitionError as error:
            raise DefinitionError(f"The member {inner_path!r} cannot be saved: {error}") from error

    given: dict[str, Any] = dict(member.given)
    for option in sorted(given, key=_KEY_ORDER.index):
        value = given[option]
        if _is_default(value):
            continue
        if option == "lead":
            data[option] = data_of(value)
        elif option == "members" and member.as_team and member.as_team.members:
            data[option] = [data_of(inner) for inner in member.as_team.members]
        else:
            try:
                data[option] = _option_data(member, option, value, folder)
            except DefinitionError as error:
                raise DefinitionError(f"`{option}` of {path!r} cannot be saved: {error}") from error
    if data.get("model") == inherited_model:
        data.pop("model", None)
    if data.get("mode") == "coordinate":
        del data["mode"]
    return data


def _is_default(value: object) -> bool:
    if isinstance(value, str | tuple):
        return not value
    # Whoever loads the file has a default model of their own.
    return value is None or value is False or isinstance(value, DefaultModel)


def _option_data(member: Definition, option: str, value: Any, folder: Path) -> object:
    if option in ("instructions", "tools", "members") and is_factory(value):
        return {"import": required_reference(value)}
    match option:
        case "rules":
            return _rules(member)
        case "tools":
            return tool_entries(value, folder)
        case "knowledge":
            return _knowledge(member, folder)
        case "store" if isinstance(member, TeamMethods):
            return _store(member.store_location, folder)
    if option in _WRITERS:
        return _WRITERS[option](value)
    return storable(value)


def _model(value: ModelLike) -> object:
    if isinstance(value, str):
        return value
    reference = imported_as(value)
    if reference:
        return {"import": reference}
    if isinstance(value, Fallback):
        value = value.models
    if isinstance(value, list | tuple):
        return [_model(model) for model in value]
    settings = resolve_model(value).settings()
    if _SECRET_FIELD.search(str(settings.get("extra_body"))):
        raise DefinitionError("Its `extra_body` seems to hold a secret. Use `api_key_env`.")
    if settings.keys() == {"model"}:
        return settings["model"]
    return settings


def _reasoning(value: Literal[True] | ModelLike) -> object:
    return value is True or _model(value)


def _mode(value: str | Mode) -> str | Json:
    mode = mode_of(value)
    reference = imported_as(mode)
    if reference:
        return reference
    kind, function = MODES_WITH_FUNCTION.get(mode.name, (None, ""))
    if type(mode) is kind:
        written = {function: required_reference(getattr(mode, function))}
        return {"name": mode.name, **changed_fields(mode), **written}
    is_built_in = type(MODES.get(mode.name)) is type(mode)
    name = mode.name if is_built_in else required_reference(type(mode))
    options = changed_fields(mode)
    are_plain = all(type(option) in (str, int, float, bool) for option in options.values())
    has_other_attributes = len(vars(mode)) > len(dataclasses.fields(mode))
    if not are_plain or has_other_attributes or "name" in options:
        return required_reference(mode)
    return {"name": name, **options} if options else name


def _handoffs(handoffs: HandoffMap) -> Json:
    return {sender: listed_targets(targets) for sender, targets in handoffs.items()}


def _hooks(hooks: Hooks) -> Json:
    given = {when: functions for when, functions in vars(hooks).items() if functions}
    return {when: list(map(required_reference, functions)) for when, functions in given.items()}


def _stop(stop: Stop) -> Json:
    if stop.kind == "when":
        return {"when": required_reference(stop.value)}
    if stop.kind not in ("any", "all"):
        return {stop.kind: stop.value}
    parts = []
    for part in map(_stop, stop.value):
        parts += part.get(stop.kind, [part])  # `a | b | c` is written as one list
    return {stop.kind: parts}


def _output_schema(value: object) -> object:
    return value if isinstance(value, dict) else required_reference(value)


def _store(location: object, folder: Path) -> str:
    if not isinstance(location, str | os.PathLike):
        raise DefinitionError("It is an open store. Save team.replace(store=None).")
    if location == ":memory:" or "://" in str(location):
        return store_without_secrets(str(location))
    return path_in_file(location, folder)


def _knowledge(member: Definition, folder: Path) -> list[object]:
    from teamgraph.recall.knowledge import Knowledge

    entries: list[object] = []
    for source in member.knowledge:
        if isinstance(source, Knowledge):
            entries += [path_in_file(path, folder) for path in source.paths]
        else:
            entries.append({"import": required_reference(source)})
    return entries


def _rules(member: Definition) -> Json:
    known: set[str | None] = {*CATEGORIES}
    for tool in member.all_tools():
        known |= {tool.name, tool.category}

    def entry(name: str) -> str | Json:
        # A plain name is checked for spelling. One that came from a tool may be nobody's here.
        if type(name) is str or name in known:
            return name
        return {"tool": name}

    rules = member.rules
    data: Json = {}
    if rules.ask:
        data["ask"] = list(map(entry, rules.ask))
    if rules.never:
        data["never"] = list(map(entry, rules.never))
    if rules.approval_timeout is None:
        data["approval_timeout"] = None
    elif rules.is_timeout_given:
        seconds = rules.approval_timeout.total_seconds()
        data["approval_timeout"] = int(seconds) if seconds.is_integer() else seconds
    return data


_WRITERS: dict[str, Callable[[Any], object]] = {
    "model": _model,
    "reasoning": _reasoning,
    "mode": _mode,
    "limits": changed_fields,
    "history": changed_fields,
    "handoffs": _handoffs,
    "hooks": _hooks,
    "stop": _stop,
    "output_schema": _output_schema,
}
