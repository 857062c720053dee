"""What a graph's nodes tell a LangGraph program: their steps, the run's progress, its answer."""

from collections.abc import Iterable, Iterator

from langchain_core.messages import AIMessage

from teamgraph.embedded.long_integers import for_display, for_reducer
from teamgraph.graphs.state import Update
from teamgraph.spec.output import parse_output
from teamgraph.state import records
from teamgraph.state.outputs import stored_output
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import response_of, responses_inside
from teamgraph.state.tree import RecordedStep, Run, ThreadState, Turn
from teamgraph.state.user_state import changes_between
from teamgraph.state.values import Json


def steps_of(thread: ThreadState, turn: Turn, added: Iterable[records.Record]) -> Iterator[Json]:
    """What these records say that a turn did. Words that hooks must see first are left out."""
    for record in added:
        body, about = record.body, {"member": turn.member}
        if isinstance(body, records.TurnEnded) and record.key == turn.key:
            response = response_of(turn, parse_output)
            yield about | {"kind": "result", "status": response.status, "text": response.content}
        elif record.key.parent != turn.key:
            continue
        elif isinstance(body, records.TextFinished) and thread.steps[record.key].kind == "model":
            yield about | _reply(thread.steps[record.key], body)
        elif turn.function_step:
            continue  # its result is its turn's
        elif isinstance(body, records.ToolFinished | records.CallAnswered):
            call = thread.calls[record.key]
            arguments = call.started.arguments if call.started else call.arguments
            if not call.is_control:
                made = {"kind": "tool", "name": call.name, "arguments": for_display(arguments)}
                yield about | made | {"result": body.result, "failed": body.failed}


def _reply(step: RecordedStep, reply: records.TextFinished) -> Json:
    assert isinstance(step.started, records.ModelStarted)
    if step.started.audience == "nobody":
        return {"kind": "model", "text": "", "calls": [{"name": call.name} for call in reply.calls]}
    calls = [{"name": call.name, "arguments": for_display(call.arguments)} for call in reply.calls]
    return {"kind": "model", "text": reply.text or "", "calls": calls}


class Progress:
    """The output keys as the graph's state has them, so that a node writes only what changed."""

    def __init__(self, state: Json, responses: list[Json]) -> None:
        self.state, self._responses = state, responses

    def update(self, run: Run) -> Update:
        update: Update = {"usage": run.usage.to_dict()}
        state = run.state.current()
        if changes := [list(change) for change in changes_between(self.state, state)]:
            update["state"] = for_reducer(changes)
        responses = [response.to_dict() for response in responses_inside(run.root, parse_output)]
        if responses != self._responses:
            start = _common_start(self._responses, responses)
            changed = {"start": start, "responses": responses[start:]}
            update["member_responses"] = for_reducer(changed)
        self.state, self._responses = state, responses
        return update


def _common_start(old: list[Json], new: list[Json]) -> int:
    differing = (
        place for place, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]
    )
    return next(differing, min(len(old), len(new)))


def answer_of(run: Run, result: RunResult, message_id: str) -> Update:
    usage = result.usage
    message = AIMessage(
        result.content,
        id=message_id,
        name=run.opened.team,
        response_metadata={
            "status": result.status,
            "stop_reason": result.stop_reason,
            "thread_id": result.thread_id,
        },
        usage_metadata={
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
        },
    )
    if result.files:
        message.response_metadata["files"] = [file.to_dict() for file in result.files]
    return {"messages": [message], "answered": [run.id], "output": stored_output(run.root)}
