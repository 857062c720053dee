"""The gates of a live run: its limits, stop conditions, rules and people."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from teamgraph.errors import RateLimited
from teamgraph.nodes import approval, fan_out, function_checks, reply_checks, steering
from teamgraph.nodes.cleared_call import ClearedCall, ClearedFunction
from teamgraph.nodes.limits import NOTHING, Overrun, limits_of, overrun
from teamgraph.nodes.live_step import LiveStep
from teamgraph.nodes.places import Places, give_back_all
from teamgraph.nodes.runtime import MOST_OBJECTIONS, Runtime, Suspended, cause_of, run_user_code
from teamgraph.nodes.turns import abandon
from teamgraph.prompts import templates
from teamgraph.state.keys import Key
from teamgraph.state.records import (
    CallAnswered,
    FunctionStarted,
    RequirementDecided,
    RequirementOpened,
    RunEnded,
    StepStarted,
    StopTaken,
    TurnEnded,
    TurnOpened,
)
from teamgraph.state.step_reducer import MODEL_KINDS
from teamgraph.state.tree import Call, ModelReply, Turn, UserMessage, path_of
from teamgraph.state.values import Path

_log = logging.getLogger("teamgraph")


class LiveGates:
    """See `Gates` for what each method promises."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._journal, self._run = runtime, runtime.journal, runtime.run
        self._began = time.monotonic()
        self._places: dict[Path, Places | None] = {}

    def admit_step(self, turn: Turn, started: StepStarted, *, is_retry: bool) -> None:
        if self._runtime.ending:
            raise Suspended
        if started.step_kind in MODEL_KINDS:
            wanted = {"steps": 0 if is_retry else 1, "tokens": 0, "cost": 0}
            self._check_limits(path_of(turn, started)[:-1], wanted)
        elif isinstance(started, FunctionStarted) and not (started.carried or started.edited):
            self._check_limits(turn.path[:-1], self._wanted_by_function(turn))

    def _wanted_by_function(self, turn: Turn) -> Mapping[str, int]:
        function = self._runtime.member(turn).spec.as_function
        if (function and function.is_runnable) or turn.path in self._runtime.thread.spenders:
            return {"steps": 1, "tokens": 0, "cost": 0}
        return dict.fromkeys(("steps", "tokens", "cost"), NOTHING)

    def admit_handoffs(self, team: Turn, keys: list[Key]) -> None:
        self._check_limits(team.path, {"handoffs": len(keys)})

    def admit_items(self, team: Turn, items: Sequence[TurnOpened]) -> None:
        self._check_limits(team.path, {})
        if team.key not in self._run.forecasts:
            self._stop_at(fan_out.forecast(self._runtime, team, items))

    def _check_limits(self, team: Path, wanted: Mapping[str, int]) -> None:
        runtime = self._runtime
        if (self._run.root.key, "limit") in self._run.asked:
            raise Suspended  # one requirement covers the thread
        caller = runtime.caller
        over = caller.overrun(wanted) if caller else None
        if caller and over:  # its caller's run is the one to ask for more
            caller.cut_short = over.reason
            runtime.end(RunEnded(status="stopped", reason=over.reason, content=""))
            raise Suspended
        self._stop_at(overrun(runtime.thread, runtime.root, team, wanted))

    def _stop_at(self, over: Overrun | fan_out.Forecast | None) -> None:
        runtime, root = self._runtime, self._run.root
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
        taken: list[Places] = []
        try:
            for places in self._places_around(turn):
                await self._take(places)
                taken.append(places)
            if self._runtime.caller:
                taken += await self._callers_place(self._runtime.caller)
            yield
        finally:
            give_back_all(taken)

    async def _take(self, places: Places) -> None:
        if not places.try_take():
            await self._journal.commit()  # the wait may be long
            await places.take()

    async def _callers_place(self, caller: LiveStep) -> list[Places]:
        """An inner run uses the place of the tool that runs it, and any other that is free."""
        outer, turn = caller.runtime, caller.step.turn
        lent = outer.lent_places.setdefault(turn.key, Places(1))
        if lent.try_take():
            return [lent]
        free = outer.gates.free_place(turn) if caller.is_open else []
        if free is not None:
            return free
        await self._take(lent)
        return [lent]

    def free_place(self, turn: Turn) -> list[Places] | None:
        caller = self._runtime.caller
        taken = caller.runtime.gates.free_place(caller.step.turn) if caller else []
        if taken is None:
            return None
        for places in self._places_around(turn):
            if not places.try_take():
                give_back_all(taken)
                return None
            taken.append(places)
        return taken

    def _places_around(self, turn: Turn) -> list[Places]:
        """Of each team around a turn that limits them, the innermost first."""
        teams = (turn.path[:depth] for depth in range(len(turn.path) - 1, 0, -1))
        return [places for places in map(self._places_of, teams) if places]

    def _places_of(self, team: Path) -> Places | None:
        if team not in self._places:
            limits = limits_of(self._run, self._runtime.root, team)
            most = limits.parallel if limits else None
            self._places[team] = Places(most) if most else None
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

    def stop_once(self, turn: Turn, reason: str, following: Key, content: str) -> None:
        if turn.key in self._run.stopped_at:
            return
        if self._runtime.ending is None:
            self._journal.add(turn.key, StopTaken(reason=reason))
            self._runtime.end(RunEnded(status="stopped", reason=reason, content=content))
        raise Suspended

    def decision(self, turn: Turn, key: Key, asked: RequirementOpened) -> RequirementDecided:
        known = self._run.asked.get((key, asked.requirement_kind))
        if known is None:
            if turn.item and asked.requirement_kind != "uncertain":
                asked.message += f"\nThis is for {fan_out.item_name(turn.item)}."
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

    def authorize_function(self, turn: Turn, started: FunctionStarted) -> ClearedFunction:
        return function_checks.authorize(self._runtime, turn, started)

    def messages_for(self, turn: Turn) -> list[UserMessage]:
        return steering.due_to(self._runtime.thread, turn)

    async def user_wrote_before(self, following: Key) -> bool:
        await self._journal.exchange()
        return bool(steering.unread(self._runtime.thread))

    def objection(self, turn: Turn, reply: ModelReply) -> str | None:
        agent = self._runtime.agent(turn)
        if agent.reviewing and agent.control and not reply_checks.is_plain_pass(reply.text):
            return templates.PASS_OR_SEND_BACK
        if tool := reply_checks.written_call(reply.text, [*agent.tools, *agent.controls]):
            return templates.CALL_IT.format(tool=tool)
        return None

    def is_looping(self, turn: Turn) -> bool:
        return reply_checks.is_looping(turn)

    def gives_up(self, turn: Turn) -> bool:
        return turn.sent_back % (MOST_OBJECTIONS + 1) == 0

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
        is_for_another_worker = is_a_workers and isinstance(error, RateLimited)
        may_fall_short = self._runtime.may_fall_short(turn)
        if turn.item and not (may_fall_short or is_for_another_worker):
            fan_out.fail_item(self._runtime, turn, error)
            raise Suspended
        if not may_fall_short or is_for_another_worker:
            ending = RunEnded(status="failed", reason=f"{member} failed: {error}")
            self._runtime.end(ending, cause_of(error))
            raise Suspended
        _log.warning("%s failed, and its lead is told: %r", member, str(error))
        abandon(self._runtime, turn, "its team failed")
        self._journal.add(turn.key, TurnEnded(status="failed", content="", error=str(error)))
