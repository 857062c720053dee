"""What the API answers with, beside a run's own result and events."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from typing_extensions import TypedDict

import teamgraph
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.state import typed_dicts
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.serialization import JsonTime, Serializable, SerializedAs
from teamgraph.state.stored_files import FileInfo
from teamgraph.state.usage import Usage


@dataclass
class Team(Serializable):
    """A team that this server runs."""

    name: str
    role: str
    mode: str
    members: list[str]

    @classmethod
    def of(cls, team: teamgraph.Team) -> Self:
        return cls(team.name, team.role, team.mode.name, [member.name for member in team.members])


@dataclass
class ThreadSummary(Serializable):
    """A thread, as a list shows it."""

    id: str
    team: str
    user_id: str | None
    title: str
    status: str
    """A result's status, or `running`, `queued`, `interrupted` or `failed`."""
    parent: str | None
    created_at: JsonTime
    updated_at: JsonTime
    starts_at: JsonTime | None
    """Of a run that is queued for later."""
    cursor: str
    """Give it as `after`, for the threads that follow this one."""

    @staticmethod
    def of_row(row: ThreadRow) -> "ThreadSummary":
        return ThreadSummary(
            id=row.id,
            team=row.team,
            user_id=row.user_id,
            title=row.title,
            status=row.true_status,
            parent=row.parent,
            created_at=datetime.fromtimestamp(row.created_at, UTC),
            updated_at=datetime.fromtimestamp(row.updated_at, UTC),
            starts_at=datetime.fromtimestamp(row.starts_at, UTC) if row.starts_at else None,
            cursor=row.cursor,
        )


@dataclass
class Thread(ThreadSummary):
    """A thread, with its latest result and its whole conversation."""

    result: RunResult | None
    error: str | None
    requirements: list[Requirement]
    messages: list[Annotated[teamgraph.Message, SerializedAs(typed_dicts.Message)]]
    queued: list[str]
    """The messages that wait for a run of their own."""
    usage: Usage
    metadata: dict[str, Any]
    files: list[FileInfo]
    """Those that were sent, and those that tools made."""

    @classmethod
    def read(cls, thread: teamgraph.Thread) -> Self:
        """This blocks. It starts again if the status changes meanwhile, so that the parts agree."""
        while True:
            status = thread.status
            details = cls(
                **vars(cls.of_row(thread.row)),
                result=thread.result,
                error=thread.error,
                requirements=thread.requirements,
                messages=thread.messages,
                queued=[message.content for message in thread.queued],
                usage=thread.usage,
                metadata=thread.metadata,
                files=[file.to_dict() for file in thread.files],
            )
            if thread.row.true_status == status:
                return details


@dataclass
class Waiting(Serializable):
    """A requirement that the caller may decide."""

    requirement: Requirement
    team: str
    link: str
    """The page of its card."""
    cursor: str
    """Give it as `after`, for those that were asked later."""


@dataclass
class Deleted(Serializable):
    """A thread that is gone, with its files."""

    deleted: str
    """Its id."""


@dataclass
class Decided(Serializable):
    """All that is told to someone who decides in another user's thread."""

    thread_id: str
    decided: list[str]
    """The ids of the requirements."""
    status: str
    """Of the run, once it has gone as far as it can."""


@dataclass
class Cancelled(Serializable):
    """The outcome of a request to cancel."""

    cancelled: bool
    """False if the run had already ended."""


class Fault(TypedDict):
    """Why a request failed."""

    type: str
    message: str
    field: str | None
    param: str | None
    """The same as `field`, for OpenAI's clients."""
    thread_id: str | None


class Error(TypedDict):
    error: Fault
