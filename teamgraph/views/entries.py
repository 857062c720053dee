"""The entries of a transcript, and a lead's plan."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from teamgraph.state.requirements import Requirement
from teamgraph.state.secrets import MASK
from teamgraph.state.stored_files import StoredFile
from teamgraph.state.typed_dicts import PlanTask
from teamgraph.state.values import Json, Path


@dataclass(eq=False, slots=True)
class Entry:
    """One thing that a person is shown. Later events may change it."""

    kind: ClassVar[str]
    """The name of its macro in the web app's `thread/entries.html`."""
    id: int
    """The `seq` of its first event."""
    path: Path
    status: str = ""
    changed_at: int = 0
    """The `seq` of its latest event."""

    @property
    def member(self) -> str:
        return self.path[-1]

    @property
    def depth(self) -> int:
        """How many nested teams it is inside."""
        return max(len(self.path) - 2, 0)


@dataclass(eq=False, slots=True, kw_only=True)
class UserMessage(Entry):
    """Its status is `unread` or `queued` for as long as a busy thread has not come to it."""

    kind = "user_message"
    text: str
    message_id: str
    files: list[str] = field(default_factory=list)
    """Their names."""
    is_rewind: bool = False
    """Whether it was edited or sent again, in place of what had followed."""
    tools_run: list[str] = field(default_factory=list)
    """In what it took the place of."""


@dataclass(eq=False, slots=True, kw_only=True)
class AgentMessage(Entry):
    """Its status is `answer` if it answers the user, and `inner` if it is meant for an agent.

    An answer that missed a message from the user is `withdrawn`.
    """

    kind = "agent_message"
    text: str
    step: str = ""
    """The model call that wrote it, if one did."""
    files: list[StoredFile] = field(default_factory=list)
    """With the answer: all that the run made."""


@dataclass(eq=False, slots=True, kw_only=True)
class Thought(Entry):
    kind = "thought"
    text: str


@dataclass(eq=False, slots=True, kw_only=True)
class Assignment(Entry):
    """A member's turn. Its status is `waiting`, then `running`, then how it ended."""

    kind = "assignment"
    task: str = ""
    sender: str | None = None
    """The member who handed it over, if one did."""
    is_repeat: bool = False
    """Whether its task is the one above it, word for word."""
    is_item: bool = False
    """Whether it is known to be one item of a `Map`."""
    content: str = ""
    error: str = ""

    @property
    def has_failed(self) -> bool:
        return self.status in ("failed", "skipped")


@dataclass(eq=False, slots=True, kw_only=True)
class ToolUse(Entry):
    """A call. Its status is `running`, then `finished`, `failed`, or `skipped` if it never ran.

    One that was cut off, and then skipped, is `unknown`.
    """

    kind = "tool_use"
    tool: str
    arguments: Json = field(default_factory=dict)
    """With secrets masked."""
    output: str = ""
    files: list[StoredFile] = field(default_factory=list)


@dataclass(eq=False, slots=True, kw_only=True)
class ItemCount(Entry):
    """How far a `Map` has come. It becomes an entry once each of its items has ended."""

    kind = "item_count"
    done: int
    total: int
    item: str
    """The last to end."""


@dataclass(frozen=True, slots=True)
class DecisionMade:
    action: str
    value: Any
    by: str | None


@dataclass(eq=False, slots=True, kw_only=True)
class Question(Entry):
    """A requirement. Its status is `open` or `closed`."""

    kind = "question"
    requirement: Requirement
    arguments: Json
    """As asked, with secrets masked."""
    decision: DecisionMade | None = None

    @property
    def given(self) -> Json:
        """The arguments that the person changed, or the fields that they filled in."""
        if self.decision is None or self.decision.value is None:
            return {}
        value, requirement = self.decision.value, self.requirement
        if self.decision.action == "approve":
            kept = {name for name, was in self.arguments.items() if was in (MASK, value.get(name))}
            return {name: value.get(name) for name in self.arguments | value if name not in kept}
        if self.decision.action != "answer" or not requirement.fields:
            return {}
        if not (isinstance(value, dict) and value.keys() <= requirement.fields.keys()):
            value = {next(iter(requirement.fields)): value}  # a sole field's may come bare
        return dict(value) | dict.fromkeys(requirement.secret_fields, MASK)


@dataclass(eq=False, slots=True, kw_only=True)
class Notice(Entry):
    """Why a run ended with no answer, with the run's status. Or why a message is `unanswered`."""

    kind = "notice"
    text: str


@dataclass(frozen=True, slots=True)
class PlannedTask:
    id: str
    member: str
    task: str
    depends_on: tuple[str, ...]
    status: str = field(compare=False)

    @classmethod
    def of(cls, task: PlanTask) -> Self:
        depends_on = tuple(task["depends_on"])
        return cls(task["id"], task["member"], task["task"], depends_on, task["status"])

    def with_status(self, status: str) -> Self:
        return replace(self, status=status)


@dataclass(frozen=True, slots=True)
class Plan:
    """A lead's task board. Two plans are equal if only their tasks' statuses differ."""

    path: Path
    """Of the lead."""
    tasks: tuple[PlannedTask, ...]
