"""MCP servers as MCP clients write them: `mcpServers`, and `command` with `args`."""

import re
from typing import Annotated, Any

from pydantic import AliasChoices, ConfigDict, Field

from teamgraph.errors import DefinitionError
from teamgraph.library.file_types import IS_TEXT, UNSET, Entry, FirstForm, When, one_of
from teamgraph.state.values import Json

_TRANSPORTS = ("stdio", "http", "streamable-http", "sse")
_ADDRESSES = ("command", "url", "serverUrl", "httpUrl")
_CLIENTS_KEYS = (*_ADDRESSES, "args")
_OTHER_CLIENTS_OWN = ("description", "autoApprove", "alwaysAllow", "trust")
"""Those that skip approvals there do not do so here."""
_VARIABLE = re.compile(r"\$\{([^${}]*)\}")
_FROM_ENVIRONMENT = re.compile(r"(?:env:)?(\w+(?::-.*)?)")


class McpServerEntry(Entry):
    """An MCP server, as MCP clients write it. It takes the options of `mcp` too."""

    model_config = ConfigDict(
        extra="allow", json_schema_extra={"anyOf": [{"required": [key]} for key in _CLIENTS_KEYS]}
    )
    command: str = UNSET
    args: list[str] = UNSET
    url: str = UNSET
    env: dict[str, str] = UNSET
    headers: dict[str, str] = UNSET
    type: Annotated[str, one_of(_TRANSPORTS)] = UNSET
    transport: Annotated[str, one_of(_TRANSPORTS)] = UNSET
    disabled: bool = False

    def options(self) -> Json:
        """Those of the ready-made tool `mcp`."""
        if "sse" in (self.type, self.transport):
            raise DefinitionError(
                "MCP's old SSE transport is not supported. Give the server's Streamable HTTP "
                "address, which often ends in /mcp."
            )
        options = self.keywords("args", "type", "transport", "disabled", *_OTHER_CLIENTS_OWN)
        addresses = [options.pop(key) for key in (*_ADDRESSES, "server") if key in options]
        if len(addresses) != 1:
            raise DefinitionError("An MCP server has either a `command` or a `url`.")
        [server] = addresses
        is_one_word = self.command and not re.search(r"\s", self.command)
        if self.args is not None or is_one_word:
            server = [server, *(self.args or ())]
        options["server"] = server
        return {name: _with_our_variables(value) for name, value in options.items()}


McpServers = Annotated[Annotated[str, IS_TEXT] | dict[str, McpServerEntry], FirstForm()]
"""The servers by name, or the path of a file that has them."""


class McpServersEntry(Entry):
    """MCP servers by name, as MCP clients list them, or the path of such a client's file."""

    servers: McpServers = Field(alias="mcpServers")


class McpConfigFile(Entry):
    """An MCP client's file, which may hold that client's other settings. VS Code says `servers`."""

    model_config = ConfigDict(extra="ignore")
    servers: dict[str, McpServerEntry] = Field(
        validation_alias=AliasChoices("mcpServers", "servers")
    )


LISTS_SERVERS = When(lambda value: isinstance(value, dict) and "mcpServers" in value)


class ClientMcpEntry(Entry):
    """An MCP server as MCP clients write it, several of them, or the path of a client's file."""

    mcp: Annotated[
        Annotated[str, IS_TEXT] | Annotated[McpServersEntry, LISTS_SERVERS] | McpServerEntry,
        FirstForm(),
    ]


def _is_client_form(value: object) -> bool:
    given = value.get("mcp") if isinstance(value, dict) else None
    if isinstance(given, dict):
        return bool(given.keys() & {"mcpServers", *_CLIENTS_KEYS})
    return isinstance(given, str)


IS_CLIENT_FORM = When(_is_client_form)


def _with_our_variables(value: Any) -> Any:
    """`${env:NAME}` is `${NAME}`. A client's own variables would reach the server as they stand."""

    def ours(variable: re.Match[str]) -> str:
        named = _FROM_ENVIRONMENT.fullmatch(variable[1])
        if named is None:
            raise DefinitionError(
                f"Only its own client knows {variable[0]!r:.80}. Write ${{NAME}}, for an "
                "environment variable."
            )
        return "${" + named[1] + "}"

    if isinstance(value, dict):
        return {key: _with_our_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_our_variables(item) for item in value]
    if isinstance(value, str):
        return _VARIABLE.sub(ours, value)
    return value
