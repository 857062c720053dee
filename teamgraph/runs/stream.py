"""A run as a stream of events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput, TeamGraphError, suggest
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs.ending import CALLER_LEFT
from teamgraph.runs.event_stream import EventStream
from teamgraph.runs.request import RunRequest
from teamgraph.runs.runner import run
from teamgraph.state.events import LEVELS, Event, Level


async def stream(
    store: Store, team: BoundTeam, request: RunRequest, level: Level
) -> AsyncGenerator[list[Event], None]:
    """Batches of events. The run does not wait for its reader, but ends if the reader leaves."""
    if level not in LEVELS:
        raise InvalidInput(f"events={level!r} is not valid. {suggest(str(level), LEVELS)}")
    events = EventStream(level)
    running = asyncio.create_task(run(store, team, request, events))
    running.add_done_callback(lambda _: events.wake())
    try:
        while not running.done():
            if batch := await events.take():
                yield batch
        events.wake()
        if batch := await events.take():
            yield batch
    except GeneratorExit:
        if events.runtime is None:
            running.cancel()
        elif events.runtime.journal.is_writer:
            events.runtime.end(CALLER_LEFT)
            # A next run then waits for this one, and is not refused.
            with contextlib.suppress(TeamGraphError):
                await events.runtime.journal.announce_cancel()
        await _end_of(running)
        raise
    except BaseException:
        running.cancel()
        await _end_of(running)
        raise
    running.result()


async def _end_of(running: asyncio.Task[object]) -> None:
    """Wait for a run that nobody reads any more. How it ended is in the journal."""
    await asyncio.gather(running, return_exceptions=True)


async def one_by_one(batches: AsyncGenerator[list[Event], None]) -> AsyncGenerator[Event, None]:
    async with contextlib.aclosing(batches):
        async for batch in batches:
            for event in batch:
                yield event
