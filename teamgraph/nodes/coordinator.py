"""A team's own turn: collect outcomes, ask the mode what comes next, and open those turns."""

from collections.abc import Sequence

from teamgraph.errors import InvalidInput
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.runtime import Runtime, Suspended, TurnError
from teamgraph.nodes.turns import abandon, open_turn, run_pre_hooks, run_schema, with_post_hooks
from teamgraph.prompts import templates
from teamgraph.spec.mentions import mentions
from teamgraph.spec.mode import Answer, Assign, Move, Work
from teamgraph.spec.names import find_name
from teamgraph.state.keys import Key
from teamgraph.state.order import earlier_turns
from teamgraph.state.records import RequirementOpened, RunEnded, TurnEnded, TurnOpened
from teamgraph.state.tree import Delegation, Outcome, Turn
from teamgraph.state.values import USER, to_text


async def coordinate(runtime: Runtime, team: Turn) -> None:
    """Move a team on as far as it can go without one of its members working."""
    if team.stop_reason:
        await _end_stopped(runtime, team, team.stop_reason)
        return
    if runtime.team(team).spec.hooks.pre and not team.delegations:
        await runtime.gates.check_stops(team)
        await run_pre_hooks(runtime, team)
    for delegation in list(team.open.values()):
        last = delegation.turns[-1]
        if last.outcome and last.key not in runtime.suspended:
            try:
                await _reopen(runtime, team, last)
            except Suspended:
                runtime.suspended.add(last.key)
    if team.open:
        return
    match move := _next_move(runtime, team):
        case Answer():
            await _review_or_answer(runtime, team, move.result)
        case Assign():
            _assign(runtime, team, [move])
        case _:
            _assign(runtime, team, move)


async def _end_stopped(runtime: Runtime, team: Turn, reason: str) -> None:
    words = team.last_words
    abandon(runtime, team, f"its team was stopped by {reason}")
    await _answer(runtime, team, words, TurnEnded(status="finished", error=f"Stopped by {reason}."))


async def _reopen(runtime: Runtime, team: Turn, last: Turn) -> None:
    """Go on with work that ended unfinished, with no lead to read it."""
    assert last.outcome and last.ended
    if last.ended.then == USER:
        opened = await _after_users_answer(runtime, team, last, last.outcome.content)
    else:
        said = last.outcome.error or last.outcome.content
        runtime.gates.stop_once(last, f"{last.member} reported {last.outcome.status}: {said}")
        opened = TurnOpened(member=last.member, task=templates.GO_ON)
    open_turn(runtime, team, last.next_turn_key, opened)


async def _after_users_answer(
    runtime: Runtime, team: Turn, last: Turn, question: str
) -> TurnOpened:
    await runtime.gates.check_stops(team)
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
    outcomes = [delegation.outcome for delegation in assigned if delegation.outcome]
    for delegation in assigned:
        outcome = delegation.outcome
        if outcome and outcome.status != "finished" and not delegation.opened.lead_reads:
            return Answer(outcome)  # no lead of this team reads it, so it is the team's own
    if assigned and _passed_review(assigned[-1]):
        reviewed = assigned[-1].needs[0].outcome
        assert reviewed
        return Answer(reviewed)
    if supposed:
        outcomes.append(supposed)
    if addressed := _addressed_member(team, bound):
        return Answer(outcomes[-1]) if outcomes else Assign(addressed, sees_all=mode.models_choose)
    last_speaker = None if outcomes else _last_speaker(runtime, team)
    task = _task_of(runtime, team)
    work = Work(task, bound.members, bound.lead, bound.spec.handoffs, outcomes, last_speaker)
    try:
        return mode.next(work)
    except Exception as error:
        raise TurnError(f"The mode {mode.name} raised {error!r}") from error


def _task_of(runtime: Runtime, team: Turn) -> str:
    """A team's task, or if that is the user's and has been edited, the edit."""
    edit = team.run.edit_as_of(runtime.thread.edits)
    is_the_users = team.task == team.run.root.task
    return edit.task if edit and edit.task and is_the_users else team.task


