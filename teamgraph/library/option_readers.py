"""From each option's value in a team file to its argument for `Agent` or `Team`.

Once the file needs trust, a reader may return `None`, since nothing will be built.
"""

import dataclasses
import functools
import operator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from teamgraph.errors import DefinitionError, suggest
from teamgraph.graphs.modes import MODES
from teamgraph.library import file_models as entries
from teamgraph.library.document import Key, file_bytes, parse
from teamgraph.library.file_models import ImportEntry
from teamgraph.library.file_types import Entry, is_code
from teamgraph.library.load_context import LoadContext
from teamgraph.library.mcp_config import (
    ClientMcpEntry,
    McpConfigFile,
    McpServerEntry,
    McpServers,
    McpServersEntry,
)
from teamgraph.library.toolkit_models import ReadyMadeEntry
from teamgraph.library.trust import model_asks, runs_command, store_without_secrets, tool_asks
from teamgraph.library.validation import check_as
from teamgraph.models.resolve import resolve_model
from teamgraph.spec.hooks import Hook, Hooks
from teamgraph.spec.json_schemas import check_schema
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import Mode
from teamgraph.spec.rules import Rules
from teamgraph.spec.stop import Stop
from teamgraph.spec.tool import tool
from teamgraph.spec.tool_lists import UncheckedTool
from teamgraph.spec.toolbox import Toolbox
from teamgraph.state.values import Json
from teamgraph.tools import catalogue

T = TypeVar("T")


def with_keys(value: T | list[T], key: Key) -> list[tuple[T, Key]]:
    """The items of a list, or one item alone, each with its key."""
    if isinstance(value, list):
        return [(item, (*key, index)) for index, item in enumerate(value)]
    return [(value, key)]


def read_plain(context: LoadContext, value: object, key: Key) -> object:
    return value


def read_model(context: LoadContext, value: entries.ModelValue, key: Key) -> Any:
    if isinstance(value, ImportEntry):
        return context.imported(value.reference, key)
    if isinstance(value, entries.FallbackEntry):
        return read_model(context, value.fallback, (*key, "fallback"))
    if isinstance(value, entries.ModelList):
        return [read_model(context, item, (*key, index)) for index, item in enumerate(value.root)]
    source = value if isinstance(value, str) else value.keywords()
    with context.errors_at(key):
        model = resolve_model(source)
        context.may(key, *model_asks(model))
    if isinstance(value, str):
        return value  # a name stays a name, as it would in code
    return model


def read_reasoning(context: LoadContext, value: entries.ReasoningValue, key: Key) -> object:
    if isinstance(value, bool) or context.model is not None:
        return bool(value)
    return read_model(context, value, key)


def read_instructions(context: LoadContext, value: entries.InstructionsValue, key: Key) -> object:
    if isinstance(value, ImportEntry):
        return context.imported(value.reference, key)
    return value


def read_tools(context: LoadContext, value: entries.ToolsValue, key: Key) -> UncheckedTool:
    if isinstance(value, ImportEntry):
        return context.imported(value.reference, key)
    tools: list[tuple[entries.ToolValue, Key]] = with_keys(value, key)
    return [_read_tool(context, item, at) for item, at in tools]


def _read_tool(context: LoadContext, value: entries.ToolValue, key: Key) -> UncheckedTool:
    with context.errors_at(key):
        if isinstance(value, entries.ChangedToolEntry):
            return _read_changed_tool(context, value, key)
        if isinstance(value, entries.ToolboxEntry):
            return _read_toolbox(context, value, (*key, "toolbox"))
        if isinstance(value, entries.SkillsEntry):
            return _read_ready_made(context, "skills", {"folder": value.skills}, key)
        if isinstance(value, McpServersEntry):
            return read_mcp_servers(context, value.servers, (*key, "mcpServers"))
        if isinstance(value, ClientMcpEntry):
            return _read_client_mcp(context, value, (*key, "mcp"))
        if isinstance(value, ReadyMadeEntry):
            return _read_ready_made(context, value.key, value.options, key)
        if is_code(value):
            return context.imported(value, key)
        return _read_ready_made(context, value, {}, key)


