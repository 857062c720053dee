"""A repeated `run_id` must come with the request that it first came with."""

from collections.abc import Iterable

from teamgraph.errors import InvalidInput
from teamgraph.runs.request import RunRequest
from teamgraph.state.records import FileRef, RunOpened
from teamgraph.state.tree import Run, ThreadState, UserMessage
from teamgraph.state.values import Json, storable, to_bytes


def check_same_request(thread: ThreadState, run: Run, request: RunRequest) -> None:
    """Refuse a request whose `run_id` started this run, or answered it, with something else."""
    if request.rewind:
        is_same = run.opened.replaces and request.text in (None, run.opened.task)
        difference = None if is_same else "another task"
    elif run.id == request.run_id:
        difference = _difference_from_task(run.opened, request)
    else:
        difference = _difference_from_answer(thread, run, request)
    _refuse(thread, request, difference)


def check_same_message(thread: ThreadState, message: UserMessage, request: RunRequest) -> None:
    if request.text is not None:
        _refuse(thread, request, _difference_from_task(message.received.opened, request))


def _refuse(thread: ThreadState, request: RunRequest, difference: str | None) -> None:
    if difference:
        raise InvalidInput(
            f"The run_id {request.run_id!r} was already used with {difference}. "
            "Give each new request its own run_id.",
            thread_id=thread.id,
        )


def _difference_from_task(opened: RunOpened, request: RunRequest) -> str | None:
    if request.text != opened.task:
        return "another task"
    if storable(request.before) != storable(opened.before):
        return "other earlier messages"
    if _identities(file.reference() for file in request.files) != _identities(opened.files):
        return "other files"
    if storable(request.schema and request.schema.definition) != storable(opened.schema):
        return "another output_schema"
    if request.state and _as_json(request.state) != _as_json(opened.state):
        return "another state"
    return None


def _as_json(state: Json) -> bytes:
    """To Python, `True` equals 1."""
    return to_bytes(state, sort_keys=True)


def _identities(files: Iterable[FileRef]) -> list[object]:
    return [storable([file["name"], file.get("hash"), file.get("url")]) for file in files]


def _difference_from_answer(thread: ThreadState, run: Run, request: RunRequest) -> str | None:
    decisions = (asked.decision for asked in thread.decided.values() if asked.decision)
    answer = next(decision for decision in decisions if decision.run_id == request.run_id)
    if request.files:
        return "an answer that had no files"
    is_known = not answer.withheld  # a secret leaves nothing to compare
    if is_known and request.text != answer.value:
        return "another answer"
    given = run.state.given  # an answer's state is merged into the run's
    if request.state and _as_json(given | request.state) != _as_json(given):
        return "another state"
    return None
