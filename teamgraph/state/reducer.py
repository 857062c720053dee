"""The fold: from a thread's records to the tree of its work."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from teamgraph.state.inherited import Inherited
from teamgraph.state.keys import is_inside, parent
from teamgraph.state.order import earlier_turns
from teamgraph.state.records import Ending, Record, Terms
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.tree import (
    Ask,
    Call,
    Delegation,
    Message,
    ModelReply,
    Outcome,
    Progress,
    RecordedStep,
    Run,
    Tally,
    Turn,
)
from teamgraph.state.usage import Usage
from teamgraph.state.user_state import StateLog, Write
from teamgraph.state.values import USER, Json, Path, digest, storable, to_bytes

MODEL_KINDS = frozenset({"model", "summary", "reasoning"})


def signature(started: Json) -> str:
    """Equal for calls that would do the same thing, however their arguments were spelt."""
    arguments = started.get("validated", started["arguments"])
    return f"{started['name']}{to_bytes(arguments, sort_keys=True).decode()}"


@dataclass(eq=False)
class ThreadState:
    """All that a thread's records say. Each `_on_<kind>` method folds in one kind of record."""

    id: str
    runs: list[Run] = field(default_factory=list)
    runs_with_files: list[Run] = field(default_factory=list)
    last_replies: dict[Path, ModelReply] = field(default_factory=dict)
    """By agent."""
    requests: dict[str, Run] = field(default_factory=dict)
    """By each `run_id` that started a run, or answered its question."""
    turns: dict[str, Turn] = field(default_factory=dict)
    slots: dict[str, Delegation] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    effects: dict[str, RecordedStep] = field(default_factory=dict)
    conversations: dict[Path, list[Turn]] = field(default_factory=lambda: defaultdict(list))
    """Each team's own turns, by its path."""
    summaries: dict[str, list[RecordedStep]] = field(default_factory=lambda: defaultdict(list))
    call_ids: set[str] = field(default_factory=set)
    in_doubt: set[str] = field(default_factory=set)
    """Signatures of calls that began and gave no result."""
    decided: dict[str, Ask] = field(default_factory=dict)
    """By requirement id."""
    guests: dict[str, Json] = field(default_factory=dict)
    inherited: dict[str, Inherited] = field(default_factory=dict)
    """By the key of each run that was forked."""
    usage: Usage = field(default_factory=Usage)
    spent: Tally = field(default_factory=lambda: defaultdict(Counter))
    extended: Tally = field(default_factory=lambda: defaultdict(Counter))
    rendered: dict[tuple[Path, str], Any] = field(default_factory=dict)
    """Kept by `prompts.conversation`: each reader's history, as it was last shown."""
    _asked: dict[str, Ask] = field(default_factory=dict)
    _in_flight: dict[str, RecordedStep] = field(default_factory=dict)

    def apply(self, record: Record) -> None:
        getattr(self, f"_on_{record.kind}")(record, record.body)

    @property
    def run(self) -> Run:
        """The latest run: the only one that can be unfinished."""
        return self.runs[-1]

    def before(self, team: Turn) -> list[Turn]:
        """The earlier turns of this team that it remembers."""
        return earlier_turns(self.conversations[team.path], team)

    def state(self) -> Json:
        return self.run.state.current() if self.runs else {}

    def _on_run(self, record: Record, body: Json) -> None:
        self._doubt_what_is_in_flight()
        run = Run(record.key, body["id"], body, resumed_at=record.at, limits=body.get("limits"))
        run.state = StateLog(self.state() | body.get("state", {}))
        conversation = self.conversations[path := (body["team"],)]
        for task, answer in body.get("before", ()):
            told = Turn(f"{run.key}:{len(conversation)}", run, path, task, progress=Progress())
            told.outcome = Outcome(told.member, "finished", answer)
            conversation.append(told)
        run.earlier, files = len(conversation), body.get("files", ())
        run.root = Turn(run.key, run, path, body["task"], files=files, progress=Progress())
        run.root.started_at = record.at
        conversation.append(run.root)
        self.turns[run.key] = run.root
        self.runs.append(run)
        if files:
            self.runs_with_files.append(run)
        self.requests[run.id] = run

    def _on_continued(self, record: Record, body: Json) -> None:
        self._doubt_what_is_in_flight()
        run = self.run
        run.ending, run.has_news, run.resumed_at = None, False, record.at
        run.limits = body.get("limits", run.limits)
        if given := body.get("state"):
            run.state.override(given)

    def _on_ended(self, record: Record, body: Json) -> None:
        self._doubt_what_is_in_flight()
        run = self.run
        if run.ending is None:
            run.duration += max(0, record.at - run.resumed_at)
        run.ending, run.has_news = body, False
        if body["status"] == "paused":
            run.has_paused = True
        else:
            self._void_asks(keep_approvals=body["status"] == "failed")

    def _void_asks(self, *, keep_approvals: bool) -> None:
        """Forget what would be asked afresh. Answers, and refusals of calls, still stand."""

        def stands(ask: Ask) -> bool:
            action = ask.decision and ask.decision.action
            if action in ("reject", "expire"):
                return ask.requirement.tool is not None
            return action == "answer" or (action == "approve" and keep_approvals)

        self.run.asks = {key: ask for key, ask in self.run.asks.items() if stands(ask)}

    def _doubt_what_is_in_flight(self) -> None:
        for effect in self._in_flight.values():
            self.in_doubt.add(signature(effect.input))
        self._in_flight.clear()

    def _on_turn(self, record: Record, body: Terms) -> None:
        slot = self.slots.get(key := parent(record.key)) or self._open_slot(key, body)
        owner = self.turns[parent(key)]
        team = owner.team if slot.call and owner.team else owner
        previous = slot.turns[-1].outcome if slot.turns else None
        task = body.get("task") or (previous.content if previous else "") or team.task
        turn = Turn(
            record.key, team.run, (*team.path, body["member"]), task, team, slot, terms=body
        )
        if not slot.turns:
            team.slots.append(slot)
            team.open[slot.key] = slot
        slot.turns.append(turn)
        self.turns[turn.key] = turn
        if body.get("is_team"):
            turn.progress = Progress()
            self.conversations[turn.path].append(turn)
        if body.get("chosen"):
            self._charge(turn.path, handoffs=1)
        if team.progress and body.get("sender", USER) != USER:
            team.progress.handoffs.append(turn.member)

    def _open_slot(self, key: str, body: Terms) -> Delegation:
        call = self.calls[body["call"]] if "call" in body else None
        slot = Delegation(key, body, [self.slots[need] for need in body.get("needs", ())], call)
        if call:
            call.slots.append(slot)
        self.slots[key] = slot
        return slot

    def _on_outcome(self, record: Record, body: Ending) -> None:
        turn = self.turns[record.key]
        source = self.turns[body["of"]].outcome if "of" in body else None
        content = body.get("content")
        if content is None:
            content = source.content if source else turn.replies[-1].text
        turn.outcome = Outcome(turn.member, body["status"], content, body.get("error"), turn.key)
        turn.ending = body
        turn.rendered.clear()
        if body["status"] == "skipped":
            asks = turn.run.asks.items()
            turn.run.asks = {at: ask for at, ask in asks if not is_inside(ask.key, turn.key)}
        if not (turn.slot and turn.team and (progress := turn.team.progress)):
            return
        if "then" not in body:
            turn.slot.outcome = turn.outcome
            del turn.team.open[turn.slot.key]
        if body["status"] not in ("failed", "skipped") and not turn.terms.get("review"):
            progress.members.append(turn.member)
            aside = turn.replies[-1].text if "to" in body and turn.replies else ""
            said = f"{aside}\n{content}".strip()
            progress.messages.append(Message(role="assistant", content=said, name=turn.member))
            if body.get("to") == USER:
                progress.handoffs.append(USER)

    def _on_started(self, record: Record, body: Json) -> None:
        turn = self.turns[parent(record.key)]
        if effect := self.effects.get(record.key):
            effect.input, effect.error = body, None
        else:
            effect = self.effects[record.key] = RecordedStep(record.key, turn, record.at, body)
            if body["kind"] in MODEL_KINDS:
                self._charge(effect.path, steps=1)
        for outer in turn.upward():
            if outer.started_at is not None:
                break
            outer.started_at = record.at
        if body.get("when") == "pre":
            turn.unvetted = True
        if body["kind"] == "tool":
            self.calls[record.key].effect = effect
            self._in_flight[record.key] = effect
            if body.get("carried") and turn.run.key in self.inherited:
                self.inherited[turn.run.key].take(signature(body))
            if turn.run.asks:
                turn.run.asks.pop((record.key, "approval"), None)
                if turn.run.asks.pop((record.key, "uncertain"), None):
                    self.in_doubt.discard(signature(body))

    def _on_finished(self, record: Record, body: Json) -> None:
        effect = self.effects[record.key]
        turn, effect.finished_at = effect.turn, record.at
        self._in_flight.pop(record.key, None)
        if "usage" in body:
            self._count(effect, body["usage"])
        if "error" in body:
            effect.error = body
            return
        effect.output = body
        if write := Write.of(record.key, body):
            turn.run.state.add(write)
        match effect.kind:
            case "model":
                self._hear(turn, record.key, body)
            case "tool":
                self._take_result(effect, body)
            case "summary":
                self.summaries[effect.input["scope"]].append(effect)
            case "hook" if effect.input["when"] == "pre":
                turn.task, turn.unvetted = str(body.get("text", turn.task)), False
                turn.rewritten |= "text" in body
                forms = (digest(text.encode()) for text in (effect.input["text"], turn.task))
                turn.screened = dict.fromkeys([*turn.screened, *forms], turn.task)
            case "hook" if effect.input["when"] == "context" and effect.input["last"]:
                turn.screened[effect.input["of"]] = str(body.get("text", effect.input["text"]))
            case "hook" if "text" in body and effect.input["when"] == "earlier":
                self._reword(turn, effect.input["message"], body["text"])

    def _reword(self, root: Turn, message: int, text: str) -> None:
        """Change one of the earlier messages that came with a task."""
        exchange, is_answer = divmod(message, 2)
        told = self.before(root)[exchange - len(root.run.terms["before"])]
        if is_answer:
            told.outcome = Outcome(told.member, "finished", text)
        else:
            told.task = text

    def _hear(self, turn: Turn, key: str, body: Json) -> None:
        calls = [
            Call(f"{key}.{index}", call["id"], call["name"], call["arguments"])
            for index, call in enumerate(body.get("calls", ()))
        ]
        for call in calls:
            self.calls[call.key] = call
            self.call_ids.add(call.id)
        text = body.get("text", "")
        turn.replies.append(
            ModelReply(key, text, calls, body.get("echo"), body.get("truncated", False))
        )
        self.last_replies[turn.path] = turn.replies[-1]

    def _take_result(self, effect: RecordedStep, body: Json) -> None:
        call = self.calls[effect.key]
        call.result, call.failed = body["result"], body.get("failed", False)
        if body.get("timed_out"):
            self.in_doubt.add(signature(effect.input))
        elif body.get("late"):
            self.in_doubt.discard(signature(effect.input))
            effect.turn.run.asks.pop((call.key, "uncertain"), None)
        for team in effect.turn.upward():
            if team.progress:
                team.progress.tools.append(call.name)

    def _count(self, effect: RecordedStep, figures: Json) -> None:
        usage = Usage(**{name: value for name, value in figures.items() if name != "local"})
        effect.usage = usage if effect.usage is None else effect.usage + usage
        attributed = Usage(by_member={"/".join(effect.path): usage})
        attributed.add(usage)
        for total in (self.usage, *(turn.usage for turn in effect.turn.upward())):
            total.add(attributed)
        tokens = 0 if figures.get("local") else usage.total_tokens - 0.9 * usage.cached_tokens
        self._charge(effect.path, tokens=tokens, cost=usage.cost or 0)

    def _charge(self, path: Path, **amounts: Any) -> None:
        for depth in range(1, len(path)):
            for tally in (self.run.spent[path[:depth]], self.spent[path[:depth]]):
                for measure, amount in amounts.items():
                    tally[measure] += amount

    def _on_answered(self, record: Record, body: Json) -> None:
        """A call that got its result without running."""
        call = self.calls[record.key]
        call.is_control = body.get("control", False)
        call.result, call.failed = body["result"], body.get("failed", False)

    def _on_objection(self, record: Record, body: Json) -> None:
        self.turns[record.key].replies[-1].objection = body["text"]

    def _on_plan(self, record: Record, body: Json) -> None:
        self.turns[record.key].board = body

    def _on_requirement(self, record: Record, body: Json) -> None:
        ask = self._asked[body["id"]] = Ask(record.key, _requirement(body))
        self.run.asks.pop((record.key, body["kind"]), None)  # one that is asked again goes last
        self.run.asks[record.key, body["kind"]] = ask

    def _on_decision(self, record: Record, body: Json) -> None:
        # A runner may have dropped the ask just before it hears of this, so look among them all.
        run, ask = self.run, self._asked[body["id"]]
        ask.decision, run.has_news = Decision(body), True
        ask.decided_at = record.at
        self.decided[body["id"]] = ask
        if "run_id" in body:
            self.requests[body["run_id"]] = run
        if ask.requirement.kind == "limit" and body["action"] == "extend":
            run.asks.pop((ask.key, "limit"), None)
            extended = (
                self.extended if ask.requirement.arguments["per"] == "thread" else run.extended
            )
            extended[ask.requirement.path].update(body["value"])

    def _on_stop(self, record: Record, body: Json) -> None:
        """A stop that `run(None)` goes past, or the end of a nested team's turn."""
        turn = self.turns[record.key]
        turn.run.stopped_at.add(record.key)
        if turn.team is None:
            turn.progress = Progress()
        elif turn.outcome is None:
            turn.stop_reason = body["reason"]

    def _on_guest(self, record: Record, body: Json) -> None:
        self.guests[body["name"]] = body

    def _on_forked(self, record: Record, body: Json) -> None:
        self._doubt_what_is_in_flight()
        made = {signature(e.input) for e in self.effects.values() if e.kind == "tool"}
        self.inherited[self.run.key] = Inherited.read(body, made)
        self.in_doubt.update(body["in_doubt"])
        self.usage = Usage()
        for turn in self.turns.values():
            turn.usage = Usage()
        self._void_asks(keep_approvals=False)
        self.run.ending = None


def _requirement(body: Json) -> Requirement:
    expiry = body.get("expires_at")
    expires_at = None if expiry is None else datetime.fromtimestamp(expiry, UTC)
    return Requirement(**storable(body) | {"path": tuple(body["path"]), "expires_at": expires_at})
