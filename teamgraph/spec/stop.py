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
    """A condition that ends a run early, as `stopped`. Join conditions with `|` and `&`.

    It is checked before each step, so a run that has its answer completes. A team's condition sees
    its own lead and members, not the inside of nested teams, and starts afresh when `run(None)`
    goes on. On a nested team, it ends only that team's turn. Make one with the methods below.

    Examples:
        >>> from teamgraph import Agent, Stop, Team
        >>> from teamgraph.testing import AutoModel
        >>> stop = Stop.on_member("draft") | Stop.after_seconds(60)
        >>> members = [Agent("draft"), Agent("edit")]
        >>> team = Team("desk", members, mode="pipeline", model=AutoModel(), stop=stop)
        >>> team.run("Write a note").stop_reason
        "on_member('draft')"
    """

    kind: str
    value: Any

    @classmethod
    def after_messages(cls, count: int) -> Stop:
        """Stop once agents have ended so many turns, by answering or handing off.

        Args:
            count: How many. At least 1.
        """
        check_number("Stop.after_messages", count, 1)
        return cls("after_messages", count)

    @classmethod
    def on_text(cls, word: str) -> Stop:
        """Stop once an agent says something. The user's task and reasoning do not count.

        Args:
            word: Text that the message must hold, in the same case.
        """
        if not isinstance(word, str) or not word:
            raise DefinitionError(f"Stop.on_text takes some text, not {word!r}.")
        return cls("on_text", word)

    @classmethod
    def on_handoff(cls, to: str) -> Stop:
        """Stop once work is passed to someone.

        Args:
            to: A member's name, or `"user"`.
        """
        return cls("on_handoff", to)

    @classmethod
    def on_member(cls, name: str) -> Stop:
        """Stop once a member has had its turn.

        Args:
            name: The member's.
        """
        return cls("on_member", name)

    @classmethod
    def on_tool(cls, name: str) -> Stop:
        """Stop once a tool has run, at any depth.

        Args:
            name: The tool's.
        """
        return cls("on_tool", name)

    @classmethod
    def after_seconds(cls, seconds: float) -> Stop:
        """Stop once the run has worked so long without a pause. Calls that have started finish.

        Args:
            seconds: How long.
        """
        check_number("Stop.after_seconds", seconds, 0, (int, float))
        return cls("after_seconds", seconds)

    @classmethod
    def when(cls, function: Callable[[Progress], object]) -> Stop:
        """Stop once your own test is met.

        Args:
            function: A sync or async function of the `Progress`, which returns true, or a reason as
                text.
        """
        if not callable(function):
            raise DefinitionError(f"Stop.when takes a function, not {function!r}.")
        return cls("when", function)

    def __or__(self, other: Stop) -> Stop:
        if not isinstance(other, Stop):
            return NotImplemented
        return Stop("any", (self, other))

    def __and__(self, other: Stop) -> Stop:
        if not isinstance(other, Stop):
            return NotImplemented
        return Stop("all", (self, other))

    def leaves(self) -> list[Stop]:
        if self.kind in ("any", "all"):
            return [leaf for part in self.value for leaf in part.leaves()]
        return [self]

    async def reason(self, progress: Progress) -> str | None:
        """Why to stop now, or `None`."""
        if self.kind in ("any", "all"):
            return await self._joined_reason(progress)
        if self.kind == "when":
            return await self._function_reason(progress)
        if _TESTS[self.kind](progress, self.value):
            return f"{self.kind}({self.value!r})"
        return None

    async def _joined_reason(self, progress: Progress) -> str | None:
        reasons = [await part.reason(progress) for part in self.value]
        if not any(reasons) or (self.kind == "all" and not all(reasons)):
            return None
        return " and ".join(filter(None, reasons))

    async def _function_reason(self, progress: Progress) -> str | None:
        returned = await call(self.value, progress)
        if not returned:
            return None
        if isinstance(returned, str):
            return returned
        return f"when({getattr(self.value, '__name__', 'function')})"


_TESTS: dict[str, Callable[[Progress, Any], bool]] = {
    "after_messages": lambda progress, count: len(progress.messages) >= count,
    "on_text": lambda progress, word: any(word in m.content for m in progress.messages),
    "on_handoff": lambda progress, to: to in progress.handoffs,
    "on_member": lambda progress, name: name in progress.members,
    "on_tool": lambda progress, name: name in progress.tools,
    "after_seconds": lambda progress, seconds: progress.seconds >= seconds,
}
