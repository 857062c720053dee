"""Running the application on a port."""

import contextlib
import os
import secrets
import socket
from collections.abc import Sequence
from urllib.parse import quote

from teamgraph.background import wait
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput, import_extra
from teamgraph.spec.options import ModelSource
from teamgraph.team import Teams
from teamgraph.web.api.protocols import addresses_text
from teamgraph.web.app import create_app
from teamgraph.web.deciders import MayDecide
from teamgraph.web.guard import Identify
from teamgraph.workers import Webhook

_EVERYWHERE = ("0.0.0.0", "::")


def serve(
    teams: Teams = (),
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    store: Location | Store = ".teamgraph/threads.db",
    token: str | None = None,
    webhook: Webhook | None = None,
    identify: Identify | None = None,
    may_decide: MayDecide | None = None,
    hosts: Sequence[str] = (),
    origins: Sequence[str] = (),
    trust_users: bool | None = None,
    model: ModelSource = None,
    deps: object = None,
) -> None:
    """Serve teams, and those made in the browser, until Ctrl-C. It prints the link to open.

    Args:
        teams: A team or an agent, or several.
        host: The address to listen on.
        port: 0 takes any free one.
        store: As for `create_app`.
        token: What every request must bring. By default `TEAMGRAPH_TOKEN`, or else one that is made
            and put in the link.
        webhook: It is told of every team's events, with links to this server unless it has a
            `public_url`.
        identify: As for `create_app`.
        may_decide: As for `create_app`.
        hosts: As for `create_app`.
        origins: As for `create_app`.
        trust_users: As for `create_app`.
        model: As for `create_app`.
        deps: As for `create_app`.
    """
    uvicorn = import_extra("uvicorn", "web")
    chosen = token or os.environ.get("TEAMGRAPH_TOKEN", "").strip()
    token = chosen or secrets.token_urlsafe(24)
    app = create_app(
        teams,
        store=store,
        token=token,
        identify=identify,
        may_decide=may_decide,
        hosts=[host, *hosts],
        origins=origins,
        trust_users=trust_users,
        model=model,
        deps=deps,
    )
    wait(app.state.site.registry.check_stores())
    with _listen(host, port) as listener:
        link = f"http://{_host_in_link(host)}:{listener.getsockname()[1]}/"
        if webhook:
            webhook.public_url = webhook.public_url or link
            for each in app.state.site.registry.stores:
                each.webhook = webhook
        if chosen:  # a token that the user chose lasts, so it is kept out of logs
            print(f"teamgraph is ready. Open {link} and sign in with your token", flush=True)
        else:
            print(f"teamgraph is ready. Open {link}?token={quote(token)}", flush=True)
        print(addresses_text(link), flush=True)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=3)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _host_in_link(host: str) -> str:
    if host in _EVERYWHERE:
        return "localhost"
    if ":" in host:
        return f"[{host}]"
    return host


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise InvalidInput(f"Cannot listen on {host}, port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # small events must not wait
    return listener
