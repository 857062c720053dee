"""The two ways to reach an MCP server, and errors about it that hold none of its secrets."""

import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from teamgraph.errors import TeamGraphError
from teamgraph.models.redaction import SECRET_NAME, keep_out_of_logs
from teamgraph.tools.server_secrets import ServerSecrets, public_address
from teamgraph.tools.toolkit import reason

# In a command: the password of a URL, or the value of a flag such as `--api-key`.
_GIVEN_SECRET = re.compile(
    rf"://[^/\s:]*:([^/\s]+)@|(?:{SECRET_NAME.pattern})\w*[= ]([^\s&]+)", re.IGNORECASE
)
_LOG_TAIL_CHARACTERS = 600


class Server(ABC):
    """Where a server is. `name` is safe to show."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._secrets = ServerSecrets()
        self._diagnostics = ""
        """The end of its log, or its last HTTP status, which the SDK's errors leave out."""

    @abstractmethod
    def streams(self) -> AbstractAsyncContextManager[Any]:
        """Open the SDK's transport."""

    def error(self, what: str, cause: BaseException) -> TeamGraphError:
        """An error that names this server, and says what is known of the cause."""
        detail = self.without_secrets(f"{reason(cause).rstrip('.')}. {self._diagnostics}").strip()
        return TeamGraphError(f"The MCP server {self.name!r} {what}: {detail}")

    def without_secrets(self, text: str) -> str:
        """The server's words, without the variables, headers and keys that it was given."""
        return self._secrets.left_out_of(text)


class CommandServer(Server):
    """A program that is started here, and spoken to over its standard input and output."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: str | None) -> None:
        scripts = [word for word in command[1:] if re.fullmatch(r"@.+|.+\.(py|m?js|ts)", word)]
        super().__init__(" ".join(map(os.path.basename, [command[0], *scripts[:1]])))
        self._command, self._env, self._cwd = command, env, cwd
        self._secrets.add(map("".join, _GIVEN_SECRET.findall(" ".join(command[1:]))))

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        from mcp import StdioServerParameters, stdio_client

        self._diagnostics = ""
        program, *args = map(self._secrets.expanded, self._command)
        env = self._secrets.expanded_values(self._env)
        parameters = StdioServerParameters(command=program, args=args, env=env, cwd=self._cwd)
        # Its log stays off the terminal, and explains a failure to start.
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                async with stdio_client(parameters, log) as streams:
                    yield streams
            except BaseException:
                log.seek(0)
                tail = self.without_secrets(log.read()).strip()[-_LOG_TAIL_CHARACTERS:]
                if tail:
                    self._diagnostics = f"Its last words: {tail!r}"
                raise


class HttpServer(Server):
    """A server at a URL, spoken to over Streamable HTTP."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(public_address(url))
        self._url, self._headers = url, headers
        self._secrets.add_those_of(url)

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:  # the SDK's errors leave it out
            if response.request.method == "POST":
                status = f"It answered {response.status_code} {response.reason_phrase}."
                self._diagnostics = status if response.is_error else ""

        self._diagnostics = ""
        url = self._secrets.expanded(self._url)
        keep_out_of_logs(url)  # many have their key in the path or query
        async with (
            httpx2.AsyncClient(
                headers=self._secrets.expanded_values(self._headers),
                timeout=httpx2.Timeout(30, read=None),  # the tool's own timeout bounds a call
                event_hooks={"response": [note_status]},
            ) as http,
            # One call's network error must not end the calls of other runs.
            streamable_http_client(
                url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams
