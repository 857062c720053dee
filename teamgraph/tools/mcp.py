"""An MCP server as a toolkit."""

from __future__ import annotations

import asyncio
import base64
import concurrent.futures
import mimetypes
import os
import re
import shlex
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote, urlsplit

from teamgraph.background import call
from teamgraph.errors import DefinitionError, TeamGraphError, import_extra, suggest
from teamgraph.spec.json_schemas import compact
from teamgraph.spec.signatures import Signature
from teamgraph.spec.tool import Approval, Tool, tool
from teamgraph.state.files import File
from teamgraph.state.values import Json, digest, from_json, to_json
from teamgraph.tools.mcp_connection import ANYONE, Connection
from teamgraph.tools.mcp_servers import CommandServer, HttpServer, Server

if TYPE_CHECKING:
    import mcp_types
    from mcp import Client

_CONTEXT = "teamgraph_context"


class MCPTools:
    """The tools of an MCP server. It is connected on first use, once for each `user_id`.

    It needs the `mcp` extra. `${NAME}` in `server`, `env` or `headers` is read from the environment
    when connecting.

    Args:
        server: An http(s) URL, or a command, as a list or one string. No shell is involved. A
            string is split as on POSIX, so give a Windows path in a list.
        env: Variables for the command. It inherits only basic ones, such as PATH and HOME, and none
            of your keys.
        cwd: The command's folder.
        headers: Sent to the URL with each request.
        only: The tools to offer, by the server's names. By default, all.
        prefix: Put before each name, to tell two servers' tools apart.
        approval: Whether calls ask first: `True`, `False` or a function of `(ctx, arguments)`. By
            default all do, but those that the server marks as read-only.
        guards: Options of `tool` for single tools, by the server's names, as in `{"pay":
            {"category": "payment"}}`: `approval`, `category`, `idempotent`, `timeout`,
            `user_input`, `name` and `description`.
        timeout: Seconds for one call.
        connect_timeout: Seconds to start or reach the server, and again to list its tools.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
        prefix: str = "",
        approval: Approval | None = None,
        guards: Mapping[str, Mapping[str, Any]] | None = None,
        timeout: float | None = 300,
        connect_timeout: float = 60,
    ) -> None:
        self.server = server if isinstance(server, str) else [os.fspath(word) for word in server]
        self.env, self.headers = dict(env or {}), dict(headers or {})
        self.cwd = None if cwd is None else os.fspath(cwd)
        self.only = [only] if isinstance(only, str) else only
        self.prefix, self.approval, self.guards = prefix, approval, dict(guards or {})
        self.timeout, self.connect_timeout = timeout, connect_timeout
        self._connection = Connection(self._make_server(), connect_timeout)
        # A toolkit that is made for each run must not leave a process for each run.
        weakref.finalize(self, self._connection.close).atexit = False

    def __repr__(self) -> str:
        return f"MCPTools({self._connection.server.name!r})"

    async def tools(self) -> list[Tool]:
        """Ask the server for its tools. A run does this when it starts or resumes."""
        await call(import_extra, "mcp", "mcp")  # a second of work, kept off the event loop
        offered = await self._connection.request(self._list, ANYONE, repeatable=True)
        for name in [*(self.only or ()), *self.guards]:
            if name not in offered:  # a misspelt guard would leave its tool unguarded
                raise DefinitionError(f"{self!r} has no tool {name!r}. {suggest(name, offered)}")
        names = list(offered) if self.only is None else self.only
        return [self._tool(offered[name]) for name in names]

    def close(self) -> None:
        """Disconnect, and stop the command. Exit does this too. The next use connects again."""
        concurrent.futures.wait(self._connection.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await call(self.close)

    def _make_server(self) -> Server:
        if isinstance(self.server, str) and re.match(r"https?://", self.server, re.IGNORECASE):
            if self.env or self.cwd:
                raise DefinitionError("`env` and `cwd` are for a command. A URL takes `headers`.")
            return HttpServer(self.server, self.headers)
        if self.headers:
            raise DefinitionError("`headers` are for an http(s) URL. A command takes `env`.")
        command = self.server
        if isinstance(command, str):
            try:
                command = shlex.split(command)
            except ValueError as error:
                raise DefinitionError(f"The MCP command cannot be read: {error}.") from None
        if not command:
            raise DefinitionError("MCPTools needs a command or a URL.")
        return CommandServer(command, self.env, self.cwd)

    async def _list(self, client: Client) -> dict[str, mcp_types.Tool]:
        try:
            async with asyncio.timeout(self.connect_timeout):
                page = await client.list_tools()
                offered = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    offered += page.tools
        except TimeoutError as error:
            raise self._connection.server.error("did not list its tools", error) from None
        return {each.name: each for each in offered}

    def _tool(self, offered: mcp_types.Tool) -> Tool:
        async def run(**arguments: Any) -> str | list[str | File]:
            ctx = arguments.pop(_CONTEXT, None)
            user = ctx.user_id if ctx else None
            result = await self._connection.request(
                lambda client: client.call_tool(offered.name, arguments), user, repeatable=False
            )
            if result.is_error:
                raise TeamGraphError(self._connection.server.without_secrets(_text(result)))
            text, files = _text(result), _files(result, offered.name)
            if not files:
                return text
            return [text, *files] if text else [*files]

        # By the protocol, a tool that says nothing of itself may destroy data.
        only_reads = bool(offered.annotations and offered.annotations.read_only_hint)
        approval = self.approval
        if approval is None:
            approval = not only_reads
        schema: Json = {"properties": {}} | compact(offered.input_schema)
        unguarded = Tool(
            _accepted_name(self.prefix + offered.name),
            run,
            Signature.from_schema((offered.description or "").strip(), schema, (_CONTEXT,)),
            approval=approval,
            timeout=self.timeout,
        )
        return tool(unguarded, **self.guards.get(offered.name, {}))


def _accepted_name(name: str) -> str:
    """MCP allows dots and 128 characters in a name, and providers do not."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if len(plain) <= 64 and name.isascii():
        return plain
    return f"{plain[:55]}_{digest(name.encode())[:8]}"


