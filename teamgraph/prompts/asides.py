"""What an agent is told when the user writes out of turn. Each is stored as a turn's task."""

from collections.abc import Iterator

from teamgraph.prompts.attribution import Attributor, newest_within
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import Turn
from teamgraph.state.values import clip, to_json

WROTE_BEFORE_ANSWER = (
    "The user wrote again before your answer reached them, so they have not seen it. Give one "
    "answer that covers their new message too. Do not repeat what is already done."
)
WROTE_BEFORE_QUESTION = (
    "The user wrote again before your question reached them. Go on if their message answers it, "
    "and otherwise ask it again."
)
_LINE_BYTES = 2000
_PART_BYTES = 12_000
_WAITS = "Work on the request has paused. This waits for a person, and has not happened:"
_ANSWER = (
    "Meanwhile the user has written. Answer them now, from what you know. You cannot use tools or "
    "decide what waits. The work goes on once that is decided, and you keep their message."
)


def situation(team: Turn, member: str) -> str:
    waiting = [_waiting(requirement) for requirement in team.run.requirements]
    parts = ["\n".join([_WAITS, *_within_size(waiting)]), _ANSWER]
    done = list(_done(team, member))
    if done:
        parts.insert(0, "\n".join(["Done so far:", *_within_size(done)]))
    return "\n\n".join(parts)


def _within_size(lines: list[str]) -> list[str]:
    return newest_within([clip(line, _LINE_BYTES) for line in lines], _PART_BYTES)


def _waiting(requirement: Requirement) -> str:
    line = f"- {requirement.kind}: {requirement.message}"
    return f"{line} {to_json(requirement.arguments)}" if requirement.tool else line


def _done(team: Turn, member: str) -> Iterator[str]:
    """The member's own calls and what the user told it, and the results of the others."""
    attributor = Attributor()
    for delegation in team.delegations:
        for turn in delegation.turns:
            yield from attributor.user_reply(turn)
            yield from attributor.heard(turn)
            if turn.member == member:
                yield from attributor.finished_calls(turn)
            if turn.outcome and not (turn.ending.hidden or turn.opened.review):
                yield attributor.result(turn)
