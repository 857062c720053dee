"""What an A2A message does: it starts a run, or decides what a run waits for."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from a2a import types as a2a
from a2a.utils import errors as a2a_errors

from teamgraph.errors import InvalidInput, StaleDecision, ThreadPaused
from teamgraph.protocols.a2a_replies import decision_in, listed_decisions
from teamgraph.protocols.a2a_tasks import ids_in, task_id_of
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.state.events import Event
from teamgraph.state.values import digest, to_bytes, to_json
from teamgraph.tools.a2a_parts import IN_REPLY_TO, IN_TEXT, Content, may_be_rounded
from teamgraph.views.run_lookup import RunLookup, RunView
from teamgraph.workers.runner import Job


@dataclass(frozen=True)
class Watched:
    """A run that a request is about."""

    runs: RunLookup
    run: RunView
    job: Job | None = None
    """If the request set it going."""
    note: str = ""
    """Why a reply decided nothing."""

    def events(self) -> AsyncGenerator[Event, None]:
        """Until it pauses or ends."""
        if self.job:
            return self.job.events()
        return self.runs.follow(self.run)

    def leave(self) -> None:
        """A task goes on without its client."""
        if self.job:
            self.job.leave()


async def find_task(served: ServedTeam, task_id: str) -> Watched:
    run_id, thread_id = ids_in(task_id)
    try:
        runs = await served.find(thread_id)
    except InvalidInput:
        runs = None
    run = runs.find(run_id) if runs else None
    if runs is None or run is None:
        raise a2a_errors.TaskNotFoundError(f"There is no task {task_id!r:.80}.")
    return Watched(runs, run)


async def take_message(served: ServedTeam, message: a2a.Message) -> Watched:
    parts = [part for part in message.parts if IN_TEXT not in part.metadata]
    if any(map(may_be_rounded, parts)):
        raise InvalidInput("A data part rounds numbers from 2**53 up. Send such a one as text.")
    content = Content.of(parts)
    if not message.task_id:
        return await _start(served, message, content)
    found = await find_task(served, message.task_id)
    run = found.run
    if message.context_id not in ("", run.thread_id):
        raise InvalidInput(f"That task's contextId is {run.thread_id!r}.")
    if run.status != "paused":
        raise a2a_errors.UnsupportedOperationError(
            f"The task is {run.status}, and waits for no input. To go on with the conversation, "
            "send a message with its contextId and no taskId."
        )
    if content.files:
        raise InvalidInput("Files go with a new task, not with a reply.")
    decisions = listed_decisions(content)
    if decisions:
        return await _watch(served, await served.decide(run.thread_id, decisions), run.id)
    if not run.requirements:
        return await _watch(served, await served.start(None, run.thread_id), run.id)
    return await _reply_in_words(served, found, message, content)


async def _start(served: ServedTeam, message: a2a.Message, content: Content) -> Watched:
    """A message that is sent again finds its run, so a client's retry pays once."""
    run_id = digest(message.SerializeToString(deterministic=True))[:20]
    text = "\n\n".join([*content.texts, *map(to_json, content.data)])
    new_thread_id = digest(to_bytes([served.team.name, served.user, run_id]))[:20]
    thread_id = message.context_id or new_thread_id
    runs = await served.find(thread_id)
    repeated = runs.find(run_id) if runs else None
    if runs and repeated and repeated.is_working:
        return Watched(runs, repeated)
    try:
        job = await served.start(text, thread_id, files=content.files, run_id=run_id)
    except ThreadPaused:
        waiting = task_id_of((await served.read(thread_id)).latest())
        raise a2a_errors.UnsupportedOperationError(
            f"The task {waiting!r} of this context waits for input. Reply with that taskId, "
            "or cancel it."
        ) from None
    return await _watch(served, job, run_id)


async def _reply_in_words(
    served: ServedTeam, found: Watched, message: a2a.Message, content: Content
) -> Watched:
    """One that decides nothing is no error: the task asks again, and says why."""
    run = found.run
    own = [one for one in run.requirements if await served.may_decide(one)]
    if not own:
        return found
    in_reply_to = None
    if IN_REPLY_TO in message.metadata:
        in_reply_to = str(message.metadata[IN_REPLY_TO])
    try:
        job = await served.decide(run.thread_id, [decision_in(content, run, own, in_reply_to)])
    except (InvalidInput, StaleDecision) as error:
        found = await find_task(served, message.task_id)
        return Watched(found.runs, found.run, note=f"Nothing was decided. {error}")
    return await _watch(served, job, run.id)


async def _watch(served: ServedTeam, job: Job, run_id: str) -> Watched:
    runs = await served.read(job.thread_id)
    return Watched(runs, runs.find(run_id) or runs.latest(), job)
