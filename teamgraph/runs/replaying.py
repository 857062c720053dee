"""Today's code against a recording: no model is called and nothing is done, unless named `live`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.errors import Blocked, InvalidInput, ModelError
from teamgraph.nodes.attempt import Attempt, Hold, Work
from teamgraph.nodes.seats import TeamSeat
from teamgraph.prompts.inputs import input_of
from teamgraph.runs.casting import cast, guests_of
from teamgraph.runs.steps import Step, difference, output_of, readable, steps_of
from teamgraph.spec.context import RunContext
from teamgraph.spec.output import parse_output
from teamgraph.state.requirements import Decision, Kind
from teamgraph.state.results import RunResult, result_of
from teamgraph.state.values import Json, storable, to_json
from teamgraph.state.work import Call, Effect, Run, Turn

_CUTS = ("window", "history", "slice", "from", "turns", "own", "clip")


@dataclass(frozen=True)
class Divergence:
    """The first place where today's code did not do what the recording did. It prints as a diff."""

    step: int | None
    """The index of the recorded step, or `None` if the recording has no such step."""
    reason: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        where = "" if self.step is None else f"Step {self.step}: "
        old, new = ([] if side is None else readable(side) for side in (self.expected, self.actual))
        return f"{where}{self.reason}\n{difference(old, new, 'recorded', 'today')}".strip()


@dataclass(frozen=True)
class Replay:
    divergence: Divergence | None
    result: RunResult | None
    """Of the last run, if the replay got to its end and that was not a failure."""

    @property
    def matches(self) -> bool:
        return self.divergence is None


class Tape:
    """A recording, and the differences from it that have been found."""

    def __init__(self, journal: Journal, live: frozenset[str], strict: bool) -> None:
        self.journal, self.thread = journal, journal.thread
        self.live, self.strict = live, strict
        self.steps: dict[str, Step] = {step.key: step for step in steps_of(journal)}
        self.decisions = {
            (a.key, a.requirement.kind): a.decision for a in self.thread.decided.values()
        }
        self.differences: list[Divergence] = []

    def differs(self, key: str, reason: str, expected: Any, actual: Any) -> None:
        step = self.steps.get(key)
        self.differences.append(Divergence(step and step.index, reason, expected, actual))  # type: ignore[arg-type]

    def never_got_to(self, turn: Turn) -> bool:
        """Whether the recorded run stopped, or still waits, before this turn's next step."""
        recorded = next(
            self.thread.turns[t.key] for t in turn.upward() if t.key in self.thread.turns
        )
        is_same = recorded.key == turn.key or recorded.is_team
        outcome = recorded.outcome
        return is_same and (
            outcome is None or outcome.status == "skipped" or bool(recorded.stop_reason)
        )


async def replay(
    recording: Journal, team: TeamSeat, live: frozenset[str], strict: bool, deps: Any
) -> Replay:
    from teamgraph.runs.driving import Driver

    await recording.load()
    tape = Tape(recording, live, strict)
    journal = Journal(Store.at(None), recording.thread.id)
    journal.blobs |= recording.blobs
    user_id, result = recording.row.user_id, None
    guests = guests_of(recording, team.spec)
    invited = {
        r.body["name"]: r.at
        for r in reversed(await recording.read(0, recording.seq))
        if r.kind == "guest"
    }
    for recorded in recording.thread.runs:
        async with journal.locked({"team": team.spec.name}):
            terms = recorded.terms | {"team": team.spec.name, "state": recorded.state}
            journal.add("run", recorded.key, terms, at=recorded.root.started_at)
            journal.claim(lease=False)
        ctx = RunContext(
            deps=deps,
            state=journal.thread.state(),
            user_id=user_id,
            thread_id=journal.thread.id,
            run_id=recorded.id,
            path=team.path,
        )
        present = [guest for guest in guests if invited[guest.name] <= recorded.resumed_at]
        attempt = _Replaying(
            journal, await cast(team, journal, ctx, present), tape, recorded, deps, user_id
        )
        await Driver(attempt).drive()
        result = attempt.conclude()
        if attempt.is_lost:
            break
    first = min(
        tape.differences, key=lambda d: float("inf") if d.step is None else d.step, default=None
    )
    return Replay(first, result)


