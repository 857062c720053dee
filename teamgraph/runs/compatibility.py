"""Whether a thread's unfinished work still fits today's team."""

from collections.abc import Iterator
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import DefinitionChanged
from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.prompts.system import Prompt
from teamgraph.state.tree import Turn
from teamgraph.state.values import USER


async def check_unfinished_work(journal: Journal, root: BoundTeam) -> None:
    """Refuse to go on if open work needs a member, edge or tool that is gone or has changed."""
    thread = journal.thread
    for turn in _open_turns(thread.run.root):
        problem = await _missing_for(journal, root, turn)
        if problem:
            raise DefinitionChanged(
                f"The thread {thread.id!r} has unfinished work that needs {problem}. Go on with "
                "the team as it was, or cancel the thread and give it a new task.",
                thread_id=thread.id,
            )


async def _missing_for(journal: Journal, root: BoundTeam, turn: Turn) -> str | None:
    member = root.find(turn.path)
    if member is None or bool(member.as_team) != turn.is_team:
        return f"the member {turn.member!r}, which is gone"
    has_changed_kind = turn.replies if member.spec.as_function else turn.function_step
    if has_changed_kind:
        return f"the member {turn.member!r}, which is now of another kind"
    edge = _edge_gone(root, turn)
    if edge:
        return edge
    agent = member.as_agent
    if agent is None or turn.outcome or not turn.replies:
        return None
    prompt = turn.replies[-1].request.prompt
    await journal.load([prompt])
    if turn.opened.review:
        agent = agent.team.reviewer
    return _tool_changed(turn, agent, Prompt.read(journal.blobs[prompt]))


def _open_turns(team: Turn) -> Iterator[Turn]:
    for delegation in team.open.values():
        yield delegation.turns[-1]
        yield from _open_turns(delegation.turns[-1])


def _edge_gone(root: BoundTeam, turn: Turn) -> str | None:
    team = root.find_team(turn.path[:-1])
    assert team
    if turn.opened.lead != (turn.member == team.lead):
        return f"{turn.member!r} in the part that it had, as lead or member"
    sender = turn.sender
    if sender not in (USER, turn.member) and turn.member not in team.spec.handoffs.get(sender, ()):
        return f"the edge from {sender!r} to {turn.member!r}, which is gone"
    return None


def _tool_changed(turn: Turn, agent: BoundAgent, prompt: Prompt) -> str | None:
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in prompt.tools}
    for call in turn.replies[-1].calls:
        if call.is_dealt_with or call.name not in offered or call.name in agent.controls:
            continue
        tool = agent.tools.get(call.name)
        if tool is None:
            return f"the tool {call.name!r} of {turn.member!r}, which is gone"
        if without_descriptions(tool.parameters) != without_descriptions(offered[call.name]):
            return f"the tool {call.name!r} of {turn.member!r}, which now has another schema"
    return None


def without_descriptions(schema: Any) -> Any:
    if isinstance(schema, list):
        return [without_descriptions(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_descriptions(value)
        for key, value in schema.items()
        if not (key == "description" and isinstance(value, str))
    }
