"""`run` and `chat`: give a team a task."""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator

import click

from teamgraph.cli import options as shared
from teamgraph.cli.group import COMPLETED, EXIT_CODES, FAILED
from teamgraph.cli.options import Options, command, read_json
from teamgraph.cli.output import complain, note, suggest_commands
from teamgraph.cli.settings import warn_of_settings
from teamgraph.cli.stores import store_words, thread_id_for
from teamgraph.cli.working import Work
from teamgraph.errors import InvalidInput, RunFailed, ThreadBusy, ThreadPaused
from teamgraph.library.defaults import check_default_model
from teamgraph.views.run_requests import MAX_TASK_CHARACTERS

_THREAD = click.option("--thread", metavar="ID", help="The thread to add to, or to start.")


@command(
    shared.STORE,
    shared.USER,
    *shared.LOADING,
    *shared.WORKING,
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
@click.option("--file", "files", multiple=True, metavar="PATH", help="Attach a file or a URL.")
@click.option("--state", metavar="JSON", help="An object to merge into the thread's state.")
def run(
    options: Options,
    team: str,
    task: tuple[str, ...],
    thread: str | None,
    files: tuple[str, ...],
    state: str | None,
) -> None:
    """Give a team a task, and watch it work.

    The answer goes to stdout, and progress to stderr. Standard input is read if there is no TASK,
    and in place of a - in it.
    """
    if team.startswith("@") and not task:  # the whole line may be in one pair of quotes
        team, *rest = team.split(maxsplit=1)
        task = tuple(rest)
    if not task and not files and sys.stdin.isatty():
        raise click.UsageError("Give a TASK, or pipe one in. For a conversation, use `chat`.")
    words = task or (() if sys.stdin.isatty() else ("-",))
    parts = itertools.groupby(words, lambda word: word == "-")
    text = "\n\n".join(_piped() if is_dash else " ".join(part) for is_dash, part in parts)
    work = Work.of_team(options, team, thread)
    if not work.source.is_code:
        warn_of_settings(work.team)
    work.finish(
        text,
        thread_id=thread_id_for(work.team.storage, thread),
        user_id=options.user,
        files=files,
        state=read_json(state, "--state") if state else None,
    )


def _piped() -> str:
    # Enough to be over the limit in any script, so that an endless pipe is refused, not read.
    data = sys.stdin.buffer.read(4 * MAX_TASK_CHARACTERS + 4)
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")).strip("\n")
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"Standard input is not UTF-8 text ({error}). Attach other files with --file."
        ) from error


@command(
    shared.STORE,
    shared.USER,
    *shared.LOADING,
    shared.SHOW_MEMBERS,
    shared.BY,
    examples="""
        chat support.yaml
        chat support.yaml --thread ticket-4
    """,
)
@click.argument("team")
@_THREAD
def chat(options: Options, team: str, thread: str | None) -> None:
    """Talk with a team, in one thread.

    Each line is a task. Ctrl-C cancels the work in hand, /continue goes on with it, and /exit or
    Ctrl-D leaves.
    """
    work = Work.of_team(options, team, thread)
    if not work.source.is_code:
        warn_of_settings(work.team)
    check_default_model(work.team)
    thread, code = thread_id_for(work.team.storage, thread), COMPLETED
    note(f"This is {work.team.name}. /exit or Ctrl-D leaves.", dim=True)
    for line in _lines(options):
        try:
            task = None if line == "/continue" else line
            result = work.run(task, thread_id=thread, user_id=options.user)
        except RunFailed as error:
            complain(error)
            thread, code = error.thread_id, FAILED
        except ThreadPaused:
            note("The thread waits for a decision.", fg="yellow")
            code = EXIT_CODES["paused"]
        except (InvalidInput, ThreadBusy) as error:
            complain(error)
        else:
            work.report(result)
            thread, code = result.thread_id, EXIT_CODES[result.status]
        if code != COMPLETED:
            note("Type /continue to go on with it.", dim=True)
    if thread:
        note("To come back:")
        user = ["--user", options.user] if options.user else []
        where = store_words(work.team.storage)
        suggest_commands(["chat", team, "--thread", thread, *user, *options.loading_words, *where])
    sys.exit(code)


def _lines(options: Options) -> Iterator[str]:
    if options.can_ask:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 (importing it gives `input` editing keys and history)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while (line := _typed(options)) not in ("/exit", "/quit"):
            if line:
                yield line
    note("")


def _typed(options: Options) -> str:
    if options.can_ask and sys.stdout.isatty():
        return input("\n> ").strip()
    if options.can_ask:  # `input` would put its prompt among the answers
        note("\n> ", nl=False)
    return input().strip()
