"""`replay` and `fork`: go over a recorded thread again."""

import dataclasses
import os
import sys
from typing import Any

import click

from teamgraph.cli import options as shared
from teamgraph.cli.group import FAILED
from teamgraph.cli.options import Options, command, read_json
from teamgraph.cli.output import note, print_diff, print_json, print_result, suggest_commands
from teamgraph.cli.runner import Runner
from teamgraph.cli.stores import find_thread, scope, store_arguments
from teamgraph.debug.fork import UNCHANGED
from teamgraph.errors import InvalidInput
from teamgraph.thread import Thread

_LIVE = click.option(
    "--live", multiple=True, metavar="NAME", help="A tool or an agent that really runs."
)


@command(
    shared.STORE,
    shared.TEAM,
    *shared.LOAD_OPTIONS,
    shared.JSON,
    examples="""
        replay 3f2a
        replay refund.json --team shop.py:support --no-strict
    """,
)
@click.argument("thread")
@_LIVE
@click.option("--strict/--no-strict", default=True, help="Whether the wording of prompts counts.")
def replay(options: Options, thread: str, live: tuple[str, ...], strict: bool) -> None:
    """Check today's team against a recorded thread, or an export.

    No model is called, no tool is run and nothing is stored. Exits with 1 if they differ.
    """
    recording: Thread | str = thread
    if not (thread.endswith(".json") or os.path.isfile(thread)):
        runner, recording = Runner.of_thread(options, thread)
    elif options.team:
        runner = Runner.of_team(options, options.team)
    else:
        raise InvalidInput("An export does not say where its team is. Name it with --team.")
    with runner.source.environment():
        replayed = runner.team.replay(recording, live=live, strict=strict)
    divergence, result = replayed.divergence, replayed.result
    if options.json:
        print_json(
            {
                "matches": replayed.matches,
                "divergence": divergence and dataclasses.asdict(divergence),
                "result": result and result.to_dict(),
            }
        )
    else:
        print_diff(str(divergence or "The replay matches the recording."))
    if divergence:
        sys.exit(FAILED)


@command(
    *shared.FIND_OPTIONS,
    shared.JSON,
    examples="""
        fork 3f2a --step 4
        fork 3f2a --step 2 --output "Order 17 was never shipped" --id what-if
    """,
)
@click.argument("thread")
@click.option("--step", type=int, required=True, metavar="N", help="Cut before this step.")
@click.option("--output", help="Stands in for that step's result.")
@click.option("--output-json", metavar="JSON", help='The same, as in {"text": "", "calls": []}.')
@_LIVE
@click.option("--id", "new_id", metavar="ID", help="The new thread's id.")
def fork(
    options: Options,
    thread: str,
    step: int,
    output: str | None,
    output_json: str | None,
    live: tuple[str, ...],
    new_id: str | None,
) -> None:
    """Make a new thread from the start of another, and print its id.

    `continue` goes on with it. A plain call that the first thread also made takes its recorded
    result unless it is --live, and a guarded one asks again.
    """
    if output is not None and output_json is not None:
        raise click.UsageError("Give --output or --output-json, not both.")
    replacement: Any = output
    if output_json is not None:
        replacement = read_json(output_json, "--output-json")
    if replacement is None:
        replacement = UNCHANGED
    parent = find_thread(scope(options)[0], thread)
    if replacement is not UNCHANGED and (options.team or parent.row.origin):
        runner, _ = Runner.of_thread(options, parent.id)  # its `redact` hooks get the edit
        parent = runner.team.thread(parent.id)
    made = parent.fork(step, output=replacement, live=live, thread_id=new_id)
    print_result(made.id, {"thread_id": made.id, "parent": parent.id}, as_json=options.json)
    note("To go on:")
    suggest_commands(["continue", made.id, *store_arguments(made.store)])