def _read_toolbox(context: LoadContext, entry: entries.ToolboxEntry, key: Key) -> Toolbox:
    given = entry.toolbox
    if isinstance(given, list):
        return Toolbox(read_tools(context, given, key))
    return Toolbox(read_tools(context, given.tools, (*key, "tools")), **given.keywords("tools"))


def _read_changed_tool(
    context: LoadContext, entry: entries.ChangedToolEntry, key: Key
) -> UncheckedTool:
    source = _read_tool(context, entry.tool, (*key, "tool"))
    options = entry.keywords("tool")
    asks = tool_asks(options)
    if isinstance(entry.approval, str):
        options["approval"] = context.imported(entry.approval, (*key, "approval"))
    if not context.may(key, *asks):
        return None
    if hasattr(source, "tools") or isinstance(source, list):
        raise DefinitionError("`tool` takes one tool. Guard a toolkit with `rules`.")
    return tool(source, **options)


def _read_ready_made(context: LoadContext, name: str, options: Json, key: Key) -> UncheckedTool:
    if not context.may(key, *catalogue.trust_needed(name, options)):
        return None
    if name == "mcp" and runs_command(options):
        options = {"cwd": "."} | options
    paths = {k: context.path(options[k]) for k in ("folder", "cwd") if k in options}
    return catalogue.build(name, options | paths, trust=context.trust)


def read_mcp_servers(context: LoadContext, value: McpServers, key: Key) -> list[UncheckedTool]:
    if isinstance(value, str):
        return _read_mcp_file(context, value, key)
    toolkits = []
    for name, server in value.items():
        toolkits += _read_mcp_server(context, server, (*key, name))
    return toolkits


def _read_client_mcp(context: LoadContext, entry: ClientMcpEntry, key: Key) -> list[UncheckedTool]:
    if isinstance(entry.mcp, McpServerEntry):
        return _read_mcp_server(context, entry.mcp, key)
    if isinstance(entry.mcp, McpServersEntry):
        return read_mcp_servers(context, entry.mcp.servers, (*key, "mcpServers"))
    return _read_mcp_file(context, entry.mcp, key)


def _read_mcp_server(context: LoadContext, server: McpServerEntry, key: Key) -> list[UncheckedTool]:
    if server.disabled:
        return []
    with context.errors_at(key):
        return [_read_ready_made(context, "mcp", server.options(), key)]


def _read_mcp_file(context: LoadContext, path: str, key: Key) -> list[UncheckedTool]:
    """Its commands start in its own folder."""
    if not path.lower().endswith((".json", ".jsonc")):
        raise DefinitionError(
            "Text here is the path of an MCP client's .json file. For one server, write "
            "{mcp: {command: ...}} or {mcp: {url: ...}}."
        )
    if not context.may(key, f"start or connect to the MCP servers that are listed in {path!r}"):
        return []
    file = Path(context.path(path))
    document = parse(file_bytes(file, path), path)
    servers = check_as(McpConfigFile, document).servers
    inside = ("mcpServers",) if "mcpServers" in document.data else ("servers",)
    return read_mcp_servers(LoadContext(document, file.parent, context.trust), servers, inside)


def read_mode(context: LoadContext, value: entries.ModeValue, key: Key) -> str | Mode:
    name: str
    options: Json
    if isinstance(value, str):
        name, options = value, {}
    else:
        name, options = value.name, value.keywords("name")
    if name in entries.MODES_WITH_FUNCTION:
        return _read_mode_with_function(context, name, options, key) or name
    mode = context.imported(name, key) if is_code(name) else MODES[name]
    if context.needs_trust or (name in MODES and not options):
        return name
    kind = mode if isinstance(mode, type) else type(mode)
    if not issubclass(kind, Mode):
        raise DefinitionError(f"{name!r} is not a Mode.")
    fields = [field.name for field in dataclasses.fields(kind)]
    for option in options:
        if option not in fields:
            problem = f"{name!r} has no option {option!r}. {suggest(option, fields)}"
            raise context.document.error((*key, option), problem)
    try:
        return _with_options(mode, options)
    except TypeError as error:
        raise DefinitionError(f"{name!r} cannot be built: {error}.") from error


