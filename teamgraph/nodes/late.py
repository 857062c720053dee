"""The result of a sync tool that outlived the cancel of its run."""

import asyncio
import contextlib

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import TeamGraphError
from teamgraph.state.values import Json

_PATIENCE = 10.0
_LOOK_EVERY = 0.05


async def record_late(runner: Journal, key: str, output: Json) -> None:
    """Keep the result, unless the thread has gone on without it or the runner was replaced."""
    journal = Journal(runner.store, runner.thread.id)
    with contextlib.suppress(TeamGraphError, TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            while runner.is_writer or not await _tried(journal, runner, key, output):
                await asyncio.sleep(_LOOK_EVERY)


async def _tried(journal: Journal, runner: Journal, key: str, output: Json) -> bool:
    async with journal.locked():
        if journal.row.is_leased:
            return False
        thread = journal.thread
        call = thread.calls.get(key) if journal.row.number == runner.row.number else None
        effect = call.effect if call and call.result is None else None
        if effect and effect.is_open and effect.turn.run is thread.run and not effect.turn.outcome:
            journal.add("finished", key, output | {"late": True})
        return True
