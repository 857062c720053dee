"""Data goes to stdout, and remarks to stderr. Plain click, since rich is slow to load."""

import contextlib
import os
import shlex
import shutil
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

import teamgraph
from teamgraph.views.terminal_text import json_text, one_line, printable

_LIBRARIES = (*teamgraph.__path__, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")
_COLOURS = {"completed": "green", "paused": "yellow", "interrupted": "yellow", "failed": "red"}
_COMMAND_LINE_TERMS = {
    "run(None)": "`teamgraph continue`",
    "resume()": "`teamgraph continue`",
    "cancel() it": "`teamgraph cancel` it",
    "another thread_id": "another --id",
    "trust=True, or --trust in the terminal": "--trust",
    ", or pass api_key=": "",
    " Pass live objects as deps.": "",
    "Give a model as 'provider:id'": "Give --model PROVIDER:ID",
    "strict=False": "--no-strict",
    "`live`": "--live",
}


def say(text: str = "", **style: Any) -> None:
    click.secho(printable(text), **style)


def note(text: str, **style: Any) -> None:
    say(text, err=True, **style)


def print_error(error: Exception) -> None:
    note(f"Error: {for_command_line(str(error))}", fg="red")


def for_command_line(message: str) -> str:
    """With commands and options in place of Python's methods and arguments."""
    for python, ours in _COMMAND_LINE_TERMS.items():
        message = message.replace(python, ours)
    return message


def explained(error: Exception) -> str:
    """An error, with the last line of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    text = f"{type(error).__name__}: {error}"
    if own:
        text += f" ({short_path(own[-1].filename)}, line {own[-1].lineno})"
    return text


def print_json(data: Any) -> None:
    click.echo(json_text(data, indent=2).encode())


def print_result(text: str, data: Any, *, as_json: bool) -> None:
    """What a command made or did: one line for a person, or data for `--json`."""
    if as_json:
        print_json(data)
    else:
        say(text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that line up. In a terminal, the last is cut to fit."""
    lines = [list(headings)]
    for row in rows:
        lines.append([_cell(str(value)) for value in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), 20)
    is_terminal = sys.stdout.isatty()
    printed = []
    for *cells, last in lines:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        if is_terminal:
            padded, last = [*map(_coloured, padded)], one_line(last, room)
        printed.append("  ".join([*padded, last]).rstrip())
    click.echo("\n".join([click.style(printed[0], bold=True), *printed[1:]]))


def _cell(text: str) -> str:
    if text.isprintable():
        return text
    return one_line(text, len(text))


def _coloured(cell: str) -> str:
    colour = _COLOURS.get(cell.strip())
    if colour is None:
        return cell
    return click.style(cell, colour)


def print_diff(diff: str) -> None:
    for line in diff.split("\n"):
        say(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


def suggest_commands(*commands: Sequence[str]) -> None:
    """Say what can be typed next."""
    for words in commands:
        note(f"  {shlex.join(['teamgraph', *words])}", fg="cyan")


def moment(seconds: float) -> datetime:
    """A stored time, in this machine's time zone."""
    return datetime.fromtimestamp(seconds).astimezone()


def short_path(path: str | os.PathLike[str]) -> str:
    """A path from here, if it is below here."""
    with contextlib.suppress(ValueError):
        return str(Path(path).relative_to(Path.cwd()))
    return str(path)