def _text(result: mcp_types.CallToolResult) -> str:
    parts = [_block_text(block) for block in result.content if not _base64_of(block)]
    data = result.structured_content
    texts = [block.text for block in result.content if block.type == "text"]
    if data is not None and not _is_repeated_in(data, texts):
        parts.append(to_json(data))
    return "\n".join(parts)


def _block_text(block: mcp_types.ContentBlock) -> str:
    content = block.resource if block.type == "resource" else block
    text: str | None = getattr(content, "text", None)
    if text is not None:
        return text
    kind = getattr(content, "mime_type", None) or block.type
    label = f"{kind} {getattr(content, 'uri', '')}".strip()
    return f"[Not shown: {label}]"


def _base64_of(block: mcp_types.ContentBlock) -> str:
    """Of an image, a sound or a binary resource."""
    if block.type == "resource":
        return getattr(block.resource, "blob", "")
    return getattr(block, "data", "")


def _files(result: mcp_types.CallToolResult, tool_name: str) -> list[File]:
    """Only a resource has a name, so the others are named after the tool."""
    files: list[File] = []
    for block in filter(_base64_of, result.content):
        content = block.resource if block.type == "resource" else block
        media_type = getattr(content, "mime_type", None) or ""
        name = unquote(urlsplit(str(getattr(content, "uri", ""))).path).rpartition("/")[2]
        if not name:
            number = f"-{len(files) + 1}" if files else ""
            name = tool_name + number + (mimetypes.guess_extension(media_type) or "")
        files.append(File(base64.b64decode(_base64_of(block)), name, media_type))
    return files


def _is_repeated_in(data: Any, texts: list[str]) -> bool:
    """Servers send structured content as text too, and a model need not read it twice."""
    if any(_is_text_of(text, data) for text in texts):
        return True
    # The Python SDK wraps what is not an object, and gives a list one text for each item.
    is_wrapped = isinstance(data, dict) and data.keys() == {"result"}
    if not (texts and is_wrapped):
        return False
    value = data["result"]
    if isinstance(value, list) and len(value) == len(texts) and all(map(_is_text_of, texts, value)):
        return True
    return any(_is_text_of(text, value) for text in texts)


def _is_text_of(text: str, value: Any) -> bool:
    try:
        return bool(text == value or from_json(text) == value)
    except ValueError:
        return False
