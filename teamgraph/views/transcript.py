"""A thread's events, as what a person is shown. The terminal and the web app both use it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from teamgraph.prompts.asides import WROTE_BEFORE_ANSWER, WROTE_BEFORE_QUESTION
from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.secrets import MASK
from teamgraph.state.values import USER, Json, Path
from teamgraph.views.drafts import Draft, Drafts
from teamgraph.views.entries import (
    AgentMessage,
    Assignment,
    Entry,
    ItemCount,
    Notice,
    Plan,
    PlannedTask,
    Question,
    Thought,
    ToolUse,
    UserMessage,
)

if TYPE_CHECKING:
    from teamgraph.views.thread_reader import ThreadReader

Update = Entry | Draft | Plan
_E = TypeVar("_E", bound=Entry)


def masked_names(arguments: Json) -> list[str]:
    """The arguments that stand for a secret. A new value for one must be typed unseen too."""
    return [name for name, value in arguments.items() if value == MASK]


class Transcript:
    """Give it `events="all"` in order, from a stream or from a stored thread.

    Example:
        transcript = Transcript()
        for event in thread.events():
            transcript.add(event)
        calls = [entry for entry in transcript.entries if isinstance(entry, ToolUse)]
    """

    def __init__(self, *, inner_messages: bool = False) -> None:
        self.team = ""
        self.entries: list[Entry] = []
        self.drafts = Drafts()
        self.plans: dict[Path, Plan] = {}
        """Of the latest run, by lead."""
        self.latest_lead: Path = ()
        """The last to change its plan."""
        self.open_turns: dict[str, Assignment] = {}
        self.open_calls: dict[str, ToolUse] = {}
        self.open_maps: dict[str, ItemCount] = {}
        self.complete_steps: set[str] = set()
        """The steps whose whole text has come."""
        self.seq = 0
        """Of the last event that made or changed an entry."""
        self.cut_at = 0
        """The `seq` of the last event that took entries out."""
        self._run_starts: dict[str, int] = {}
        self._waiting: dict[str, UserMessage] = {}
        self._inner_messages = inner_messages
        self._changed: set[Entry] = set()
        self._open_questions: dict[str, Question] = {}
        self._cut_off: set[str] = set()
        """The calls that were open when the run last went on, and have not begun again."""
        self._last_task = ""
        self._last_message: AgentMessage | None = None
        self._said_before_reading: dict[AgentMessage, int] = {}
        """What may have been withdrawn, with the `seq` at which the user's message was read."""
        self._secret_fields: set[tuple[str | None, str]] = set()

    def add(self, event: Event) -> Update | None:
        """Take in an event, and return what it is about, if that is shown."""
        self.team = event.path[0]
        self.drafts.add(event)
        match event:
            case events.Content():
                return self.drafts[event.step]
            case events.RunStarted():
                return self._start_run(event)
            case events.MessageReceived():
                return self._receive(event)
            case events.MessageRead() if event.message_id in self._waiting:
                return self._read(event)
            case events.MessageAnswered():
                return self._add_side_answer(event)
            case events.RunContinued():
                self._cut_off = set(self.open_calls)
            case events.Text(type="content_completed"):
                return self._add_message(event)
            case events.Reasoning(type="reasoning_completed"):
                return self._append(Thought(event.seq, event.path, text=event.text))
            case events.Handoff() if event.to != USER:  # one to the user comes as a requirement
                return self._add_handoff(event)
            case events.MemberStarted():
                return self._start_turn(event)
            case events.MemberCompleted():
                return self._end_turn(event)
            case events.ToolStarted():
                return self._start_call(event)
            case events.ToolCompleted():
                return self._end_call(event)
            case events.MapProgress():
                return self._count_item(event)
            case events.PlanUpdated():
                return self._update_plan(event)
            case events.Required():
                return self._add_question(event)
            case events.RunEnded(type="run_completed"):
                return self._add_answer(event)
            case events.RunEnded(type="run_stopped" | "run_cancelled"):
                reason = event.result.stop_reason or ""
                return self._append(Notice(event.seq, event.path, event.result.status, text=reason))
            case events.RunFailure():
                return self._append(Notice(event.seq, event.path, "failed", text=event.error))
        return None

    def masked(self, tool: str | None, arguments: Json) -> Json:
        """A call's arguments, with a mask for each that was among a requirement's `secret_fields`.

        A thread of format 1 has the secrets themselves.
        """
        secret = [name for name in arguments if (tool, name) in self._secret_fields]
        return arguments | dict.fromkeys(secret, MASK)

    def take_changes(self) -> list[Entry]:
        """The entries that have been made or changed since the last call, in order."""
        changed = sorted(self._changed, key=lambda entry: entry.id)
        self._changed = set()
        return changed

    def forget_changes(self, *, up_to: int) -> None:
        """Drop the changes that a page has. Open work stays, since its status may be stale."""
        self._changed = {entry for entry in self._changed if entry.changed_at > up_to}
        self._changed.update(self._open_work().values())

    def update_from(self, reader: ThreadReader) -> None:
        """Take in what no event tells: a decision, or that the process which ran it has died."""
        for key, entry in self._open_work().items():
            self._set_status(entry, reader.work.of_entry(key) or entry.status)
        undecided = {requirement.id for requirement in reader.undecided}
        for id, question in list(self._open_questions.items()):
            question.decision = reader.decision(id)
            if id not in undecided and reader.has_read(question.id):
                self._set_status(question, "closed")
                del self._open_questions[id]
        for message, seq in self._said_before_reading.items():
            if not message.status and reader.is_withdrawn(message.step, message.text):
                message.changed_at = seq
                self._set_status(message, "withdrawn")
        self._said_before_reading = {}
        left_behind = [one for id, one in self._waiting.items() if reader.sent.is_left_behind(id)]
        if left_behind:
            self._take_out(left_behind, self.cut_at)

    def _open_work(self) -> dict[str, Entry]:
        return {**self.open_turns, **self.open_calls}

    def _set_status(self, entry: Entry, status: str) -> None:
        if entry.status != status:
            entry.status = status
            self._changed.add(entry)

    def _append(self, entry: _E) -> _E:
        self.entries.append(entry)
        return self._change(entry, entry.id, entry.status)

    def _change(self, entry: _E, seq: int, status: str) -> _E:
        entry.status = status
        self.seq = entry.changed_at = seq
        self._changed.add(entry)
        return entry

    def _close_open_work(self, seq: int, status: str) -> None:
        for entry in self._open_work().values():
            self._change(entry, seq, status)
        self.open_turns, self.open_calls, self.open_maps = {}, {}, {}

    def _start_run(self, event: events.RunStarted) -> UserMessage:
        self._close_open_work(event.seq, "cancelled")
        self.plans = {}
        self._last_message = None
        self._last_task = event.task
        message = UserMessage(
            event.seq, event.path, text=event.task, message_id=event.run_id, files=event.files
        )
        self._run_starts[event.run_id] = event.seq
        if event.run_id in self._waiting:  # it moves to where its run begins
            self._take_out([self._waiting.pop(event.run_id)], event.seq)
        if event.replaces:
            self._replace_from(self._run_starts.get(event.replaces, 0), message)
        self._append(message)
        self._move_waiting_after(message)
        return message

    def _move_waiting_after(self, first: UserMessage) -> None:
        """The team comes to them after the run's own message. Ids rise with the entries."""
        waiting = list(self._waiting.values())
        if waiting:
            self._take_out(waiting, first.id)
        for id, message in enumerate(waiting, first.id + 1):
            message.id = id
            self._waiting[message.message_id] = self._append(message)

    def _replace_from(self, start: int, message: UserMessage) -> None:
        """What tools did is not undone, so it is still named. Queued messages keep their turn."""
        dropped = [one for one in self.entries if one.id >= start and one.status != "queued"]
        tools = []
        for entry in dropped:
            if isinstance(entry, UserMessage):
                tools += entry.tools_run
            elif isinstance(entry, ToolUse) and entry.status != "skipped":
                tools.append(entry.tool)
        message.is_rewind, message.tools_run = True, list(dict.fromkeys(tools))
        self._take_out(dropped, message.id)

    def _take_out(self, entries: Iterable[Entry], seq: int) -> None:
        gone = set(entries)
        self.entries = [entry for entry in self.entries if entry not in gone]
        self._waiting = {id: one for id, one in self._waiting.items() if one not in gone}
        self.cut_at = seq

    def _receive(self, event: events.MessageReceived) -> UserMessage:
        if event.replaces:
            self._take_out(self._exchanges_from(event.replaces), event.seq)
        message = UserMessage(
            event.seq, event.path, text=event.text, message_id=event.message_id, files=event.files
        )
        message.status = "unread" if event.how == "steer" else "queued"
        self._waiting[event.message_id] = message
        return self._append(message)

    def _exchanges_from(self, message_id: str) -> list[Entry]:
        """What the user wrote and was told while a run waited, without the run's work."""
        found: list[Entry] = []
        for entry in reversed(self.entries):
            is_steering = isinstance(entry, UserMessage) and entry.status != "queued"
            if is_steering or entry.status in ("answer", "unanswered"):
                found.append(entry)
            if isinstance(entry, UserMessage) and entry.message_id == message_id:
                return found
        return []

    def _read(self, event: events.MessageRead) -> UserMessage:
        if self._last_message and self._last_message.step:
            self._said_before_reading[self._last_message] = event.seq
        return self._change(self._waiting.pop(event.message_id), event.seq, "")

    def _add_side_answer(self, event: events.MessageAnswered) -> Entry:
        last, self._last_message = self._last_message, None
        if event.error:
            return self._append(Notice(event.seq, event.path, "unanswered", text=event.error))
        if last and last.text.strip() == event.text.strip():
            return self._change(last, event.seq, "answer")
        return self._append(AgentMessage(event.seq, event.path, "answer", text=event.text))

    def _add_message(self, event: events.Text) -> AgentMessage | None:
        self.complete_steps.add(event.step)
        message = AgentMessage(event.seq, event.path, text=event.text, step=event.step)
        if event.level == "all":
            if not self._inner_messages:
                return None
            message.status = "inner"
        self._last_message = message
        return self._append(message)

    def _add_answer(self, event: events.RunEnded) -> AgentMessage:
        """The answer is not the last message if a hook held it back, or a member's was chosen."""
        self._close_open_work(event.seq, "finished")
        answer, last = event.result.content, self._last_message
        if last and last.text.strip() == answer.strip():
            last.files = event.result.files
            return self._change(last, event.seq, "answer")
        path = event.path
        author = event.result.messages[-1].name
        if author:
            path = (*path, author)
        files = event.result.files
        return self._append(AgentMessage(event.seq, path, "answer", text=answer, files=files))

    def _add_assignment(self, seq: int, path: Path, task: str) -> Assignment:
        if task in (WROTE_BEFORE_ANSWER, WROTE_BEFORE_QUESTION):  # only for the model
            task = ""
        is_repeat = task == self._last_task
        self._last_task = task
        return self._append(Assignment(seq, path, "waiting", task=task, is_repeat=is_repeat))

    def _add_handoff(self, event: events.Handoff) -> Assignment:
        entry = self._add_assignment(event.seq, (*event.path[:-1], event.to), event.task)
        entry.sender = event.sender
        self.open_turns[event.turn] = entry
        return entry

    def _start_turn(self, event: events.MemberStarted) -> Assignment:
        if event.turn not in self.open_turns:
            self.open_turns[event.turn] = self._add_assignment(event.seq, event.path, event.task)
        self._mark_task_running(event)
        if any(count.path == event.path[:-1] for count in self.open_maps.values()):
            self.open_turns[event.turn].is_item = True
        return self._change(self.open_turns[event.turn], event.seq, "running")

    def _end_turn(self, event: events.MemberCompleted) -> Assignment:
        entry = self.open_turns.pop(event.turn, None)
        entry = entry or self._add_assignment(event.seq, event.path, "")
        entry.is_item |= event.response.item is not None
        entry.content = event.response.content
        entry.error = event.response.error or ""
        return self._change(entry, event.seq, event.response.status)

    def _count_item(self, event: events.MapProgress) -> ItemCount:
        count = ItemCount(
            event.seq, event.path, done=event.done, total=event.total, item=event.item
        )
        if event.done < event.total:
            self.open_maps[event.turn] = count
            return count
        self.open_maps.pop(event.turn, None)
        return self._append(count)

    def _start_call(self, event: events.ToolStarted) -> ToolUse:
        entry = self.open_calls.get(event.step)
        entry = entry or self._append(ToolUse(event.seq, event.path, tool=event.tool))
        entry.arguments = self.masked(event.tool, event.arguments)
        self.open_calls[event.step] = entry
        self._cut_off.discard(event.step)
        return self._change(entry, event.seq, "running")

    def _end_call(self, event: events.ToolCompleted) -> ToolUse:
        started = self.open_calls.pop(event.step, None)
        entry = started or self._append(ToolUse(event.seq, event.path, tool=event.tool))
        entry.arguments = self.masked(event.tool, event.arguments)
        entry.output, entry.files = event.output, event.files
        if not event.failed:
            return self._change(entry, event.seq, "finished")
        if event.step in self._cut_off:
            return self._change(entry, event.seq, "unknown")
        return self._change(entry, event.seq, "failed" if started else "skipped")

    def _add_question(self, event: events.Required) -> Question:
        requirement = event.requirement
        self._secret_fields.update((requirement.tool, name) for name in requirement.secret_fields)
        arguments = self.masked(requirement.tool, requirement.arguments)
        question = Question(
            event.seq, event.path, "open", requirement=requirement, arguments=arguments
        )
        self._open_questions[requirement.id] = question
        return self._append(question)

    def _update_plan(self, event: events.PlanUpdated) -> Plan:
        plan = Plan(event.path, tuple(map(PlannedTask.of, event.tasks)))
        self.plans[event.path] = plan
        self.latest_lead = event.path
        return plan

    def _mark_task_running(self, event: events.MemberStarted) -> None:
        """A plan's event comes again when a task ends, but not when one starts."""

        def marked(task: PlannedTask) -> PlannedTask:
            if (task.status, task.member, task.task) == ("waiting", event.member, event.task):
                return task.with_status("running")
            return task

        for lead, plan in self.plans.items():
            if lead[:-1] == event.path[:-1]:
                self.plans[lead] = Plan(lead, tuple(map(marked, plan.tasks)))
