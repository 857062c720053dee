"""A team's own turn: collect outcomes, ask the mode what comes next, and dispatch it."""

from collections.abc import Sequence

from teamgraph.errors import InvalidInput
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.runtime import Runtime, StepFailed, Suspended
from teamgraph.nodes.turns import abandon, begin, finish, next_hop, open_turn, run_schema
from teamgraph.prompts import templates
from teamgraph.spec.mode import Answer, Assign, Move, Work, mentions
from teamgraph.spec.names import find_name
from teamgraph.state.keys import parent
from teamgraph.state.records import Terms
from teamgraph.state.tree import Delegation, Outcome, Turn
from teamgraph.state.values import USER, Json, to_text


async def direct(attempt: Runtime, team: Turn) -> None:
    """Move a team on as far as it can go without one of its members working."""
    seat = attempt.team_seat(team)
    if team.stop_reason:
        words = team.last_words
        abandon(attempt, team, f"its team was stopped by {team.stop_reason}")
        await _answer(attempt, team, words, error=f"Stopped by {team.stop_reason}.")
        return
    if seat.spec.hooks.pre and not team.slots:
        await attempt.check_stops(team)
        await begin(attempt, team, seat)
    for slot in list(team.open.values()):
        if (last := slot.turns[-1]).outcome and last.key not in attempt.held:
            try:
                await _reopen(attempt, team, last)
            except Suspended:
                attempt.held.add(last.key)
    if team.open:
        return
    slots = team.assignments
    move = _next_move(attempt, team, seat, slots)
    if isinstance(move, Answer):
        await _review_or_answer(attempt, team, seat, slots, move.result)
    else:
        _dispatch(attempt, team, slots, [move] if isinstance(move, Assign) else move)


async def _reopen(attempt: Runtime, team: Turn, last: Turn) -> None:
    """Go on with an assignment that came to rest with no lead to read it."""
    assert last.outcome
    member, outcome = last.member, last.outcome
    if last.ending["then"] != USER:
        said = outcome.error or outcome.content
        attempt.stop_once(last, f"{member} reported {outcome.status}: {said}")
        open_turn(attempt, team, next_hop(last), member, task=templates.GO_ON)
        return
    await attempt.check_stops(team)
    decision = attempt.decision(last, last.key, "input", outcome.content)
    if decision.action == "reject":
        attempt.end("stopped", f"The user did not answer {member}. {decision.value or ''}".strip())
        raise Suspended
    seat = attempt.team_seat(team)
    hooks = [hook for outer in seat.chain for hook in outer.hooks.pre]
    text = await through_hooks(attempt, last, "heard", hooks, to_text(decision.value))
    named = mentions(text, seat.parts, at_start=True) if seat.spec.mode.mentions else []
    to = find_name(decision.get("to"), seat.parts) or next(iter(named), member)
    open_turn(attempt, team, next_hop(last), to, task=text, sender=USER)


def _next_move(
    attempt: Runtime, team: Turn, seat: BoundTeam, slots: Sequence[Delegation], *more: Outcome
) -> Move:
    mode = seat.spec.mode
    outcomes = [slot.outcome for slot in slots if slot.outcome]
    for slot in slots:  # no lead of this team reads it, so it is the team's own outcome
        if slot.outcome and slot.outcome.status != "finished" and not slot.terms.get("lead_reads"):
            return Answer(slot.outcome)
    if slots and _passed_review(slots[-1]):
        return Answer(outcomes[-2])
    outcomes += more
    if addressed := _addressed(team, seat):
        return Answer(outcomes[-1]) if outcomes else Assign(addressed, sees_all=mode.models_choose)
    earlier = attempt.thread.before(team) if not outcomes else []
    speaker = next(filter(None, map(_last_speaker, reversed(earlier))), None)
    speaker = speaker if speaker in seat.members else None
    work = Work(team.task, seat.members, seat.lead, seat.spec.handoffs, outcomes, speaker)
    try:
        return mode.next(work)
    except Exception as error:
        raise StepFailed(f"The mode {mode.name} raised {error!r}") from error


