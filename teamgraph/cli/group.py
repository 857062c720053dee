"""What all commands share: help in sections, exit codes, and errors without tracebacks."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from teamgraph import errors
from teamgraph.cli.output import explained, note, print_error

COMPLETED, FAILED, WRONG_USE, PAUSED, STOPPED = range(5)
EXIT_CODES = {"completed": COMPLETED, "paused": PAUSED, "stopped": STOPPED, "cancelled": STOPPED}

_MISTAKES = (
    errors.DefinitionError,
    errors.InvalidInput,
    errors.StaleDecision,
    errors.ThreadNotFound,
    errors.ThreadPaused,
)


class App(click.Group):
    """The `teamgraph` command."""

    def __init__(self, sections: Mapping[str, Sequence[click.Command]], **settings: Any) -> None:
        super().__init__(commands=[c for group in sections.values() for c in group], **settings)
        self.sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:9}", c.get_short_help_str(70)) for c in commands])

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort):
            note("\nStopped.")
            ctx.exit(STOPPED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click knows these, and ends quietly on the last, as `| head` expects
        except Exception as error:
            if os.environ.get("TEAMGRAPH_DEBUG"):
                raise
            if isinstance(error, errors.TeamGraphError | OSError):
                print_error(error)
            else:  # a traceback would print a model's text as it is
                note(f"Error: {explained(error)}\nTEAMGRAPH_DEBUG=1 shows the traceback.", fg="red")
            ctx.exit(WRONG_USE if isinstance(error, _MISTAKES) else FAILED)
