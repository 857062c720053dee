"""A team's own turn: collect outcomes, ask the mode what comes next, and open those turns."""

import contextlib
import dataclasses

from teamgraph.errors import InvalidInput
from teamgraph.nodes import fan_out
from teamgraph.nodes.batches import next_key, open_batch
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.runtime import Runtime, Suspended, TurnError
from teamgraph.nodes.team_answers import (
    addressed_member,
    end_with,
    passed_review,
    review_or_answer,
    send_back,
)
from teamgraph.nodes.turns import abandon, open_turn, run_pre_hooks
from teamgraph.prompts import templates
from teamgraph.prompts.asides import WROTE_BEFORE_ANSWER, WROTE_BEFORE_QUESTION
from teamgraph.prompts.assignments import input_for
from teamgraph.spec.mentions import mentions
from teamgraph.spec.mode import Answer, Assign, Move, Work
from teamgraph.spec.names import find_name
from teamgraph.spec.output import parse_output
from teamgraph.state.order import came_before, earlier_turns, last_speaker
from teamgraph.state.outputs import with_output
from teamgraph.state.records import RequirementOpened, RunEnded, TurnEnded, TurnOpened
from teamgraph.state.tree import Outcome, Turn
from teamgraph.state.values import USER, Json, to_text


async def coordinate(runtime: Runtime, team: Turn) -> None:
    """Move a team on as far as it can go without one of its members working."""
    if team.stop_reason:
        await _end_stopped(runtime, team, team.stop_reason)
        return
    if runtime.team(team).spec.hooks.pre and not team.delegations:
        await runtime.gates.check_stops(team)
        await run_pre_hooks(runtime, team)
    if team.run.withdrawn and team.team is None:
        send_back(runtime, team, team.run.withdrawn, WROTE_BEFORE_ANSWER)
    for last in _unfinished_endings(runtime, team):
        if last.key not in runtime.suspended:
            try:
                await _reopen(runtime, team, last)
            except Suspended:
                runtime.suspended.add(last.key)
    if team.open:
        return
    match move := _next_move(runtime, team):
        case Answer():
            await review_or_answer(runtime, team, move)
        case Assign():
            open_batch(runtime, team, [move])
        case _:
            open_batch(runtime, team, move)


def _unfinished_endings(runtime: Runtime, team: Turn) -> list[Turn]:
    """An item that would stop the run waits until the other items have done what they can."""
    latest = [delegation.turns[-1] for delegation in team.open.values()]
    ended = [turn for turn in latest if turn.outcome]
    if not (ended and team.delegations[-1].opened.is_item):
        return ended
    others_work = any(not (turn.outcome or turn.key in runtime.suspended) for turn in latest)
    return [turn for turn in ended if turn.ending.then == USER or not others_work]


async def _end_stopped(runtime: Runtime, team: Turn, reason: str) -> None:
    words = team.last_words
    abandon(runtime, team, f"its team was stopped by {reason}")
    await end_with(
        runtime, team, words, TurnEnded(status="finished", error=f"Stopped by {reason}.")
    )


async def _reopen(runtime: Runtime, team: Turn, last: Turn) -> None:
    """Go on with work that ended unfinished, with no lead to read it."""
    assert last.outcome and last.ended
    if last.ended.then == USER:
        opened = await _after_users_answer(runtime, team, last, last.outcome.content)
    else:
        said = last.outcome.error or last.outcome.content
        reason = f"{fan_out.named(last)} reported {last.outcome.status}: {said}"
        content = last.outcome.content
        if last.delegation and last.delegation.opened.is_item:
            latest = (delegation.turns[-1] for delegation in team.delegations)
            content = fan_out.labelled([turn for turn in latest if turn.outcome])
        runtime.gates.stop_once(last, reason, last.next_turn_key, content)
        opened = TurnOpened(member=last.member, task=templates.GO_ON)
    open_turn(runtime, team, last.next_turn_key, opened)


