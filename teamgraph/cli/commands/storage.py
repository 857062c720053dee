"""`export`, `import`, `delete`, `prune` and `erase`: move threads in and out of a store."""

from datetime import timedelta
from urllib.parse import quote

import click

from teamgraph.background import wait
from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command, duration, new_file
from teamgraph.cli.output import note, print_result
from teamgraph.cli.questions import confirm
from teamgraph.cli.stores import (
    existing,
    find_thread,
    open_team,
    place_of,
    scope,
    scope_with_team,
    store_for,
)
from teamgraph.debug.export import import_export, read_export
from teamgraph.team import Team
from teamgraph.views.erasure import erase_user, prune_threads
from teamgraph.views.terminal_text import counted


@command(*shared.FIND_OPTIONS, shared.JSON, examples="export 3f2a -o refund.json")
@click.argument("thread")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Default: THREAD.json.")
def export(options: Options, thread: str, output: str | None) -> None:
    """Write a thread to one JSON file, and print its path."""
    found = find_thread(scope(options)[0], thread)
    path = found.export(output or new_file(f"{quote(found.id, safe='')}.json"))
    print_result(str(path), {"thread_id": found.id, "path": str(path)}, as_json=options.json)


@command(
    *shared.FIND_OPTIONS, shared.JSON, name="import", examples="import refund.json --id from-ci"
)
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--id", "new_id", metavar="ID", help="Store it under this id, not its own.")
def import_thread(options: Options, file: str, new_id: str | None) -> None:
    """Store an exported thread, and print its id.

    It does not remember its team, so the first command that goes on with it needs --team.
    """
    content = read_export(file)
    store, team = scope(options)
    row = wait(import_export(store, content, team, new_id)).row
    print_result(row.id, {"thread_id": row.id, "team": row.team}, as_json=options.json)


@command(*shared.FIND_OPTIONS, examples="delete 3f2a --yes")
@click.argument("thread")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def delete(options: Options, thread: str, yes: bool) -> None:
    """Delete one thread, with its files."""
    store, team = scope_with_team(options)
    found = find_thread(store, thread)
    if isinstance(team, Team) and team.name == found.row.team:
        found = team.replace(store=store).thread(found.id)  # which knows its `Files` folder
    confirm(options, yes, f"Delete {found.id} ({found.row.title})?")
    found.delete()
    note(f"Deleted {found.id}.")


@command(shared.STORE, shared.OF_TEAM, shared.TRUST, shared.JSON, examples="prune --older-than 30d")
@click.option(
    "--older-than", type=duration, required=True, metavar="TIME", help="As in 12h or 30d."
)
def prune(options: Options, older_than: timedelta) -> None:
    """Delete completed threads that have not changed for a time."""
    store, team = scope_with_team(options)
    deleted = wait(prune_threads(existing(store), team, older_than))
    print_result(
        f"Deleted {counted(deleted, 'thread')}.", {"deleted": deleted}, as_json=options.json
    )


@command(
    shared.STORE,
    shared.TRUST,
    shared.JSON,
    examples="""
        erase ada
        erase ada --team shop.py:support --yes
    """,
)
@click.argument("user")
@click.option("--team", metavar="TEAM", help="To find its store, and the user's Files folders.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(options: Options, user: str, team: str | None, yes: bool) -> None:
    """Remove all that a store holds of a user, from the disk too.

    That is their threads, files, memories, routines and made teams, whichever team they are of.
    """
    opened = open_team(options, team)[0] if team else None
    store = existing(store_for(options, opened))
    confirm(options, yes, f"Erase all that {place_of(store)} holds of {user!r}?")
    erased = wait(erase_user(store, opened, user))
    counts = [
        counted(erased.threads, "thread"),
        counted(erased.memories, "fact"),
        counted(erased.routines, "routine"),
        counted(erased.teams, "made team"),
    ]
    print_result(f"Erased {', '.join(counts)}.", erased.to_dict(), as_json=options.json)
