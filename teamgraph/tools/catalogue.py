"""The ready-made tools by name: what team files can ask for, and what needs trust."""

import dataclasses
import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput, suggest
from teamgraph.spec.json_schemas import schema_checker
from teamgraph.spec.tool import Tool
from teamgraph.spec.tool_lists import UncheckedTool
from teamgraph.state.values import Json
from teamgraph.tools.fetch import FetchPage
from teamgraph.tools.files import DEFAULT_FOLDER, PER, Files
from teamgraph.tools.mailbox import Mailbox
from teamgraph.tools.mcp import MCPTools
from teamgraph.tools.search import PROVIDERS, WebSearch
from teamgraph.tools.server_secrets import VARIABLE, as_variables, has_credential
from teamgraph.tools.skills import Skills
from teamgraph.tools.toolkit import Toolkit


@dataclass(frozen=True)
class Option:
    """An argument of a toolkit that a file may give. Keys and passwords are not among them."""

    schema: Json
    trust: str = ""
    """If it needs trust, what it lets a file do, as in "use the folder"."""


@dataclass(frozen=True)
class Entry:
    """A toolkit, and the options that a file may give it."""

    toolkit: type[Toolkit] | type[MCPTools] | type[Skills]
    summary: str
    options: Mapping[str, Option]
    required: tuple[str, ...] = ()

    @property
    def schema(self) -> Json:
        """The JSON Schema of its options."""
        return {
            "type": "object",
            "description": self.summary,
            "properties": {name: option.schema for name, option in self.options.items()},
            "required": list(self.required),
            "additionalProperties": False,
        }


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


_TEXT: Json = {"type": "string", "minLength": 1}
_TEXTS: Json = {"type": "array", "items": _TEXT}
_TEXT_BY_NAME: Json = {"type": "object", "additionalProperties": {"type": "string"}}
_FLAG: Json = {"type": "boolean"}
_SECONDS: Json = {"type": "number", "exclusiveMinimum": 0}
_GUARDS = _object(approval=_FLAG, category=_TEXT, idempotent=_FLAG, timeout=_SECONDS)

_PRIVATE_FOLDERS = [("per", "user"), ("per", "thread")]

_TOOLKITS = {
    "files": Entry(
        Files,
        f"Files under one folder, by default {DEFAULT_FOLDER}.",
        {
            "folder": Option(_TEXT, "use the folder"),
            "per": Option({"enum": list(PER)}, "let every user reach the same files, with per:"),
            "read_only": Option(_FLAG),
        },
    ),
    "skills": Entry(
        Skills,
        "A folder of skills, in the Agent Skills format.",
        {"folder": Option(_TEXT, "read skills from the folder")},
        required=("folder",),
    ),
    "fetch_page": Entry(
        FetchPage,
        "Read a public web page.",
        {
            "allow": Option(_TEXTS, "fetch from the private hosts"),
            "max_bytes": Option({"type": "integer", "minimum": 1, "maximum": 100_000_000}),
            "timeout": Option(_SECONDS | {"maximum": 600}),
        },
    ),
    "web_search": Entry(
        WebSearch,
        "Search the web.",
        {
            "provider": Option({"enum": list(PROVIDERS)}),
            "url": Option(_TEXT, "send searches and their key to"),
        },
    ),
    "mailbox": Entry(
        Mailbox,
        "One mail account, over IMAP and SMTP.",
        {
            "imap": Option(_TEXT, "send the mail password to"),
            "smtp": Option(_TEXT, "send the mail password to"),
            "user": Option(_TEXT, "log in to the mail account"),
            "sender": Option(_TEXT, "send mail as"),
        },
    ),
    "mcp": Entry(
        MCPTools,
        "The tools of an MCP server.",
        {
            "server": Option({"anyOf": [_TEXT, _TEXTS]}, "start or connect to the MCP server"),
            "env": Option(_TEXT_BY_NAME, "give an MCP command the variables"),
            "cwd": Option(_TEXT, "run an MCP command in"),
            "headers": Option(_TEXT_BY_NAME, "send an MCP server the headers"),
            "only": Option(_TEXTS),
            "prefix": Option(_TEXT),
            "approval": Option(_FLAG),
            "guards": Option({"type": "object", "additionalProperties": _GUARDS}),
            "timeout": Option(_SECONDS),
            "connect_timeout": Option(_SECONDS),
        },
        required=("server",),
    ),
}


def _single_tools() -> dict[str, Entry]:
    entries = {}
    for entry in _TOOLKITS.values():
        if issubclass(entry.toolkit, Toolkit):
            entries.update(dict.fromkeys(entry.toolkit.tool_names(), entry))
    return entries


CATALOGUE: Mapping[str, Entry] = _TOOLKITS | _single_tools()
"""Each toolkit, and each of its tools alone: `read_file` takes the options of `files`."""


