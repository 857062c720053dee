"""The gates of a live run: its limits, stop conditions, rules and people."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from teamgraph.errors import RateLimited
from teamgraph.nodes import approval, reply_checks
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.limits import limits_of, overrun
from teamgraph.nodes.runtime import Runtime, Suspended, TurnError, run_user_code
from teamgraph.nodes.turns import abandon
from teamgraph.prompts import templates
from teamgraph.state.keys import Key
from teamgraph.state.records import (
    CallAnswered,
    RequirementDecided,
    RequirementOpened,
    RunEnded,
    StepStarted,
    StopTaken,
    TurnEnded,
)
from teamgraph.state.step_reducer import MODEL_KINDS
from teamgraph.state.tree import Call, ModelReply, Turn, path_of
from teamgraph.state.values import Path

_log = logging.getLogger("teamgraph")


class LiveGates:
    """See `Gates` for what each method promises."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._journal, self._run = runtime, runtime.journal, runtime.run
        self._began = time.monotonic()
        self._places: dict[Path, asyncio.Semaphore | None] = {}

    def admit_step(self, turn: Turn, started: StepStarted, *, is_retry: bool) -> None:
        if self._runtime.ending:
            raise Suspended
        if started.step_kind in MODEL_KINDS:
            wanted = {"steps": 0 if is_retry else 1, "tokens": 0, "cost": 0}
            self._check_limits(path_of(turn, started)[:-1], wanted)

    def admit_handoffs(self, team: Turn, keys: list[Key]) -> None:
        self._check_limits(team.path, {"handoffs": len(keys)})

    def _check_limits(self, team: Path, wanted: Mapping[str, int]) -> None:
        runtime, root = self._runtime, self._run.root
        if (root.key, "limit") in self._run.asked:
            raise Suspended  # one requirement covers the thread
        over = overrun(runtime.thread, runtime.root, team, wanted)
        if over is None:
            return
        if over.on_limit == "pause":
            asked = RequirementOpened(
                requirement_kind="limit",
                path=over.path,
                message=over.reason,
                arguments=over.figures,
            )
            self.decision(root, root.key, asked)
        runtime.end(RunEnded(status="stopped", reason=over.reason))
        raise Suspended

    @contextlib.asynccontextmanager
    async def parallel_place(self, turn: Turn) -> AsyncIterator[None]:
        taken = []
        try:
            for depth in range(len(turn.path) - 1, 0, -1):
                places = self._places_of(turn.path[:depth])
                if places is None:
                    continue
                if places.locked():  # the wait may be long
                    await self._journal.commit()
                await places.acquire()
                taken.append(places)
            yield
        finally:
            for places in taken:
                places.release()

    def _places_of(self, team: Path) -> asyncio.Semaphore | None:
        if team not in self._places:
            limits = limits_of(self._run, self._runtime.root, team)
            most = limits.parallel if limits else None
            self._places[team] = asyncio.Semaphore(most) if most else None
        return self._places[team]

    async def check_stops(self, turn: Turn) -> None:
        for team in turn.upward():
            if self._runtime.ending or team.stop_reason:
                raise Suspended
            if team.progress and self._runtime.team(team).spec.stop:
                await self._check_stop_of(team)

    async def _check_stop_of(self, team: Turn) -> None:
        runtime, journal = self._runtime, self._journal
        stop = runtime.team(team).spec.stop
        assert stop
        await journal.commit()
        progress = team.progress
        assert progress
        since_start = journal.now() - (team.started_at or journal.now())
        seconds = min(time.monotonic() - self._began, since_start)
        state = self._run.state.current()
        so_far = dataclasses.replace(progress, seconds=seconds, usage=team.usage, state=state)
        reason = await run_user_code("A stop condition", stop.reason(so_far))
        if not reason:
            return
        is_first_to_notice = progress is team.progress and not (runtime.ending or team.stop_reason)
        if is_first_to_notice:
            journal.add(team.key, StopTaken(reason=reason))
            if team.team is None:
                runtime.end(RunEnded(status="stopped", reason=reason))
        raise Suspended

    def stop_reason(self, team: Turn) -> str | None:
        return team.stop_reason

    def stop_once(self, turn: Turn, reason: str) -> None:
        if turn.key in self._run.stopped_at:
            return
        if self._runtime.ending is None:
            self._journal.add(turn.key, StopTaken(reason=reason))
            content = turn.outcome.content if turn.outcome else ""
            self._runtime.end(RunEnded(status="stopped", reason=reason, content=content))
        raise Suspended

    def decision(self, turn: Turn, key: Key, asked: RequirementOpened) -> RequirementDecided:
        known = self._run.asked.get((key, asked.requirement_kind))
        if known is None:
            self._journal.add(key, asked.with_new_id())
        elif known.decision:
            return known.decision
        raise Suspended

    async def authorize(self, turn: Turn, call: Call) -> ClearedCall | None:
        try:
            return await approval.authorize(self._runtime, turn, call)
        except approval.Refused as refusal:
            self._journal.add(call.key, CallAnswered(result=str(refusal), failed=True))
            return None

    def objection(self, turn: Turn, reply: ModelReply) -> str | None:
        agent = self._runtime.agent(turn)
        if agent.reviewing and agent.control and not reply_checks.is_plain_pass(reply.text):
            return templates.PASS_OR_SEND_BACK
        if tool := reply_checks.written_call(reply.text, [*agent.tools, *agent.controls]):
            return templates.CALL_IT.format(tool=tool)
        return None

    def is_looping(self, turn: Turn) -> bool:
        return reply_checks.is_looping(turn)

    def end_turn(
        self, turn: Turn, ended: TurnEnded, answers: Sequence[tuple[Call, CallAnswered]] = ()
    ) -> None:
        for call, answer in answers:
            self._journal.add(call.key, answer)
        self._journal.add(turn.key, ended)

    def fail(self, turn: Turn, error: Exception) -> None:
        """A failure is an outcome if a lead will read it. Otherwise the run fails."""
        member = "/".join(turn.path)
        is_a_workers = self._journal.row.tries is not None
        if not turn.goes_to_a_lead or (is_a_workers and isinstance(error, RateLimited)):
            cause = error.__cause__ if isinstance(error, TurnError) else error
            self._runtime.end(RunEnded(status="failed", reason=f"{member} failed: {error}"), cause)
            raise Suspended
        _log.warning("%s failed, and its lead is told: %r", member, str(error))
        abandon(self._runtime, turn, "its team failed")
        self._journal.add(turn.key, TurnEnded(status="failed", content="", error=str(error)))
