"""The effects of a replay: each step takes its recorded output."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable
from typing import cast

from teamgraph.debug.diffs import output_text
from teamgraph.debug.prompt_comparison import is_same_prompt
from teamgraph.debug.recording import Recording, Segment, step_title
from teamgraph.debug.steps import output_of
from teamgraph.errors import ModelError
from teamgraph.nodes.context_hooks import context_hooks
from teamgraph.nodes.effects import LiveEffects
from teamgraph.nodes.hooks import hook_name, through_hook
from teamgraph.nodes.model_step import ModelStep, step_usage
from teamgraph.nodes.runtime import ModelTask, Output, Runtime, Suspended
from teamgraph.prompts.inputs import input_of
from teamgraph.prompts.system import Prompt
from teamgraph.state import records
from teamgraph.state.keys import Key
from teamgraph.state.order import came_before
from teamgraph.state.prompt_ref import LAYOUT, PromptRef
from teamgraph.state.records import StepStarted
from teamgraph.state.step_reducer import MODEL_KINDS
from teamgraph.state.tree import RecordedStep, Turn
from teamgraph.state.values import Json, storable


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
            copy_step(self._runtime, recorded, started)
            if recorded.output:
                return cast(Output, recorded.output)
            if recorded.failure and recorded.failure.blocked:
                raise Suspended  # only this turn: the others go as far as they were recorded
        failure = recording.failure_of(turn)
        if failure is not None:  # here, or in a summary for this step
            raise ModelError(failure)
        if recorded is None:
            recording.note_new_step(
                turn, started, storable(input_of(self._journal, turn, key, started))
            )
        raise Suspended

    def _compare_output(
        self, turn: Turn, key: Key, started: StepStarted, output: records.StepOutput
    ) -> None:
        recording, kind = self._recording, started.step_kind
        recorded = recording.steps.get(key)
        expected = recorded and output_text(recorded.output)
        actual = output_text(output_of(kind, output))
        if expected != actual and kind != "summary":
            reason = f"{step_title(turn.path, kind, started.name)} gave another output."
            recording.note_difference(key, reason, expected, actual)

    def _compare_input(self, turn: Turn, recorded: RecordedStep, started: StepStarted) -> None:
        recording, key = self._recording, recorded.key
        was = step_title(recorded.turn.path, recorded.kind, recorded.name)
        now = step_title(turn.path, started.step_kind, started.name)
        if was != now:
            recording.note_difference(key, "Another step is made here.", was, now)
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
            recording.note_difference(key, f"{now} has another input.", expected, actual)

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
        if self._recording.comes_after(task.key, self._segment):
            raise Suspended
        if self._runtime.agent(turn).screens_context:
            await self._screen_as_recorded(turn)
        return await ModelStep(self._runtime, task).ask_as(self._recorded_ref(task))

    async def _screen_as_recorded(self, turn: Turn) -> None:
        hooks = {hook_name(hook): hook for hook in context_hooks(self._runtime, turn)}
        for key, started in self._recording.context_hook_steps.get(turn.key, ()):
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
        ref.history = self._copy_summary(ref.history)
        ref.slice = self._copy_summary(ref.slice)
        ref.own = self._copy_summary(ref.own)
        return ref

    def _copy_summary(self, key: Key | None) -> Key | None:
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
                copy_step(self._runtime, step, step.started)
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
        if recorded and recorded.output:
            return recorded.output.version
        return 0


def copy_step(runtime: Runtime, step: RecordedStep, started: StepStarted) -> None:
    """Add a recorded step to the replay's journal, with this start and its recorded end."""
    if isinstance(started, records.CallStarted):
        started = dataclasses.replace(started, carried=False)
    runtime.journal.add(step.key, started)
    if step.usage and step.kind not in MODEL_KINDS:
        runtime.journal.add(
            step.key, records.UsageReported(usage=step_usage(step.usage, local=False))
        )
    ended = step.output or step.failure
    if ended:
        runtime.journal.add(step.key, ended)
