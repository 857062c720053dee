"""From what a person gives as a step's output to the record that ends the step."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.models.base import Reply, ToolCall
from teamgraph.nodes.model_step import finished_with
from teamgraph.nodes.returned_values import store_returned
from teamgraph.spec.output import OutputSchema
from teamgraph.spec.stored_values import stored_value
from teamgraph.state.records import StepOutput, TextFinished, ToolFinished
from teamgraph.state.tree import RecordedStep, ThreadState
from teamgraph.state.usage import Usage
from teamgraph.state.values import to_text


def edited_output(
    thread: ThreadState, step: RecordedStep, output: Any, child: Journal
) -> StepOutput:
    """The `finished` record for an edited output."""
    if step.kind == "tool":
        returned = store_returned(child, output, child.redact)
        return ToolFinished(result=returned.text, files=returned.files)
    if step.kind == "function":
        return _function_output(step, output, child)
    if step.kind == "hook" and output is None:
        return TextFinished()
    if step.kind != "model":
        return TextFinished(text=to_text(output))
    reply = dataclasses.replace(_as_reply(output), usage=Usage())
    if not (reply.text.strip() or reply.calls):
        raise InvalidInput("A model's output needs some text or a call.")
    return finished_with(thread, reply)


def _function_output(step: RecordedStep, output: Any, child: Journal) -> ToolFinished:
    """Later members get a value of the type that the step gave. Text stands for its JSON."""
    returned = store_returned(child, output, child.redact)
    if returned.files:
        return ToolFinished(result=returned.text, files=returned.files)
    text, schema = stored_value("" if output is None else output)
    recorded = step.output
    if not isinstance(recorded, ToolFinished) or recorded.schema is None:
        return ToolFinished(result=text, schema=schema)
    if recorded.output is not None and schema is None:  # only the words beside its value change
        return ToolFinished(result=text, schema=recorded.schema, output=recorded.output)
    try:
        OutputSchema.recall(recorded.schema).parse(text)
    except InvalidInput as error:
        if recorded.schema["schema"]:
            raise InvalidInput(f"That is no output of {step.name}. {error}") from error
        return ToolFinished(result=text, schema=schema)
    return ToolFinished(result=text, schema=recorded.schema)


def _as_reply(output: Any) -> Reply:
    if isinstance(output, Reply) or output is None:
        return output or Reply()
    parts = _as_list(output)
    if isinstance(output, Mapping) and output and output.keys() <= {"text", "calls", "reasoning"}:
        calls = _as_list(output.get("calls") or [])
        parts = [output.get("text") or "", *map(_as_call, calls)]
    text = "".join(to_text(part) for part in parts if not isinstance(part, ToolCall))
    return Reply(text, [part for part in parts if isinstance(part, ToolCall)])


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return list(given)
    return [given]


def _as_call(given: Any) -> ToolCall:
    match given:
        case ToolCall():
            return given
        case {"name": str(name)} if isinstance(given.get("arguments"), dict | None):
            return ToolCall(name, given.get("arguments", {}))
    raise InvalidInput(f'Each of "calls" is {{"name": ..., "arguments": {{...}}}}, not {given!r}.')