def _read_mode_with_function(
    context: LoadContext, name: str, options: Json, key: Key
) -> Mode | None:
    kind, option = entries.MODES_WITH_FUNCTION[name]
    if option not in options:
        raise DefinitionError(f"It needs a function: {{name: {name}, {option}: module:function}}.")
    function = context.imported(options[option], (*key, option))
    if context.needs_trust:
        return None
    return kind(**options | {option: function})


def _with_options(mode: Mode | type[Mode], options: Json) -> Mode:
    if isinstance(mode, type):
        return mode(**options)
    if not options:
        return mode
    return dataclasses.replace(mode, **options)


def read_limits(context: LoadContext, entry: entries.LimitsEntry, key: Key) -> Limits:
    _refuse_blanks(context, entry, key)
    limits = entry.keywords()
    for name, amount in limits.items():  # each alone first, so that an error has its own line
        with context.errors_at((*key, name)):
            Limits(**{name: amount})
    return Limits(**limits)


def read_rules(context: LoadContext, entry: entries.RulesEntry, key: Key) -> Rules:
    _refuse_blanks(context, entry, key)
    ask, never = _rule_names(entry.ask), _rule_names(entry.never)
    if "approval_timeout" in entry.model_fields_set:
        return Rules(ask, never, entry.approval_timeout)
    return Rules(ask, never)


def _rule_names(value: entries.RuleNames) -> list[object]:
    """`Rules` checks the spelling of a text, but not of an object's `name`."""
    names: list[object] = []
    for item, _ in with_keys(value, ()):
        if isinstance(item, entries.AbsentToolEntry):
            names.append(SimpleNamespace(name=item.tool))
        else:
            names.append(item)
    return names


def _refuse_blanks(context: LoadContext, entry: Entry, key: Key) -> None:
    for name in entry.keywords():
        if context.document.unquoted.get((*key, name)) == "":
            problem = "It is empty. Give a number, or write null to lift the limit."
            raise context.document.error((*key, name), problem)


def read_history(context: LoadContext, entry: entries.HistoryEntry, key: Key) -> History:
    return History(**entry.keywords())


def read_stop(context: LoadContext, entry: entries.StopEntry, key: Key) -> Any:
    kind, value = entry.key, getattr(entry, entry.key)
    key = (*key, kind)
    with context.errors_at(key):
        if kind in ("any", "all"):
            value = [read_stop(context, part, at) for part, at in with_keys(value, key)]
        elif kind == "when":
            value = context.imported(value, key)
        if context.needs_trust:
            return None
        if kind == "any":
            return functools.reduce(operator.or_, value)
        if kind == "all":
            return functools.reduce(operator.and_, value)
        return getattr(Stop, kind)(value)


def read_hooks(context: LoadContext, entry: entries.HooksEntry, key: Key) -> Hooks | None:
    def imported(when: str, references: str | list[str]) -> list[Hook]:
        return [context.imported(each, at) for each, at in with_keys(references, (*key, when))]

    hooks = {when: imported(when, references) for when, references in entry.keywords().items()}
    if context.needs_trust:
        return None
    return Hooks(**hooks)


def read_knowledge(context: LoadContext, value: entries.KnowledgeValue, key: Key) -> list[object]:
    from teamgraph.recall.knowledge import Knowledge

    sources: list[tuple[ImportEntry | str, Key]] = with_keys(value, key)
    paths, retrievers = [], []
    for item, at in sources:
        if isinstance(item, ImportEntry):
            retrievers.append(context.imported(item.reference, at))
        elif context.may(at, f"read the files at {item!r}"):
            paths.append(context.path(item))
    if not paths:
        return retrievers
    return [Knowledge(paths), *retrievers]


def read_output_schema(context: LoadContext, value: entries.OutputSchemaValue, key: Key) -> object:
    if isinstance(value, str):
        return context.imported(value, key)
    try:
        check_schema(value)
    except DefinitionError as error:
        inside = getattr(error.__cause__, "absolute_path", ())
        raise context.document.error((*key, *inside), str(error)) from None
    return value


def read_store(context: LoadContext, value: str, key: Key) -> str:
    if value == ":memory:":
        return value
    context.may(key, f"keep threads in {store_without_secrets(value)!r}")
    return context.path(value)