async def _after_users_answer(
    runtime: Runtime, team: Turn, last: Turn, question: str
) -> TurnOpened:
    await runtime.gates.check_stops(team)
    is_new = last.may_answer and (last.key, "input") not in team.run.asked
    if is_new and last.replies and await runtime.gates.user_wrote_before(last.next_turn_key):
        return TurnOpened(member=last.member, task=WROTE_BEFORE_QUESTION)
    asked = RequirementOpened(requirement_kind="input", path=last.path, message=question)
    decision = runtime.gates.decision(last, last.key, asked)
    if decision.action == "reject":
        reason = f"The user did not answer {last.member}. {decision.value or ''}".strip()
        runtime.end(RunEnded(status="stopped", reason=reason))
        raise Suspended
    bound = runtime.team(team)
    hooks = [hook for outer in bound.chain for hook in outer.hooks.pre]
    text = await through_hooks(runtime, last, "heard", hooks, to_text(decision.value))
    mentioned = mentions(text, bound.parts, at_start=True) if bound.spec.mode.mentions else []
    receiver = find_name(decision.to, bound.parts) or next(iter(mentioned), last.member)
    return TurnOpened(member=receiver, task=text, sender=USER)


def _next_move(runtime: Runtime, team: Turn, supposed: Outcome | None = None) -> Move:
    """What the team does next, or would do if it also had the `supposed` outcome."""
    bound, assigned = runtime.team(team), team.assigned
    mode = bound.spec.mode
    outcomes = [with_output(work.turns[-1], parse_output) for work in assigned if work.outcome]
    for delegation in assigned:
        outcome, opened = delegation.outcome, delegation.opened
        if outcome and outcome.status != "finished" and not (opened.lead_reads or opened.is_item):
            return Answer(outcome)  # no lead of this team reads it, so it is the team's own
    if assigned and passed_review(assigned[-1]):
        reviewed = assigned[-1].needs[0].outcome
        assert reviewed
        return Answer(reviewed)
    if supposed:
        outcomes.append(supposed)
    if assigned and assigned[-1].opened.redo:
        return Answer(outcomes[-1])
    if addressed := addressed_member(team, bound):
        return Answer(outcomes[-1]) if outcomes else Assign(addressed, sees_all=mode.models_choose)
    speaker = None if outcomes else _last_speaker(runtime, team)
    work = Work(
        task=team.task_as_of(runtime.thread.edits),
        members=bound.members,
        lead=bound.lead,
        handoffs=bound.spec.handoffs,
        outcomes=outcomes,
        last_speaker=speaker,
        input=input_for(team, runtime.thread.edits),
        state=_state_for(team, bound),
    )
    try:
        return mode.next(work)
    except Exception as error:
        raise TurnError(f"The mode {mode.name} raised {error!r}") from error


def _state_for(team: Turn, bound: BoundTeam) -> Json:
    """Without the writes of work that runs beside the team, so that no race decides its move."""
    state = team.run.state
    if not (state.writes and any(outer.mode.parallel for outer in bound.chain[:-1])):
        return state.current()
    key = next_key(team, 0)
    return state.after(write for write in state.writes if came_before(write.key, team, key))


def _last_speaker(runtime: Runtime, team: Turn) -> str | None:
    """The member that spoke last in the team's earlier turns, if it is still a member."""
    thread = runtime.thread
    member = last_speaker(thread, team.conversation, earlier_turns(thread, team))
    return member if member in runtime.team(team).members else None


def would_answer(runtime: Runtime, turn: Turn, text: str) -> bool:
    """Whether this text from an agent would be the answer of the whole run."""
    team, delegation = turn.team, turn.delegation
    assert team and delegation
    is_part_of_more = delegation.call or delegation.opened.is_item or len(team.open) > 1
    if is_part_of_more or turn.opened.review or not team.may_answer:
        return False
    outcome = Outcome(turn.member, "finished", text, key=turn.key)
    schema = runtime.agent(turn).spec.output
    if schema:
        with contextlib.suppress(InvalidInput):
            outcome = dataclasses.replace(outcome, output=schema.parse(text))
    move = _next_move(runtime, team, outcome)
    return isinstance(move, Answer) and move.result == outcome
