"""A run's result and messages, read from the thread's tree."""

from collections import deque
from collections.abc import Iterator
from typing import cast

from teamgraph.state.outputs import Parse, item_of, output_of
from teamgraph.state.results import MemberResponse, RunResult, RunStatus
from teamgraph.state.stored_files import OpenFile, files_made
from teamgraph.state.tree import Message, Run, Turn, UserMessage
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
    messages = [_message(*kept) for kept in run.opened.kept]
    messages.append(_message("user", root.task))
    steering = deque(run.messages)
    for turn in root.downward():
        while steering and turn.team and steering[0].at < (turn.started_at or 0):
            messages += _exchange(steering.popleft())
        if turn.opened.sender == USER and not turn.opens_delegation:
            messages.append(_message("user", turn.task))
        while steering and steering[0].reader is turn:
            messages += _exchange(steering.popleft())
        if turn.outcome and turn.outcome.content and _was_said_aloud(turn):
            messages.append(_message("assistant", turn.outcome.content, turn.member))
    for message in steering:
        messages += _exchange(message)
    if root.outcome and root.ended:
        speaker = root.ended.speaker or root.member
        messages.append(_message("assistant", root.outcome.content, speaker))
    return messages


def _message(role: str, content: str, name: str | None = None) -> Message:
    message = Message(role=role, content=content)
    if name:
        message["name"] = name
    return message


def _exchange(message: UserMessage) -> Iterator[Message]:
    """An answer that was given to several messages at once follows the last of them."""
    yield _message("user", message.text)
    aside = message.aside
    if aside and message.answer is not None and aside.heard[-1].message is message:
        yield _message("assistant", message.answer, aside.member)


def _was_said_aloud(turn: Turn) -> bool:
    """Whether the user heard a member's result, other than as the run's answer."""
    root, ended = turn.run.root, turn.ended
    if turn.delegation is None or ended is None or ended.hidden or turn.opened.review:
        return False
    if root.ended and root.ended.of == turn.key:
        return False
    is_overheard = turn.team is root and turn.delegation.opened.sees_all
    return is_overheard or ended.then == USER
