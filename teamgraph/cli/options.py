"""The options that commands share, and the kinds of value that they take."""

import getpass
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import click

from teamgraph.errors import InvalidInput
from teamgraph.state.values import from_json

Decorator = Callable[[Any], Any]


@dataclass
class Options:
    """What was given. A command gets this as its first argument."""

    store: str | None = None
    team: str | None = None
    trust: bool = False
    model: str | None = None
    base_url: str | None = None
    user: str | None = None
    by: str | None = None
    json: bool = False
    show_members: bool = False
    no_input: bool = False
    submit: bool = False

    @property
    def can_ask(self) -> bool:
        """Whether a person is there to see a question and answer it."""
        if self.no_input or sys.stdin is None:
            return False
        return sys.stdin.isatty() and sys.stderr.isatty()

    @property
    def load_arguments(self) -> list[str]:
        """What another command needs to be told, to load the team as this one did."""
        arguments = []
        if self.model:
            arguments += ["--model", self.model]
        if self.base_url:
            arguments += ["--base-url", self.base_url]
        if self.trust:
            arguments.append("--trust")
        return arguments

    @property
    def decider(self) -> str | None:
        try:
            return self.by or getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            return None


def command(
    *shared: Decorator, examples: str, name: str | None = None, group: click.Group | None = None
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function that takes `Options` and then its own parameters."""

    def decorate(function: Callable[..., None]) -> click.Command:
        own = vars(function).pop("__click_params__", [])
        for option in reversed(shared):
            option(function)
        vars(function).setdefault("__click_params__", []).extend(own)  # listed first, in help
        with_options = click.make_pass_decorator(Options, ensure=True)(function)
        made = click.command(name, epilog=epilog(examples))(with_options)
        if group:
            group.add_command(made)
        return made

    return decorate


def epilog(examples: str) -> str:
    """Examples, one a line, as the end of a help page."""
    lines = [f"  teamgraph {line.strip()}" for line in examples.strip().splitlines()]
    heading = "Examples:" if len(lines) > 1 else "Example:"
    return "\n".join(["\b", heading, *lines])


def _store_in_options(ctx: click.Context, parameter: click.Parameter, value: Any) -> None:
    setattr(ctx.ensure_object(Options), str(parameter.name), value)


def _shared(name: str, help: str, **settings: Any) -> Decorator:
    return click.option(name, help=help, expose_value=False, callback=_store_in_options, **settings)


STORE = _shared(
    "--store",
    "A SQLite file or a postgresql:// URL. Default: the team's own, else .teamgraph/threads.db.",
    metavar="PLACE",
    envvar="TEAMGRAPH_STORE",
    show_envvar=True,
)
TEAM = _shared("--team", "The thread's team, to find its store or go on with it.", metavar="TEAM")
OF_TEAM = _shared("--team", "Only this team's threads: its name, or its file.", metavar="TEAM")
TRUST = _shared(
    "--trust", "Let a team file import code, start commands and read folders.", is_flag=True
)
MODEL = _shared(
    "--model",
    "For every agent. Default: the team's own, else TEAMGRAPH_MODEL, else one whose key is set.",
    metavar="PROVIDER:ID",
)
BASE_URL = _shared("--base-url", "The OpenAI-compatible server of --model.", metavar="URL")
USER = _shared("--user", "Whose threads and memories these are.", metavar="ID")
BY = _shared("--by", "Who decides, for the record. Default: your login name.", metavar="NAME")
JSON = _shared("--json", "Print JSON.", is_flag=True)
SHOW_MEMBERS = _shared("--show-members", "Show each member's answer too.", is_flag=True)
NO_INPUT = _shared("--no-input", "Never ask: leave a paused thread paused.", is_flag=True)
SUBMIT = _shared("--submit", "Leave the work to `teamgraph worker`.", is_flag=True)

LOAD_OPTIONS = (TRUST, MODEL, BASE_URL)
FIND_OPTIONS = (STORE, TEAM, TRUST)
RUN_OPTIONS = (SHOW_MEMBERS, NO_INPUT, SUBMIT, BY, JSON)
RESUME_OPTIONS = (STORE, TEAM, *LOAD_OPTIONS, *RUN_OPTIONS)


def read_json(text: str, what: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} must be JSON, and {text!r:.80} is not: {error}") from error


def read_value(text: str, *, is_text: bool) -> Any:
    """What a person typed for one value: `20` is a number, unless text is wanted."""
    if is_text:
        return text
    try:
        return from_json(text)
    except (ValueError, RecursionError):
        return text


def new_file(path: str) -> str:
    """A name that we chose for a file. Only one that the user chose may replace another."""
    if os.path.lexists(path):
        raise InvalidInput(f"{path} is already there. Name a file to write with -o.")
    return path


def duration(text: str) -> timedelta:
    """A length of time, such as `90min` or `30 days`."""
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *([a-z]+)", text.strip().lower())
    if found and found[2] == "m":  # one who means six months must not prune all but six minutes
        raise ValueError(f"{text!r} may be minutes or months. Write {found[1]}min, or give days.")
    for unit in ("seconds", "minutes", "hours", "days", "weeks"):
        if found and unit.startswith(found[2]):
            return timedelta(**{unit: float(found[1])})
    raise ValueError(f"{text!r} is not a length of time, such as 90min, 12h, 30d or 2w.")
