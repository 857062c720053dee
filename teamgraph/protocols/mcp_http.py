"""The MCP server over Streamable HTTP."""

import asyncio
import contextvars

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from teamgraph.protocols.mcp_server import TeamsFor, mcp_server


class HttpTransport:
    """It starts at its first request, since a mounted application is told of no start."""

    def __init__(self, teams_for: TeamsFor, most_bytes: int) -> None:
        server = mcp_server(teams_for)
        self._sessions = StreamableHTTPSessionManager(server, max_request_body_size=most_bytes)
        self._is_ready = asyncio.Event()
        self.task = asyncio.create_task(self._keep_sessions(), context=contextvars.Context())

    async def _keep_sessions(self) -> None:
        async with self._sessions.run():
            self._is_ready.set()
            await asyncio.Event().wait()

    async def handle(self, user: str | None, scope: Scope, receive: Receive, send: Send) -> None:
        """The SDK keeps a session to the user that opened it, so no other can fill in its forms."""
        await self._is_ready.wait()
        signed_in = AuthenticatedUser(AccessToken(token="", client_id=user or "", scopes=[]))
        await self._sessions.handle_request({**scope, "user": signed_in}, receive, send)
