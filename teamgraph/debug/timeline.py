"""Steps and waits laid out in time: a lane for each member, and a bar for each step."""

import bisect
import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from teamgraph.checkpoints.journal import Journal
from teamgraph.debug.steps import Step
from teamgraph.state.requirements import Requirement
from teamgraph.state.usage import Usage
from teamgraph.state.values import Path

MOST_ROWS = 8
"""In one lane. Steps beyond so many at once are drawn over one another."""
_TICKS = 128
_WIDEST_GAP, _ALL_GAPS = 0.08, 0.5
"""As shares of the time in which steps ran."""
_NOTICEABLE_SECONDS = 1.0

Span = tuple[float, float]


@dataclass(frozen=True)
class Wait:
    """A time in which a member waited for a person, or for a result from outside."""

    requirement: Requirement
    span: Span
    step: int
    """The index of the step that it held up, or else of the last one before it."""
    is_open: bool


@dataclass(frozen=True)
class Said:
    """A task, or a message that steered a run."""

    text: str
    at: float
    step: int
    """The index of the first step of its run, or of the step that read it."""


@dataclass
class Bar:
    """`left` and `width` are shares of the timeline."""

    subject: Step | Wait | Said
    span: Span
    left: float
    width: float
    row: int = 0

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]


@dataclass
class Lane:
    path: Path
    steps: list[Bar] = field(default_factory=list)
    waits: list[Bar] = field(default_factory=list)
    rows: int = 1
    usage: Usage = field(default_factory=Usage)

    @property
    def seconds(self) -> float:
        """At work. Steps that ran at once count once."""
        spans = _merged([bar.span for bar in self.steps])
        return sum(end - start for start, end in spans)


class Timeline:
    """Time in which no step ran is shortened, so that a day's wait does not hide the work."""

    def __init__(self, steps: Sequence[Step], waits: Sequence[Wait], now: float) -> None:
        spans = [_span(step, now) for step in steps]
        first, last = steps[0].index, steps[-1].index
        waits = [wait for wait in waits if first <= wait.step <= last]
        said = [(one, (one.at, one.at)) for one in _said_in(steps)]
        self._scale = _Scale(spans, [*(wait.span for wait in waits), *(span for _, span in said)])
        self.said = [self._bar(one, span) for one, span in said]
        lanes: dict[Path, Lane] = {}
        self.bars = [self._bar(step, span) for step, span in zip(steps, spans, strict=True)]
        """Of the steps, in their order."""
        for step, bar in zip(steps, self.bars, strict=True):
            lane = lanes.setdefault(step.path, Lane(step.path))
            lane.steps.append(bar)
            lane.usage.add(step.usage)
        for wait in waits:
            path = wait.requirement.path
            lanes.setdefault(path, Lane(path)).waits.append(self._bar(wait, wait.span))
        self.lanes = list(lanes.values())
        for lane in self.lanes:
            lane.rows = _put_in_rows([*lane.steps, *lane.waits])
        self.gaps = self._scale.shortened()
        """The middle of each stretch that is shortened, and its real length."""
        self.ticks = [self._scale.elapsed(n / _TICKS) for n in range(_TICKS)]
        """The seconds since the start, at even distances."""

    def _bar(self, subject: Step | Wait | Said, span: Span) -> Bar:
        left, right = map(self._scale.place, span)
        return Bar(subject, span, left, right - left)


def waits_of(journal: Journal, steps: Sequence[Step]) -> list[Wait]:
    thread = journal.thread
    by_key = {step.key: step.index for step in steps}
    starts = sorted((step.started_at.timestamp(), step.index) for step in steps)
    undecided = {requirement.id for requirement in thread.run.requirements}
    waits = []
    for name, asked in thread.requirements.items():
        is_open = name in undecided
        end = journal.now() if is_open else asked.decided_at
        if end is None:  # it was dropped, and no record says when
            continue
        place = bisect.bisect(starts, (asked.asked_at, len(steps)))
        before = starts[place - 1][1] if place else 0
        span = (asked.asked_at, max(end, asked.asked_at))
        waits.append(Wait(asked.requirement, span, by_key.get(asked.key, before), is_open))
    return waits


def _said_in(steps: Sequence[Step]) -> list[Said]:
    said: dict[str, Said] = {}
    for step in steps:
        turn = step._recorded.turn
        run = turn.run
        said.setdefault(run.id, Said(run.opened.task, run.root.started_at or 0, step.index))
        for heard in turn.heard if step.heard else ():
            if heard.text in step.heard:
                said.setdefault(heard.message.id, Said(heard.text, heard.message.at, step.index))
    return list(said.values())


def _span(step: Step, now: float) -> Span:
    """Of its latest try, which may have come days after its first."""
    start, end = step._recorded.tried_at, step._recorded.finished_at
    if step.is_running:
        end = now
    return start, max(end or start, start)


def _put_in_rows(bars: list[Bar]) -> int:
    """Give bars that overlap different rows. Returns how many there are."""
    free = list(range(MOST_ROWS))
    taken: list[tuple[float, int]] = []
    for bar in sorted(bars, key=lambda bar: bar.left):
        while taken and (taken[0][0] <= bar.left + 1e-9 or not free):
            heapq.heappush(free, heapq.heappop(taken)[1])
        bar.row = heapq.heappop(free)
        heapq.heappush(taken, (bar.left + bar.width, bar.row))
    return 1 + max(bar.row for bar in bars)


class _Scale:
    """From times to shares of the timeline, and back. It is straight between its points."""

    def __init__(self, steps: list[Span], others: list[Span]) -> None:
        busy = _merged(steps)
        self._times = sorted({time for span in (*busy, *others) for time in span})
        stretches = list(pairwise(self._times))
        idle = {stretch for stretch in stretches if not _is_inside(stretch, busy)}
        worked = sum(end - start for start, end in busy) or 0.001
        self._widest = worked * _WIDEST_GAP
        long_gaps = [stretch for stretch in idle if stretch[1] - stretch[0] > self._widest]
        if long_gaps:
            self._widest = min(self._widest, worked * _ALL_GAPS / len(long_gaps))
        lengths = [0.0]
        for start, end in stretches:
            length = end - start
            if (start, end) in idle:
                length = min(length, self._widest)
            lengths.append(lengths[-1] + length)
        self._places = [length / (lengths[-1] or 1) for length in lengths]
        self._idle = sorted(idle)

    def place(self, time: float) -> float:
        return _between(time, self._times, self._places)

    def elapsed(self, place: float) -> float:
        return _between(place, self._places, self._times) - self._times[0]

    def shortened(self) -> list[tuple[float, float]]:
        least = max(self._widest, _NOTICEABLE_SECONDS)
        gaps = [(start, end) for start, end in self._idle if end - start > least]
        return [(self.place((start + end) / 2), end - start) for start, end in gaps]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _is_inside(stretch: Span, merged: list[Span]) -> bool:
    place = bisect.bisect(merged, stretch[0], key=lambda span: span[0])
    return place > 0 and stretch[1] <= merged[place - 1][1]


def _between(x: float, xs: list[float], ys: list[float]) -> float:
    place = bisect.bisect(xs, x)
    if place == len(xs):
        return ys[-1]
    share = (x - xs[place - 1]) / (xs[place] - xs[place - 1])
    return ys[place - 1] + share * (ys[place] - ys[place - 1])
