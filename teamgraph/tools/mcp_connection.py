"""The sessions with an MCP server: one for each user, which all event loops share."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import contextvars
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from teamgraph.background import loop_named

if TYPE_CHECKING:
    from mcp import Client

    from teamgraph.tools.mcp_servers import Server

T = TypeVar("T")

_EXIT_SECONDS = 10  # above the SDK's own waits before it kills a server
MAX_SESSIONS = 16
"""For one server. Each may be a process, so past this the longest unused ones are closed."""
ANYONE: Any = object()
"""In place of a user, for a request that neither reads nor changes a user's data."""
_sessions: set[_Session] = set()


class Connection:
    """Connects on first use, and again after a loss."""

    def __init__(self, server: Server, connect_timeout: float) -> None:
        self.server = server
        self._connect_timeout = connect_timeout
        self._by_user: dict[str | None, _Session] = {}
        """The longest unused comes first."""

    async def request(
        self, send: Callable[[Client], Awaitable[T]], user: str | None, *, repeatable: bool
    ) -> T:
        """Make a request. It is made twice only if that is harmless, or it cannot have run."""
        loop = loop_named("teamgraph-mcp")  # it outlasts the loops of its callers
        pending = asyncio.run_coroutine_threadsafe(self._request(send, user, repeatable), loop)
        return await asyncio.wrap_future(pending)

    def close(self) -> list[Future[None]]:
        """Start to disconnect. The futures end once a server that was started here has gone."""
        return [session.close() for session in list(_sessions) if session.server is self.server]

    def _session_for(self, user: str | None) -> _Session:
        sessions = {owner: session for owner, session in self._by_user.items() if session.is_open}
        self._by_user = sessions
        if user is ANYONE and sessions:
            return next(reversed(sessions.values()))
        # The first user takes over the session that listed the tools, so one user needs only one.
        session = sessions.pop(user, None) or sessions.pop(ANYONE, None)
        if session is None:
            unused = [other for other in sessions.values() if not other.requests]
            excess = max(0, len(sessions) + 1 - MAX_SESSIONS)
            for other in unused[:excess]:
                other.ended.set()
            session = _Session(self.server, self._connect_timeout)
        sessions[user] = session
        return session

    async def _request(
        self, send: Callable[[Client], Awaitable[T]], user: str | None, repeatable: bool
    ) -> T:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        for last_try in (False, True):
            session = self._session_for(user)
            try:
                return await session.request(send)
            except SessionNotFoundError as error:
                session.ended.set()
                if last_try:
                    raise self.server.error("lost the session", error) from None
            except ConnectionClosedError as error:
                if not repeatable:
                    what = "stopped answering, and the call may or may not have run"
                    raise self.server.error(what, error) from None
                if last_try:
                    raise self.server.error("stopped answering", error) from None
            except MCPError as error:
                raise self.server.error("refused the request", error) from None
        raise AssertionError("The last try returns or raises.")


class _Session:
    """The SDK's client has to be entered and left by one task, so it has a task of its own."""

    def __init__(self, server: Server, connect_timeout: float) -> None:
        import anyio

        self.server = server
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.client.add_done_callback(asyncio.Future.exception)  # its waiters may all have left
        self.ended = asyncio.Event()
        self.requests = 0
        self._connecting = anyio.move_on_after(connect_timeout)
        # An empty context, so that it does not keep the first run's variables and trace.
        self._task = asyncio.create_task(self._keep_open(), context=contextvars.Context())
        _sessions.add(self)

    @property
    def is_open(self) -> bool:
        return self in _sessions and not self.ended.is_set()

    async def request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        self.requests += 1
        try:
            return await send(await asyncio.shield(self.client))
        finally:
            self.requests -= 1

    def close(self) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(self._close(), self._task.get_loop())

    async def _close(self) -> None:
        self.ended.set()
        if not self.client.done():
            self._connecting.cancel()
        await asyncio.wait([self._task])

    async def _keep_open(self) -> None:
        from mcp import Client

        failure: Exception = TimeoutError("it did not answer in time")
        try:
            with self._connecting:
                async with Client(self._relayed_streams(), cache=None) as client:
                    self._connecting.deadline = float("inf")
                    self.client.set_result(client)
                    await self.ended.wait()
        except Exception as error:
            failure = error
        finally:
            _sessions.discard(self)
            if not self.client.done():
                self.client.set_exception(self.server.error("is not available", failure))

    @asynccontextmanager
    async def _relayed_streams(self) -> AsyncIterator[Any]:
        """The server's streams, relayed so that its death is seen before the next call is made."""
        import anyio

        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in read:
                    await sender.send(message)
            self.ended.set()

        with receiver:
            async with self.server.streams() as (read, write), anyio.create_task_group() as tasks:
                tasks.start_soon(relay)
                yield receiver, write
                tasks.cancel_scope.cancel()


@atexit.register
def _close_all() -> None:
    concurrent.futures.wait([session.close() for session in list(_sessions)], _EXIT_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sessions.clear)  # a child makes its own connections
