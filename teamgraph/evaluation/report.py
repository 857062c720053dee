"""What an evaluation found, and how that compares with a baseline."""

from __future__ import annotations

import functools
import math
import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from teamgraph.debug.files import read_json_file, write_file
from teamgraph.errors import InvalidInput
from teamgraph.evaluation import report_display
from teamgraph.state.results import RunResult
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, to_bytes
from teamgraph.thread import Thread

FORMAT, VERSION = "teamgraph-report", 1
Change = Literal["better", "worse", "same", "new"]
Scores = dict[str, FiniteFloat]


@dataclass
class Trial:
    """One run of a case."""

    answer: str | None = None
    """`None` if the case did not get to its end."""
    error: str | None = None
    """Why it did not."""
    scores: Scores = field(default_factory=dict)
    """By scorer. One that gave none is left out."""
    scorer_errors: dict[str, str] = field(default_factory=dict)
    """Why each of those gave none."""
    reasons: dict[str, str] = field(default_factory=dict)
    """What each `Judge` said."""
    usage: Usage = field(default_factory=Usage, repr=False)
    """Of the run and its judges."""
    result: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False, compare=False)
    """The `RunResult`. It is not saved."""
    thread: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False, compare=False)
    """Its `Thread`, in the scratch store. It is not saved."""

    @property
    def errors(self) -> list[str]:
        """Its `error`, or else one for each scorer that failed."""
        if self.error:
            return [self.error]
        return [f"The scorer {name} failed. {why}" for name, why in self.scorer_errors.items()]


@dataclass
class CaseResult:
    """How one case went. `answer`, `result` and `thread` are those of its worst trial."""

    name: str
    """The case's name, by which a baseline finds it."""
    task: Any
    """What the team was asked."""
    expected: Any
    """What the scorers compared the result with."""
    scores: Scores
    """The mean over its trials, by scorer."""
    trials: Annotated[list[Trial], Field(min_length=1)] = field(repr=False)
    """One for each repeat."""
    change: Change | None = None
    """Against the baseline, if there is one."""
    baseline_scores: Scores = field(default_factory=dict)
    """Its `scores` in the baseline."""

    @property
    def error(self) -> str | None:
        """Why a trial did not get to its end, or a scorer gave no score."""
        errors = dict.fromkeys(error for trial in self.trials for error in trial.errors)
        return " ".join(errors) or None

    @property
    def worst_trial(self) -> Trial:
        """The one with the fewest scores, and then the lowest sum of them."""
        return min(self.trials, key=lambda trial: (len(trial.scores), sum(trial.scores.values())))

    @property
    def answer(self) -> str | None:
        """The answer's text, or `None` if the case did not get to its end."""
        return self.worst_trial.answer

    @property
    def result(self) -> RunResult | None:
        """The run's result. A loaded report has none."""
        result: RunResult | None = self.worst_trial.result
        return result

    @property
    def thread(self) -> Thread | None:
        """Today's run, in memory, for `Thread.diff`. A loaded report has none."""
        thread: Thread | None = self.worst_trial.thread
        return thread

    def scored_share(self, scorer: str) -> float:
        """How many of its trials got a score, from 0 to 1."""
        return statistics.fmean(scorer in trial.scores for trial in self.trials)


@dataclass(repr=False)
class Report:
    """What `evaluate` found. It prints as a table.

    A trial that failed, or whose scorer did, counts in each mean as 0, or as that scorer's lowest
    score if that is below 0.
    """

    team: str
    """The name of the team that was evaluated."""
    scores: Scores
    """The mean over all cases, by scorer."""
    cases: list[CaseResult]
    """Each has `name`, `task`, `expected`, `scores`, `error`, `answer`, `result`, `thread` and
    `trials`, one for each repeat."""
    usage: Usage
    """Of all that was run: the team, the judges and any baseline team."""
    duration: float
    """In seconds."""
    baseline_scores: Scores = field(default_factory=dict)
    """The baseline's means, over the cases that both have."""
    missing: list[str] = field(default_factory=list)
    """The baseline's cases that were not run."""

    @property
    def worse(self) -> list[CaseResult]:
        """The cases for which some scorer gives less than in the baseline, or that fail more."""
        return [case for case in self.cases if case.change == "worse"]

    @property
    def better(self) -> list[CaseResult]:
        """The cases for which some scorer gives more than in the baseline, and none gives less."""
        return [case for case in self.cases if case.change == "better"]

    @property
    def failed(self) -> list[CaseResult]:
        """The cases that have an `error`."""
        return [case for case in self.cases if case.error]

    def __str__(self) -> str:
        return report_display.as_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return report_display.as_html(self)

    def to_dict(self) -> Json:
        """The report as JSON."""
        plain: Json = _adapter().dump_python(self, warnings=False)
        for described, case in zip(plain["cases"], self.cases, strict=True):
            described["error"] = case.error
        plain["better"] = [case.name for case in self.better]
        plain["worse"] = [case.name for case in self.worse]
        return {"format": FORMAT, "version": VERSION, **plain}

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it as JSON, to serve as a later evaluation's `baseline`.

        Args:
            path: The file to write.
        """
        return write_file(path, to_bytes(self.to_dict(), indent=True) + b"\n", "report")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Report:
        """Read a report that `save` wrote. Its cases have no `result` or `thread`.

        Args:
            path: The file.

        Raises:
            InvalidInput: It is no report, or one of a newer version.
        """
        plain = read_json_file(path, "report")
        if not isinstance(plain, dict) or plain.get("format") != FORMAT:
            raise InvalidInput(f"{path} is not a saved report.")
        if plain.get("version") != VERSION:
            raise InvalidInput(
                f"The report {path} has version {plain.get('version')!r}, and this teamgraph reads "
                f"version {VERSION}. Upgrade teamgraph."
            )
        try:
            return _adapter().validate_python(plain)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise InvalidInput(
                f"The report {path} is damaged: {place}: {problem['msg']}."
            ) from None

    def compare_with(self, baseline: Report) -> None:
        """Set each case's `change`. Cases and scorers go by their names.

        Args:
            baseline: The report to compare with.
        """
        earlier = {case.name: case for case in baseline.cases}
        for case in self.cases:
            before = earlier.pop(case.name, None)
            case.change = _change(before, case) if before else "new"
            case.baseline_scores = dict(before.scores) if before else {}
        self.missing = list(earlier)
        self.baseline_scores = means(case.baseline_scores for case in self.cases)


@functools.cache
def _adapter() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


def means(scores: Iterable[Scores]) -> Scores:
    by_scorer: dict[str, list[float]] = {}
    for given in scores:
        for scorer, score in given.items():
            by_scorer.setdefault(scorer, []).append(score)
    return {scorer: statistics.fmean(values) for scorer, values in by_scorer.items()}


def lowest_scores(scorers: Iterable[str], trials: Sequence[Trial]) -> Scores:
    """What a trial with no score counts as. On a scale that ends at 0, that would be the best."""
    return {
        scorer: min([0.0, *(trial.scores.get(scorer, 0.0) for trial in trials)])
        for scorer in scorers
    }


def _change(before: CaseResult, now: CaseResult) -> Change:
    moves = {_move(before, now, scorer) for scorer in now.scores if scorer in before.scores}
    if "worse" in moves:
        return "worse"
    return "better" if "better" in moves else "same"


def _move(before: CaseResult, now: CaseResult, scorer: str) -> Change:
    old, new = before.scored_share(scorer), now.scored_share(scorer)
    if old == new != 0:
        old, new = before.scores[scorer], now.scores[scorer]
    if math.isclose(old, new):
        return "same"
    return "better" if new > old else "worse"
