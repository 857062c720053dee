"""`routines`: tasks that start a new thread on a schedule."""

from typing import TYPE_CHECKING

import click

from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command, epilog
from teamgraph.cli.origins import origin_of
from teamgraph.cli.output import note, print_json, print_result, print_table, suggest_commands
from teamgraph.cli.stores import open_team, store_arguments, team_to_read, with_id
from teamgraph.errors import InvalidInput
from teamgraph.team import Team

if TYPE_CHECKING:
    from teamgraph.workers import Routines
    from teamgraph.workers.routine import Routine

_SCOPE = (shared.STORE, *shared.LOAD_OPTIONS)
_TEAM = click.argument("team")
_ID = click.argument("id")


@click.group(epilog=epilog('routines add inbox.yaml "0 8 * * mon-fri" "Sort my mail"'))
def routines() -> None:
    """Start a new thread on a schedule."""


def _routines_of(team: Team) -> "Routines":
    from teamgraph.workers import Routines

    return Routines(team)


def _find(options: Options, team: str, start_of_id: str) -> tuple["Routines", str]:
    kept = _routines_of(team_to_read(options, team))
    return kept, with_id(start_of_id, [routine.id for routine in kept.list()], "routine")


def _next_time(routine: "Routine") -> str:
    return f"{routine.next_at:%F %H:%M %Z}" if routine.next_at else "paused"


def _report(options: Options, routine: "Routine") -> None:
    if options.json:
        print_json(routine.to_dict())
    elif routine.paused:
        note("It is paused, so starts no thread until it is resumed.")
    else:
        note(f"{routine.schedule}, next on {_next_time(routine)}.")


@command(
    *_SCOPE,
    shared.USER,
    shared.JSON,
    group=routines,
    examples='routines add inbox.yaml "0 8 * * mon-fri" "Sort my mail" --timezone Europe/Paris',
)
@_TEAM
@click.argument("cron")
@click.argument("task")
@click.option("--timezone", default="UTC", show_default=True, metavar="ZONE", help="An IANA name.")
@click.option("--name", help="For lists. Default: the start of the task.")
def add(options: Options, team: str, cron: str, task: str, timezone: str, name: str | None) -> None:
    """Add a routine, and print its id. A worker fires it."""
    opened, source = open_team(options, team)
    routine = _routines_of(opened).add(
        cron, task, timezone=timezone, name=name, user_id=options.user, origin=origin_of(source)
    )
    print_result(routine.id, routine.to_dict(), as_json=options.json)
    if routine.paused:
        note("It was there already, and is paused.")
        return
    note(f"{routine.schedule}, first on {routine.next_at:%Y-%m-%d at %H:%M %Z}. It needs a worker:")
    suggest_commands(["worker", team, *options.load_arguments, *store_arguments(opened.storage)])


@command(
    *_SCOPE,
    shared.USER,
    shared.JSON,
    group=routines,
    name="list",
    examples="routines list inbox.yaml",
)
@_TEAM
def list_routines(options: Options, team: str) -> None:
    """List a team's routines, the next to fire first."""
    found = _routines_of(team_to_read(options, team)).list(user_id=options.user)
    if options.json:
        print_json([routine.to_dict() for routine in found])
    elif found:
        rows = ([r.id, r.cron, _next_time(r), r.last_thread or "", r.name] for r in found)
        print_table(["ROUTINE", "SCHEDULE", "NEXT", "LAST THREAD", "NAME"], rows)
    else:
        note("There are no routines.")
    for routine in found:
        if routine.error:
            note(f"{routine.id} started no thread last time: {routine.error}", fg="red")


@command(
    *_SCOPE,
    shared.JSON,
    group=routines,
    examples='routines update inbox.yaml 7be2 --cron "0 7 * * *"',
)
@_TEAM
@_ID
@click.option("--cron", help="A new schedule, which counts from now.")
@click.option("--task", help="A new task.")
@click.option("--timezone", metavar="ZONE", help="An IANA name.")
@click.option("--name", help="For lists.")
def update(options: Options, team: str, id: str, **changes: str | None) -> None:
    """Change a routine's schedule, task or name."""
    if all(value is None for value in changes.values()):
        raise InvalidInput("Say what to change: --cron, --task, --timezone or --name.")
    kept, id = _find(options, team, id)
    _report(options, kept.update(id, **changes))


@command(*_SCOPE, shared.JSON, group=routines, examples="routines pause inbox.yaml 7be2")
@_TEAM
@_ID
def pause(options: Options, team: str, id: str) -> None:
    """Stop a routine from starting threads."""
    kept, id = _find(options, team, id)
    _report(options, kept.pause(id))


@command(*_SCOPE, shared.JSON, group=routines, examples="routines resume inbox.yaml 7be2")
@_TEAM
@_ID
def resume(options: Options, team: str, id: str) -> None:
    """Let a paused routine go on. It does not make up the times that it missed."""
    kept, id = _find(options, team, id)
    _report(options, kept.resume(id))


@command(*_SCOPE, group=routines, examples="routines remove inbox.yaml 7be2")
@_TEAM
@_ID
def remove(options: Options, team: str, id: str) -> None:
    """Delete a routine. The threads that it started stay."""
    kept, id = _find(options, team, id)
    kept.remove(id)
    note("Removed.")
