"""One task of an A2A agent, followed until it ends or asks. It needs the `a2a` extra."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from a2a import types as a2a
from a2a.client import A2AClientError, Client
from a2a.helpers import get_message_text, new_text_message
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.types import TaskState
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES
from a2a.utils.errors import TaskNotFoundError

from teamgraph.errors import TeamGraphError
from teamgraph.state.values import to_text
from teamgraph.tools.a2a_parts import IN_REPLY_TO, Content

_AT_REST = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES
_FIRST_POLL, _SLOWEST_POLL = 0.05, 2.0
TIME_TO_CANCEL = 5
_ENDINGS = {
    TaskState.TASK_STATE_FAILED: "its task failed",
    TaskState.TASK_STATE_CANCELED: "its task was cancelled",
    TaskState.TASK_STATE_REJECTED: "it rejected the task",
    TaskState.TASK_STATE_AUTH_REQUIRED: "it wants credentials, which go in `headers`",
}


@dataclass(frozen=True)
class Question:
    """What a task that needs input asks."""

    text: str
    task_id: str
    message_id: str


class RemoteTask:
    def __init__(self, client: Client, progress: Callable[[str], None]) -> None:
        self._client, self._progress = client, progress
        self._task = a2a.Task()

    @property
    def is_over(self) -> bool:
        """Whether the task is known to have ended, or to be lost."""
        return self._task.status.state in TERMINAL_TASK_STATES

    async def start(self, parts: Sequence[a2a.Part]) -> Content | Question:
        self._task = a2a.Task()
        await self._send(_message(parts))
        return await self.outcome()

    async def answer(
        self, task_id: str, question_id: str, parts: Sequence[a2a.Part]
    ) -> Content | Question:
        """If the task has moved on meanwhile, the answer is not for what it may ask now."""
        await self._fetch(task_id)
        status = self._task.status
        still_asks = status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        if still_asks and status.message.message_id == question_id:
            reply = _message(parts)
            reply.task_id, reply.context_id = task_id, self._task.context_id
            reply.metadata.update({IN_REPLY_TO: question_id})
            await self._send(reply, question_id)
        return await self.outcome()

    async def is_still_there(self, task_id: str) -> bool:
        """Whether an earlier task has a result, or may yet have one."""
        await self._fetch(task_id)
        return not self.is_over or self._task.status.state == TaskState.TASK_STATE_COMPLETED

    async def cancel(self, task_id: str = "") -> None:
        """As far as the agent can be reached, and agrees."""
        task_id = task_id or self._task.id
        if not task_id or self.is_over:
            return
        with contextlib.suppress(Exception):
            async with asyncio.timeout(TIME_TO_CANCEL):
                self._task = await self._client.cancel_task(a2a.CancelTaskRequest(id=task_id))

    async def _send(self, message: a2a.Message, answered: str | None = None) -> None:
        """`answered` is the question that the task may still show, at first."""
        request = a2a.SendMessageRequest(message=message)
        request.configuration.return_immediately = not self._task.id  # a cancel needs its id
        events = cast(AsyncGenerator[a2a.StreamResponse, None], self._client.send_message(request))
        has_begun = False
        try:
            async with contextlib.aclosing(events):
                async for event in events:
                    has_begun = True
                    self._take(event)
                    status = self._task.status
                    if status.state in _AT_REST and status.message.message_id != answered:
                        return
        except A2AClientError:
            if not has_begun:  # otherwise only the stream broke, and the task can still be polled
                raise

    def _take(self, event: a2a.StreamResponse) -> None:
        task = self._task
        match event.WhichOneof("payload"):
            case "task":
                task.CopyFrom(event.task)
                self._report()
            case "message":
                task.status.state = TaskState.TASK_STATE_COMPLETED
                task.status.message.CopyFrom(event.message)
            case "status_update":
                task.id = event.status_update.task_id
                task.status.CopyFrom(event.status_update.status)
                self._report()
            case "artifact_update":
                task.id = event.artifact_update.task_id
                append_artifact_to_task(task, event.artifact_update)

    async def outcome(self) -> Content | Question:
        """Poll until it ends or asks."""
        delay = _FIRST_POLL
        while self._task.status.state not in _AT_REST:
            if not self._task.id:
                raise TeamGraphError("it sent neither a task nor a message")
            await asyncio.sleep(delay)
            delay = min(2 * delay, _SLOWEST_POLL)
            await self._fetch(self._task.id)
        status = self._task.status
        content = Content.of(status.message.parts)
        said = content.text or to_text(content.value or "")
        if status.state == TaskState.TASK_STATE_COMPLETED:
            return _result_of(self._task)
        if status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            text = said or "It needs more input."
            return Question(text, self._task.id, status.message.message_id)
        raise TeamGraphError(": ".join(filter(None, [_ENDINGS[status.state], said])))

    async def _fetch(self, task_id: str) -> None:
        last_said = self._task.status.message.message_id
        try:
            self._task = await self._client.get_task(a2a.GetTaskRequest(id=task_id))
        except TaskNotFoundError:
            self._task.status.state = TaskState.TASK_STATE_FAILED
            self._task.status.message.CopyFrom(new_text_message("it no longer knows the task"))
        if self._task.status.message.message_id != last_said:
            self._report()

    def _report(self) -> None:
        said = get_message_text(self._task.status.message)
        if said and self._task.status.state not in _AT_REST:
            self._progress(said)


def _message(parts: Sequence[a2a.Part]) -> a2a.Message:
    return a2a.Message(message_id=str(uuid.uuid4()), role=a2a.Role.ROLE_USER, parts=parts)


def _with_whole_files(parts: Sequence[a2a.Part]) -> Iterator[a2a.Part]:
    """A file may have come in pieces, which repeat its name or have none."""
    pieces: list[list[a2a.Part]] = []
    for part in parts:
        if pieces and _continues(pieces[-1][0], part):
            pieces[-1].append(part)
        else:
            pieces.append([part])
    for first, *rest in pieces:
        if rest:
            first.raw = b"".join(piece.raw for piece in (first, *rest))
        yield first


def _continues(first: a2a.Part, part: a2a.Part) -> bool:
    if not (first.HasField("raw") and part.HasField("raw")):
        return False
    if part.filename:
        return part.filename == first.filename
    return not part.media_type


def _result_of(task: a2a.Task) -> Content:
    """Its artifacts, whose text may have come in pieces, and else the agent's last words."""
    result = Content()
    for artifact in task.artifacts:
        content = Content.of(_with_whole_files(artifact.parts))
        result.texts += filter(None, ["".join(content.texts)])
        result.data += content.data
        result.files += content.files
    if result.texts:
        return result
    said = [message for message in task.history if message.role == a2a.Role.ROLE_AGENT]
    if task.status.HasField("message"):
        said = [task.status.message]
    elif task.artifacts:
        return result
    last = Content.of(said[-1].parts if said else ())
    return Content(last.texts, result.data or last.data, result.files or last.files)
