"""What an agent is told for its next reply: its prompt, and any change to its instructions."""

from typing import Any

from teamgraph.background import call
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.runtime import Runtime, users_code
from teamgraph.nodes.turns import schema_for
from teamgraph.prompts.frame import LAYOUT, Frame, frame_of
from teamgraph.prompts.history import own_turns_backward
from teamgraph.prompts.system import Prompt
from teamgraph.spec.context import RunContext
from teamgraph.spec.options import instructions_text
from teamgraph.state.tree import Turn


async def written_instructions(seat: BoundAgent, ctx: RunContext) -> list[str]:
    async def write(part: Any) -> str:
        return instructions_text(await call(part, ctx) if callable(part) else part)

    return [await users_code("The instructions", write(part)) for part in seat.instructions]


async def prompt_for(
    attempt: Runtime, turn: Turn, seat: BoundAgent, frame: Frame, instructions: list[str] | None
) -> Prompt:
    """The step's prompt. What would change the start of the conversation goes in the frame.

    `instructions` are today's, if some are written by a function.
    """
    prompt = seat.fixed_prompt
    if instructions is not None:
        first = await _first_instructions(attempt, turn, seat, frame) or instructions
        prompt = seat.prompt_with(first)
        frame.instructions = None if first == instructions else "\n\n".join(instructions)
    assert prompt
    schema = schema_for(turn, seat)
    frame.typed = schema is not None and schema is not seat.spec.output
    if frame.kind == "reasoning":
        return prompt.without_tools()
    is_mending = turn.replies and turn.replies[-1].objection
    if schema and (is_mending or not (seat.tools or seat.control)):
        # A schema that is sent with tools stops their use.
        return prompt.without_tools({part: schema.definition[part] for part in ("name", "schema")})
    return prompt


async def _first_instructions(
    attempt: Runtime, turn: Turn, seat: BoundAgent, frame: Frame
) -> list[str] | None:
    """Those that the conversation's system prompt holds, unless its fixed ones have changed."""
    previous: Turn | None = turn
    if not turn.replies:
        earlier = own_turns_backward(attempt.thread, turn) if frame.holds_conversation else iter(())
        previous = next(earlier, None)
    if previous is None or frame.layout != LAYOUT:
        return None
    if frame_of(attempt.thread, previous.replies[-1]).layout != LAYOUT:
        return None
    name = attempt.thread.effects[previous.replies[-1].key].input["prompt"]
    await attempt.journal.load([name])
    profile = Prompt.read(attempt.journal.blobs[name]).profile
    if profile is None or len(profile.instructions) != len(seat.instructions):
        return None
    pairs = zip(seat.instructions, profile.instructions, strict=True)
    is_same = all(callable(part) or instructions_text(part) == text for part, text in pairs)
    return profile.instructions if is_same else None
