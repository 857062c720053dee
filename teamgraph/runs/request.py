"""What a caller asks of a thread, checked before anything is touched."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast, get_args

from teamgraph.errors import InvalidInput, refuse_unknown, suggest
from teamgraph.runs.messages import TaskText, read_messages
from teamgraph.runs.options import IfBusy, RunOptions, Task
from teamgraph.spec.limits import Limits
from teamgraph.spec.output import OutputSchema
from teamgraph.state.files import File
from teamgraph.state.keys import Key
from teamgraph.state.labels import read_metadata
from teamgraph.state.records import RunLimits
from teamgraph.state.redaction import Redact, redacted_file, redacted_value
from teamgraph.state.requirements import Decision
from teamgraph.state.usage import Usage
from teamgraph.state.user_state import checked_copy
from teamgraph.state.values import Json, storable

MAX_TASK_CHARACTERS = 10_000_000
MAX_FILES = 100
MAX_ID = 256


@dataclass(frozen=True)
class Rewind:
    """Where an edit or a regenerate cuts the conversation."""

    index: int | None
    """Of a user's message in `thread.messages`. With `None`, the last."""


@dataclass(frozen=True)
class RunRequest:
    thread_id: str
    named: bool = True
    """Whether the caller chose the thread's id."""
    text: str | None = None
    before: Sequence[tuple[str, str]] = ()
    """Earlier questions and answers that came with the task."""
    decisions: Sequence[Decision] = ()
    run_id: str | None = None
    user_id: str | None = None
    deps: Any = None
    state: Json | None = None
    removed_state: Sequence[str] = ()
    message_ids: Sequence[str] = ()
    """Of the LangGraph messages that the task was made from."""
    files: Sequence[File] = ()
    schema: OutputSchema | None = None
    limits: Limits | None = None
    usage: Usage | None = None
    metadata: Json | None = None
    if_busy: IfBusy = "refuse"
    rewind: Rewind | None = None
    """With no `text`, the message there is sent again as it was."""
    replaces: Key | None = None
    kept: Sequence[tuple[str, str, str | None]] = ()
    """These two are worked out from `rewind`, and are as in `RunOpened`."""
    replaces_message: str | None = None
    """In their place, if that is a steering message which the work has not read."""
    start_at: float | None = None
    """For a submitted request: no worker takes it before then."""
    origin: str | None = None
    """Where the team can be loaded from, for a thread that this request starts."""
    takes_secrets: bool = True
    """False if its decisions may have been stored on their way here."""
    answerable: Collection[str] | None = None
    """The ids of the questions that its text may answer. With `None`, it may answer any."""
    fence: int | None = None
    """A worker's request is void unless the thread is still queued under this fencing number."""

    @classmethod
    def read(cls, team: str, task: Task, **options: Unpack[RunOptions]) -> RunRequest:
        refuse_unknown(options, RunOptions.__optional_keys__, TypeError, "A run has no option")
        thread_id, run_id, user_id = (
            identifier(name, options.get(name)) for name in ("thread_id", "run_id", "user_id")
        )
        given, decisions = _read_task(task)
        if thread_id is None and run_id is None and given is None:
            raise InvalidInput("Give a task, or the thread_id of the thread to go on with.")
        files = _files_with(given, options.get("files"))
        for option, kind in (("limits", Limits), ("usage", Usage)):
            if not isinstance(options.get(option), kind | None):
                raise InvalidInput(f"`{option}` must be a {kind.__name__}.")
        schema, if_busy = options.get("output_schema"), options.get("if_busy") or "refuse"
        if if_busy not in get_args(IfBusy):
            advice = suggest(str(if_busy), get_args(IfBusy))
            raise InvalidInput(f"if_busy={if_busy!r} is not valid. {advice}")
        return cls(
            thread_id or _new_thread_id(team, user_id, run_id),
            named=thread_id is not None,
            run_id=run_id,
            user_id=user_id,
            deps=options.get("deps"),
            state=read_state(options.get("state")),
            files=files,
            schema=None if schema is None else OutputSchema.of(schema),
            limits=options.get("limits"),
            usage=options.get("usage"),
            metadata=read_metadata(options.get("metadata")),
            if_busy=if_busy,
            text=given.text if given else None,
            before=given.before if given else (),
            decisions=decisions,
        )

    def without_input(self) -> RunRequest:
        """The same request as `run(None)`, which only goes on with the run."""
        return dataclasses.replace(self, text=None, decisions=(), files=(), rewind=None)

    def redacted(self, redact: Redact | None) -> RunRequest:
        if redact is None or self.text is None:
            return self
        return dataclasses.replace(
            self,
            text=redact(self.text),
            before=redacted_value(self.before, redact),
            files=[redacted_file(file, redact) for file in self.files],
        )

    @property
    def brings_a_message(self) -> bool:
        return self.text is not None or self.rewind is not None

    @property
    def changes_the_run(self) -> bool:
        return bool(self.state or self.removed_state or self.limits or self.metadata)

    @property
    def stored_limits(self) -> RunLimits | None:
        if self.limits is None:
            return None
        return cast(RunLimits, dataclasses.asdict(self.limits))


