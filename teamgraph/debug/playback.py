"""The gates and the effects of a replay, which are answered from a recording."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from typing import cast

from teamgraph.debug.prompt_comparison import is_same_prompt
from teamgraph.debug.recording import Recording, Segment, named
from teamgraph.debug.steps import output_of, said
from teamgraph.errors import InvalidInput, ModelError
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.context_hooks import context_hooks
from teamgraph.nodes.effects import LiveEffects
from teamgraph.nodes.gates import LiveGates
from teamgraph.nodes.hooks import hook_name, through_hook
from teamgraph.nodes.model_step import ModelStep
from teamgraph.nodes.runtime import ModelTask, Output, Runtime, Suspended
from teamgraph.nodes.user_input import check_stored_arguments
from teamgraph.prompts.inputs import input_of
from teamgraph.prompts.system import Prompt
from teamgraph.state import records
from teamgraph.state.keys import Key
from teamgraph.state.order import came_before
from teamgraph.state.prompt_ref import LAYOUT, PromptRef
from teamgraph.state.records import CallAnswered, StepStarted, TurnEnded
from teamgraph.state.tree import Call, ModelReply, RecordedStep, Turn
from teamgraph.state.values import Json, storable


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

    def stop_once(self, turn: Turn, reason: str) -> None:
        if turn.next_turn_key not in self._recording.thread.turns:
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

    async def clear(self, turn: Turn, call: Call) -> ClearedCall | None:
        recording = self._recording
        recorded = recording.thread.calls.get(call.key)
        if recording.comes_after(call.key, self._segment):
            raise Suspended
        if recorded is None or (recorded.name, recorded.arguments) != (call.name, call.arguments):
            if call.name in recording.live:
                return await super().clear(turn, call)
            raise Suspended  # only a live agent makes a new call, and its reply is the divergence
        step = recorded.step
        if step and step.output is not None:
            if call.name in recording.live:
                return await super().clear(turn, call)
            self._check_tool(turn, recorded)
        if step and step.key not in self._runtime.thread.steps:
            _adopt(self._runtime, step, step.started)
        if recorded.result is None:
            raise Suspended
        if call.result is None:  # it was refused, or given up
            answer = CallAnswered(result=recorded.result, failed=recorded.failed)
            self._journal.add(call.key, answer)
        return None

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
            self._recording.differs(recorded.key, reason, arguments, None)

    def objection(self, turn: Turn, reply: ModelReply) -> str | None:
        recorded = self._recording.reply_at(reply.key)
        return recorded.objection if recorded else super().objection(turn, reply)

    def is_looping(self, turn: Turn) -> bool:
        return super().is_looping(turn) and not self._recording.reply_at(turn.next_reply_key)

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


class RecordedEffects(LiveEffects):
    """A step is compared with the recorded one, and takes its output, unless it is `live`."""

    def __init__(self, runtime: Runtime, recording: Recording, segment: Segment) -> None:
        super().__init__(runtime)
        self._recording, self._segment = recording, segment

    async def run(
        self,
        turn: Turn,
        key: Key,
        started: StepStarted,
        work: Callable[[], Awaitable[Output]],
        *,
        sync: bool = False,
    ) -> Output:
        recording, kind = self._recording, started.step_kind
        known, recorded = self._runtime.thread.steps.get(key), recording.thread.steps.get(key)
        if known and known.output:
            return cast(Output, known.output)
        if recording.comes_after(key, self._segment):
            raise Suspended
        is_named = kind in ("tool", "hook") and started.name in recording.live
        is_live = is_named or (kind != "memory" and recording.is_live(turn.path))
        if is_live and (recorded or not recording.is_cut_short(turn)):
            output = await super().run(turn, key, started, work)
            self._compare_output(turn, key, started, output)
            return output
        if recorded:
            self._compare_input(turn, recorded, started)
            _adopt(self._runtime, recorded, started)
            if recorded.output:
                return cast(Output, recorded.output)
            if recorded.failure and recorded.failure.blocked:
                raise Suspended  # only this turn: the others go as far as they were recorded
        failure = recording.failure_of(turn)
        if failure is not None:  # here, or in a summary for this step
            raise ModelError(failure)
        if recorded is None:
            recording.lacks(turn, started, storable(input_of(self._journal, turn, key, started)))
        raise Suspended

    def _compare_output(
        self, turn: Turn, key: Key, started: StepStarted, output: records.StepOutput
    ) -> None:
        recording, kind = self._recording, started.step_kind
        expected = said(recording.steps[key].output) if key in recording.steps else None
        actual = said(output_of(kind, output))
        if expected != actual and kind != "summary":
            reason = f"{named(turn.path, kind, started.name)} gave another output."
            recording.differs(key, reason, expected, actual)

    def _compare_input(self, turn: Turn, recorded: RecordedStep, started: StepStarted) -> None:
        recording, key = self._recording, recorded.key
        was = named(recorded.turn.path, recorded.kind, recorded.name)
        now = named(turn.path, started.step_kind, started.name)
        if was != now:
            recording.differs(key, "Another step is made here.", was, now)
            raise Suspended
        if not recording.strict:
            return
        expected = storable(input_of(recording.journal, recorded.turn, key, recorded.started))
        actual = storable(input_of(self._journal, turn, key, started))
        match recorded.started, started:
            case records.ModelStarted() as old, records.ModelStarted() as new:
                are_same_messages = expected["messages"][1:] == actual["messages"][1:]
                is_same = are_same_messages and self._have_same_prompt(turn, old, new)
            case _:
                is_same = expected == actual
        if not is_same:
            recording.differs(key, f"{now} has another input.", expected, actual)

    def _have_same_prompt(
        self, turn: Turn, old: records.ModelStarted, new: records.ModelStarted
    ) -> bool:
        recorded = Prompt.read(self._recording.journal.blobs[old.prompt])
        todays = Prompt.read(self._journal.blobs[new.prompt])
        schema = turn.run.opened.schema
        run_schema = schema["schema"] if schema and new.ref.typed else None
        return is_same_prompt(recorded, todays, self._runtime.agent(turn), run_schema)

    async def ask_model(self, task: ModelTask) -> records.TextFinished:
        """The request is cut as the recorded one was, with its summaries and hooks."""
        turn = task.turn
        if self._recording.is_live(turn.path):
            return await super().ask_model(task)
        if self._runtime.agent(turn).screens_context:
            await self._screen_as_recorded(turn)
        return await ModelStep(self._runtime, task).ask_as(self._recorded_ref(task))

    async def _screen_as_recorded(self, turn: Turn) -> None:
        hooks = {hook_name(hook): hook for hook in context_hooks(self._runtime, turn)}
        for key, started in self._recording.screenings.get(turn.key, ()):
            is_due = not (turn.replies and self._recording.comes_after(key, self._segment))
            if is_due and started.name in hooks:
                await through_hook(self._runtime, turn, key, hooks[started.name], started)

    def _recorded_ref(self, task: ModelTask) -> PromptRef:
        step = self._recording.thread.steps.get(task.key)
        is_same_agents = step and step.turn.path[1:] == task.turn.path[1:]
        if not (step and is_same_agents and isinstance(step.started, records.ModelStarted)):
            window = self._runtime.agent(task.turn).model.context_window
            return PromptRef(layout=LAYOUT, window=window, turns=1)
        ref = dataclasses.replace(step.started.ref)
        ref.history = self._adopt_summary(ref.history)
        ref.slice = self._adopt_summary(ref.slice)
        ref.own = self._adopt_summary(ref.own)
        return ref

    def _adopt_summary(self, key: Key | None) -> Key | None:
        """Take a summary from the recording, with those that it builds on."""
        thread, waiting = self._runtime.thread, []
        earlier = key
        while earlier and earlier not in thread.steps:
            step = self._recording.thread.steps[earlier]
            assert isinstance(step.started, records.SummaryStarted)
            waiting.append(step)
            earlier = step.started.after
        for step in reversed(waiting):
            if step.turn.key in thread.turns:
                _adopt(self._runtime, step, step.started)
        return key if key in thread.steps else None

    def state_for(self, turn: Turn, key: Key) -> Json:
        """With the writes that the recorded step saw, however the replay's own timing falls."""
        recorded, state = self._recording.thread.steps.get(key), self._run.state
        if recorded is None:
            return state.current()
        recorded_writes = recorded.turn.run.state.writes
        seen = {write.key for write in recorded_writes[: recorded.started.writes_seen]}
        # In format 1, and for what only a live tool wrote, a step sees all that comes before it.
        unordered = (write for write in (*recorded_writes, *state.writes) if not write.version)
        seen |= {write.key for write in unordered if came_before(write.key, turn, key)}
        replayed = [write for write in state.writes if write.key in seen]
        awaited = [w for w in recorded_writes if w.key in seen and not self._is_replayed(w.key)]
        return state.after([*replayed, *awaited])

    def _is_replayed(self, key: Key) -> bool:
        step = self._runtime.thread.steps.get(key)
        return step is not None and step.output is not None

    def version_for(self, key: Key) -> int:
        recorded = self._recording.thread.steps.get(key)
        return recorded.output.version if recorded and recorded.output else 0


def _adopt(runtime: Runtime, step: RecordedStep, started: StepStarted) -> None:
    if isinstance(started, records.ToolStarted):
        started = dataclasses.replace(started, carried=False)
    runtime.journal.add(step.key, started)
    if ended := step.output or step.failure:
        runtime.journal.add(step.key, ended)
