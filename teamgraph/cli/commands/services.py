"""`serve`, `mcp`, `worker` and `copy`: teams as a service."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import TextIO

import click

from teamgraph.background import wait
from teamgraph.cli import options as shared
from teamgraph.cli.notifying import NOTIFY, PUBLIC_URL, webhook_for
from teamgraph.cli.options import Options, command
from teamgraph.cli.output import note, print_json, say
from teamgraph.cli.settings import warn_of_model
from teamgraph.cli.stores import existing, open_team, store_for
from teamgraph.cli.teams import chosen_model
from teamgraph.errors import import_extra
from teamgraph.library.defaults import check_default_model
from teamgraph.team import Team
from teamgraph.views.terminal_text import counted, printable

PORT = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="8000, or 0 for any."
)


def _opened(options: Options, teams: Sequence[str]) -> list[Team]:
    return [open_team(options, given)[0] for given in dict.fromkeys(teams)]


@command(
    shared.STORE,
    *shared.LOAD_OPTIONS,
    examples="""
        serve
        serve support.yaml shop.py:returns --port 8080
    """,
)
@click.argument("teams", nargs=-1, metavar="[TEAM]...")
@PORT
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Default: this machine only.")
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A name by which the server is reached."
)
@NOTIFY
@PUBLIC_URL
@click.option(
    "--user-header", metavar="NAME", help="The header in which your proxy names the signed-in user."
)
@click.option(
    "--decider", multiple=True, metavar="USER", help="A user who decides approvals and limits."
)
def serve(
    options: Options,
    teams: tuple[str, ...],
    port: int,
    host: str,
    allow_host: tuple[str, ...],
    notify: str | None,
    public_url: str | None,
    user_header: str | None,
    decider: tuple[str, ...],
) -> None:
    """Serve teams in a browser and over HTTP.

    It needs the web extra. Every request needs a token: TEAMGRAPH_TOKEN, or else one that is made
    and printed as a link. --model is also for the teams that are made in the browser.

    Whoever has the token sees and decides everything. With --user-header, each user sees only their
    own threads and answers only their questions, and each --decider decides the rest.

    With the mcp extra, each team is a tool at /mcp; with the a2a extra, an agent at /a2a/TEAM.
    """
    from teamgraph import web
    from teamgraph.web.deciders import by_header, by_staff

    webhook = webhook_for(notify, public_url)
    _log_from(logging.WARNING)
    if decider and not user_header:
        raise click.UsageError("--decider needs --user-header, to tell users apart.")
    given = _opened(options, teams)
    for team in given:
        warn_of_model(team)
    web.serve(
        given,
        host=host,
        port=port,
        store=store_for(options),
        hosts=allow_host,
        webhook=webhook,
        identify=by_header(user_header) if user_header else None,
        may_decide=by_staff(decider) if decider else None,
        model=chosen_model(options.model, options.base_url),
    )


@command(
    shared.STORE,
    *shared.LOAD_OPTIONS,
    shared.USER,
    shared.BY,
    examples="""
        mcp research-desk
        mcp ~/shop/support.yaml --store ~/shop/threads.db
    """,
)
@click.argument("team")
def mcp(options: Options, team: str) -> None:
    """Offer a team as an MCP tool, over standard input and output.

    It needs the mcp extra, and is meant to be started by an MCP client. An approval or a question
    is put to the client's user. Whatever the team's code prints goes to standard error.
    """
    import_extra("mcp", "mcp")
    from teamgraph.cli.local_team import LocalTeam
    from teamgraph.protocols.mcp_stdio import serve_stdio

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a read of standard input cannot be cancelled
    with _take_stdout() as protocol:
        served = LocalTeam(options, team)
        warn_of_model(served.team)
        wait(serve_stdio(served, protocol))


def _take_stdout() -> TextIO:
    """Standard output. From now on, all else that is written to it goes to standard error."""
    taken = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)  # for child processes and compiled libraries
    sys.stdout = sys.stderr
    return taken


@command(
    shared.STORE,
    *shared.LOAD_OPTIONS,
    examples="""
        worker support.yaml
        worker shop.py:support --store postgresql://db/teams --concurrency 50
    """,
)
@click.argument("teams", nargs=-1, metavar="[TEAM]...")
@click.option("--concurrency", default=10, show_default=True, help="The most runs at once.")
@click.option(
    "--drain", default=15.0, show_default=True, help="Seconds that runs get to finish at a stop."
)
@NOTIFY
@PUBLIC_URL
def worker(
    options: Options,
    teams: tuple[str, ...],
    concurrency: int,
    drain: float,
    notify: str | None,
    public_url: str | None,
) -> None:
    """Run submitted threads, expire approvals and fire routines.

    It also works for the store's teams that were made in the browser. SIGTERM or Ctrl-C drains it:
    what does not finish in time is left for another worker.
    """
    from teamgraph.workers import Worker

    webhook = webhook_for(notify, public_url)
    _log_from(logging.INFO)
    given = _opened(options, teams)
    for team in given:
        check_default_model(team)
    store = given[0].storage if given else existing(store_for(options))
    store.webhook = webhook
    Worker(
        given,
        store=None if given else store,
        concurrency=concurrency,
        drain=drain,
        model=chosen_model(options.model, options.base_url),
    ).run()


def _log_from(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogLines("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("teamgraph")
    log.addHandler(handler)
    log.setLevel(level)
    log.propagate = False


class _LogLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@command(shared.JSON, examples="copy .teamgraph/threads.db postgresql://db/teams")
@click.argument("source")
@click.argument("target")
def copy(options: Options, source: str, target: str) -> None:
    """Copy a SQLite store into an empty one, as on PostgreSQL.

    Paused threads, memories and routines go too. All of it is copied or none, and SOURCE keeps it.
    """
    from teamgraph.workers import copy_store

    last_tenth = -1

    def tell(table: str, done: int, total: int) -> None:
        nonlocal last_tenth
        tenth = 10 * done // max(total, 1)
        if tenth > last_tenth:
            last_tenth = tenth
            note(f"{done:,} of {counted(total, 'row')} ({table})", dim=True)

    rows = copy_store(source, target, progress=tell)
    if options.json:
        print_json(rows)
    elif rows:
        say(f"Copied {counted(rows['threads'], 'thread')}, {counted(sum(rows.values()), 'row')}.")
    else:
        say("It has been copied there already.")
