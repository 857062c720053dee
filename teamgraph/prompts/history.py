"""Which earlier turns an agent is shown, and which of them were its own."""

from collections.abc import Iterator

from teamgraph.prompts.attribution import Attributor, is_remembered, newest_within
from teamgraph.prompts.messages import summary_at
from teamgraph.state.order import came_before, earlier_turns, turns_before
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.tree import ThreadState, Turn


def own_turns(team: Turn, member: str) -> list[Turn]:
    """The turns in which a member replied, of those that the team's mode gave out."""
    turns = (turn for delegation in team.assigned for turn in delegation.turns)
    return [turn for turn in turns if _has_replied(turn, member)]


def own_turns_before(turn: Turn) -> list[Turn]:
    """The agent's earlier turns on the task that its team is working on now."""
    assert turn.team and turn.delegation
    if turn.opened.review or turn.opened.aside:
        return []
    if turn.delegation.call or turn.delegation.opened.is_item:
        earlier = [other for other in turn.delegation.turns if _has_replied(other, turn.member)]
    else:
        earlier = own_turns(turn.team, turn.member)
    return [other for other in earlier if came_before(other.key, turn, turn.key)]


def _has_replied(turn: Turn, member: str) -> bool:
    return turn.member == member and bool(turn.replies) and not turn.opened.review


def own_turns_backward(thread: ThreadState, turn: Turn) -> Iterator[Turn]:
    """All the agent's earlier turns in its team's conversation, the latest first."""
    assert turn.team
    if turn.path not in thread.last_refs:
        return
    yield from reversed(own_turns_before(turn))
    for team in reversed(earlier_turns(thread, turn.team)):
        yield from reversed(remembered_turns(team, turn.member, thread.edits))


def remembered_turns(team: Turn, member: str, edits: int) -> list[Turn]:
    """A member's own turns, unless one of the first `edits` has replaced them."""
    edit = team.run.edit_as_of(edits)
    if is_remembered(team) and not (edit and edit.whole):
        return own_turns(team, member)
    return []


def thread_slice(
    thread: ThreadState, turn: Turn, ref: PromptRef, attributor: Attributor, size: int
) -> str:
    """The earlier turns of the thread that go with a piece of work, within `size` bytes."""
    assert turn.team
    if turn.item or (ref.slice_from is None and ref.holds_conversation):
        return ""
    outer: list[Turn] = []
    if ref.slice_from is not None:
        outer = earlier_turns(thread, turn.run.root)[ref.slice_from :]
    inner: list[Turn] = []
    if turn.team.team:
        inner = earlier_turns(thread, turn.team)
    asked = set()
    if ref.holds_conversation:
        runs = {team.run for team in outer}
        first = turns_before(inner, outer[0].run.number) if outer else len(inner)
        inner = [team for team in inner[first:] if team.run in runs]
        if ref.layout > 1:
            asked = {team.run for team in inner if own_turns(team, turn.member)}
    else:
        inner = inner[max(len(inner) - ref.turns, 0) :]
    exchanges = attributor.exchanges(outer, inner, inner_known=ref.holds_conversation, asked=asked)
    summary, _ = summary_at(thread, ref.slice, ref.window)
    lines = newest_within(exchanges, size - len(summary.encode()))
    if summary:
        lines.insert(0, summary)
    if not lines:
        return ""
    return "\n".join(["Earlier in this thread:", *lines])


def later_messages(
    team: Turn, member: str, turns: list[Turn], attributor: Attributor
) -> Iterator[str]:
    """What a member is later shown of these turns of a team's task, apart from the answer."""
    own = [work for work in team.assigned if work.turns[0].member == member]
    needed = {need for work in own for need in work.needs}
    answering = team.ending.of
    for turn in turns:
        delegation = turn.delegation
        assert delegation
        if turn.opened.review or not turn.outcome:
            continue
        yield from attributor.user_reply(turn)
        is_shown = (
            delegation.turns[-1].key == answering
            or delegation in needed
            or delegation.opened.sees_all
        )
        is_own_handoff = turn.member == member and turn.ending.to is not None
        if is_shown and turn.key != answering and not is_own_handoff:
            yield from attributor.ended_turn(turn)
        else:
            yield from attributor.heard(turn)
