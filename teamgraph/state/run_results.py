"""A run's result and messages, read from the thread's tree."""

from collections.abc import Callable
from typing import Any

from teamgraph.state.results import MemberResponse, RunResult
from teamgraph.state.tree import Message, Run, Turn
from teamgraph.state.values import USER, Json

Parse = Callable[[Json, str], Any]
"""From a stored output schema and a text to the validated object."""


def result_of(run: Run, thread_id: str, parse: Parse) -> RunResult:
    """The result of a run that has ended, other than by failing."""
    assert run.ending
    answer = run.root.outcome if run.status == "completed" else None
    return RunResult(
        status=run.ending["status"],
        content=answer.content if answer else run.ending.get("content", ""),
        stop_reason=run.ending.get("reason"),
        requirements=run.requirements,
        member_responses=_responses_inside(run.root, parse),
        messages=messages_of(run),
        usage=run.usage.copy(),
        duration=run.duration,
        state=run.state.current(),
        thread_id=thread_id,
        run_id=run.id,
        _output=_output_of(run.root, parse) if answer else None,
    )


def response_of(turn: Turn, parse: Parse) -> MemberResponse:
    outcome = turn.outcome
    assert outcome
    answer = turn.run.root.outcome
    if turn.ending.get("hidden") and not (answer and answer.content == outcome.content):
        # Post-hooks have not passed these words, or have changed them.
        return MemberResponse(turn.member, "", outcome.status, outcome.error, turn.usage.copy())
    return MemberResponse(
        member=turn.member,
        content=outcome.content,
        status=outcome.status,
        error=outcome.error,
        usage=turn.usage.copy(),
        output=_output_of(turn, parse),
        member_responses=_responses_inside(turn, parse),
    )


def _responses_inside(team: Turn, parse: Parse) -> list[MemberResponse]:
    turns = (turn for slot in team.slots for turn in slot.turns)
    return [response_of(t, parse) for t in turns if t.outcome and not t.terms.get("lead")]


def _output_of(turn: Turn, parse: Parse) -> Any:
    schema = turn.ending.get("schema")
    return parse(schema, turn.outcome.content) if schema and turn.outcome else None


def messages_of(run: Run) -> list[Message]:
    """The conversation as the user saw it: what they said, what was said aloud, and the answer."""
    root = run.root
    messages = [Message(role="user", content=root.task)]
    for turn in root.downward():
        if turn is root or turn.slot is None:
            continue
        if turn.terms.get("sender") == USER and turn is not turn.slot.turns[0]:
            messages.append(Message(role="user", content=turn.task))
        at_table = turn.team is root and turn.slot.terms.get("sees_all")
        aloud = (at_table or turn.ending.get("then") == USER) and not turn.ending.get("hidden")
        said = turn.outcome.content if turn.outcome and turn.key != root.ending.get("of") else ""
        if aloud and said and not turn.terms.get("review"):
            messages.append(Message(role="assistant", content=said, name=turn.member))
    if root.outcome:
        speaker = root.ending.get("speaker", root.member)
        messages.append(Message(role="assistant", content=root.outcome.content, name=speaker))
    return messages
