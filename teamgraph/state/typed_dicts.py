"""The keys of the plain dicts that results and events hold."""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12


class Message(TypedDict):
    """A message of the conversation, as the user saw it."""

    role: str
    content: str
    name: NotRequired[str | None]
    """The member that wrote it."""


class PlanTask(TypedDict):
    """A task on a lead's board."""

    id: str
    status: str
    """`waiting`, `running`, or how the member's turn ended."""
    member: str
    task: str
    depends_on: list[str]


class RecordedDecision(TypedDict):
    """A decision, as the thread stores it."""

    id: str
    """Of the requirement."""
    action: str
    """`approve`, `reject`, `answer`, `extend`, or `expire` if nobody decided in time."""
    value: NotRequired[Any]
    by: NotRequired[Any]
    to: NotRequired[Any]
    run_id: NotRequired[str | None]
    """Of the request whose text was taken as this answer."""
    withheld: NotRequired[list[str]]
    """The secret fields, which are masked in `value`."""
