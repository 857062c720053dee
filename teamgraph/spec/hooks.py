"""Functions that run before a task, after an answer and around each tool call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from teamgraph.errors import DefinitionError
from teamgraph.spec.context import RunContext
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.state.events import Notice


@dataclass(frozen=True)
class HookedCall:
    """The call that a tool hook wraps. Changing `arguments` does not change what runs."""

    name: str
    """The tool's."""
    arguments: Json
    """A copy of what the tool is to get, with secrets masked."""


Hook = Callable[..., Any]
TextHook = Callable[[RunContext, str], object]
ToolHook = Callable[[RunContext, HookedCall, Callable[[], Any]], object]
NotifyHook = Callable[["Notice"], object]
RedactHook = Callable[[str], str | Awaitable[str]]


@dataclass(frozen=True)
class Hooks:
    """Functions that run at fixed points of an agent's or a team's work. Any may be async.

    A `pre`, `post` or `tool` hook may raise `Blocked`, which ends the run as `stopped`.

    Args:
        pre: Each gets `(ctx, task)`, and returns a replacement or `None`. Nothing starts until all
            have passed.
        post: Each gets `(ctx, content)`, and returns a replacement or `None`. It may raise `Retry`
            to send the answer back. The answer is not streamed until all have passed it.
        tool: Each gets `(ctx, call, proceed)` and returns the call's result. `call` has `name` and
            `arguments`. `proceed()` runs the call, and an async hook awaits that. A team's tool
            hooks wrap every call inside the team.
        notify: Each gets the event of each requirement, expiry and end of a run, at least once. Its
            error is logged and it is tried again, which never fails the run.
        redact: Each gets a text, and returns the text to keep. It is applied to all tasks, answers,
            arguments and tool results of the thread, before they are stored or sent to a model.

    Examples:
        >>> from teamgraph import Agent, Blocked, Hooks
        >>> from teamgraph.testing import AutoModel
        >>> def on_topic(ctx, task):
        ...     if "lottery" in task:
        ...         raise Blocked("Off topic.")
        >>> agent = Agent("billing", model=AutoModel(), hooks=Hooks(pre=[on_topic]))
        >>> result = agent.run("Pick my lottery numbers")
        >>> result.status, result.stop_reason
        ('stopped', 'Off topic.')
    """

    pre: Sequence[TextHook] = ()
    post: Sequence[TextHook] = ()
    tool: Sequence[ToolHook] = ()
    notify: Sequence[NotifyHook] = ()
    redact: Sequence[RedactHook] = ()

    def __post_init__(self) -> None:
        for when, given in vars(self).items():
            hooks = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(map(callable, hooks)):
                raise DefinitionError(f"Hooks({when}=...) takes functions, not {given!r}.")
            object.__setattr__(self, when, hooks)
