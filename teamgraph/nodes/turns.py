"""How turns begin and end. An assignment goes in and an outcome comes out, for agent or team."""

import logging
from typing import Any, Unpack

from teamgraph.errors import InvalidInput, RateLimited
from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.runtime import Runtime, StepFailed, Suspended
from teamgraph.spec.output import OutputSchema
from teamgraph.state.records import Terms
from teamgraph.state.tree import Turn
from teamgraph.state.values import USER, Json

_log = logging.getLogger("teamgraph")


def open_turn(
    attempt: Runtime, team: Turn, key: str, member: str, /, **given: Unpack[Terms]
) -> None:
    """Record an assignment. The map is checked here, whoever asks, so no mode can leave it."""
    seat = attempt.team_seat(team)
    sender = given.get("sender")
    if member not in seat.parts:
        raise StepFailed(f"The mode assigned work to {member!r}, who is not in {team.member!r}.")
    may_go = sender in (None, "", USER, member) or member in seat.spec.handoffs.get(str(sender), ())
    if not may_go:
        raise StepFailed(f"The handoff map has no edge from {sender!r} to {member!r}.")
    terms = given | {
        "lead": member == seat.lead,
        "is_team": isinstance(seat.parts[member], BoundTeam),
    }
    attempt.journal.add("turn", key, {"member": member} | {k: v for k, v in terms.items() if v})


def next_hop(turn: Turn) -> str:
    assert turn.slot
    return f"{turn.slot.key}/{len(turn.slot.turns)}"


def next_reply_key(turn: Turn) -> str:
    return f"{turn.key}/{len(turn.replies) + 1}"


async def begin(attempt: Runtime, turn: Turn, seat: BoundAgent | BoundTeam) -> None:
    if seat.spec.hooks.pre and not (turn.replies or turn.slots or turn.terms.get("review")):
        hooks = seat.spec.hooks.pre
        before = () if turn.team else turn.run.terms.get("before", ())
        for message, text in enumerate(text for exchange in before for text in exchange):
            await through_hooks(attempt, turn, "earlier", hooks, text, message=message)
        await through_hooks(attempt, turn, "pre", hooks, turn.task)


async def finish(
    attempt: Runtime,
    turn: Turn,
    content: str,
    *,
    status: str = "finished",
    to: str | None = None,
    schema: Json | None = None,
    **more: Any,
) -> Json:
    """Pass a result through its post-hooks, and return the `outcome` record for it."""
    seat = attempt.team_seat(turn) if turn.is_team else attempt.seat(turn)
    teams = attempt.team_seat(turn.team).chain if turn.team else ()
    outcome = {"status": status, "to": to, "schema": schema, **more}
    if to:
        outcome["then"] = USER if to == USER else "handoff"
    elif status != "finished" and not turn.is_read:
        outcome["then"] = USER if status == "needs_user" else "stop"
    elif turn.may_answer:
        outcome["hidden"] = any(team.hooks.post for team in teams)
    hooks = [*seat.spec.hooks.post]
    if outcome.get("then") in (USER, "stop"):  # these words go straight to the user
        hooks += (hook for team in reversed(teams) for hook in team.hooks.post)
    if hooks and status != "failed" and not turn.terms.get("review"):
        outcome["hooked"] = bool(to)  # so what it said beside its handoff is not passed on
        passed = await through_hooks(attempt, turn, "post", hooks, content)
        if schema and passed != content:
            try:
                OutputSchema.recall(schema).parse(passed)
            except InvalidInput as error:
                raise StepFailed(f"A post-hook broke the output schema: {error}") from error
        content = passed
    attempt.admit_ending(turn)
    outcome = {name: value for name, value in outcome.items() if value}
    return (
        outcome if content == _stored_text(attempt, turn, more) else outcome | {"content": content}
    )


def _stored_text(attempt: Runtime, turn: Turn, more: Json) -> str | None:
    """The text that the journal already holds for this turn, and need not hold twice."""
    if source := more.get("of"):
        outcome = attempt.thread.turns[source].outcome
        return outcome.content if outcome else None
    return turn.replies[-1].text if turn.replies else None


def fail(attempt: Runtime, turn: Turn, error: Exception) -> None:
    """A failure is an outcome if a lead will read it. Otherwise the run fails, to be retried."""
    if attempt.goes_past_failure(turn):
        return
    can_be_put_back = isinstance(error, RateLimited) and attempt.journal.row.tries is not None
    if can_be_put_back or not turn.is_read:
        cause = error.__cause__ if isinstance(error, StepFailed) else error
        attempt.end("failed", f"{'/'.join(turn.path)} failed: {error}", cause)
        raise Suspended
    _log.warning("%s failed, and its lead is told: %r", "/".join(turn.path), str(error))
    abandon(attempt, turn, "its team failed")
    attempt.journal.add(
        "outcome", turn.key, {"status": "failed", "content": "", "error": str(error)}
    )


def skip(attempt: Runtime, turn: Turn, reason: str) -> None:
    attempt.journal.add("outcome", turn.key, {"status": "skipped", "content": "", "error": reason})


def abandon(attempt: Runtime, team: Turn, reason: str) -> None:
    """End all that is still open inside a team's turn."""
    for slot in list(team.open.values()):
        abandon(attempt, slot.turns[-1], reason)
        skip(attempt, slot.turns[-1], reason)


def run_schema(turn: Turn) -> OutputSchema | None:
    definition = turn.run.terms.get("schema")
    return OutputSchema.recall(definition) if definition else None


def schema_for(turn: Turn, seat: BoundAgent) -> OutputSchema | None:
    """The schema that an agent is told of: the run's, if it may give the answer, or its own."""
    if seat.reviewing:
        return None
    mending = turn.replies and turn.replies[-1].objection and not seat.spec.output
    if "schema" in turn.run.terms and (turn.may_answer or mending):
        return run_schema(turn)
    return seat.spec.output


def audience_of(turn: Turn, seat: BoundAgent) -> str | None:
    """`user` if the agent's text is streamed as the answer; `nobody` if hooks must see it first."""
    if seat.spec.hooks.post:
        return "nobody"
    if seat.reviewing or not turn.may_answer:
        return None
    if any(team.hooks.post for team in seat.team.chain):
        return "nobody"
    return None if any(team.mode.review for team in seat.team.chain) else "user"
