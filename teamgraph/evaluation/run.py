"""Running cases, several at once, and scoring them."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

from teamgraph.background import call, is_cancelling, wait
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput, TeamGraphError, refuse_unknown
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.memories import fill_memories, may_remember
from teamgraph.evaluation.progress import progress_bar
from teamgraph.evaluation.report import CaseResult, Report, Trial, lowest_scores, means
from teamgraph.evaluation.scorers import Scorer, Scorers, by_name, score_with
from teamgraph.evaluation.sources import Cases, read_cases
from teamgraph.evaluation.trial_run import AnyTeam, TrialRun
from teamgraph.state.usage import Usage
from teamgraph.state.values import storable
from teamgraph.thread import Thread

Baseline = Report | AnyTeam | str | os.PathLike[str]
AT_ONCE = 4


class EvaluationOptions(TypedDict, total=False):
    baseline: Baseline | None
    live: str | Collection[str]
    repeats: int
    parallel: int
    deps: object


def evaluate(
    team: AnyTeam, cases: Cases, scorers: Scorers, **options: Unpack[EvaluationOptions]
) -> Report:
    """Run cases on a team and its real models, and score each. Nothing is added to its store.

    Tools give their recorded results, and people their recorded decisions. A case that needs one
    that is not recorded fails, and says so.

    Args:
        team: The team or agent to try.
        cases: Threads, `Case`s, and paths: of exports, of files of cases, or of folders of those.
        scorers: Sync or async functions of `(case, result)` that give a bool or a number, where
            more is better. Each goes by its name, or by its key in a dict.

    Keyword Args:
        baseline (Report | Team | str): What to compare with: a report, the path of a saved one, or
            another team, which is then evaluated too.
        live (Collection[str]): Tools or members that really run where there is no recorded result.
            A team's name covers all inside it.
        repeats (int): How often each case runs: by default, once. Its scores are the means.
        parallel (int): How many cases run at once: by default, 4.
        deps (object): For `RunContext.deps`.

    Returns:
        The scores, and which cases are better or worse than in the baseline. It prints as a table.

    Examples:
        >>> from teamgraph import Agent, Case, evaluate
        >>> from teamgraph.testing import ScriptedModel
        >>> def right(case, result):
        ...     return case.expected in result.content
        >>> guide = Agent("guide", model=ScriptedModel(lambda request: "Lima."))
        >>> cases = [Case("Peru's capital?", "Lima"), Case("Chile's capital?", "Santiago")]
        >>> evaluate(guide, cases, [right]).scores
        {'right': 0.5}
    """
    return wait(aevaluate(team, cases, scorers, **options))


async def aevaluate(
    team: AnyTeam, cases: Cases, scorers: Scorers, **options: Unpack[EvaluationOptions]
) -> Report:
    """`evaluate`, for async code."""
    return await evaluate_with(_unchanged, team, cases, scorers, **options)


async def _unchanged(team: AnyTeam, case: Case) -> AnyTeam:
    return team


async def evaluate_with(
    team_for: Callable[[Any, Case], Awaitable[AnyTeam]],
    team: AnyTeam,
    cases: Cases,
    scorers: Scorers,
    **options: Unpack[EvaluationOptions],
) -> Report:
    """`team_for` gives the team as one case is to have it."""
    known = EvaluationOptions.__optional_keys__
    refuse_unknown(options, known, TypeError, "An evaluation has no option")
    if not isinstance(team, AnyTeam):
        raise InvalidInput(f"Only a Team or an Agent can be evaluated, not {team!r:.80}.")
    listed, baseline = await read_cases(cases), options.get("baseline")
    teams = [baseline, team] if isinstance(baseline, AnyTeam) else [team]
    evaluation = Evaluation(
        by_name(scorers),
        live=_live_names(options.get("live", ()), teams),
        repeats=_count("repeats", options.get("repeats", 1)),
        parallel=_count("parallel", options.get("parallel", AT_ONCE)),
        deps=options.get("deps"),
    )
    earlier = None
    if not isinstance(baseline, AnyTeam | None):
        earlier = _comparable(baseline, listed, evaluation.scorers)
    with progress_bar(len(teams) * len(listed) * evaluation.repeats) as evaluation.on_trial:
        if isinstance(baseline, AnyTeam):
            earlier = await evaluation.run(
                [(await team_for(baseline, case), case) for case in listed]
            )
        report = await evaluation.run([(await team_for(team, case), case) for case in listed])
    if earlier:
        report.compare_with(earlier)
    if earlier and isinstance(baseline, AnyTeam):
        report.usage += earlier.usage
        report.duration += earlier.duration
    return report


def _count(option: str, value: object) -> int:
    if type(value) is not int or value < 1:
        raise InvalidInput(f"`{option}` must be a whole number from 1 up, not {value!r:.80}.")
    return value


def _live_names(live: str | Collection[str], teams: Sequence[AnyTeam]) -> frozenset[str]:
    names = frozenset([live] if isinstance(live, str) else live)
    if not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"`live` takes the names of tools and members, not {live!r:.80}.")
    if not any(team.is_dynamic for team in teams):  # those list their tools only as they run
        known = {part.name for team in teams for _, part in team.walk()}
        known |= {tool.name for team in teams for tool in team.all_tools()} | {"search_knowledge"}
        refuse_unknown(sorted(names), known, InvalidInput, "`live` names no tool or member:")
    return names


def _comparable(baseline: object, cases: Sequence[Case], scorers: Collection[str]) -> Report:
    """A baseline with which nothing can be compared would let every change pass."""
    if isinstance(baseline, str | os.PathLike):
        baseline = Report.load(baseline)
    if not isinstance(baseline, Report):
        raise InvalidInput(f"A baseline is a Report, its path or a Team, not {baseline!r:.80}.")
    if baseline.scores.keys().isdisjoint(scorers):
        raise InvalidInput(
            f"The baseline was scored by {', '.join(baseline.scores)}, and not by "
            f"{', '.join(scorers)}, so nothing can be compared."
        )
    if {case.name for case in baseline.cases}.isdisjoint(case.name for case in cases):
        raise InvalidInput("The baseline has none of these cases, so nothing can be compared.")
    return baseline


@dataclass
class Evaluation:
    """How cases are run and scored."""

    scorers: dict[str, Scorer]
    live: frozenset[str] = frozenset()
    repeats: int = 1
    parallel: int = AT_ONCE
    deps: Any = None
    on_trial: Callable[[], None] = field(default=lambda: None)
    """Called after each trial."""

    async def run(self, work: Sequence[tuple[AnyTeam, Case]]) -> Report:
        """Each case comes with its team, since a thread may have options of its own."""
        began = time.monotonic()
        trials = [[Trial() for _ in range(self.repeats)] for _ in work]
        waiting = (
            (team, case, trial)
            for (team, case), own in zip(work, trials, strict=True)
            for trial in own
        )
        teams = {team for team, _ in work}
        for team in teams:
            team.bound.check_models()
        # Cases that remember must not see one another's facts. Others share one index of knowledge.
        workers = min(self.parallel, len(work) * self.repeats)
        count = workers if any(map(may_remember, teams)) else 1
        stores = [_scratch_store() for _ in range(count)]
        await _all([self._work(stores[n % count], waiting) for n in range(workers)])
        return self._report(work[0][0].name, [case for _, case in work], trials, began)

    async def score_recordings(self, team: str, cases: Sequence[Case]) -> Report:
        """The report on the answers that the cases' own threads gave."""
        began, places = time.monotonic(), asyncio.Semaphore(self.parallel)
        trials = [Trial() for _ in cases]

        async def score(case: Case, trial: Trial) -> None:
            trial.result = case.recording.result if case.recording else None
            async with places:
                await self._score(case, trial)

        await _all(list(map(score, cases, trials)))
        return self._report(team, cases, [[trial] for trial in trials], began)

    async def _work(self, store: Store, waiting: Iterator[tuple[AnyTeam, Case, Trial]]) -> None:
        on_scratch: dict[AnyTeam, AnyTeam] = {}
        for team, case, trial in waiting:
            if team not in on_scratch:
                on_scratch[team] = team.with_options(store=store)
            scratch = on_scratch[team]
            if may_remember(team):
                await call(fill_memories, scratch, team, case)
            await self._run_trial(scratch, case, trial)
            await self._score(case, trial)
            self.on_trial()

    async def _run_trial(self, scratch: AnyTeam, case: Case, trial: Trial) -> None:
        run = TrialRun(scratch, case, self.live, self.deps)
        try:
            trial.result = await run.run()
        except Exception as error:  # a model or a hook of the user's may raise anything
            trial.error = _explained(error)
        trial.usage = run.usage
        row = await scratch.storage.row(run.thread_id)
        if row:
            trial.thread = Thread(scratch.storage, row, scratch.bound)

    async def _score(self, case: Case, trial: Trial) -> None:
        if trial.result is None:
            return
        trial.answer = trial.result.content
        for name, scorer in self.scorers.items():
            try:
                score = await score_with(scorer, case, trial.result, trial.usage)
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if is_cancelling():
                    raise
                trial.scorer_errors[name] = _explained(error)
                continue
            trial.scores[name] = score.value
            if score.reason:
                trial.reasons[name] = score.reason

    def _report(
        self, team: str, cases: Sequence[Case], trials: list[list[Trial]], began: float
    ) -> Report:
        all_trials = [trial for own in trials for trial in own]
        lowest = lowest_scores(self.scorers, all_trials)
        results = []
        for case, own in zip(cases, trials, strict=True):
            scores = means(lowest | trial.scores for trial in own)
            task, expected = storable(case.task), storable(case.expected)
            results.append(CaseResult(str(case.name), task, expected, scores, own))
        usage = sum((trial.usage for trial in all_trials), Usage())
        scores = means(result.scores for result in results)
        return Report(team, scores, results, usage, time.monotonic() - began)


def _scratch_store() -> Store:
    store = Store.at(None)
    store.notifies = False
    return store


async def _all(work: Sequence[Awaitable[None]]) -> None:
    """If one fails, or the caller is cancelled, none is left at work."""
    tasks = list(map(asyncio.ensure_future, work))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _explained(error: BaseException) -> str:
    if isinstance(error, TeamGraphError):
        return str(storable(str(error)))
    return str(storable(f"{type(error).__name__}: {error}"))
