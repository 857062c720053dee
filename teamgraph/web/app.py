"""The ASGI application."""

import contextlib
import os
import secrets
import sys
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Literal, cast

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from teamgraph.agent import Agent
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, StoreError, TeamGraphError
from teamgraph.spec.options import ModelSource
from teamgraph.team import Team, Teams, team_of
from teamgraph.web import api, pages
from teamgraph.web.addresses import KeepSlashes
from teamgraph.web.api.protocols import Protocols
from teamgraph.web.deciders import Deciders, MayDecide
from teamgraph.web.guard import Access, Guard, Identify, too_large
from teamgraph.web.problems import respond
from teamgraph.web.site import Site
from teamgraph.web.team_registry import TeamRegistry


def create_app(
    teams: Teams = (),
    *,
    store: Location | Store = None,
    token: str | Literal[False] | None = None,
    identify: Identify | None = None,
    may_decide: MayDecide | None = None,
    hosts: Sequence[str] = (),
    origins: Sequence[str] = (),
    trust_users: bool | None = None,
    model: ModelSource = None,
    deps: object = None,
) -> Starlette:
    """The pages and the API for these teams, to run alone or mount in another application.

    Args:
        teams: A team or an agent, or several.
        store: Keeps the teams that are made in the browser, and the threads of every team that
            has no store of its own.
        token: What every request must bring. By default `TEAMGRAPH_TOKEN`, or else one that is
            made and printed. `False` leaves signing in to `identify` alone.
        identify: A sync or async function from the request to a user's id, or to `None` to refuse.
            Each user then sees only their own threads, memories, routines and made teams.
        may_decide: A sync or async function of a user's id and a requirement, whose `user_id` is
            its thread's owner. Whoever may decide sees that card, and no more of the thread.
            With `identify` and without this, users only answer their own questions, and decide
            for the teams that they made.
        hosts: The names by which it is reached, beside `localhost` and IP addresses.
        origins: Other sites whose pages may call it, such as `"https://app.example.com"`.
        trust_users: Whether users may make teams, use the debugger and loosen a team's mode.
            That lets them call any tool as they like, so with `identify` it is off by default.
        model: For suggestions, and for teams made in the browser that name no model.
        deps: Given to every run, for `RunContext.deps`.

    Returns:
        An ASGI application.

    Examples:
        >>> from starlette.testclient import TestClient
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import AutoModel
        >>> from teamgraph.web import create_app
        >>> app = create_app(Agent("writer", model=AutoModel()), token="a-long-secret")
        >>> signed_in = {"Authorization": "Bearer a-long-secret"}
        >>> with TestClient(app, "http://localhost", headers=signed_in) as client:
        ...     client.post("/api/teams/writer/runs", json={"task": "Hi"}).json()["content"]
        'Done by writer.'
    """
    if token is False and identify is None:
        raise DefinitionError("token=False needs `identify`, or anyone could use these teams.")
    if token is None:
        token = os.environ.get("TEAMGRAPH_TOKEN", "").strip() or _announce_new_token()
    if isinstance(teams, Team | Agent):
        teams = [teams]
    if trust_users is None:
        trust_users = identify is None
    access = Access(token, identify, hosts, origins)
    registry = TeamRegistry([_as_team(given, store) for given in teams], store, model)
    site = Site(registry, Deciders(may_decide), trusts_users=trust_users, deps=deps)
    protocols = Protocols()

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with contextlib.suppress(StoreError):  # each request tries again
            await site.open()
        yield
        await protocols.close()
        await site.close()

    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app = Starlette(
        routes=[*api.ROUTES, *protocols.routes, *pages.ROUTES, static],
        middleware=_middleware(access),
        exception_handlers={TeamGraphError: respond, HTTPException: respond, 413: too_large},
        lifespan=lifespan,
    )
    app.state.site, app.state.token = site, token
    return app


def _as_team(given: object, store: Location | Store) -> Team:
    if not isinstance(given, Agent):
        return cast(Team, given)
    if store is None:  # so that even threads in memory are the agent's own
        return team_of(given).replace(store=given.storage)
    return team_of(given)


def _announce_new_token() -> str:
    token = secrets.token_urlsafe(24)
    print(f"teamgraph: to sign in, add ?token={token} to the address.", file=sys.stderr)
    return token


def _middleware(access: Access) -> list[Middleware]:
    layers = [Middleware(KeepSlashes)]
    if access.origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id"],
        )
        layers.append(cors)
    return [*layers, Middleware(Guard, access)]