class _Replaying(Attempt):
    """Every gate of a real run is answered from the recording, so keeps the rules of its day."""

    def __init__(
        self,
        journal: Journal,
        root: TeamSeat,
        tape: Tape,
        recorded: Run,
        deps: Any,
        user_id: str | None,
    ) -> None:
        super().__init__(journal, root, deps=deps, user_id=user_id)
        self._tape, self._recorded = tape, recorded
        self.is_lost = False

    def conclude(self) -> RunResult | None:
        tape, recorded, root = self._tape, self._recorded, self.run.root
        for key, step in tape.steps.items():
            unvisited = step.run_id == recorded.id and key not in self.thread.effects
            if unvisited and step.kind != "summary" and not self._inside_live(step.path):
                tape.differs(
                    key,
                    f"{_named(step.path, step.kind, step.name)} was not made.",
                    step.input,
                    None,
                )
                break
        answers = [turn.outcome and turn.outcome.content for turn in (recorded.root, root)]
        if answers[0] != answers[1]:
            why = f" ({self.halt['reason']})" if self.halt else ""
            tape.differs("", f"The answer is different{why}.", *answers)
        self.is_lost = recorded.root.outcome is not None and root.outcome is None
        ending = (
            {"status": "completed"}
            if recorded.root.outcome is None and root.outcome
            else recorded.ending
        )
        if self.is_lost or ending is None:
            return None
        self.journal.add("ended", self.run.key, ending)
        self.run.asks = dict(recorded.asks)
        return (
            None
            if ending["status"] == "failed"
            else result_of(self.run, self.thread.id, parse_output)
        )

    def _inside_live(self, path: tuple[str, ...]) -> bool:
        return bool(self._tape.live.intersection(path))

    def _adopt(self, effect: Effect, started: Json | None = None) -> None:
        self.journal.add("started", effect.key, (started or effect.input) | {"carried": False})
        if not effect.is_open:
            self.journal.add("finished", effect.key, effect.output or effect.error or {})

    def _missing(self, turn: Turn, key: str, started: Json) -> Hold:
        if not self._tape.never_got_to(turn):
            reason = (
                f"{_named(turn.path, started['kind'], started['name'])} is not in the recording."
            )
            self._tape.differs(
                key, reason, None, storable(input_of(self.journal, turn, key, started))
            )
        return Hold()

    async def effect(
        self, turn: Turn, key: str, started: Json, work: Work, *, sync: bool = False
    ) -> Json:
        tape, kind = self._tape, started["kind"]
        known, recorded = self.thread.effects.get(key), tape.thread.effects.get(key)
        if known and known.output is not None:
            return known.output
        if kind == "tool" or (kind != "memory" and self._inside_live(turn.path)):
            output = await super().effect(turn, key, started, work)
            expected, actual = (
                _gist(kind, o) for o in (recorded.output if recorded else None, output)
            )
            if expected != actual:
                tape.differs(
                    key,
                    f"{_named(turn.path, kind, started['name'])} gave another output.",
                    expected,
                    actual,
                )
            return output
        if recorded is None:
            raise self._missing(turn, key, started)
        self._compare(turn, recorded, started)
        self._adopt(recorded, started)
        if recorded.output is not None:
            return recorded.output
        if recorded.error and recorded.error.get("blocked"):
            raise Blocked(recorded.error["error"])
        ended = tape.thread.turns[turn.key].outcome
        raise ModelError(ended.error or "") if ended and ended.status == "failed" else Hold

    def _compare(self, turn: Turn, recorded: Effect, started: Json) -> None:
        tape, key = self._tape, recorded.key
        was, now = (
            _named(path, body["kind"], body["name"])
            for path, body in ((recorded.turn.path, recorded.input), (turn.path, started))
        )
        if was != now:
            tape.differs(key, "Another step is made here.", was, now)
            raise Hold
        if tape.strict:
            expected = input_of(tape.journal, recorded.turn, key, recorded.input)
            actual = input_of(self.journal, turn, key, started)
            if expected != actual and storable(expected) != storable(actual):
                tape.differs(key, f"{now} has another input.", storable(expected), storable(actual))

    async def settle_from_record(self, turn: Turn, call: Call) -> bool:
        tape, seat = self._tape, self.seat(turn)
        recorded = tape.thread.calls.get(call.key)
        if recorded is None or (recorded.name, recorded.arguments) != (call.name, call.arguments):
            if call.name not in tape.live:
                was = recorded and {"tool": recorded.name, "arguments": recorded.arguments}
                now = {"tool": call.name, "arguments": call.arguments}
                tape.differs(
                    call.key, f"{turn.member} made a call that is not in the recording.", was, now
                )
                raise Hold
            return False
        effect = recorded.effect
        if effect is None or effect.output is None:
            if effect:
                self._adopt(effect)
            if recorded.result is None:
                raise Hold
            self.journal.add(
                "answered", call.key, {"result": recorded.result, "failed": recorded.failed}
            )
            return True
        if call.name in tape.live:
            return False
        try:
            if (tool := seat.tools.get(call.name)) is None:
                raise InvalidInput(f"{turn.member} no longer has it.")
            tool.signature.parse(effect.input["arguments"])
        except InvalidInput as error:
            tape.differs(
                call.key,
                f"{call.name} cannot be called as it was: {error}",
                effect.input["arguments"],
                None,
            )
        self._adopt(effect)
        return True

    def decision(self, turn: Turn, key: str, kind: Kind, message: str, **details: Any) -> Decision:
        if kind in ("approval", "uncertain"):
            raise InvalidInput(
                f"{details['tool']} needs approval, which a replay cannot give, so it cannot be "
                "`live`. Fork the thread to run it again."
            )
        decision = self._tape.decisions.get((key, kind))
        if decision is None or (decision.action == "reject" and "tool" not in details):
            raise Hold
        return decision

    def admit_handoffs(self, team: Turn, keys: list[str]) -> None:
        if keys and keys[0] not in self._tape.thread.turns and self._tape.never_got_to(team):
            raise Hold

    def stop_once(self, turn: Turn, reason: str) -> None:
        assert turn.slot
        if f"{turn.slot.key}/{len(turn.slot.turns)}" not in self._tape.thread.turns:
            raise Hold

    async def check_stops(self, turn: Turn) -> None:
        if self.halt:
            raise Hold

    def comes_to_rest(self, team: Turn) -> None:
        recorded = self._tape.thread.turns.get(team.key)
        if recorded and recorded.stop_reason and not team.stop_reason:
            self.journal.add("stop", team.key, {"reason": recorded.stop_reason})

    def recorded_frame(self, turn: Turn, key: str) -> Json | None:
        tape = self._tape
        if self._inside_live(turn.path):
            return None
        recorded = tape.thread.effects.get(key)
        frame = (
            {cut: recorded.input[cut] for cut in _CUTS if cut in recorded.input} if recorded else {}
        )
        if recorded is None or recorded.turn.path[1:] != turn.path[1:]:
            return {"window": self.seat(turn).model.context_window, "turns": 1}
        for cut in ("history", "slice", "own"):
            for summary in (
                tape.thread.summaries[tape.thread.effects[frame[cut]].input["scope"]]
                if cut in frame
                else ()
            ):
                if summary.key not in self.thread.effects and summary.turn.key in self.thread.turns:
                    self._adopt(summary)
            if cut in frame and frame[cut] not in self.thread.effects:
                del frame[cut]
        return frame

    def goes_past_failure(self, turn: Turn) -> bool:
        """A failure that was retried with `run(None)` is no failure in the recording."""
        following = self._tape.thread.effects.get(f"{turn.key}/{len(turn.replies) + 1}")
        return following is not None and following.key not in self.thread.effects


def _named(path: tuple[str, ...], kind: str, name: str) -> str:
    what = f"{kind} call" if kind in ("model", "reasoning", "summary") else f"{kind} {name}"
    return f"The {what} of {'/'.join(path[1:]) or 'the team'}"


def _gist(kind: str, output: Json | None) -> Any:
    """An output without the ids that differ on every run."""
    shown = output_of(kind, output)
    if kind == "model" and shown:
        calls = (f"-> {call['name']} {to_json(call['arguments'])}" for call in shown["calls"])
        return "\n".join([shown["text"], *calls]).strip()
    return shown
