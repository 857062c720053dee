"""The `teamgraph` command. docs/cli.md is its manual."""

import atexit
import gc
import logging

import click

from teamgraph.cli.commands import (
    debug,
    decisions,
    demo,
    evaluation,
    files,
    memory,
    routines,
    services,
    stats,
    storage,
    tasks,
    teams,
    threads,
)
from teamgraph.cli.group import App
from teamgraph.cli.options import epilog

_SECTIONS = {
    "Start": [demo.demo, teams.list_templates, teams.new, teams.check, teams.draw],
    "Run": [tasks.run, tasks.chat],
    "Decide": [
        threads.waiting,
        decisions.approve,
        decisions.reject,
        decisions.answer,
        decisions.continue_thread,
        decisions.cancel,
    ],
    "Inspect": [threads.threads, threads.show, threads.diff, debug.replay, debug.fork],
    "Measure": [evaluation.evaluate, stats.stats],
    "Keep": [
        files.files,
        storage.export,
        storage.import_thread,
        storage.delete,
        storage.prune,
        storage.erase,
        memory.memory,
    ],
    "Deploy": [services.serve, services.mcp, services.worker, routines.routines, services.copy],
}

_HELP = """Teams of AI agents, compiled to LangGraph state graphs.

TEAM is a team file, file.py:name, a template's name, or @name. THREAD is a thread's id, or the
start of one that teamgraph made up.

Exit codes: 0 completed, 1 failed, 2 wrong use, 3 paused, 4 stopped or cancelled.
"""

app = App(
    _SECTIONS,
    name="teamgraph",
    help=_HELP,
    epilog=epilog('demo\nrun research-desk "Why is the sky blue?"'),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(package_name="teamgraph")(app)


def main() -> None:
    """Run the command. It owns its process, so may tune what a library must leave alone."""
    _collect_garbage_rarely()
    logging.getLogger("teamgraph").addHandler(logging.NullHandler())  # runs show their own failures
    app(prog_name="teamgraph")


def _collect_garbage_rarely() -> None:
    """Imports make many objects and no garbage, so a short run is better off collecting none."""

    def after_start(phase: str, info: dict[str, int]) -> None:
        gc.set_threshold(50_000)

    gc.set_threshold(500_000)
    gc.callbacks.append(after_start)  # the first collection ends the start
    atexit.register(gc.freeze)  # or the exit would look through every object
