"""A step's exact input, made from its `started` record."""

from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts import format1
from teamgraph.prompts.conversation import Writer
from teamgraph.prompts.frame import Frame
from teamgraph.prompts.messages import Passage, clipped
from teamgraph.prompts.summaries import summary_messages
from teamgraph.prompts.system import Prompt
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json

_PLAN = "Do not act or answer yet. First write a short numbered plan, one step a line."


def render(thread: ThreadState, turn: Turn, frame: Frame, prompt: Prompt, replies: int) -> Passage:
    """The messages of the step that follows this many of the turn's replies."""
    if frame.layout == 1:
        return format1.messages(thread, turn, frame, prompt, replies)
    passage = Writer(thread, turn, frame).messages(replies)
    if frame.kind == "reasoning":
        passage.extend(Passage.from_user(_planning_note(prompt)))
    if frame.clip:
        passage = clipped(passage, frame.clip, keep=turn.task)
    passage.messages.insert(0, {"role": "system", "content": prompt.system})
    passage.size += prompt.size
    return passage


def _planning_note(prompt: Prompt) -> str:
    functions = [tool["function"] for tool in prompt.idle_tools]
    tools = [f"- {function['name']}: {function.get('description', '')}" for function in functions]
    return "\n".join([f"{_PLAN} You will have these tools:", *tools]) if tools else _PLAN


def input_of(journal: Journal, turn: Turn, key: str, started: Json) -> Any:
    match started["kind"]:
        case "model" | "reasoning":
            prompt = Prompt.read(journal.blobs[started["prompt"]])
            is_plan = started["kind"] == "reasoning"
            replies = started["after"] if is_plan else int(key.rpartition("/")[2]) - 1
            messages = render(journal.thread, turn, Frame.of(started), prompt, replies).messages
            schema = {"schema": prompt.schema} if prompt.schema else {}
            return {"messages": messages, "tools": prompt.tools} | schema
        case "summary":
            prompt = Prompt.read(journal.blobs[started["prompt"]])
            messages = summary_messages(journal.thread, turn, started, prompt)
            return {"messages": messages, "tools": []}
        case "tool":
            return started["arguments"]
    return started.get("text")
