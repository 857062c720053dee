"""Which turns go on next, and how a turn waits for its siblings or for a person."""

import asyncio
import contextlib
from collections.abc import Awaitable, Mapping

from teamgraph.errors import Blocked, ModelError, StoreError
from teamgraph.graphs.invocation import Invocation
from teamgraph.graphs.shape import Shape
from teamgraph.graphs.state import Next, NodeMove, Status
from teamgraph.graphs.superstep import Superstep
from teamgraph.nodes import fan_out
from teamgraph.nodes.bound import Job
from teamgraph.nodes.coordinator import coordinate
from teamgraph.nodes.runtime import Runtime, SentBack, Suspended, TurnError
from teamgraph.nodes.task_board import USABLE
from teamgraph.nodes.turns import skip
from teamgraph.state.keys import Key
from teamgraph.state.records import RunEnded
from teamgraph.state.tree import Turn

_LOOK_EVERY = 0.1


async def perform(runtime: Runtime, turn: Turn, work: Awaitable[None]) -> None:
    """Await some work, and turn whatever keeps it from finishing into the state of its turn."""
    try:
        try:
            try:
                await work
            except SentBack as told:
                told.raise_if_last()
        except (ModelError, TurnError) as error:
            runtime.gates.fail(turn, error)
        return
    except Blocked as blocked:
        runtime.end(RunEnded(status="stopped", reason=str(blocked), content=""))
    except StoreError as error:  # calls in progress finish, in case their results can yet be kept
        runtime.end(RunEnded(status="failed", reason=str(error)), error)
    except Suspended:
        pass
    runtime.suspended.add(turn.key)


def look_again(runtime: Runtime) -> None:
    """Let every suspended turn see whether what it waits for has come."""
    runtime.suspended.clear()
    runtime.failed_items.clear()
    runtime.decisions_seen = runtime.thread.decision_count
    for asked in runtime.run.asked.values():
        if asked.requirement.kind == "limit" and asked.decision:  # an extension would be gone
            runtime.end(RunEnded(status="stopped", reason=asked.requirement.message))


def no_moves(status: Status, after: list[str]) -> Next:
    return Next(status=status, moves=[], after=after, superstep=0, resumed=False)


async def next_moves(
    invocation: Invocation, runtime: Runtime, shape: Shape, team: Turn, ran: Mapping[Key, str]
) -> Next:
    """Coordinate a team while none of its members is at work. `ran` has the last nodes."""
    if team.outcome is None:
        await perform(runtime, team, coordinate(runtime, team))
    after = list(dict.fromkeys(ran.values()))
    ready = _ready_turns(runtime, team)
    if not ready:
        if runtime.failed_items and team.team is None and not runtime.run.undecided:
            fan_out.end_for_failed_items(runtime)
        return no_moves("done" if team.team else await invocation.come_to_rest(), after)
    superstep = Superstep(ready)
    invocation.supersteps[superstep.id], invocation.is_fresh = superstep, False
    moves = []
    for delegation, (turn, job) in ready.items():
        move = NodeMove(
            turn=str(turn.key),
            to=shape.nodes[turn.member, job],
            source=ran.get(delegation),
            sender=shape.entries.get(turn.opened.sender or "", turn.opened.sender),
        )
        moves.append(move)
    resumed = any(_follows_a_wait(turn) for turn, _ in ready.values())
    return Next(status="working", moves=moves, after=after, superstep=superstep.id, resumed=resumed)


def _follows_a_wait(turn: Turn) -> bool:
    """Whether it goes on with work that had ended with a question, or with a stop."""
    return not (turn.opens_delegation or turn.opened.chosen or turn.started_at)


def _ready_turns(runtime: Runtime, team: Turn) -> dict[Key, tuple[Turn, Job]]:
    """The turns of a team that can go on now, by delegation, with dependencies first."""
    if runtime.ending or team.outcome or any(outer.stop_reason for outer in team.upward()):
        return {}
    ready: dict[Key, tuple[Turn, Job]] = {}
    is_fan_out = bool(team.open) and team.delegations[-1].opened.is_item
    most = fan_out.items_at_once(runtime, team) if is_fan_out else None
    for delegation in team.open.values():
        if len(ready) == most:
            break
        turn = delegation.turns[-1]
        if turn.outcome or turn.key in runtime.suspended:
            continue
        if not all(need.outcome or need.key in ready for need in delegation.needs):
            continue
        job = runtime.member(turn).next_job(turn)
        if job:
            ready[delegation.key] = turn, job
    return ready


def own_job(runtime: Runtime, turn: Turn) -> Job | None:
    """Which of a member's own nodes has something to do."""
    if turn.outcome or turn.key in runtime.suspended:
        return None
    return runtime.member(turn).next_own_job(turn)


async def needs_are_met(runtime: Runtime, turn: Turn, superstep: Superstep) -> bool:
    """Wait for the tasks of this superstep that a turn needs. Skip it if one came to nothing."""
    assert turn.delegation
    await superstep.wait_for_needs(turn.delegation)
    for need in turn.delegation.needs:
        if need.outcome is None:
            return False  # it was paused or handed on, so this turn goes in a later superstep
    for need in turn.delegation.needs:
        label = need.opened.label
        if label and need.outcome and need.outcome.status not in USABLE:
            skip(runtime, turn, f"It depends on {label!r}, which ended as {need.outcome.status}.")
            return False
    return True


async def decided_meanwhile(runtime: Runtime, turn: Turn, superstep: Superstep, seen: int) -> bool:
    """Wait for a decision while other members are still running, so that it is acted on at once."""
    assert turn.delegation
    if turn.key not in runtime.suspended or not runtime.run.asked:
        return False
    with superstep.waiting_for_person(turn.delegation.key) as idle:
        async with superstep.polling:
            while runtime.thread.decision_count == seen:
                if runtime.ending or idle.is_set() or len(superstep.unfinished) == 1:
                    return False
                await perform(runtime, turn, runtime.journal.exchange())
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(idle.wait(), _LOOK_EVERY)
    runtime.suspended -= {inner.key for inner in turn.downward()}
    return True
