"""The gates of a replay: limits, stops and approvals come out as they were recorded."""

from __future__ import annotations

from collections.abc import Sequence

from teamgraph.debug.recorded_effects import copy_step
from teamgraph.debug.recording import Recording, Segment
from teamgraph.errors import InvalidInput
from teamgraph.nodes.cleared_call import ClearedCall, ClearedFunction
from teamgraph.nodes.gates import LiveGates
from teamgraph.nodes.runtime import Runtime, Suspended
from teamgraph.nodes.user_input import check_stored_arguments
from teamgraph.state import records
from teamgraph.state.keys import Key
from teamgraph.state.records import CallAnswered, TurnEnded
from teamgraph.state.tree import Call, ModelReply, Turn, UserMessage


class RecordedGates(LiveGates):
    """A replay uses the recorded outcome of each rule, limit and stop condition.

    Only the steps of a `live` agent or tool pass the live gates.
    """

    def __init__(self, runtime: Runtime, recording: Recording, segment: Segment) -> None:
        super().__init__(runtime)
        self._recording, self._segment = recording, segment
        self._retried: set[Key] = set()

    def admit_handoffs(self, team: Turn, keys: list[Key]) -> None:
        recording = self._recording
        if keys and keys[0] not in recording.thread.turns and recording.is_cut_short(team):
            raise Suspended

    def admit_items(self, team: Turn, items: Sequence[records.TurnOpened]) -> None:
        recorded = self._recording.thread.turns.get(team.key)
        if recorded and not recorded.delegations and self._recording.is_cut_short(team):
            raise Suspended

    async def check_stops(self, turn: Turn) -> None:
        if self._runtime.ending:
            raise Suspended

    def stop_reason(self, team: Turn) -> str | None:
        recorded = self._recording.thread.turns.get(team.key)
        if recorded and recorded.stop_reason and not team.stop_reason:
            inside = (key for key in self._recording.thread.steps if key.is_inside(team.key))
            if not any(self._recording.comes_after(key, self._segment) for key in inside):
                self._journal.add(team.key, records.StopTaken(reason=recorded.stop_reason))
        return team.stop_reason

    def stop_once(self, turn: Turn, reason: str, following: Key, content: str) -> None:
        if following not in self._recording.thread.turns:
            raise Suspended

    def decision(
        self, turn: Turn, key: Key, asked: records.RequirementOpened
    ) -> records.RequirementDecided:
        kind, recorded = asked.requirement_kind, self._recording.thread
        if kind in ("approval", "uncertain"):
            raise InvalidInput(
                f"{asked.tool} needs approval, which a replay cannot give, so it cannot be "
                "`live`. Fork the thread to run it again."
            )
        decision = self._recording.decisions.get((key, kind))
        if kind == "limit" or decision is None:
            raise Suspended
        if key == turn.key:  # a member's own question
            was_heard = key.hook("heard", 0) in recorded.steps
            if not (was_heard or turn.next_turn_key in recorded.turns):
                raise Suspended  # it was rejected, or the run ended before anyone got the answer
        return decision

    async def authorize(self, turn: Turn, call: Call) -> ClearedCall | None:
        recording = self._recording
        recorded = recording.thread.calls.get(call.key)
        if recording.comes_after(call.key, self._segment):
            raise Suspended
        if recorded is None or (recorded.name, recorded.arguments) != (call.name, call.arguments):
            if call.name in recording.live:
                return await super().authorize(turn, call)
            raise Suspended  # only a live agent makes a new call, and its reply is the divergence
        step = recorded.step
        if step and step.output is not None:
            if call.name in recording.live:
                return await super().authorize(turn, call)
            self._check_tool(turn, recorded)
        if step and step.key not in self._runtime.thread.steps:
            copy_step(self._runtime, step, step.started)
        if recorded.result is None:
            raise Suspended
        if call.result is None:  # it was refused, or given up
            answer = CallAnswered(result=recorded.result, failed=recorded.failed)
            self._journal.add(call.key, answer)
        return None

    def authorize_function(self, turn: Turn, started: records.FunctionStarted) -> ClearedFunction:
        return ClearedFunction()

    def _check_tool(self, turn: Turn, recorded: Call) -> None:
        assert recorded.started
        name, arguments = recorded.started.name, recorded.started.arguments
        try:
            tool = self._runtime.agent(turn).tools.get(name)
            if tool is None:
                raise InvalidInput(f"{turn.member} no longer has it.")
            check_stored_arguments(tool, arguments)
        except Exception as error:  # a user's validator may raise anything
            reason = f"{name} cannot be called as it was: {error}"
            self._recording.note_difference(recorded.key, reason, arguments, None)

    def messages_for(self, turn: Turn) -> list[UserMessage]:
        recorded = self._recording.thread.turns.get(turn.key)
        if recorded is None or self._recording.comes_after(turn.next_reply_key, self._segment):
            return []
        due = [one for one in recorded.heard[len(turn.heard) :] if one.replies <= len(turn.replies)]
        return [self._runtime.thread.user_messages[one.message.id] for one in due]

    async def user_wrote_before(self, following: Key) -> bool:
        recorded = self._recording.thread.turns.get(following)
        return recorded is not None and recorded.opened.sender is None

    def objection(self, turn: Turn, reply: ModelReply) -> str | None:
        recorded = self._recording.reply_at(reply.key)
        if recorded:
            return None if recorded.sent_back else recorded.objection
        return super().objection(turn, reply)

    def is_looping(self, turn: Turn) -> bool:
        return super().is_looping(turn) and not self._recording.reply_at(turn.next_reply_key)

    def gives_up(self, turn: Turn) -> bool:
        """A run that failed so went on if it was resumed, and otherwise has no more steps."""
        recorded = self._recording.thread.turns.get(turn.key)
        if recorded is None:
            return super().gives_up(turn)
        return recorded.ending.status == "failed" and recorded.sent_back == turn.sent_back

    def end_turn(
        self, turn: Turn, ended: TurnEnded, answers: Sequence[tuple[Call, CallAnswered]] = ()
    ) -> None:
        recording = self._recording
        if turn.key in recording.ended:
            awaits_its_stop = recording.thread.turns[turn.key].stop_reason and not turn.stop_reason
            if awaits_its_stop:
                raise Suspended
        elif recording.is_cut_short(turn):
            raise Suspended
        super().end_turn(turn, ended, answers)

    def fail(self, turn: Turn, error: Exception) -> None:
        """A failure that was retried with `run(None)` is no failure in the recording."""
        following = turn.next_reply_key
        if self._recording.comes_after(following, self._segment):
            raise Suspended
        is_first = following not in self._runtime.thread.steps and following not in self._retried
        self._retried.add(following)
        if not (is_first and following in self._recording.steps):
            super().fail(turn, error)
