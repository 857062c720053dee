"""From tools to their entries in a team file."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from teamgraph.errors import DefinitionError
from teamgraph.library.file_models import ChangedToolEntry
from teamgraph.library.imports import (
    find_variable,
    imported_as,
    is_in_script,
    no_reference_error,
    reference_to,
    required_reference,
)
from teamgraph.library.trust import runs_command
from teamgraph.spec.tool import Tool, tool
from teamgraph.spec.tool_lists import UncheckedTool
from teamgraph.spec.toolbox import BoxedTool, Toolbox
from teamgraph.state.values import Json
from teamgraph.tools import catalogue

_GUARDS = ("approval", "user_input", "external", "category")
_OPTIONS = [name for name in ChangedToolEntry.model_fields if name != "tool"]


def tool_entries(source: UncheckedTool, folder: Path) -> list[str | Json]:
    if not isinstance(source, list | tuple):
        return [_entry(source, folder)]
    return [entry for item in source for entry in tool_entries(item, folder)]


def _entry(source: UncheckedTool, folder: Path) -> str | Json:
    reference = imported_as(source)
    if reference:
        return reference
    if type(source) is Toolbox:
        return _toolbox_entry(source.sources, source.description, folder)
    if isinstance(source, BoxedTool):  # as in another agent's `tools`
        return _toolbox_entry([_unboxed(source)], source.box_description, folder)
    entry = _ready_made_entry(source, folder)
    if entry:
        return entry
    if not isinstance(source, Tool):
        return required_reference(source)
    reference = reference_to(source)
    if reference is None:
        return _changed_tool_entry(source, folder)
    if not is_in_script(reference):
        return reference
    # A script may have added guards in a part that does not run when it is imported.
    guards = {name: value for name, value in changed_fields(source).items() if name in _GUARDS}
    return _with_options(reference, guards)


def _toolbox_entry(sources: list[UncheckedTool], description: str, folder: Path) -> Json:
    tools = tool_entries(sources, folder)
    if description:
        return {"toolbox": {"description": description, "tools": tools}}
    return {"toolbox": tools}


def _unboxed(boxed: BoxedTool) -> Tool:
    return Tool(**{field.name: getattr(boxed, field.name) for field in dataclasses.fields(Tool)})


def _ready_made_entry(source: UncheckedTool, folder: Path) -> str | Json | None:
    described = catalogue.describe(source)
    if described is None:
        return None
    name, options = described
    if name == "mcp" and runs_command(options):
        options = options | {"cwd": options.get("cwd", ".")}
    options |= {k: path_in_file(options[k], folder) for k in ("folder", "cwd") if k in options}
    if options.get("cwd") == ".":
        del options["cwd"]
    return {name: options} if options else name


def _changed_tool_entry(changed: Tool, folder: Path) -> str | Json:
    """A tool made with `tool(source, ...)`: its source, and the options that differ."""
    entry, source = _find_source(changed.function, folder)
    if entry is None:
        raise no_reference_error(changed)
    try:
        plain = tool(source)
    except DefinitionError as error:  # its own name is not one that a tool can have
        raise no_reference_error(changed) from error
    differing = [name for name in _OPTIONS if getattr(changed, name) != getattr(plain, name)]
    options = {name: getattr(changed, name) for name in differing}
    again = tool(plain, **options)
    if again.parameters != changed.parameters or again.user_input != changed.user_input:
        raise no_reference_error(changed)
    return _with_options(entry, options)


def _find_source(function: Any, folder: Path) -> tuple[str | Json | None, UncheckedTool]:
    """The entry that gives a tool's function, and what that entry loads as."""
    owner = getattr(function, "__self__", None)
    if owner is not None:
        source = getattr(owner, function.__name__, None)
        return _ready_made_entry(source, folder) or reference_to(function), source

    def is_source(value: object) -> bool:
        return value is function or (type(value) is Tool and value.function is function)

    return find_variable(is_source, function) or (None, None)


def _with_options(source: str | Json, options: Json) -> str | Json:
    if callable(options.get("approval")):
        options["approval"] = required_reference(options["approval"])
    return {"tool": source, **options} if options else source


def changed_fields(options: Any) -> Json:
    """The fields of a dataclass that are not at their defaults."""
    changed = {}
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if value != field.default:
            changed[field.name] = value
    return changed


def path_in_file(path: str | os.PathLike[str], folder: Path) -> str:
    """Relative if it is inside the file's folder, so that the two can move together."""
    absolute = Path(os.path.abspath(os.path.expanduser(path)))
    if absolute.is_relative_to(folder):
        return absolute.relative_to(folder).as_posix()
    return absolute.as_posix()
