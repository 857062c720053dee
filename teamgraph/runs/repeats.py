"""A repeated `run_id` must come with the request that it first came with."""

from collections.abc import Iterable

from teamgraph.errors import InvalidInput
from teamgraph.runs.request import RunRequest
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Run
from teamgraph.state.values import Json, storable


def check_same_request(thread: ThreadState, run: Run, order: RunRequest) -> None:
    """Refuse an order whose `run_id` started this run, or answered it, with something else."""
    if run.id == order.run_id:
        difference = _difference_from_task(run, order)
    else:
        difference = _difference_from_answer(thread, order)
    if difference:
        raise InvalidInput(
            f"The run_id {order.run_id!r} was already used with {difference}. "
            "Give each new request its own run_id.",
            thread_id=thread.id,
        )


def _difference_from_task(run: Run, order: RunRequest) -> str | None:
    terms = run.terms
    if order.text != terms["task"]:
        return "another task"
    if storable(order.before) != storable(terms.get("before", [])):
        return "other earlier messages"
    if _identities(file.reference() for file in order.files) != _identities(terms.get("files", [])):
        return "other files"
    if storable(order.schema and order.schema.definition) != storable(terms.get("schema")):
        return "another output_schema"
    return None


def _identities(files: Iterable[Json]) -> list[object]:
    return [storable([file["name"], file.get("hash"), file.get("url")]) for file in files]


def _difference_from_answer(thread: ThreadState, order: RunRequest) -> str | None:
    decisions = (ask.decision for ask in thread.decided.values() if ask.decision)
    answer = next(decision for decision in decisions if decision.get("run_id") == order.run_id)
    if order.files:
        return "an answer that had no files"
    is_known = "withheld" not in answer  # a secret leaves nothing to compare
    if is_known and order.text != answer.value:
        return "another answer"
    return None
