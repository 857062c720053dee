"""Functions that run before a task, after an answer and around each tool call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from teamgraph.errors import DefinitionError
from teamgraph.state.values import Json

Hook = Callable[..., Any]


@dataclass(frozen=True)
class Hooks:
    """Hooks of an agent or a team. Any may be async, and any may raise `Blocked`.

    Args:
        pre: Each gets `(ctx, task)`, and returns a replacement or `None`.
        post: Each gets `(ctx, content)`, and returns a replacement or `None`.
        tool: Each gets `(ctx, call, proceed)` and returns the call's result. `proceed()` runs the
            call; an async hook awaits it. A team's tool hooks wrap every call inside the team.
        notify: Each gets the event of each requirement, expiry and end of a run, at least once.
            Its error is logged and tried again, and never fails the run.
        redact: Each gets a text, and returns the text to keep. It is applied to all tasks, answers,
            arguments and tool results of the thread, before they are stored or sent to a model.
    """

    pre: Sequence[Hook] = ()
    post: Sequence[Hook] = ()
    tool: Sequence[Hook] = ()
    notify: Sequence[Hook] = ()
    redact: Sequence[Hook] = ()

    def __post_init__(self) -> None:
        for when, given in vars(self).items():
            hooks = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(map(callable, hooks)):
                raise DefinitionError(f"Hooks({when}=...) takes functions, not {given!r}.")
            object.__setattr__(self, when, hooks)


@dataclass(frozen=True)
class HookedCall:
    """The call that a tool hook wraps. Changing `arguments` does not change what runs."""

    name: str
    arguments: Json