def build(name: str, options: Json | None = None, *, trust: bool = False) -> UncheckedTool:
    """The toolkit or tool of that name. It connects to nothing and needs no setting yet."""
    if not trust:
        asked = trust_needed(name, options)
        if asked:
            raise DefinitionError(f"The tool {name!r} needs trust to {', and to '.join(asked)}.")
    entry, options = _checked(name, options)
    toolkit = entry.toolkit(**options)
    return getattr(toolkit, name, toolkit)


def trust_needed(name: str, options: Json | None = None) -> list[str]:
    """What these options would let a file do, each as words that follow "it asks to"."""
    entry, options = _checked(name, options)
    if entry.toolkit is Files and os.path.islink(DEFAULT_FOLDER):  # it can come with the file
        options = {"folder": os.path.realpath(DEFAULT_FOLDER)} | options
    asked = []
    for key, value in options.items():
        action = entry.options[key].trust
        if action and (key, value) not in _PRIVATE_FOLDERS:
            shown = list(value) if isinstance(value, dict) else value  # its values may be secret
            asked.append(f"{action} {shown!r}")
    return asked


def settings_needed(name: str, options: Json | None = None) -> list[tuple[str, ...]]:
    """The environment variables that it reads. One of each tuple must be set."""
    entry, options = _checked(name, options)
    if entry.toolkit is WebSearch:
        return _search_settings(options)
    if entry.toolkit is Mailbox:
        return _mail_settings(name, options)
    if entry.toolkit is MCPTools:
        variables = dict.fromkeys(VARIABLE.findall(str(options)))
        return [(variable,) for variable in variables]
    return []


def _search_settings(options: Json) -> list[tuple[str, ...]]:
    providers = list(PROVIDERS.values())
    if "provider" in options:
        providers = [PROVIDERS[options["provider"]]]
    if "url" in options:  # it replaces the variable of a provider that has no address of its own
        providers = [provider for provider in providers if provider.url]
    if not providers:
        return []
    return [tuple(provider.variable for provider in providers)]


def _mail_settings(name: str, options: Json) -> list[tuple[str, ...]]:
    variables = {"imap": "IMAP_HOST", "smtp": "SMTP_HOST", "user": "MAIL_USER"}
    if name not in ("mailbox", "send_mail"):
        del variables["smtp"]
    needed = [variable for option, variable in variables.items() if option not in options]
    return [(variable,) for variable in [*needed, "MAIL_PASSWORD"]]


def describe(source: UncheckedTool) -> tuple[str, Json] | None:
    """The name and options that `build` makes this from, less secrets, if a file can hold them."""
    toolkit: object = source
    if isinstance(source, Tool):
        toolkit = getattr(source.function, "__self__", None)
    name = next((name for name, entry in _TOOLKITS.items() if type(toolkit) is entry.toolkit), None)
    if name is None:
        return None
    if isinstance(source, Tool):
        name = source.name
        original = getattr(toolkit, name, None)
        if not isinstance(original, Tool) or _field_values(original) != _field_values(source):
            return None  # changed with tool(...), and the change would be lost
    options = _options_of(toolkit, CATALOGUE[name])
    try:
        _checked(name, options)
    except DefinitionError:  # such as a function
        return None
    if _has_credential(options):
        return None
    return name, options


def _options_of(toolkit: object, entry: Entry) -> Json:
    """Those that differ from their defaults, with a `${NAME}` in place of each secret."""
    parameters = inspect.signature(entry.toolkit).parameters
    options: Json = {}
    for key in entry.options:
        value = getattr(toolkit, key)
        if value in (parameters[key].default, {}):
            continue
        if key in ("env", "headers"):
            value = as_variables(value)
        elif isinstance(value, tuple):
            value = list(value)
        options[key] = value
    return options


def _has_credential(options: Json) -> bool:
    address = options.get("server") or options.get("url") or ""
    if not isinstance(address, str):
        address = " ".join(address)
    return has_credential(address)


def _checked(name: str, options: Json | None) -> tuple[Entry, Json]:
    if name not in CATALOGUE:
        raise DefinitionError(f"There is no ready-made tool {name!r}. {suggest(name, CATALOGUE)}")
    entry, options = CATALOGUE[name], options or {}
    for key in options.keys() - entry.options.keys():
        raise DefinitionError(f"{name!r} has no option {key!r}. {suggest(str(key), entry.options)}")
    try:
        return entry, schema_checker(entry.schema)(options)
    except InvalidInput as error:
        raise DefinitionError(f"The options of {name!r} are wrong at {error}") from None


def _field_values(tool: Tool) -> list[Any]:
    return [getattr(tool, field.name) for field in dataclasses.fields(tool)]
