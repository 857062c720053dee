"""Every error that teamgraph raises, and the helpers that word them."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from teamgraph.state.usage import Usage


class TeamGraphError(Exception):
    """The root of all errors that teamgraph raises.

    Args:
        message: What went wrong, and what to do about it.
        thread_id: The thread that it is about, if there is one.
        usage: What had been spent by then, if anything was.
    """

    def __init__(
        self, message: str, *, thread_id: str | None = None, usage: Usage | None = None
    ) -> None:
        super().__init__(message)
        self.thread_id = thread_id
        self.usage = usage


class DefinitionError(TeamGraphError, ValueError):
    """An agent, team, tool, rule or limit cannot be built as written."""


class DefinitionChanged(TeamGraphError):
    """Unfinished work needs a member, edge or tool that the team no longer has."""


class InvalidInput(TeamGraphError, ValueError):
    """A task, decision, file or export cannot be used. Nothing was changed."""


class RunFailed(TeamGraphError):
    """A step failed and no lead could take it in. `run(None)` tries that step again."""


class ThreadNotFound(TeamGraphError, LookupError):
    """There is no such thread, or it belongs to another team or user."""


class ThreadBusy(TeamGraphError):
    """Another run holds the thread."""


class ThreadPaused(TeamGraphError):
    """The thread waits for decisions, so it cannot take a new task."""


class StaleDecision(TeamGraphError):
    """The requirement is unknown, already decided, expired or void. Nothing was changed."""


class StoreError(TeamGraphError):
    """The database cannot be opened, read or written."""


class ModelError(TeamGraphError):
    """A model gave no usable reply. A run reports it as the cause of `RunFailed`."""

    local = False
    """Whether `usage` cost no cloud tokens."""


class RequestRefused(ModelError):
    """The provider will not take what this request holds, so sending it again is no use."""


class RateLimited(ModelError):
    """The provider's rate limit outlasted the wait.

    Args:
        message: What the provider said.
        retry_after: The seconds to wait, if it said.
    """

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The request was too long for the model.

    Args:
        message: What the provider said.
        window: The model's size in tokens, if it said.
    """

    def __init__(self, message: str, *, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class Blocked(TeamGraphError):
    """Raised by a hook, with the reason, to end the run as `stopped`."""


class Retry(TeamGraphError):
    """Raised by a post-hook, with the reason, to send an answer back to whoever gave it."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them when none is near."""
    choices = sorted(choices)
    near = difflib.get_close_matches(word, choices, n=1)
    if near:
        return f"Did you mean {near[0]!r}?"
    if choices:
        return f"Choose from: {', '.join(choices)}."
    return "There are none."


def refuse_unknown(
    names: Iterable[object], known: Collection[str], error: type[Exception], complaint: str
) -> None:
    """Raise for the first name that is not known, with the nearest one that is."""
    for name in names:
        if name not in known:
            raise error(f"{complaint} {name!r}. {suggest(str(name), known)}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TeamGraphError(
            f"This needs teamgraph's {extra!r} extra ({error}). "
            f'In a checkout of teamgraph, run: pip install ".[{extra}]"'
        ) from error
