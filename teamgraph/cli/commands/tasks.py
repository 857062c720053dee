"""`run` and `chat`: give a team a task."""

import contextlib
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from teamgraph.cli import options as shared
from teamgraph.cli.group import COMPLETED, EXIT_CODES, FAILED
from teamgraph.cli.options import Options, command, read_json
from teamgraph.cli.output import note, print_error, suggest_commands
from teamgraph.cli.runner import Runner
from teamgraph.cli.settings import warn_of_settings
from teamgraph.cli.standard_input import is_redirected, task_text
from teamgraph.cli.start_time import start_time
from teamgraph.cli.stores import store_arguments, thread_id_for
from teamgraph.errors import InvalidInput, RunFailed, ThreadBusy, ThreadPaused
from teamgraph.library.defaults import check_default_model

_THREAD = click.option("--thread", metavar="ID", help="The thread to add to, or to start.")
_IF_BUSY = click.option(
    "--if-busy",
    type=click.Choice(["refuse", "queue", "interrupt", "steer"]),
    default="refuse",
    metavar="HOW",
    help="On a running or paused thread: refuse, queue, interrupt or steer.",
)
_SAVE = click.option("--save", metavar="FOLDER", help="Write the files that its tools make there.")


@command(
    shared.STORE,
    shared.USER,
    *shared.LOAD_OPTIONS,
    *shared.RUN_OPTIONS,
    examples="""
        run support.yaml "Refund order 17"
        run shop.py:support "And order 18?" --thread ticket-4
        run @trip-crew Three days in Lisbon --model PROVIDER:ID
        run review.yaml "Review this:" - < change.diff
    """,
)
@click.argument("team")
@click.argument("task", nargs=-1)
@_THREAD
@_IF_BUSY
@click.option("--file", "files", multiple=True, metavar="PATH", help="Attach a file or a URL.")
@click.option("--state", metavar="JSON", help="An object to merge into the thread's state.")
@_SAVE
@click.option("--metadata", metavar="JSON", help="Labels by which `threads` finds the thread.")
@click.option(
    "--at", type=start_time, metavar="TIME", help="Submit it for later: 2h, or 2027-03-01T09:00."
)
def run(
    options: Options,
    team: str,
    task: tuple[str, ...],
    thread: str | None,
    if_busy: Any,
    files: tuple[str, ...],
    state: str | None,
    save: str | None,
    metadata: str | None,
    at: datetime | None,
) -> None:
    """Give a team a task, and watch it work.

    The answer goes to stdout, and progress to stderr. What is piped in goes after TASK, or in place
    of a - in it.
    """
    if team.startswith("@") and not task:  # the whole line may be in one pair of quotes
        team, *rest = team.split(maxsplit=1)
        task = tuple(rest)
    if not task and not files:
        if not is_redirected():
            raise click.UsageError("Give a TASK, or pipe one in. For a conversation, use `chat`.")
        task = ("-",)
    if save is not None and (options.submit or at):
        raise click.UsageError("With --submit there is nothing to --save yet. Use `files` later.")
    text = task_text(task)
    runner = Runner.of_team(options, team, thread)
    if not runner.source.is_code:
        warn_of_settings(runner.team)
    runner.save_to = save
    runner.finish(
        text,
        at=at,
        thread_id=thread_id_for(runner.team.storage, thread),
        user_id=options.user,
        if_busy=if_busy,
        files=files,
        state=read_json(state, "--state") if state else None,
        metadata=read_json(metadata, "--metadata") if metadata else None,
    )


@command(
    shared.STORE,
    shared.USER,
    *shared.LOAD_OPTIONS,
    shared.SHOW_MEMBERS,
    shared.BY,
    examples="""
        chat support.yaml
        chat support.yaml --thread ticket-4
    """,
)
@click.argument("team")
@_THREAD
@_IF_BUSY
@_SAVE
def chat(options: Options, team: str, thread: str | None, if_busy: Any, save: str | None) -> None:
    """Talk with a team, in one thread.

    Each line is a task. Ctrl-C cancels the work in hand, /continue goes on with it, and /exit or
    Ctrl-D leaves.
    """
    runner = Runner.of_team(options, team, thread)
    if not runner.source.is_code:
        warn_of_settings(runner.team)
    check_default_model(runner.team)
    runner.save_to = save
    thread, code = thread_id_for(runner.team.storage, thread), COMPLETED
    note(f"This is {runner.team.name}. /exit or Ctrl-D leaves.", dim=True)
    for line in _lines(options):
        try:
            task = None if line == "/continue" else line
            result = runner.run(task, thread_id=thread, user_id=options.user, if_busy=if_busy)
        except RunFailed as error:
            print_error(error)
            thread, code = error.thread_id, FAILED
        except ThreadPaused:
            note("The thread waits for a decision.", fg="yellow")
            code = EXIT_CODES["paused"]
        except (InvalidInput, ThreadBusy) as error:
            print_error(error)
        else:
            runner.report(result)
            thread, code = result.thread_id, EXIT_CODES[result.status]
        if code != COMPLETED:
            note("Type /continue to go on with it.", dim=True)
    if thread:
        note("To come back:")
        again = ["chat", team, "--thread", thread]
        if options.user:
            again += ["--user", options.user]
        suggest_commands([*again, *options.load_arguments, *store_arguments(runner.team.storage)])
    sys.exit(code)


def _lines(options: Options) -> Iterator[str]:
    if options.can_ask:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 (importing it gives `input` editing keys and history)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            line = _typed(options)
            if line in ("/exit", "/quit"):
                break
            if line:
                yield line
    note("")


def _typed(options: Options) -> str:
    if options.can_ask and sys.stdout.isatty():
        return input("\n> ").strip()
    if options.can_ask:  # `input` would put its prompt among the answers
        note("\n> ", nl=False)
    return input().strip()
