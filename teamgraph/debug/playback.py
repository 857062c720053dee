"""An attempt whose gates and effects are answered from a recording."""

from __future__ import annotations

from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.debug.prompt_comparison import is_same_prompt
from teamgraph.debug.recording import Stretch, Tape, named
from teamgraph.debug.steps import output_of, said
from teamgraph.errors import InvalidInput, ModelError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import Runtime, Suspended, Work
from teamgraph.nodes.turns import next_hop, next_reply_key
from teamgraph.nodes.user_input import check_stored_arguments
from teamgraph.prompts.frame import LAYOUT, Frame
from teamgraph.prompts.inputs import input_of
from teamgraph.prompts.system import Prompt
from teamgraph.state.order import came_before
from teamgraph.state.requirements import Decision, Kind
from teamgraph.state.tree import Call, ModelReply, RecordedStep, Turn
from teamgraph.state.user_state import Write
from teamgraph.state.values import Json, storable


class Playback(Runtime):
    """Plays one stretch. No rule, limit or stop is checked again, so each keeps to its day."""

    def __init__(
        self, journal: Journal, root: BoundTeam, tape: Tape, stretch: Stretch, deps: Any
    ) -> None:
        super().__init__(journal, root, deps=deps, user_id=tape.journal.row.user_id)
        self._tape, self._stretch = tape, stretch
        self._retried: set[str] = set()
        recorded = tape.thread.turns[self.run.key].run
        # A live agent does spend, and is given what the recorded run was.
        self.run.limits, self.run.extended = recorded.limits, recorded.extended
        self.thread.extended = tape.thread.extended

    async def effect(
        self, turn: Turn, key: str, started: Json, work: Work, *, sync: bool = False
    ) -> Json:
        tape, kind = self._tape, started["kind"]
        known, recorded = self.thread.effects.get(key), tape.thread.effects.get(key)
        if known and known.output is not None:
            return known.output
        if self._comes_later(key):
            raise Suspended
        is_named = kind in ("tool", "hook") and started["name"] in tape.live
        is_live = is_named or (kind != "memory" and tape.is_live(turn.path))
        if is_live and (recorded or not tape.is_cut_short(turn)):
            return await self._do_live(turn, key, started, work)
        if recorded:
            self._compare(turn, recorded, started)
            self._adopt(recorded, started)
            if recorded.output is not None:
                return recorded.output
            if recorded.error and recorded.error.get("blocked"):
                raise Suspended  # only this turn: the others go as far as they were recorded
        if (failure := tape.failure_of(turn)) is not None:  # here, or in a summary for this step
            raise ModelError(failure)
        if recorded is None:
            tape.lacks(turn, started, storable(input_of(self.journal, turn, key, started)))
        raise Suspended

    def state_for(self, turn: Turn, key: str) -> Json:
        """With the writes that the recorded step saw, however the replay's own timing falls."""
        recorded = self._tape.thread.effects.get(key)
        if recorded is None:
            return self.run.state.current()
        writes = recorded.turn.run.state.writes
        seen = {write.key for write in writes[: recorded.input.get("writes_seen", 0)]}
        # In format 1, and for what only a live tool wrote, a step sees all that comes before it.
        unordered = (write.key for write in (*writes, *self.run.state.writes) if not write.version)
        seen |= {earlier for earlier in unordered if came_before(earlier, turn, key)}
        replayed = [write for write in self.run.state.writes if write.key in seen]
        due = [self._tape.thread.effects[at] for at in seen if not self._is_replayed(at)]
        awaited = [Write.of(effect.key, effect.output or {}) for effect in due]
        return self.run.state.after([*replayed, *filter(None, awaited)])

    def _is_replayed(self, key: str) -> bool:
        effect = self.thread.effects.get(key)
        return effect is not None and effect.output is not None

    def _version_of(self, key: str) -> int:
        recorded = self._tape.thread.effects.get(key)
        if recorded is None or recorded.output is None:
            return 0
        return int(recorded.output.get("version", 0))

    def _comes_later(self, key: str) -> bool:
        return self._tape.started.get(key, 0) > self._stretch.end

    async def _do_live(self, turn: Turn, key: str, started: Json, work: Work) -> Json:
        tape, kind = self._tape, started["kind"]
        output = await super().effect(turn, key, started, work)
        expected = said(tape.steps[key].output) if key in tape.steps else None
        actual = said(output_of(kind, output))
        if expected != actual and kind != "summary":
            reason = f"{named(turn.path, kind, started['name'])} gave another output."
            tape.differs(key, reason, expected, actual)
        return output

    def _compare(self, turn: Turn, recorded: RecordedStep, started: Json) -> None:
        tape, key = self._tape, recorded.key
        was = named(recorded.turn.path, recorded.kind, recorded.input["name"])
        now = named(turn.path, started["kind"], started["name"])
        if was != now:
            tape.differs(key, "Another step is made here.", was, now)
            raise Suspended
        if not tape.strict:
            return
        expected = storable(input_of(tape.journal, recorded.turn, key, recorded.input))
        actual = storable(input_of(self.journal, turn, key, started))
        if recorded.kind in ("model", "reasoning"):
            are_same_messages = expected["messages"][1:] == actual["messages"][1:]
            is_same = are_same_messages and self._has_same_prompt(turn, recorded, started)
        else:
            is_same = expected == actual
        if not is_same:
            tape.differs(key, f"{now} has another input.", expected, actual)

    def _has_same_prompt(self, turn: Turn, recorded: RecordedStep, started: Json) -> bool:
        old = Prompt.read(self._tape.journal.blobs[recorded.input["prompt"]])
        new = Prompt.read(self.journal.blobs[started["prompt"]])
        run_schema = turn.run.terms["schema"]["schema"] if started.get("typed") else None
        return is_same_prompt(old, new, self.seat(turn), run_schema)

    def _adopt(self, effect: RecordedStep, started: Json | None = None) -> None:
        self.journal.add("started", effect.key, (started or effect.input) | {"carried": False})
        if not effect.is_open:
            self.journal.add("finished", effect.key, effect.output or effect.error or {})

    async def settle_from_record(self, turn: Turn, call: Call) -> bool:
        tape = self._tape
        recorded = tape.thread.calls.get(call.key)
        if self._comes_later(call.key):
            raise Suspended
        if recorded is None or (recorded.name, recorded.arguments) != (call.name, call.arguments):
            if call.name in tape.live:
                return False
            raise Suspended  # only a live agent makes a new call, and its reply is the divergence
        effect = recorded.effect
        if effect and effect.output is not None:
            if call.name in tape.live:
                return False
            self._check_tool(turn, effect)
        if effect and effect.key not in self.thread.effects:
            self._adopt(effect)
        if recorded.result is None:
            raise Suspended
        if call.result is None:  # it was refused, or given up
            answer = {"result": recorded.result, "failed": recorded.failed}
            self.journal.add("answered", call.key, answer)
        return True

    def _check_tool(self, turn: Turn, effect: RecordedStep) -> None:
        name, arguments = effect.input["name"], effect.input["arguments"]
        try:
            if (tool := self.seat(turn).tools.get(name)) is None:
                raise InvalidInput(f"{turn.member} no longer has it.")
            check_stored_arguments(tool, arguments)
        except Exception as error:  # a user's validator may raise anything
            reason = f"{name} cannot be called as it was: {error}"
            self._tape.differs(effect.key, reason, arguments, None)

    def recorded_frame(self, turn: Turn, key: str) -> Frame | None:
        tape = self._tape
        if tape.is_live(turn.path):
            return None
        recorded = tape.thread.effects.get(key)
        if recorded is None or recorded.turn.path[1:] != turn.path[1:]:
            return Frame(layout=LAYOUT, window=self.seat(turn).model.context_window, turns=1)
        frame = Frame.of(recorded.input)
        frame.instructions = None
        frame.history, frame.slice, frame.own = map(
            self._adopt_summary, (frame.history, frame.slice, frame.own)
        )
        return frame

    def _adopt_summary(self, key: str | None) -> str | None:
        """Take a summary from the recording, with those that it builds on."""
        if key is None:
            return None
        recording = self._tape.thread
        for summary in recording.summaries[recording.effects[key].input["scope"]]:
            if summary.key not in self.thread.effects and summary.turn.key in self.thread.turns:
                self._adopt(summary)
        return key if key in self.thread.effects else None

    def recorded_screening(self, turn: Turn) -> list[RecordedStep] | None:
        if self._tape.is_live(turn.path):
            return None
        return self._tape.screenings.get(turn.key, [])

    def recorded_reply(self, key: str) -> ModelReply | None:
        effect = self._tape.thread.effects.get(key)
        if effect is None or self._tape.is_live(effect.path):
            return None
        return next((reply for reply in effect.turn.replies if reply.key == key), None)

    def decision(self, turn: Turn, key: str, kind: Kind, message: str, **details: Any) -> Decision:
        if kind in ("approval", "uncertain"):
            raise InvalidInput(
                f"{details['tool']} needs approval, which a replay cannot give, so it cannot be "
                "`live`. Fork the thread to run it again."
            )
        tape = self._tape
        if kind == "limit" or (decision := tape.decisions.get((key, kind))) is None:
            raise Suspended
        is_question = "tool" not in details
        if is_question and not (
            next_hop(turn) in tape.thread.turns or f"{key}/heard.0" in tape.steps
        ):
            raise Suspended  # it was rejected, or the run ended before anyone heard the answer
        return decision

    def admit_handoffs(self, team: Turn, keys: list[str]) -> None:
        if keys and keys[0] not in self._tape.thread.turns and self._tape.is_cut_short(team):
            raise Suspended

    def admit_ending(self, turn: Turn) -> None:
        tape = self._tape
        if turn.key in tape.ended:
            awaits_its_stop = tape.thread.turns[turn.key].stop_reason and not turn.stop_reason
            if awaits_its_stop:
                raise Suspended
        elif tape.is_cut_short(turn):
            raise Suspended

    def stop_once(self, turn: Turn, reason: str) -> None:
        if next_hop(turn) not in self._tape.thread.turns:
            raise Suspended

    async def check_stops(self, turn: Turn) -> None:
        if self.halt:
            raise Suspended

    def comes_to_rest(self, team: Turn) -> None:
        recorded = self._tape.thread.turns.get(team.key)
        if recorded and recorded.stop_reason and not team.stop_reason:
            inside = (key for key in self._tape.steps if key.startswith(f"{team.key}/"))
            if not any(map(self._comes_later, inside)):
                self.journal.add("stop", team.key, {"reason": recorded.stop_reason})

    def goes_past_failure(self, turn: Turn) -> bool:
        """A failure that was retried with `run(None)` is no failure in the recording."""
        following = next_reply_key(turn)
        if self._comes_later(following):
            self.held.add(turn.key)
            return True
        if following in self.thread.effects or following in self._retried:
            return False
        self._retried.add(following)
        return following in self._tape.steps
