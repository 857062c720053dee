"""The sums of a thread's runs, from its rows in the journal.

It reads the stored JSON itself, as the SQL views do. To build records and their tree would take
ten times as long.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import orjson

from teamgraph.state.values import Json

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


@dataclass(slots=True)
class Count:
    """Of one run, or of one member or tool in it."""

    calls: int = 0
    """Of a tool."""
    failures: int = 0
    seconds: float = 0.0
    tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0

    def add_usage(self, usage: Json) -> None:
        self.tokens += round(usage["input_tokens"]) + round(usage["output_tokens"])
        if usage.get("cost") is None:
            self.unpriced += round(usage["requests"])
        else:
            self.cost += usage["cost"]


@dataclass(slots=True)
class CountedRun:
    opened: int
    """The `seq` of its first record."""
    number: int
    started_at: float
    resumed_at: float | None
    """`None` while it is not at work."""
    status: str = "running"
    reason: str = ""
    is_copy: bool = False
    """Whether all that it has done so far was done by the thread that this one forked."""
    total: Count = field(default_factory=Count)
    members: dict[str, Count] = field(default_factory=dict)
    tools: dict[str, Count] = field(default_factory=dict)


class RunCounter:
    """Give it a thread's rows in order, from the start of any run."""

    def __init__(self) -> None:
        self.runs: list[CountedRun] = []
        self._paths: dict[str, str] = {}
        """Of each turn's member, by the turn's key."""
        self._teams: dict[str, str] = {}
        """The key of each agent's team's turn."""
        self._steps: dict[str, tuple[float, Json]] = {}
        self._seq = 0

    def add(self, seq: int, at: float, key: str, kind: str, text: str) -> None:
        self._seq = seq
        try:  # noqa: SIM105 (`suppress` would take a tenth of the time)
            self._READERS[kind](self, at, key, orjson.loads(text))
        except _MALFORMED:
            pass  # one damaged record must not hide the figures of a whole store

    def finish(self) -> list[CountedRun]:
        """The runs that did anything in this thread."""
        for run in self.runs:
            if run.status == "failed":
                run.total.failures = 1
                member = run.reason.partition(" failed: ")[0]
                if member in run.members:  # nobody was left to read an outcome, so it has none
                    run.members[member].failures += 1
        return [run for run in self.runs if not run.is_copy]

    def _open_run(self, at: float, key: str, body: Json) -> None:
        self.runs.append(CountedRun(self._seq, int(key), at, at))
        self._paths, self._teams, self._steps = {key: body["team"]}, {}, {}

    def _resume_run(self, at: float, key: str, body: Json) -> None:
        run = self.runs[-1]
        run.status, run.resumed_at = "running", at

    def _end_run(self, at: float, key: str, body: Json) -> None:
        run = self.runs[-1]
        if run.resumed_at is not None:
            run.total.seconds += max(at - run.resumed_at, 0)
            run.is_copy = False
        run.status, run.reason, run.resumed_at = body["status"], body.get("reason") or "", None

    def _fork(self, at: float, key: str, body: Json) -> None:
        copied = self.runs[-1]
        self.runs = [CountedRun(copied.opened, copied.number, at, None, is_copy=True)]
        self._steps = {}

    def _open_turn(self, at: float, key: str, body: Json) -> None:
        team = key.rsplit("/", 2)[0]
        team = self._teams.get(team, team)  # a lead's delegation has its key under the lead's turn
        self._paths[key] = f"{self._paths[team]}/{body['member']}"
        if not body.get("is_team"):
            self._teams[key] = team

    def _end_turn(self, at: float, key: str, body: Json) -> None:
        if body["status"] == "failed" and key in self._teams:
            _count_of(self.runs[-1].members, self._paths[key]).failures += 1

    def _start_step(self, at: float, key: str, body: Json) -> None:
        if body.get("edited") or body.get("carried"):  # its output was given, and it was not made
            self._steps.pop(key, None)
        else:
            self._steps[key] = at, body
            self.runs[-1].is_copy = False

    def _finish_step(self, at: float, key: str, body: Json) -> None:
        if key not in self._steps or body.get("unsent"):
            return
        started_at, started = self._steps[key]
        if started["kind"] == "tool" and not body.get("interrupted"):
            tool = _count_of(self.runs[-1].tools, started["name"])
            tool.calls += 1
            tool.failures += bool(body.get("failed") or body.get("timed_out") or "error" in body)
        for count in self._makers(started):
            count.seconds += max(at - started_at, 0)
        self._add_usage(at, key, body)

    def _add_usage(self, at: float, key: str, body: Json) -> None:
        if key in self._steps and body.get("usage"):
            for count in (self.runs[-1].total, *self._makers(self._steps[key][1])):
                count.add_usage(body["usage"])

    def _makers(self, started: Json) -> list[Count]:
        """A step's member, and its tool if it has one."""
        run = self.runs[-1]
        makers = [_count_of(run.members, started["member"])]
        if started["kind"] == "tool":
            makers.append(_count_of(run.tools, started["name"]))
        return makers

    _READERS: ClassVar[dict[str, Callable[["RunCounter", float, str, Json], None]]] = {
        "run": _open_run,
        "continued": _resume_run,
        "ended": _end_run,
        "forked": _fork,
        "turn": _open_turn,
        "outcome": _end_turn,
        "started": _start_step,
        "finished": _finish_step,
        "usage": _add_usage,
    }
    KINDS = tuple(_READERS)
    """The kinds of record that it reads."""


def _count_of(counts: dict[str, Count], name: str) -> Count:
    if name not in counts:
        counts[name] = Count()
    return counts[name]