def _addressed(team: Turn, seat: BoundTeam) -> str | None:
    mode = seat.spec.mode
    if team.team or not mode.mentions or mode.reads_mentions:
        return None
    return next(iter(mentions(team.task, seat.members, at_start=True)), None)


def _last_speaker(team: Turn) -> str | None:
    turns = (turn for slot in reversed(team.slots) for turn in reversed(slot.turns))
    return next((turn.member for turn in turns if turn.replies or turn.outcome), None)


def _passed_review(slot: Delegation) -> bool:
    return slot.outcome is not None and bool(slot.turns[-1].terms.get("review"))


def would_answer(attempt: Runtime, turn: Turn, text: str) -> bool:
    """Whether this text from an agent would be the answer of the whole run."""
    team, slot = turn.team, turn.slot
    assert team and slot
    if slot.call or turn.terms.get("review") or not team.may_answer or len(team.open) > 1:
        return False
    outcome = Outcome(turn.member, "finished", text, key=turn.key)
    slots = team.assignments
    move = _next_move(attempt, team, attempt.team_seat(team), slots, outcome)
    return isinstance(move, Answer) and move.result == outcome


def _dispatch(
    attempt: Runtime,
    team: Turn,
    slots: Sequence[Delegation],
    batch: Sequence[Assign],
    *,
    review: bool = False,
) -> None:
    if not batch:
        raise StepFailed("The mode gave no assignment and no answer.")
    seat = attempt.team_seat(team)
    keys = [f"{team.key}/{len(team.slots) + 1}.{place}/0" for place in range(len(batch))]
    if chosen := [key for key, assign in zip(keys, batch, strict=True) if assign.chosen]:
        attempt.admit_handoffs(team, chosen)
    previous = slots[-1].turns[-1].member if slots else None
    for key, assign in zip(keys, batch, strict=True):
        # Results always come back to the lead: that is no handoff, and needs no edge.
        sender = assign.sender or (None if assign.member in (seat.lead, previous) else previous)
        terms = Terms(
            task=assign.task,
            sender=sender or "",
            chosen=assign.chosen,
            needs=[parent(result.key) for result in assign.results],
            sees_all=assign.sees_all,
            lead_reads=assign.lead_reads,
            may_answer=assign.may_answer and len(batch) == 1,
            review=review,
        )
        open_turn(attempt, team, key, assign.member, **terms)


async def _review_or_answer(
    attempt: Runtime,
    team: Turn,
    seat: BoundTeam,
    slots: Sequence[Delegation],
    result: Outcome | str,
) -> None:
    if isinstance(result, str):
        await _answer(attempt, team, result)
        return
    wanted = seat.spec.mode.review and result.status == "finished" and not _addressed(team, seat)
    if wanted and seat.lead and not _passed_review(slots[-1]):
        _dispatch(
            attempt,
            team,
            slots,
            [Assign(seat.lead, templates.REVIEW, results=[result])],
            review=True,
        )
        return
    schema = attempt.thread.turns[result.key].ending.get("schema")
    ending: Json = {"status": result.status, "error": result.error, "schema": schema}
    await _answer(attempt, team, result.content, of=result.key, speaker=result.member, **ending)


async def _answer(attempt: Runtime, team: Turn, content: str, **ending: object) -> None:
    more: Json = {"status": "finished", **ending}
    if more["status"] != "finished" and not team.is_read:
        raise StepFailed(f"The answer is {more['status']}: {more['error'] or content}")
    if team.team is None and (schema := run_schema(team)):
        try:
            schema.parse(content)
        except InvalidInput as error:
            raise StepFailed(f"The answer does not fit the output schema: {error}") from error
        more["schema"] = schema.definition
    attempt.journal.add("outcome", team.key, await finish(attempt, team, content, **more))
