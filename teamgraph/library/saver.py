"""From a team to the data of its file. What a file cannot hold is an error, never left out."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn

from teamgraph.errors import DefinitionError
from teamgraph.graphs.modes import MODES, mode_of
from teamgraph.library.imports import find_held, imported_as, is_in_script, reference_to
from teamgraph.library.schema import TOOL_OPTIONS
from teamgraph.library.trust import runs_command, store_without_secrets
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import Fallback, resolve_model
from teamgraph.spec.agent import Agent
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.options import is_factory
from teamgraph.spec.rules import CATEGORIES
from teamgraph.spec.stop import Stop
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.values import Json, storable
from teamgraph.tools import catalogue

Part = Agent | TeamSpec
_ORDER = (
    *("name", "role", "mode", "model", "store", "limits", "rules", "stop", "history", "memory"),
    *("knowledge", "reasoning", "hooks", "tools", "output_schema", "instructions", "lead"),
    *("members", "handoffs"),
)
_GUARDS = ("approval", "user_input", "external", "category")
_SECRET_FIELD = re.compile(r"(api.?key|secret|password|authorization|token)': '", re.IGNORECASE)


class Saver:
    """Each `_write_<option>` method turns that argument into its value in a file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def definition(self, part: Part, above: str = "", inherited: Any = None) -> Json:
        path = f"{above}/{part.name}" if above else part.name
        data: Json = {}
        for option in sorted(part.given, key=_ORDER.index):
            value: Any = dict(part.given)[option]
            if value is None or value is False or (isinstance(value, str | tuple) and not value):
                continue
            if isinstance(value, DefaultModel):  # whoever loads the file has their own
                continue
            if option == "lead":
                data[option] = self.definition(value, path, data.get("model", inherited))
            elif option == "members" and isinstance(part, TeamSpec) and part.members:
                model = data.get("model", inherited)
                data[option] = [self.definition(member, path, model) for member in part.members]
            else:
                data[option] = self._option(part, option, path)
        if data.get("model") == inherited:
            data.pop("model", None)
        if data.get("mode") == "coordinate":
            del data["mode"]
        return data

    def _option(self, part: Part, option: str, path: str) -> Any:
        value = dict(part.given)[option]
        try:
            if option in ("instructions", "tools", "members") and is_factory(value):
                return {"import": _reference(value)}
            if option == "rules":
                return _rules(part)
            if option == "store" and isinstance(value, str | os.PathLike):
                value = getattr(part, "store_location", value)
            return getattr(self, f"_write_{option}", storable)(value)
        except DefinitionError as error:
            raise DefinitionError(f"`{option}` of {path!r} cannot be saved: {error}") from error

    def _path(self, path: str | os.PathLike[str]) -> str:
        """Relative if it is inside the file's folder, so that the two can move together."""
        absolute = Path(os.path.abspath(os.path.expanduser(path)))
        inside = absolute.is_relative_to(self.folder)
        return (absolute.relative_to(self.folder) if inside else absolute).as_posix()

    def _write_model(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        if reference := imported_as(value):
            return {"import": reference}
        if isinstance(value, Fallback | list | tuple):
            models = value.models if isinstance(value, Fallback) else value
            return [self._write_model(model) for model in models]
        settings = resolve_model(value).settings()
        if _SECRET_FIELD.search(str(settings.get("extra_body"))):
            raise DefinitionError("Its `extra_body` seems to hold a secret. Use `api_key_env`.")
        return settings["model"] if len(settings) == 1 else settings

    def _write_reasoning(self, value: Any) -> Any:
        return value is True or self._write_model(value)

    def _write_mode(self, value: Any) -> str | Json:
        mode = mode_of(value)
        if reference := imported_as(mode):
            return reference
        name = mode.name if type(MODES.get(mode.name)) is type(mode) else _reference(type(mode))
        options = _changed(mode)
        is_plain = all(type(value) in (str, int, float, bool) for value in options.values())
        if not is_plain or "name" in options or len(vars(mode)) > len(dataclasses.fields(mode)):
            return _reference(mode)
        return {"name": name, **options} if options else name

    def _write_limits(self, value: Any) -> Json:
        return _changed(value)

    _write_history = _write_limits

    def _write_handoffs(self, value: Mapping[str, Any]) -> Json:
        return {name: [to] if isinstance(to, str) else list(to or ()) for name, to in value.items()}

    def _write_hooks(self, value: Hooks) -> Json:
        return {when: [*map(_reference, hooks)] for when, hooks in vars(value).items() if hooks}

    def _write_stop(self, stop: Stop) -> Json:
        if stop.kind not in ("any", "all"):
            return {stop.kind: _reference(stop.value) if stop.kind == "when" else stop.value}
        parts = [self._write_stop(part) for part in stop.value]
        return {stop.kind: [each for part in parts for each in part.get(stop.kind, [part])]}

    def _write_output_schema(self, value: Any) -> Any:
        return value if isinstance(value, dict) else _reference(value)

    def _write_store(self, value: Any) -> str:
        if not isinstance(value, str | os.PathLike):
            raise DefinitionError("It is an open store. Save team.replace(store=None).")
        is_path = value != ":memory:" and "://" not in str(value)
        return self._path(value) if is_path else store_without_secrets(str(value))

    def _write_knowledge(self, value: Any) -> list[Any]:
        from teamgraph.recall.knowledge import Knowledge

        entries: list[Any] = []
        sources = value if isinstance(value, tuple) else [value]
        for source in sources:
            if isinstance(source, Knowledge):
                entries += map(self._path, source.paths)
            else:
                entries.append({"import": _reference(source)})
        return entries

    def _write_tools(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple):
            return [entry for source in value for entry in self._write_tools(source)]
        if entry := imported_as(value) or self._ready_made(value):
            return [entry]
        if not isinstance(value, Tool):
            return [_reference(value)]
        if (reference := reference_to(value)) is None:
            return [self._changed_tool(value)]
        # A script may have added guards in a part that does not run when it is imported.
        guards = _changed(value, _GUARDS) if is_in_script(reference) else {}
        return [_tool_entry(reference, guards)]

    def _ready_made(self, source: Any) -> str | Json | None:
        if (described := catalogue.describe(source)) is None:
            return None
        name, options = described
        if name == "mcp" and runs_command(options):
            options = options | {"cwd": options.get("cwd", ".")}
        options |= {k: self._path(options[k]) for k in ("folder", "cwd") if k in options}
        if options.get("cwd") == ".":
            del options["cwd"]
        return {name: options} if options else name

    def _changed_tool(self, changed: Tool) -> str | Json:
        """A tool made with `tool(source, ...)`: its source, and the options that differ."""
        function = changed.function
        if (owner := getattr(function, "__self__", None)) is not None:
            source = getattr(owner, function.__name__, None)
            entry = self._ready_made(source) or reference_to(function)
        else:
            entry, source = find_held(
                lambda held: held is function or (type(held) is Tool and held.function is function),
                function,
            ) or (None, None)
        if entry is None:
            return _refuse(changed)
        try:
            plain = tool(source)
        except DefinitionError:  # its own name is not one that a tool can have
            return _refuse(changed)
        options = {o: v for o in TOOL_OPTIONS if (v := getattr(changed, o)) != getattr(plain, o)}
        again = tool(plain, **options)
        if again.parameters != changed.parameters or again.user_input != changed.user_input:
            return _refuse(changed)
        return _tool_entry(entry, options)


def _tool_entry(source: str | Json, options: Json) -> str | Json:
    if callable(options.get("approval")):
        options["approval"] = _reference(options["approval"])
    return {"tool": source, **options} if options else source


def _rules(part: Part) -> Json:
    tools = part.tools if isinstance(part, Agent) else part.all_tools()
    known = CATEGORIES | {name for each in tools for name in (each.name, each.category)}
    data: Json = {"ask": part.rules.ask, "never": part.rules.never}
    data = {verdict: names for verdict, names in data.items() if names}
    if part.rules.is_timeout_given:
        data["approval_timeout"] = part.rules.approval_timeout
    for verdict in data.keys() & {"ask", "never"}:
        # A plain name is checked for spelling. One that came from a tool may be nobody's here.
        data[verdict] = [n if type(n) is str or n in known else {"tool": n} for n in data[verdict]]
    if (wait := data.get("approval_timeout")) is not None:
        seconds = wait.total_seconds()
        data["approval_timeout"] = int(seconds) if seconds.is_integer() else seconds
    return data


def _changed(options: Any, only: Collection[str] = ()) -> Json:
    """The fields of a dataclass that are not at their defaults."""
    fields = (field for field in dataclasses.fields(options) if not only or field.name in only)
    values = ((field, getattr(options, field.name)) for field in fields)
    return {field.name: value for field, value in values if value != field.default}


def _reference(value: object) -> str:
    return reference_to(value) or _refuse(value)


def _refuse(value: object) -> NoReturn:
    name = getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__)
    raise DefinitionError(
        f"A file can only name code as `module:name`, and no module holds {name!r}. "
        "Give it a name at the top level of a .py file."
    )
