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
    store: Store, team: BoundTeam, order: RunRequest, level: Level
) -> AsyncGenerator[list[Event], None]:
    """Batches of events. The run does not wait for its reader, but ends if the reader leaves."""
    if level not in LEVELS:
        raise InvalidInput(f"events={level!r} is not valid. {suggest(str(level), LEVELS)}")
    speaker = EventStream(level)
    running = asyncio.create_task(run(store, team, order, speaker))
    running.add_done_callback(lambda _: speaker.wake())
    try:
        while not running.done():
            if batch := await speaker.take():
                yield batch
        speaker.wake()
        if batch := await speaker.take():
            yield batch
    except GeneratorExit:
        if speaker.attempt is None:
            running.cancel()
        elif speaker.attempt.journal.is_writer:
            speaker.attempt.end(**CALLER_LEFT)
            with contextlib.suppress(
                TeamGraphError
            ):  # so that a next run waits, and is not refused
                await speaker.attempt.journal.announce_cancel()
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
