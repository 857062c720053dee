"""A run's events as updates of its A2A task."""

import uuid

from a2a import types as a2a

from teamgraph.protocols.a2a_tasks import ANSWER, agent_message, answer_artifact, task_id_of
from teamgraph.protocols.wording import progress_text
from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.views.run_lookup import RunView

Update = a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent


class Updates:
    """For one stream. When it ends, the client's artifacts are the task's."""

    def __init__(self, run: RunView) -> None:
        self._run = run
        self._pieces: list[str] = []
        """Of the answer, as the client now has it."""

    def of_event(self, event: Event) -> Update | None:
        is_answer = event.level == "content"
        if is_answer and isinstance(event, events.Content) and event.step:  # as a model writes it
            is_first = not self._pieces
            self._pieces.append(event.content)
            return self._artifact(answer_artifact(event.content), append=not is_first)
        if is_answer and event.type == "discarded" and self._pieces:
            self._pieces = []
            return self._artifact(answer_artifact(""))
        text = progress_text(event)
        if text is None:
            return None
        message = agent_message(self._run, uuid.uuid4().hex, text)
        return self._status(a2a.TaskStatus(state=a2a.TaskState.TASK_STATE_WORKING, message=message))

    def of_ending(self, task: a2a.Task) -> list[Update]:
        updates: list[Update] = []
        if self._pieces and not task.artifacts:
            updates.append(self._artifact(answer_artifact(""), is_last=True))
        for artifact in task.artifacts:
            is_answer = artifact.artifact_id == ANSWER
            if is_answer and self._pieces and artifact.parts[0].text == "".join(self._pieces):
                updates.append(self._artifact(answer_artifact(""), append=True, is_last=True))
            else:
                updates.append(self._artifact(artifact, is_last=True))
        return [*updates, self._status(task.status)]

    def _artifact(
        self, artifact: a2a.Artifact, *, append: bool = False, is_last: bool = False
    ) -> Update:
        return a2a.TaskArtifactUpdateEvent(
            task_id=task_id_of(self._run),
            context_id=self._run.thread_id,
            artifact=artifact,
            append=append,
            last_chunk=is_last,
        )

    def _status(self, status: a2a.TaskStatus) -> Update:
        return a2a.TaskStatusUpdateEvent(
            task_id=task_id_of(self._run), context_id=self._run.thread_id, status=status
        )
