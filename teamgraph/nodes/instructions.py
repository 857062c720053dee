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
from teamgraph.state.values import Json

MOST_FOUND_TOOLS = 40
"""Past this, the tools that were found first must be found again."""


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
    late_tools = _late_tools(agent, ref)
    if late_tools:
        prompt = prompt.with_tools(late_tools)
    schema = _schema_for(turn, agent)
    ref.typed = schema is not None and schema is not agent.spec.output
    if task.is_plan or turn.opened.aside:
        return prompt.without_tools()
    has_nothing_to_call = not (agent.offered_tools or late_tools or agent.control)
    if schema and (_is_mending(turn) or has_nothing_to_call):
        # A schema that is sent with tools stops their use.
        definition = schema.definition
        return prompt.without_tools({"name": definition["name"], "schema": definition["schema"]})
    return prompt


def note_needed_tools(runtime: Runtime, turn: Turn, ref: PromptRef) -> None:
    """Put in `ref` the tools that the conversation has come to need. They stay, for the cache."""
    agent = runtime.agent(turn)
    ref.reader = agent.reader.name
    if not (agent.boxed_tools or ref.holds_conversation):
        return
    previous = _previous_reply(runtime, turn, ref)
    if previous is None:
        return
    ref.reads = previous.ref.reads
    if agent.boxed_tools:
        ref.found = _found_after(previous, agent)


def _found_after(reply: ModelReply, agent: BoundAgent) -> tuple[str, ...]:
    from teamgraph.recall.tool_search import FIND_TOOLS, names_found

    names = []
    for made in reply.calls:
        names.append(made.name)  # a model that knows a name need not search for it
        if made.name == FIND_TOOLS:
            names += names_found(made.result or "")
    boxed = {tool.name for tool in agent.boxed_tools}
    found = [name for name in dict.fromkeys([*reply.ref.found, *names]) if name in boxed]
    if len(found) > MOST_FOUND_TOOLS:  # many go at once, so that the cache seldom misses
        newest = {*found[-MOST_FOUND_TOOLS // 2 :], *names}
        found = [name for name in found if name in newest]
    return tuple(found)


def _late_tools(agent: BoundAgent, ref: PromptRef) -> list[Json]:
    """The definitions of those that are offered only once they are needed."""
    tools = [agent.tools[name] for name in ref.found if name in agent.tools]
    if ref.reads:
        tools.insert(0, agent.reader)
    return [tool.definition for tool in tools]


def _is_mending(turn: Turn) -> bool:
    return bool(turn.replies and turn.replies[-1].objection)


def _schema_for(turn: Turn, agent: BoundAgent) -> OutputSchema | None:
    """The schema that an agent is told of: the run's, if it may give the answer, or its own."""
    if agent.reviewing or turn.opened.aside:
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
