"""The LangGraph threads that this process is working on. LangGraph lets two runs share one."""

import asyncio
from collections.abc import Hashable

from teamgraph.errors import ThreadBusy

_TRIES, _LOOK_EVERY = 5, 0.02
_owners: dict[Hashable, object] = {}


async def take(key: Hashable, owner: object, thread_id: str) -> None:
    for _ in range(_TRIES):  # a stream that was just dropped is about to let go
        if _owners.setdefault(key, owner) is owner:
            return
        await asyncio.sleep(_LOOK_EVERY)
    raise ThreadBusy(f"The thread {thread_id!r} is busy with another run.", thread_id=thread_id)


def let_go(key: Hashable, owner: object) -> None:
    if _owners.get(key) is owner:
        del _owners[key]
