"""Which earlier turns an agent is told of, and which of them were its own."""

from collections.abc import Iterator

from teamgraph.prompts.attribution import Reteller, is_remembered, newest_within
from teamgraph.prompts.frame import Frame
from teamgraph.prompts.messages import summary_at
from teamgraph.state.order import came_before
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Turn


def own_turns(team: Turn, member: str) -> list[Turn]:
    """The turns in which a member spoke, of those that the team's mode gave out."""
    turns = (turn for slot in team.assignments for turn in slot.turns)
    return [turn for turn in turns if _has_spoken(turn, member)]


def own_turns_before(turn: Turn) -> list[Turn]:
    """The agent's earlier turns on the task that its team is working on now."""
    assert turn.team and turn.slot
    if turn.terms.get("review"):
        return []
    if turn.slot.call:
        earlier = [other for other in turn.slot.turns if _has_spoken(other, turn.member)]
    else:
        earlier = own_turns(turn.team, turn.member)
    return [other for other in earlier if came_before(other.key, turn, turn.key)]


def _has_spoken(turn: Turn, member: str) -> bool:
    return turn.member == member and bool(turn.replies) and not turn.terms.get("review")


def own_turns_backward(thread: ThreadState, turn: Turn) -> Iterator[Turn]:
    """All the agent's earlier turns in its team's conversation, the latest first."""
    assert turn.team
    yield from reversed(own_turns_before(turn))
    for team in reversed(thread.before(turn.team)):
        if is_remembered(team):
            yield from reversed(own_turns(team, turn.member))


def thread_slice(
    thread: ThreadState, turn: Turn, frame: Frame, reteller: Reteller, size: int
) -> str:
    """The earlier turns of the thread that go with a piece of work, within `size` bytes."""
    assert turn.team
    if frame.slice_from is None and frame.holds_conversation:
        return ""
    outer = [] if frame.slice_from is None else thread.before(turn.run.root)[frame.slice_from :]
    inner = thread.before(turn.team) if turn.team.team else []
    asked = set()
    if frame.holds_conversation:
        runs = {team.run for team in outer}
        inner = [team for team in inner if team.run in runs]
        if frame.layout > 1:
            asked = {team.run for team in inner if own_turns(team, turn.member)}
    else:
        inner = inner[max(len(inner) - frame.turns, 0) :]
    exchanges = reteller.exchanges(outer, inner, inner_known=frame.holds_conversation, asked=asked)
    summary, _ = summary_at(thread, frame.slice, frame.window)
    lines = [summary] if summary else []
    lines += newest_within(exchanges, size - len(summary.encode()))
    return "\n".join(["Earlier in this thread:", *lines]) if lines else ""


def later_words(team: Turn, member: str, turns: list[Turn], reteller: Reteller) -> Iterator[str]:
    """What a member is told afterwards of these turns of a team's task, short of the answer."""
    slots = team.assignments
    needed = {need for slot in slots if slot.turns[0].member == member for need in slot.needs}
    answering = team.ending.get("of")
    for turn in turns:
        slot = turn.slot
        assert slot
        if turn.terms.get("review") or not turn.outcome:
            continue
        yield from reteller.user_reply(turn)
        is_heard = slot.turns[-1].key == answering or slot in needed or slot.terms.get("sees_all")
        is_own_handoff = turn.member == member and "to" in turn.ending
        if is_heard and turn.key != answering and not is_own_handoff:
            yield from reteller.ended_turn(turn)
