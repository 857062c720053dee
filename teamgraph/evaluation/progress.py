"""A progress bar, for a terminal or a notebook. Elsewhere nothing is shown."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each trial."""
    if "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython():
        yield from _in_notebook(total)
    elif sys.stderr is not None and sys.stderr.isatty():
        yield from _in_terminal(total)
    else:
        yield lambda: None


def _in_notebook(total: int) -> Iterator[Callable[[], None]]:
    bar = sys.modules["IPython.display"].ProgressBar(total)
    bar.display()

    def advance() -> None:
        bar.progress += 1

    yield advance


def _in_terminal(total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Evaluating", total=total)
        yield lambda: bar.advance(task)
