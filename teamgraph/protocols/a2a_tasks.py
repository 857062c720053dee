"""A run as an A2A task. Tasks are read from the store, so any process can answer for any."""

from urllib.parse import quote, unquote

from a2a import types as a2a
from a2a.types import TaskState

from teamgraph.protocols.a2a_replies import how_to_reply
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.protocols.wording import unanswered_text
from teamgraph.state.values import storable
from teamgraph.tools.a2a_parts import data_part, file_part
from teamgraph.views.run_lookup import RunView
from teamgraph.views.terminal_text import requirement_text

ANSWER = "answer"
"""The id of the artifact that has the answer's text."""

STATES = {
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "running": TaskState.TASK_STATE_WORKING,
    "paused": TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "stopped": TaskState.TASK_STATE_REJECTED,
    "failed": TaskState.TASK_STATE_FAILED,
    "interrupted": TaskState.TASK_STATE_FAILED,
}


def task_id_of(run: RunView) -> str:
    return f"{quote(run.id, safe='')}:{run.thread_id}"


def ids_in(task_id: str) -> tuple[str, str]:
    """Those of its run and its thread."""
    run_id, _, thread_id = task_id.partition(":")
    return unquote(run_id), thread_id


async def task_of(
    served: ServedTeam, run: RunView, note: str = "", *, with_artifacts: bool = True
) -> a2a.Task:
    """`note` says why the caller's last reply decided nothing."""
    status = a2a.TaskStatus(state=STATES[run.status])
    status.timestamp.FromMicroseconds(round(run.changed_at * 1e6))
    if run.status == "paused":
        status.message.CopyFrom(await _question(served, run, note))
    elif run.status != "completed" and not run.is_working:
        status.message.CopyFrom(agent_message(run, run.status, unanswered_text(run)))
    asked = _message(run, f"{run.id}-task", run.task, a2a.Role.ROLE_USER)
    return a2a.Task(
        id=task_id_of(run),
        context_id=run.thread_id,
        status=status,
        artifacts=await _artifacts(run) if with_artifacts else [],
        history=[asked],
    )


def answer_artifact(text: str) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[a2a.Part(text=text)])


def agent_message(run: RunView, name: str, text: str) -> a2a.Message:
    return _message(run, f"{run.id}-{name}", text, a2a.Role.ROLE_AGENT)


def _message(run: RunView, id: str, text: str, role: a2a.Role) -> a2a.Message:
    parts = [a2a.Part(text=text)]
    return a2a.Message(
        message_id=id, context_id=run.thread_id, task_id=task_id_of(run), role=role, parts=parts
    )


async def _artifacts(run: RunView) -> list[a2a.Artifact]:
    if run.result is None or run.status != "completed":
        return []
    artifacts = [answer_artifact(run.result.content)]
    if run.result.output is not None:
        part = data_part(storable(run.result.output))
        artifacts.append(a2a.Artifact(artifact_id="output", name="output", parts=[part]))
    for place, file in enumerate(await run.files(), 1):
        parts = [file_part(file)]
        artifacts.append(a2a.Artifact(artifact_id=f"file-{place}", name=file.name, parts=parts))
    return artifacts


async def _question(served: ServedTeam, run: RunView, note: str) -> a2a.Message:
    """Its text asks about one requirement, whose id it has. Its data lists them all."""
    if not run.requirements:
        return agent_message(run, "expired", "What it waited for has expired. Reply to go on.")
    own = [one for one in run.requirements if await served.may_decide(one)]
    asked = (own or run.requirements)[0]
    if own:
        advice = how_to_reply(run, asked)
    else:
        advice = f"You may not decide this. A person can {served.where_to_decide(run.thread_id)}"
    text = "\n".join(filter(None, [note, requirement_text(asked), advice]))
    message = _message(run, asked.id, text, a2a.Role.ROLE_AGENT)
    listed = {"requirements": [requirement.to_dict() for requirement in run.requirements]}
    message.parts.append(data_part(listed))
    return message
