"""A run's result and messages, read from the thread's tree."""

from typing import cast

from teamgraph.state.outputs import Parse, item_of, output_of
from teamgraph.state.results import MemberResponse, RunResult, RunStatus
from teamgraph.state.stored_files import OpenFile, files_made
from teamgraph.state.tree import Message, Run, Turn
from teamgraph.state.values import USER, storable


def result_of(run: Run, thread_id: str, parse: Parse, open_file: OpenFile) -> RunResult:
    """The result of a run that has ended, other than by failing."""
    assert run.ended
    answer = run.root.outcome if run.status == "completed" else None
    return RunResult(
        status=cast(RunStatus, run.status),
        content=answer.content if answer else run.ended.content or "",
        stop_reason=run.ended.reason,
        requirements=run.requirements,
        member_responses=responses_inside(run.root, parse),
        messages=messages_of(run),
        usage=run.usage.copy(),
        duration=run.duration,
        state=run.state.current(),
        thread_id=thread_id,
        run_id=run.id,
        metadata=storable(run.metadata),
        _output=output_of(run.root, parse) if answer else None,
        files=[*map(open_file, files_made(run))],
    )


def response_of(turn: Turn, parse: Parse) -> MemberResponse:
    outcome = turn.outcome
    assert outcome
    if is_withheld(turn):
        return MemberResponse(turn.member, "", outcome.status, outcome.error, turn.usage.copy())
    return MemberResponse(
        member=turn.member,
        content=outcome.content,
        status=outcome.status,
        error=outcome.error,
        usage=turn.usage.copy(),
        output=output_of(turn, parse),
        member_responses=responses_inside(turn, parse),
        item=item_of(turn, parse),
    )


def is_withheld(turn: Turn) -> bool:
    """Whether post-hooks have yet to pass a turn's result as the answer, or have changed it."""
    if not (turn.outcome and turn.ended and turn.ended.hidden):
        return False
    answer = turn.run.root.outcome
    return answer is None or answer.content != turn.outcome.content


def responses_inside(team: Turn, parse: Parse) -> list[MemberResponse]:
    turns = (turn for delegation in team.delegations for turn in delegation.turns)
    return [response_of(turn, parse) for turn in turns if turn.outcome and not turn.opened.lead]


def messages_of(run: Run) -> list[Message]:
    """The conversation as the user saw it: what they said, what was said aloud, and the answer."""
    root = run.root
    messages = [Message(role="user", content=root.task)]
    for turn in root.downward():
        if turn.opened.sender == USER and not turn.opens_delegation:
            messages.append(Message(role="user", content=turn.task))
        if turn.outcome and turn.outcome.content and _was_said_aloud(turn):
            said = turn.outcome.content
            messages.append(Message(role="assistant", content=said, name=turn.member))
    if root.outcome and root.ended:
        speaker = root.ended.speaker or root.member
        messages.append(Message(role="assistant", content=root.outcome.content, name=speaker))
    return messages


def _was_said_aloud(turn: Turn) -> bool:
    """Whether the user heard a member's result, other than as the run's answer."""
    root, ended = turn.run.root, turn.ended
    if turn.delegation is None or ended is None or ended.hidden or turn.opened.review:
        return False
    if root.ended and root.ended.of == turn.key:
        return False
    is_overheard = turn.team is root and turn.delegation.opened.sees_all
    return is_overheard or ended.then == USER
