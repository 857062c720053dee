"""What an agent is told for its next reply: its prompt, and any change to its instructions."""

from typing import Any

from teamgraph.background import call
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.runtime import ModelTask, Runtime, run_user_code
from teamgraph.nodes.turns import run_schema
from teamgraph.prompts.history import own_turns_backward
from teamgraph.prompts.system import Prompt
from teamgraph.spec.context import RunContext
from teamgraph.spec.options import instructions_text
from teamgraph.spec.output import OutputSchema
from teamgraph.state.prompt_ref import LAYOUT, PromptRef
from teamgraph.state.tree import ModelReply, Turn


async def written_instructions(agent: BoundAgent, ctx: RunContext) -> list[str]:
    async def write(part: Any) -> str:
        return instructions_text(await call(part, ctx) if callable(part) else part)

    return [await run_user_code("The instructions", write(part)) for part in agent.instructions]


async def prompt_for(runtime: Runtime, task: ModelTask, ref: PromptRef) -> Prompt:
    """The step's prompt. What would change the start of the conversation is put in `ref`."""
    turn = task.turn
    agent = runtime.agent(turn)
    prompt, ref.instructions = agent.fixed_prompt, None
    if task.instructions is not None:
        first = await _first_instructions(runtime, turn, ref) or task.instructions
        prompt = agent.prompt_with(first)
        if first != task.instructions:
            ref.instructions = "\n\n".join(task.instructions)
    assert prompt
    schema = _schema_for(turn, agent)
    ref.typed = schema is not None and schema is not agent.spec.output
    if task.is_plan:
        return prompt.without_tools()
    has_nothing_to_call = not (agent.tools or agent.control)
    if schema and (_is_mending(turn) or has_nothing_to_call):
        # A schema that is sent with tools stops their use.
        definition = schema.definition
        return prompt.without_tools({"name": definition["name"], "schema": definition["schema"]})
    return prompt


def _is_mending(turn: Turn) -> bool:
    return bool(turn.replies and turn.replies[-1].objection)


def _schema_for(turn: Turn, agent: BoundAgent) -> OutputSchema | None:
    """The schema that an agent is told of: the run's, if it may give the answer, or its own."""
    if agent.reviewing:
        return None
    mends_the_answer = _is_mending(turn) and not agent.spec.output
    if turn.run.opened.schema and (turn.may_answer or mends_the_answer):
        return run_schema(turn.run)
    return agent.spec.output


async def _first_instructions(runtime: Runtime, turn: Turn, ref: PromptRef) -> list[str] | None:
    """Those that the conversation's system prompt holds, unless its fixed ones have changed."""
    previous = _previous_reply(runtime, turn, ref)
    if previous is None or previous.ref.layout != LAYOUT or ref.layout != LAYOUT:
        return None
    name = previous.request.prompt
    await runtime.journal.load([name])
    profile = Prompt.read(runtime.journal.blobs[name]).profile
    parts = runtime.agent(turn).instructions
    if profile is None or len(profile.instructions) != len(parts):
        return None
    pairs = zip(parts, profile.instructions, strict=True)
    is_same = all(callable(part) or instructions_text(part) == text for part, text in pairs)
    return profile.instructions if is_same else None


def _previous_reply(runtime: Runtime, turn: Turn, ref: PromptRef) -> ModelReply | None:
    if turn.replies:
        return turn.replies[-1]
    if not ref.holds_conversation:
        return None
    earlier = next(own_turns_backward(runtime.thread, turn), None)
    return earlier.replies[-1] if earlier else None
