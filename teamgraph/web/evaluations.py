"""The evaluations that were started in the browser. They are held in memory, and never stored."""

import asyncio
import contextvars
from collections.abc import Sequence
from dataclasses import dataclass, field

from teamgraph.errors import TeamGraphError
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.report import Report
from teamgraph.evaluation.run import Evaluation
from teamgraph.team import Team
from teamgraph.web.problems import Problem
from teamgraph.workers.runner import log

_MOST_KEPT = 20


@dataclass
class StartedEvaluation:
    """Today's team on saved cases. Its baseline is what their own threads answered."""

    total: int
    rubric: str | None
    """The judge's, if one scores it."""
    live: frozenset[str]
    done: int = 0
    report: Report | None = None
    error: str | None = None
    task: asyncio.Task[None] = field(init=False)

    @property
    def is_running(self) -> bool:
        return not self.task.done()

    async def run(self, evaluation: Evaluation, work: Sequence[tuple[Team, Case]]) -> None:
        evaluation.on_trial = self._count_trial
        try:
            report = await evaluation.run(work)
            baseline = await evaluation.score_recordings(report.team, [case for _, case in work])
        except TeamGraphError as error:
            self.error = str(error)
        except Exception:
            log.exception("An evaluation failed.")
            self.error = "The server's log has the cause."
        else:
            report.compare_with(baseline)
            report.usage += baseline.usage
            self.report = report

    def _count_trial(self) -> None:
        self.done += 1


class Evaluations:
    """The latest of each user in each team."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str | None, str], StartedEvaluation] = {}

    def latest(self, user: str | None, team: str) -> StartedEvaluation | None:
        return self._latest.get((user, team))

    def start(
        self,
        user: str | None,
        evaluation: Evaluation,
        work: Sequence[tuple[Team, Case]],
        rubric: str | None,
    ) -> None:
        place = user, work[0][0].name
        if place in self._latest and self._latest[place].is_running:
            raise Problem(409, "These cases are being run already.")
        self._latest.pop(place, None)
        started = self._latest[place] = StartedEvaluation(len(work), rubric, evaluation.live)
        running = started.run(evaluation, work)
        started.task = asyncio.create_task(running, context=contextvars.Context())
        ended = [place for place, one in self._latest.items() if not one.is_running]
        for oldest in ended[:-_MOST_KEPT]:
            del self._latest[oldest]

    async def stop(self, user: str | None, team: str) -> None:
        started = self._latest.pop((user, team), None)
        if started:
            started.task.cancel()
            await asyncio.wait([started.task])

    async def close(self) -> None:
        for place in list(self._latest):
            await self.stop(*place)