def _addressed_member(team: Turn, bound: BoundTeam) -> str | None:
    """The member that the user's message names at its start, to go past the mode."""
    mode = bound.spec.mode
    if team.team or not mode.mentions or mode.reads_mentions:
        return None
    return next(iter(mentions(team.task, bound.members, at_start=True)), None)


def _last_speaker(runtime: Runtime, team: Turn) -> str | None:
    """The member that spoke last in the team's earlier turns, if it is still a member."""
    for earlier in reversed(earlier_turns(runtime.thread, team)):
        for turn in earlier.member_turns_backward():
            if turn.replies or turn.outcome:
                return turn.member if turn.member in runtime.team(team).members else None
    return None


def _passed_review(delegation: Delegation) -> bool:
    return delegation.outcome is not None and delegation.turns[-1].opened.review


def would_answer(runtime: Runtime, turn: Turn, text: str) -> bool:
    """Whether this text from an agent would be the answer of the whole run."""
    team, delegation = turn.team, turn.delegation
    assert team and delegation
    if delegation.call or turn.opened.review or not team.may_answer or len(team.open) > 1:
        return False
    outcome = Outcome(turn.member, "finished", text, key=turn.key)
    move = _next_move(runtime, team, outcome)
    return isinstance(move, Answer) and move.result == outcome


def _assign(runtime: Runtime, team: Turn, batch: Sequence[Assign], *, review: bool = False) -> None:
    if not batch:
        raise TurnError("The mode gave no assignment and no answer.")
    number = len(team.delegations) + 1
    keys = [team.key.delegation(number, place).turn(0) for place in range(len(batch))]
    chosen = [key for key, assign in zip(keys, batch, strict=True) if assign.chosen]
    if chosen:
        runtime.gates.admit_handoffs(team, chosen)
    assigned = team.assigned
    previous = assigned[-1].turns[-1].member if assigned else None
    for key, assign in zip(keys, batch, strict=True):
        # Results always come back to the lead: that is no handoff.
        is_handoff = assign.member not in (runtime.team(team).lead, previous)
        opened = TurnOpened(
            member=assign.member,
            task=assign.task,
            sender=assign.sender or (previous if is_handoff else None),
            chosen=assign.chosen,
            needs=[Key(result.key).parent for result in assign.results],
            sees_all=assign.sees_all,
            lead_reads=assign.lead_reads,
            may_answer=assign.may_answer and len(batch) == 1,
            review=review,
        )
        open_turn(runtime, team, key, opened)


async def _review_or_answer(runtime: Runtime, team: Turn, result: Outcome | str) -> None:
    if isinstance(result, str):
        await _answer(runtime, team, result, TurnEnded(status="finished"))
        return
    bound = runtime.team(team)
    is_reviewed = bound.spec.mode.review and not _addressed_member(team, bound)
    is_due = result.status == "finished" and not _passed_review(team.assigned[-1])
    if is_reviewed and is_due and bound.lead:
        check = Assign(bound.lead, templates.REVIEW, results=[result])
        _assign(runtime, team, [check], review=True)
        return
    source = runtime.thread.turns[Key(result.key)]
    assert source.ended
    ended = TurnEnded(status=result.status, error=result.error, schema=source.ended.schema)
    ended.of, ended.speaker = source.key, result.member
    await _answer(runtime, team, result.content, ended)


async def _answer(runtime: Runtime, team: Turn, content: str, ended: TurnEnded) -> None:
    if ended.status != "finished" and not team.goes_to_a_lead:
        raise TurnError(f"The answer is {ended.status}: {ended.error or content}")
    schema = None if team.team else run_schema(team.run)
    if schema:
        try:
            schema.parse(content)
        except InvalidInput as error:
            raise TurnError(f"The answer does not fit the output schema: {error}") from error
        ended.schema = schema.definition
    runtime.gates.end_turn(team, await with_post_hooks(runtime, team, content, ended))
