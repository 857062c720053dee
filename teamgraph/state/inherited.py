"""What a forked run knows of the calls that the original thread made."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from teamgraph.state.records import ThreadForked, ToolFinished, ToolStarted
from teamgraph.state.values import Json, from_json, to_bytes


def signature(call: ToolStarted) -> str:
    """Equal for calls that would do the same thing, however their arguments were spelt."""
    arguments = call.arguments if call.validated is None else call.validated
    return call.name + to_bytes(arguments, sort_keys=True).decode()


@dataclass(slots=True)
class Inherited:
    """Calls go by their signatures."""

    results: dict[str, list[ToolFinished]]
    """What the run takes in place of making the same call."""
    called: list[str]
    """The calls that were made after the cut."""
    live: frozenset[str]
    """The tools and agents whose calls really run."""

    @classmethod
    def of(cls, forked: ThreadForked, made_before: Collection[str]) -> Inherited:
        results = {call: list(outputs) for call, outputs in forked.carried.items()}
        called = forked.called
        if called is None:
            called = [call for call in (*results, *forked.in_doubt) if call not in made_before]
        return cls(results, called, frozenset(forked.live))

    def take(self, call: str) -> None:
        """Use up a result. The last one stands for any further repeat."""
        results = self.results.get(call, [])
        if len(results) > 1:
            results.pop(0)

    def arguments_of(self, tool: str) -> list[Json]:
        """The arguments of each call to this tool after the cut."""
        calls = (call for call in self.called if call.startswith(tool + "{"))
        return [from_json(call.removeprefix(tool)) for call in calls]
