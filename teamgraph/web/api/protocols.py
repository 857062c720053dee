"""The routes of MCP and A2A. Their SDKs are slow to import, so each loads at its first request."""

import asyncio
import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from teamgraph import background
from teamgraph.errors import TeamGraphError, import_extra
from teamgraph.library.made_teams import Listed
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.state.files import File
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.views.run_lookup import RunLookup
from teamgraph.web.addresses import full_link
from teamgraph.web.guard import MAX_BODY
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor, team_at
from teamgraph.workers.runner import Job

if TYPE_CHECKING:
    from teamgraph.protocols.mcp_call import Context
    from teamgraph.protocols.mcp_http import HttpTransport

_CARD = "/.well-known/agent-card.json"


class Protocols:
    """One application's routes, and the MCP sessions that they keep."""

    def __init__(self) -> None:
        self._mcp: HttpTransport | None = None
        self.routes = [
            Route("/mcp", self, methods=["GET", "POST", "DELETE"], name="mcp"),
            Route("/a2a/{team}", _a2a_call, methods=["POST"]),
            Route("/a2a/{team}" + _CARD, _a2a_card),
            Route(_CARD, _only_a2a_card),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer an MCP request."""
        await _load("mcp", "mcp_http")
        from teamgraph.protocols.mcp_http import HttpTransport

        if self._mcp is None or self._mcp.task.done():
            self._mcp = HttpTransport(_teams_for, MAX_BODY)
        await self._mcp.handle(Visitor.of(Request(scope)).user, scope, receive, send)

    async def close(self) -> None:
        if self._mcp:
            await background.end_tasks(self._mcp.task)


def addresses_text(link: str) -> str:
    """For whoever starts the server at `link`: where each protocol is, or how to add it."""
    lines = []
    for name, extra, path in (("MCP", "mcp", "mcp"), ("A2A", "a2a", "a2a/TEAM")):
        if importlib.util.find_spec(extra):
            lines.append(f"{name}: {link}{path}")
        else:
            lines.append(f'{name} is off. In a checkout of teamgraph: pip install ".[{extra}]"')
    return "\n".join(lines)


class _VisitedTeam(ServedTeam):
    """It goes through the `Visitor`, so is under the same rules as the HTTP API."""

    def __init__(self, request: Request, listed: Listed) -> None:
        self._request, self._listed, self._visitor = request, listed, Visitor.of(request)
        super().__init__(listed.team, self._visitor.user, self._visitor.site.runner)

    async def find(self, thread_id: str) -> RunLookup | None:
        thread = await self._visitor.find(self._listed, thread_id)
        if thread is None:
            return None
        return RunLookup(await thread.refresh())

    async def start(
        self,
        task: str | None,
        thread_id: str | None,
        *,
        files: Sequence[File] = (),
        run_id: str | None = None,
    ) -> Job:
        return await self._visitor.start(
            self._listed, task, thread_id, files=list(files), run_id=run_id
        )

    async def decide(self, thread_id: str, decisions: Sequence[Decision]) -> Job:
        thread = await self._visitor.thread(thread_id, self._listed.name)
        return await thread.decide(list(decisions))

    async def may_decide(self, requirement: Requirement) -> bool:
        return await self._visitor.may_decide(self._listed, requirement)

    def where_to_decide(self, thread_id: str) -> str:
        if self.user:  # whoever decides may not see the thread
            return f"at {full_link(self._request, 'inbox')}"
        return f"at {full_link(self._request, 'teams', self._listed.name, 'threads', thread_id)}"


async def _load(extra: str, module: str) -> None:
    """Import a protocol's code off the event loop."""
    name = f"teamgraph.protocols.{module}"
    try:
        await asyncio.to_thread(import_extra, name, extra)
    except TeamGraphError as error:
        raise Problem(501, str(error)) from None


async def _teams_for(ctx: "Context") -> list[ServedTeam]:
    request = ctx.request
    assert isinstance(request, Request)
    return [_VisitedTeam(request, listed) for listed in await Visitor.of(request).teams()]


async def _a2a_call(request: Request) -> Response:
    await _load("a2a", "a2a_server")
    from teamgraph.protocols.a2a_server import call_response

    await request.body()  # so that one that is too large is refused as on other routes
    return await call_response(_VisitedTeam(request, await team_at(request)), request)


async def _a2a_card(request: Request) -> Response:
    return await _card(request, await team_at(request))


async def _only_a2a_card(request: Request) -> Response:
    """A server of one team is that agent."""
    given = list(Visitor.of(request).site.registry.given.values())
    if len(given) != 1:
        address = full_link(request, "a2a", "TEAM") + _CARD
        raise Problem(404, f"Each team has its own card, at {address}")
    return await _card(request, given[0])


async def _card(request: Request, listed: Listed) -> Response:
    await _load("a2a", "a2a_server")
    from teamgraph.protocols.a2a_server import card_response

    url = full_link(request, "a2a", listed.name)
    needs_token = request.app.state.token is not False
    return card_response(_VisitedTeam(request, listed), url, needs_token=needs_token)
