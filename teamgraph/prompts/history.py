"""Which earlier turns an agent is told of, and which of them were its own."""

from collections.abc import Iterator

from teamgraph.prompts.attribution import Attributor, is_remembered, newest_within
from teamgraph.prompts.messages import summary_at
from teamgraph.state.order import came_before, earlier_turns
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.tree import ThreadState, Turn


def own_turns(team: Turn, member: str) -> list[Turn]:
    """The turns in which a member spoke, of those that the team's mode gave out."""
    turns = (turn for delegation in team.assigned for turn in delegation.turns)
    return [turn for turn in turns if _has_spoken(turn, member)]


def own_turns_before(turn: Turn) -> list[Turn]:
    """The agent's earlier turns on the task that its team is working on now."""
    assert turn.team and turn.delegation
    if turn.opened.review:
        return []
    if turn.delegation.call:
        earlier = [other for other in turn.delegation.turns if _has_spoken(other, turn.member)]
    else:
        earlier = own_turns(turn.team, turn.member)
    return [other for other in earlier if came_before(other.key, turn, turn.key)]


def _has_spoken(turn: Turn, member: str) -> bool:
    return turn.member == member and bool(turn.replies) and not turn.opened.review


def own_turns_backward(thread: ThreadState, turn: Turn, edits: int | None = None) -> Iterator[Turn]:
    """All the agent's earlier turns in its team's conversation, the latest first.

    Those that an edit has replaced are left out: any edit, or one of the first `edits`.
    """
    assert turn.team
    yield from reversed(own_turns_before(turn))
    for team in reversed(earlier_turns(thread, turn.team)):
        edit = team.run.edit_as_of(thread.edits if edits is None else edits)
        if is_remembered(team) and not (edit and edit.whole):
            yield from reversed(own_turns(team, turn.member))


def thread_slice(
    thread: ThreadState, turn: Turn, ref: PromptRef, attributor: Attributor, size: int
) -> str:
    """The earlier turns of the thread that go with a piece of work, within `size` bytes."""
    assert turn.team
    if ref.slice_from is None and ref.holds_conversation:
        return ""
    outer = [] if ref.slice_from is None else earlier_turns(thread, turn.run.root)[ref.slice_from :]
    inner = earlier_turns(thread, turn.team) if turn.team.team else []
    asked = set()
    if ref.holds_conversation:
        runs = {team.run for team in outer}
        inner = [team for team in inner if team.run in runs]
        if ref.layout > 1:
            asked = {team.run for team in inner if own_turns(team, turn.member)}
    else:
        inner = inner[max(len(inner) - ref.turns, 0) :]
    exchanges = attributor.exchanges(outer, inner, inner_known=ref.holds_conversation, asked=asked)
    summary, _ = summary_at(thread, ref.slice, ref.window)
    lines = [summary] if summary else []
    lines += newest_within(exchanges, size - len(summary.encode()))
    return "\n".join(["Earlier in this thread:", *lines]) if lines else ""


def later_words(
    team: Turn, member: str, turns: list[Turn], attributor: Attributor
) -> Iterator[str]:
    """What a member is told afterwards of these turns of a team's task, short of the answer."""
    delegations = team.assigned
    needed = {
        need
        for delegation in delegations
        if delegation.turns[0].member == member
        for need in delegation.needs
    }
    answering = team.ending.of
    for turn in turns:
        delegation = turn.delegation
        assert delegation
        if turn.opened.review or not turn.outcome:
            continue
        yield from attributor.user_reply(turn)
        is_heard = (
            delegation.turns[-1].key == answering
            or delegation in needed
            or delegation.opened.sees_all
        )
        is_own_handoff = turn.member == member and turn.ending.to is not None
        if is_heard and turn.key != answering and not is_own_handoff:
            yield from attributor.ended_turn(turn)
