"""Finding, in a recording, the result of a call or the decision on a requirement.

Today's models may take another way, so these go by what is asked, and not by their place.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from typing import Any, Generic, TypeVar

from teamgraph.nodes.user_input import without
from teamgraph.spec.tool import Tool
from teamgraph.state.keys import Key
from teamgraph.state.records import FunctionStarted, StepStarted, ToolStarted
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import RecordedRequirement, RecordedStep, ThreadState
from teamgraph.state.values import Json, Path, storable, to_bytes

T = TypeVar("T")


class _ByArguments(Generic[T]):
    """What one tool was called with. `40` and `40.0`, or a default that is spelt out, are alike."""

    def __init__(self) -> None:
        self._calls: list[tuple[Json, T]] = []
        self._places: dict[bytes, list[int]] = defaultdict(list)

    def add(self, arguments: Json, item: T) -> None:
        self._calls.append((arguments, item))

    def find(self, tool: Tool | None, arguments: Json) -> list[T]:
        """In the order in which they were added."""
        if not self._places:
            for place, (recorded, _) in enumerate(self._calls):
                for spelling in _spellings(tool, recorded):
                    self._places[spelling].append(place)
        spellings = _spellings(tool, arguments)
        places = {place for spelling in spellings for place in self._places.get(spelling, ())}
        return [self._calls[place][1] for place in sorted(places)]


def _spellings(tool: Tool | None, arguments: Json) -> set[bytes]:
    """As they were given, and as today's tool would get them."""
    forms = [arguments]
    if tool:
        with contextlib.suppress(Exception):  # a user's validator may raise anything
            forms.append(storable(tool.signature.parse(arguments)))
    return set(map(canonical_json, forms))


def canonical_json(value: Any) -> bytes:
    """The same for `1` and `1.0`, and for keys in any order, but not for `1` and `true`."""
    return to_bytes(_with_whole_numbers(value), sort_keys=True)


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    if type(value) is float and value.is_integer():
        return int(value)
    return value


def asked_of(started: StepStarted) -> Json | None:
    """What a step that acts on the world is asked to do."""
    if isinstance(started, ToolStarted):
        return started.arguments
    if isinstance(started, FunctionStarted):
        return {"assignment": started.given}
    return None


def _has_ended(step: RecordedStep) -> bool:
    """With an output or, as a function member may, with an error."""
    if step.failure:
        return not (step.failure.interrupted or step.failure.unsent)
    return step.output is not None


class RecordedResults:
    """Calls that are alike take their results in order. The last stands for any further repeat."""

    def __init__(self, thread: ThreadState) -> None:
        self._steps: dict[tuple[str, str], _ByArguments[RecordedStep]] = defaultdict(_ByArguments)
        self._taken: set[Key] = set()
        for step in thread.steps.values():
            arguments = asked_of(step.started)
            if arguments is not None and _has_ended(step):
                self._steps[step.kind, step.name].add(arguments, step)

    def take(
        self, run: Key, path: Path, started: StepStarted, tool: Tool | None
    ) -> RecordedStep | None:
        """From this run if it can be, and then from this member."""
        alike = self._steps[started.step_kind, started.name].find(tool, asked_of(started) or {})
        in_run = [step for step in alike if step.key.run == run]
        untaken = [step for step in in_run if step.key not in self._taken]
        if untaken:
            step = min(untaken, key=lambda step: step.path[1:] != path[1:])
            self._taken.add(step.key)
            return step
        so_far = [step for step in alike if step.key.run.number <= run.number]
        if so_far:
            return so_far[-1]
        return next(iter(alike), None)


class RecordedDecisions:
    """Each decision is used once."""

    def __init__(self, thread: ThreadState) -> None:
        self._thread = thread
        self._taken: set[str] = set()
        self._on_calls: dict[tuple[str, str], _ByArguments[RecordedRequirement]]
        self._on_calls = defaultdict(_ByArguments)
        self._others: list[RecordedRequirement] = []
        for asked in thread.requirements.values():
            requirement = asked.requirement
            if requirement.tool:
                self._on_calls[requirement.kind, requirement.tool].add(requirement.arguments, asked)
            else:
                self._others.append(asked)

    def take(self, run: Key, wanted: Requirement, tool: Tool | None) -> RecordedRequirement | None:
        alike = self._alike(run, wanted, tool)
        untaken = [one for one in alike if one.decision and one.requirement.id not in self._taken]
        if not untaken:
            return None

        def distance(asked: RecordedRequirement) -> tuple[bool, bool, bool]:
            recorded = asked.requirement
            is_other_member = recorded.path[1:] != wanted.path[1:]
            return asked.key.run != run, recorded.message != wanted.message, is_other_member

        nearest = min(untaken, key=distance)
        self._taken.add(nearest.requirement.id)
        return nearest

    def was_left_open(self, run: Key, wanted: Requirement, tool: Tool | None) -> bool:
        """Whether the recording, too, ends with this waiting."""
        waiting = {requirement.id for requirement in self._thread.run.requirements}
        return any(asked.requirement.id in waiting for asked in self._alike(run, wanted, tool))

    def _alike(self, run: Key, wanted: Requirement, tool: Tool | None) -> list[RecordedRequirement]:
        if wanted.tool:
            return self._on_calls[wanted.kind, wanted.tool].find(tool, wanted.arguments)
        return [asked for asked in self._others if _asks_the_same(asked, run, wanted)]


def _asks_the_same(asked: RecordedRequirement, run: Key, wanted: Requirement) -> bool:
    recorded = asked.requirement
    if recorded.kind != wanted.kind:
        return False
    if wanted.kind == "limit":
        figures = ("limit", "spent", "extension")
        is_same_team = recorded.path[1:] == wanted.path[1:]
        is_same_limit = without(recorded.arguments, figures) == without(wanted.arguments, figures)
        return is_same_team and is_same_limit and asked.key.run == run
    if recorded.arguments or wanted.arguments:  # code asks it, with `interrupt`
        return recorded.arguments == wanted.arguments
    # A model words its question anew each time.
    return asked.key.run == run or recorded.message == wanted.message
