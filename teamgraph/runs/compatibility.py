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
        if problem := await _missing_for(journal, root, turn):
            raise DefinitionChanged(
                f"The thread {thread.id!r} has unfinished work that needs {problem}. Go on with "
                "the team as it was, or cancel the thread and give it a new task.",
                thread_id=thread.id,
            )


async def _missing_for(journal: Journal, root: BoundTeam, turn: Turn) -> str | None:
    seat = root.find(turn.path)
    if seat is None or isinstance(seat, BoundTeam) != turn.is_team:
        return f"the member {turn.member!r}, which is gone"
    if edge := _edge_gone(root, turn):
        return edge
    if isinstance(seat, BoundTeam) or turn.outcome or not turn.replies:
        return None
    await journal.load([name := journal.thread.effects[turn.replies[-1].key].input["prompt"]])
    seat = seat.team.reviewer if turn.terms.get("review") else seat
    return _tool_changed(turn, seat, Prompt.read(journal.blobs[name]))


def _open_turns(team: Turn) -> Iterator[Turn]:
    for slot in team.open.values():
        yield slot.turns[-1]
        yield from _open_turns(slot.turns[-1])


def _edge_gone(root: BoundTeam, turn: Turn) -> str | None:
    team = root.find(turn.path[:-1])
    assert isinstance(team, BoundTeam)
    if bool(turn.terms.get("lead")) != (turn.member == team.lead):
        return f"{turn.member!r} in the part that it had, as lead or member"
    sender = turn.terms.get("sender", USER)
    if sender not in (USER, turn.member) and turn.member not in team.spec.handoffs.get(sender, ()):
        return f"the edge from {sender!r} to {turn.member!r}, which is gone"
    return None


def _tool_changed(turn: Turn, seat: BoundAgent, prompt: Prompt) -> str | None:
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in prompt.tools}
    for call in turn.replies[-1].calls:
        if call.is_taken_up or call.name not in offered or call.name in seat.controls:
            continue
        if (tool := seat.tools.get(call.name)) is None:
            return f"the tool {call.name!r} of {turn.member!r}, which is gone"
        if without_descriptions(tool.parameters) != without_descriptions(offered[call.name]):
            return f"the tool {call.name!r} of {turn.member!r}, which now has another schema"
    return None


def without_descriptions(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {
            k: without_descriptions(v)
            for k, v in schema.items()
            if not (k == "description" and isinstance(v, str))
        }
    return [without_descriptions(item) for item in schema] if isinstance(schema, list) else schema
