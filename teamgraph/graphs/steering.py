"""What runs next. Nodes work and record; these routers only read the journal's fold."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Literal

from teamgraph.errors import Blocked, ModelError, StoreError
from teamgraph.graphs.flights import Flight
from teamgraph.nodes.board import USABLE
from teamgraph.nodes.directing import direct
from teamgraph.nodes.executor import waiting_calls
from teamgraph.nodes.runtime import Runtime, StepFailed, Suspended
from teamgraph.nodes.turns import fail, skip
from teamgraph.state.tree import Turn

Job = Literal["model", "tools", "whole"]
"""An agent's own two nodes, or the one node that holds a member's whole subgraph."""
_LOOK_EVERY = 0.1


async def perform(
    attempt: Runtime, turn: Turn, job: Callable[[Runtime, Turn], Awaitable[None]]
) -> None:
    """Do a job, and turn whatever keeps it from finishing into the state of its turn or run."""
    try:
        try:
            await job(attempt, turn)
        except (ModelError, StepFailed) as error:
            fail(attempt, turn, error)
    except Blocked as blocked:
        attempt.end("stopped", str(blocked), content="")
        attempt.held.add(turn.key)
    except StoreError as error:  # calls in flight finish, in case their results can yet be kept
        attempt.end("failed", str(error), error)
        attempt.held.add(turn.key)
    except Suspended:
        attempt.held.add(turn.key)


async def move_on(attempt: Runtime, team: Turn) -> None:
    """Direct a team while none of its members is at work, and open the way for its router."""
    if team.outcome is None:
        await perform(attempt, team, direct)
    attempt.flights[team.key] = Flight((), is_over=True)


def due(attempt: Runtime, turn: Turn) -> Job | None:
    """Which of an agent's nodes has something to do."""
    if turn.outcome or turn.key in attempt.held:
        return None
    seat = attempt.seat(turn)
    if seat.has_tools and waiting_calls(turn, seat):
        return "tools"
    calls = turn.replies[-1].calls if turn.replies else ()
    return None if any(call.slots and not call.is_complete for call in calls) else "model"


def take_off(attempt: Runtime, team: Turn) -> list[tuple[Turn, Job]]:
    """The turns of a team that can go on now, dependencies first."""
    if attempt.halt or team.outcome or any(outer.stop_reason for outer in team.upward()):
        return []
    boxed = attempt.team_seat(team).spec.mode.parallel
    ready: dict[str, tuple[Turn, Job]] = {}
    for slot in team.open.values():
        turn = slot.turns[-1]
        if turn.outcome or turn.key in attempt.held:
            continue
        if not all(need.outcome or need.key in ready for need in slot.needs):
            continue
        whole = turn.is_team or (boxed and not turn.terms.get("lead"))
        if job := "whole" if whole else due(attempt, turn):
            ready[slot.key] = turn, job
    attempt.flights[team.key] = Flight(team.open[key] for key in ready)
    return list(ready.values())


async def dependencies_met(attempt: Runtime, turn: Turn, flight: Flight) -> bool:
    """Wait for the tasks in this flight that a turn needs, and skip it if one came to nothing."""
    assert turn.slot
    await flight.landing_of(turn.slot.needs)
    if not all(need.outcome for need in turn.slot.needs):
        return False  # it was paused or handed on, so this turn goes in a later flight
    for need in turn.slot.needs:
        if "label" in need.terms and need.outcome and need.outcome.status not in USABLE:
            label, status = need.terms["label"], need.outcome.status
            skip(attempt, turn, f"It depends on {label!r}, which ended as {status}.")
            return False
    return True


async def decided_meanwhile(attempt: Runtime, turn: Turn, flight: Flight, decided: int) -> bool:
    """Keep a waiting turn aloft while its siblings work, so that a decision is acted on at once."""
    assert turn.slot
    if turn.key not in attempt.held or not attempt.run.asks:
        return False
    with flight.resting(turn.slot) as calm:
        while len(attempt.thread.decided) == decided:
            if attempt.halt or calm.is_set():
                return False
            await perform(attempt, turn, lambda *_: attempt.journal.exchange())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(calm.wait(), _LOOK_EVERY)
    attempt.held -= {inner.key for inner in turn.downward()}
    return True
