"""What a forked run knows of the calls that the original thread made."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from teamgraph.state.records import CallStarted, FunctionStarted, ThreadForked, ToolFinished
from teamgraph.state.values import Json, from_json, to_bytes


def signature(call: CallStarted) -> str:
    """Equal for calls that would do the same thing, however their arguments were spelt."""
    if isinstance(call, FunctionStarted):
        return call.name + to_bytes({"assignment": call.given}).decode()
    arguments = call.arguments if call.validated is None else call.validated
    return signature_of(call.name, arguments)


def signature_of(tool: str, arguments: Json) -> str:
    return tool + to_bytes(arguments, sort_keys=True).decode()


def is_call_to(tool: str, call: str) -> bool:
    return call.startswith(tool + "{")


@dataclass(slots=True)
class Inherited:
    """Calls go by their signatures."""

    results: dict[str, list[ToolFinished]]
    """What the run takes in place of making the same call."""
    called: list[str]
    """The calls that were made after the cut."""
    live: frozenset[str]
    """The tools and agents whose calls really run."""
    retried: list[str]
    edited: dict[str, str]
    waiting: list[str]
    """These three are as in `ThreadForked`."""

    @classmethod
    def of(cls, forked: ThreadForked, made_before: Collection[str]) -> Inherited:
        results = {call: list(outputs) for call, outputs in forked.carried.items()}
        called = forked.called
        if called is None:
            called = [call for call in (*results, *forked.in_doubt) if call not in made_before]
        live = frozenset(forked.live)
        return cls(results, called, live, forked.retried, forked.edited, forked.waiting)

    def result_of(self, call: str) -> ToolFinished | None:
        results = self.results.get(call)
        return results[0] if results else None

    def take(self, call: str) -> None:
        """Use up a result. The last one stands for any further repeat."""
        results = self.results.get(call, [])
        if len(results) > 1:
            results.pop(0)

    def arguments_of(self, tool: str) -> list[Json]:
        """The arguments of each call to this tool after the cut."""
        calls = (call for call in self.called if is_call_to(tool, call))
        return [from_json(call.removeprefix(tool)) for call in calls]
