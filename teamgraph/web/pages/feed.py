"""A thread's events, folded into the items that its page lists."""

from dataclasses import dataclass
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.state import events
from teamgraph.state.event_builder import STRIDE
from teamgraph.state.events import Event
from teamgraph.state.values import USER, Json
from teamgraph.web.drafts import Drafts

_WHILE = {"paused": "waiting", "queued": "waiting", "interrupted": "interrupted"}
"""What unfinished work reads, by its thread's status."""


@dataclass(eq=False, slots=True)
class Item:
    """`kind` names its macro in `thread/items.html`. `id` is the `seq` of its first event."""

    id: int
    kind: str
    member: str
    text: str = ""
    status: str = ""
    detail: Any = None
    result: str = ""
    depth: int = 0
    is_repeat: bool = False
    """Whether it passes on the task above it, word for word."""
    changed_at: int = 0
    """The `seq` of its latest event."""


class Feed:
    """Each `_on_<type>` method folds in one type of event."""

    def __init__(self, *, chatter: bool) -> None:
        self.items: list[Item] = []
        self.changed: dict[Item, None] = {}
        """In order, until the reader clears it."""
        self.seq = 0
        """Of the last event that made or changed an item."""
        self.drafts = Drafts()
        self.spoken: set[str] = set()
        """The steps whose whole text has come."""
        self.plan: list[Json] = []
        self._chatter = chatter
        self._task = ""
        self._working: dict[str, Item] = {}
        self._asks: dict[str, Item] = {}
        self._said: list[Item] = []
        self._secrets: set[tuple[str | None, str]] = set()

    def hear(self, event: Event) -> None:
        self.drafts.hear(event)
        if fold := getattr(self, f"_on_{event.type}", None):
            fold(event)

    def masked(self, tool: str | None, arguments: Json) -> Json:
        """A call's arguments, without what was typed unseen."""
        return {k: "••••••" if (tool, k) in self._secrets else v for k, v in arguments.items()}

    def forget_changes(self, *, up_to: int) -> None:
        """A page has these already. What is unfinished it may show as it was, so that stays."""
        self.changed = {item: None for item in self.changed if item.changed_at > up_to}
        self.changed |= dict.fromkeys(self._working.values())

    def settle(self, journal: Journal) -> None:
        """Take in what no event tells: a decision, or a runner that has died."""
        thread, status = journal.thread, journal.row.true_status
        for key, item in self._working.items():
            turn = thread.turns.get(key)
            if turn and turn.outcome and turn.terms.get("lead"):  # no event tells its end
                self._set(item, turn.outcome.status)
            elif status == "running":
                self._set(item, "waiting" if turn and not turn.started_at else "running")
            elif status != "completed":
                self._set(item, _WHILE.get(status, "cancelled"))
        still_open = {requirement.id for requirement in thread.run.requirements}
        for name, item in list(self._asks.items()):
            if (ask := thread.decided.get(name)) and ask.decision:
                item.detail["decision"] = ask.decision
            if name not in still_open and item.id // STRIDE <= journal.seq:
                self._set(self._asks.pop(name), "closed")

    def _set(self, item: Item, status: str) -> None:
        if item.status != status:
            item.status, self.changed[item] = status, None

    def _add(self, event: Event, kind: str, **values: Any) -> Item:
        self.items.append(item := Item(event.seq, kind, event.path[-1], **values))
        if kind in ("user", "handoff"):
            item.is_repeat, self._task = item.text == self._task, item.text
        item.depth = min(max(len(event.path) - 2, 0), 3)
        return self._touch(item, event)

    def _touch(self, item: Item, event: Event) -> Item:
        self.seq = item.changed_at = event.seq
        self.changed[item] = None
        return item

    def _close_work(self, event: Event, status: str) -> None:
        for item in self._working.values():
            self._touch(item, event).status = status
        self._working = {}

    def _on_run_started(self, event: events.RunStarted) -> None:
        self._close_work(event, "cancelled")
        self._said, self.plan = [], []
        self._add(event, "user", text=event.task, detail=event.files)

    def _on_content_completed(self, event: events.Text) -> None:
        self.spoken.add(event.step)
        if event.level != "all" or self._chatter:
            status = "inner" if event.level == "all" else ""
            self._said.append(self._add(event, "message", text=event.text, status=status))

    def _on_reasoning_completed(self, event: events.Reasoning) -> None:
        self._add(event, "thought", text=event.text)

    def _on_handoff(self, event: events.Handoff) -> None:
        if event.to != USER:  # that comes as a question
            item = self._add(event, "handoff", text=event.task, detail=event.sender)
            item.member, item.status, self._working[event.turn] = event.to, "waiting", item

    def _on_member_started(self, event: events.MemberStarted) -> None:
        item = self._working.get(event.turn) or self._add(event, "handoff", text=event.task)
        self._touch(item, event).status, self._working[event.turn] = "running", item

    def _on_member_completed(self, event: events.MemberCompleted) -> None:
        item = self._working.pop(event.turn, None) or self._add(event, "handoff")
        response = event.response
        self._touch(item, event).status = response.status
        is_lost = response.status in ("failed", "skipped")
        item.result = (response.error if is_lost else response.content) or ""

    def _on_tool_started(self, event: events.ToolStarted) -> None:
        item = self._working.get(event.step) or self._add(event, "tool", text=event.tool)
        item.detail, self._working[event.step] = self.masked(event.tool, event.arguments), item
        self._touch(item, event).status = "running"

    def _on_tool_completed(self, event: events.ToolCompleted) -> None:
        started = self._working.pop(event.step, None)
        item = self._touch(started or self._add(event, "tool", text=event.tool), event)
        item.detail, item.result = self.masked(event.tool, event.arguments), event.output
        item.status = "finished" if not event.failed else "failed" if started else "skipped"

    def _on_plan_updated(self, event: events.PlanUpdated) -> None:
        self.plan = event.tasks

    def _on_requirement(self, event: events.Required) -> None:
        requirement = event.requirement
        self._secrets |= {(requirement.tool, name) for name in requirement.secret_fields}
        detail = {"requirement": requirement, "decision": None}
        self._asks[requirement.id] = self._add(event, "asked", status="open", detail=detail)

    def _on_run_completed(self, event: events.RunEnded) -> None:
        """The answer is not among the messages if a hook held it back, or a member's was chosen."""
        self._close_work(event, "finished")
        answer, last = event.result.content, self._said[-1] if self._said else None
        if last and last.text.strip() == answer.strip():
            self._touch(last, event).status = "answer"
        else:
            item = self._add(event, "message", text=answer, status="answer")
            item.member = event.result.messages[-1].name or item.member

    def _on_run_stopped(self, event: events.RunEnded) -> None:
        self._add(event, "note", text=event.result.stop_reason or "", status=event.result.status)

    _on_run_cancelled = _on_run_stopped

    def _on_run_failed(self, event: events.RunFailure) -> None:
        self._add(event, "note", text=event.error, status="failed")