def _new_thread_id(team: str, user_id: str | None, run_id: str | None) -> str:
    if run_id is None:
        return uuid.uuid4().hex[:20]
    # A retried request may carry only its run_id, and must find the same thread.
    return uuid.uuid5(uuid.NAMESPACE_OID, repr((team, user_id, run_id))).hex[:20]


def identifier(name: str, value: object) -> str | None:
    if value is None:
        return None
    text = str(value) if isinstance(value, str | int | uuid.UUID) else ""
    if not (0 < len(text) <= MAX_ID and text.isprintable()):
        raise InvalidInput(
            f"{name} must be printable text of 1 to {MAX_ID} characters: {value!r:.80}"
        )
    return text


def read_state(state: object) -> Json | None:
    if state is None:
        return None
    if not isinstance(state, Mapping):
        raise InvalidInput(
            f"`state` must be a JSON object, not {type(state).__name__}. Pass live objects as deps."
        )
    try:
        copy = {name: checked_copy(name, value) for name, value in state.items()}
    except InvalidInput as error:
        raise InvalidInput(f"`state` must be a JSON object. {error}") from None
    if storable(copy) != state:
        raise InvalidInput("`state` must be a JSON object, and its text has lone surrogates.")
    return copy


def _files_with(task: TaskText | None, given: Any) -> list[File]:
    """Those in the task's messages, and those of `files=`."""
    files = _read_files(given)
    if task:
        files = [*task.files, *files]
    elif files:
        raise InvalidInput("Files go with a new task, not with decisions or None.")
    if task and not (files or task.text.strip()):
        raise InvalidInput("The task is empty.")
    return files


def _read_files(files: Any) -> list[File]:
    if files is None:
        return []
    sources = files if isinstance(files, list | tuple) else [files]
    if len(sources) > MAX_FILES:
        raise InvalidInput(f"A run takes at most {MAX_FILES} files, not {len(sources)}.")
    return [File.of(source) for source in sources]


def _read_task(task: Any) -> tuple[TaskText | None, list[Decision]]:
    if task is None:
        return None, []
    is_pair = isinstance(task, tuple) and len(task) == 2 and all(isinstance(t, str) for t in task)
    items = list(task) if isinstance(task, list | tuple) and not is_pair else [task]
    decisions = [item for item in items if _is_decision(item)]
    if len(decisions) == len(items):
        return None, [Decision.read(decision) for decision in decisions]
    if decisions:
        raise InvalidInput("Give either messages or decisions, not both.")
    given = TaskText(task) if isinstance(task, str) else read_messages(items)
    size = len(given.text) + sum(len(asked) + len(answer) for asked, answer in given.before)
    if size > MAX_TASK_CHARACTERS:
        raise InvalidInput(f"A task is at most {MAX_TASK_CHARACTERS:,} characters. Use knowledge=.")
    return given._replace(text=storable(given.text)), []


def _is_decision(item: object) -> bool:
    return isinstance(item, Mapping) and not {"role", "content"} & item.keys()
