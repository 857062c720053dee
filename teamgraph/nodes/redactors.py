"""A team's `redact` hooks, as one function."""

import inspect
from collections.abc import Awaitable, Sequence
from typing import Any

from teamgraph.background import loop_named, wait
from teamgraph.errors import TeamGraphError
from teamgraph.spec.hooks import Hook
from teamgraph.spec.member import MemberSpec
from teamgraph.state.redaction import Redact
from teamgraph.state.values import storable


def redactor_of(team: MemberSpec) -> Redact | None:
    """All the members share a store, so the hooks of any of them apply to the whole thread."""
    hooks: list[Hook] = []
    for _, member in team.walk():
        hooks += (hook for hook in member.hooks.redact if hook not in hooks)
    return _Redactor(hooks) if hooks else None


class _Redactor:
    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._hooks = hooks

    def __call__(self, text: str) -> str:
        for hook in self._hooks:
            text = _kept_by(hook, text)
        return text


def _kept_by(hook: Hook, text: str) -> str:
    """No error quotes the text, or has a cause that might."""
    name = getattr(hook, "__name__", type(hook).__name__)
    try:
        kept = hook(text)
        if inspect.isawaitable(kept):  # records are made in sync code
            kept = wait(_awaited(kept), loop_named("teamgraph-redact"))
    except Exception as error:
        raise TeamGraphError(f"The redact hook {name} raised {type(error).__name__}.") from None
    if not isinstance(kept, str | None):
        raise TeamGraphError(f"The redact hook {name} gave {type(kept).__name__}, not text.")
    return text if kept is None else str(storable(kept))


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work
