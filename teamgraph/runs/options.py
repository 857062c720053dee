"""The types of what `run`, and each method that is built on it, takes. `run` describes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from typing_extensions import TypeAliasType, TypeForm

from teamgraph.spec.inferred import MixedList
from teamgraph.spec.limits import Limits
from teamgraph.state.files import FileSource
from teamgraph.state.usage import Usage

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_Part = TypeAliasType("_Part", "str | BaseMessage | tuple[str, Any] | Mapping[str, Any]")
Task = _Part | Sequence[_Part] | MixedList | None
"""Text, a message or messages, a decision or decisions, or `None` to go on."""
Decisions = Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A `Decision` or a dict of that shape, or a list of them."""
Schema: TypeAlias = TypeForm[Any] | dict[str, Any] | None
"""A type that pydantic can validate, or a JSON Schema."""
IfBusy = Literal["refuse", "queue", "interrupt", "steer"]
Attachments = FileSource | Sequence[FileSource] | MixedList | None


class _StoredOptions(TypedDict, total=False):
    run_id: str | None
    user_id: str | None
    state: Mapping[str, Any] | None
    limits: Limits | None
    metadata: Mapping[str, Any] | None


class ResumeOptions(_StoredOptions, total=False):
    """For work in this process, on a thread that is named apart."""

    deps: object
    usage: Usage | None


class EditOptions(ResumeOptions, total=False):
    """For a message that replaces another."""

    files: Attachments


class SubmitOptions(_StoredOptions, total=False):
    """For a task that a worker takes, which no live object can reach."""

    thread_id: str | None
    files: Attachments
    if_busy: IfBusy


class TaskOptions(SubmitOptions, ResumeOptions, total=False):
    """For a task in this process."""


class RunOptions(TaskOptions, total=False):
    """With `output_schema`, which public methods name apart, since their type depends on it."""

    output_schema: object
