"""Conditions that end a run early."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from teamgraph.background import call
from teamgraph.errors import DefinitionError
from teamgraph.spec.limits import check_number
from teamgraph.state.tree import Progress


@dataclass(frozen=True)
class Stop:
    """A condition that is checked before each step. Join conditions with `|` and `&`.

    A team's condition sees its own lead and members, not the inside of nested teams, and starts
    afresh when `run(None)` goes on. On a nested team, it ends only that team's turn.
    """

    kind: str
    value: Any

    @classmethod
    def after_messages(cls, count: int) -> Stop:
        """Once agents have spoken or handed off this many times."""
        check_number("Stop.after_messages", count, 1)
        return cls("after_messages", count)

    @classmethod
    def on_text(cls, word: str) -> Stop:
        """Once an agent says this. The user's task and a model's reasoning do not count."""
        if not isinstance(word, str) or not word:
            raise DefinitionError(f"Stop.on_text takes some text, not {word!r}.")
        return cls("on_text", word)

    @classmethod
    def on_handoff(cls, to: str) -> Stop:
        """Once work is passed to this member, or to `"user"`."""
        return cls("on_handoff", to)

    @classmethod
    def on_member(cls, name: str) -> Stop:
        """Once this member has had its turn."""
        return cls("on_member", name)

    @classmethod
    def on_tool(cls, name: str) -> Stop:
        """Once this tool has run, at any depth."""
        return cls("on_tool", name)

    @classmethod
    def after_seconds(cls, seconds: float) -> Stop:
        """Once the run has worked this long without a pause. Calls in flight finish."""
        check_number("Stop.after_seconds", seconds, 0, (int, float))
        return cls("after_seconds", seconds)

    @classmethod
    def when(cls, function: Callable[[Progress], Any]) -> Stop:
        """Once a sync or async function of the `Progress` returns true, or a reason as text."""
        if not callable(function):
            raise DefinitionError(f"Stop.when takes a function, not {function!r}.")
        return cls("when", function)

    def __or__(self, other: Stop) -> Stop:
        return Stop("any", (self, other)) if isinstance(other, Stop) else NotImplemented

    def __and__(self, other: Stop) -> Stop:
        return Stop("all", (self, other)) if isinstance(other, Stop) else NotImplemented

    def leaves(self) -> list[Stop]:
        if self.kind in ("any", "all"):
            return [leaf for part in self.value for leaf in part.leaves()]
        return [self]

    async def reason(self, progress: Progress) -> str | None:
        """Why to stop now, or `None`."""
        if self.kind in ("any", "all"):
            reasons = [reason for part in self.value if (reason := await part.reason(progress))]
            enough = len(self.value) if self.kind == "all" else 1
            return " and ".join(reasons) if len(reasons) >= enough else None
        if self.kind == "when":
            verdict = await call(self.value, progress)
            name = getattr(self.value, "__name__", "function")
            return (verdict if isinstance(verdict, str) else f"when({name})") if verdict else None
        return f"{self.kind}({self.value!r})" if _TESTS[self.kind](progress, self.value) else None


_TESTS: dict[str, Callable[[Progress, Any], bool]] = {
    "after_messages": lambda progress, count: len(progress.messages) >= count,
    "on_text": lambda progress, word: any(word in m.content for m in progress.messages),
    "on_handoff": lambda progress, to: to in progress.handoffs,
    "on_member": lambda progress, name: name in progress.members,
    "on_tool": lambda progress, name: name in progress.tools,
    "after_seconds": lambda progress, seconds: progress.seconds >= seconds,
}
