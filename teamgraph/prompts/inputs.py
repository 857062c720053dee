"""A step's exact input, made from its `started` record."""

from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts import format1
from teamgraph.prompts.assignments import as_json, recorded_assignment
from teamgraph.prompts.conversation import ConversationWriter
from teamgraph.prompts.handles import Handles
from teamgraph.prompts.messages import Passage, clipped
from teamgraph.prompts.summaries import summary_messages
from teamgraph.prompts.system import Prompt
from teamgraph.state.keys import Key
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import (
    FunctionStarted,
    HookStarted,
    ModelStarted,
    StepStarted,
    SummaryStarted,
    ToolStarted,
)
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.values import Json

_PLAN = "Do not act or answer yet. First write a short numbered plan, one step a line."


def render(
    thread: ThreadState, turn: Turn, ref: PromptRef, prompt: Prompt, replies: int, is_plan: bool
) -> Passage:
    """The messages of the step that follows this many of the turn's replies."""
    if ref.layout == 1:
        return format1.messages(thread, turn, ref, prompt, replies, is_plan)
    passage = ConversationWriter(thread, turn, ref).messages(replies)
    if is_plan:
        passage.extend(Passage.from_user(_planning_note(prompt)))
    if ref.clip:
        passage = clipped(passage, ref.clip, keep=turn.task, handles=Handles.of(ref))
    passage.messages.insert(0, {"role": "system", "content": prompt.system})
    passage.size += prompt.size
    return passage


def _planning_note(prompt: Prompt) -> str:
    functions = [tool["function"] for tool in prompt.idle_tools]
    tools = [f"- {function['name']}: {function.get('description', '')}" for function in functions]
    if not tools:
        return _PLAN
    return "\n".join([f"{_PLAN} You will have these tools:", *tools])


def input_of(journal: Journal, turn: Turn, key: Key, started: StepStarted) -> Any:
    """As `Step.input` shows it. The journal must have loaded the step's prompt."""
    match started:
        case ModelStarted():
            prompt = Prompt.read(journal.blobs[started.prompt])
            is_plan = started.step_kind == "reasoning"
            replies = started.after if is_plan else key.number - 1
            passage = render(journal.thread, turn, started.ref, prompt, replies, is_plan)
            shown: Json = {"messages": passage.messages, "tools": prompt.tools}
            if prompt.schema:
                shown["schema"] = prompt.schema
            return shown
        case SummaryStarted():
            prompt = Prompt.read(journal.blobs[started.prompt])
            messages = summary_messages(journal.thread, turn, started, prompt)
            return {"messages": messages, "tools": []}
        case ToolStarted():
            return started.arguments
        case FunctionStarted():
            return as_json(recorded_assignment(journal.thread, turn, started))
        case HookStarted():
            return started.text
    return None
