"""The nodes of one team that run in one superstep, as they see each other in this process."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterable, Iterator

from teamgraph.state.keys import Key
from teamgraph.state.tree import Delegation


class Superstep:
    """Delegations go by their keys. The last node to finish decides the team's next moves."""

    def __init__(self, delegations: Iterable[Key] = (), *, is_restored: bool = False) -> None:
        self.is_restored = is_restored
        """Whether its sends came from a checkpoint."""
        self.id = secrets.randbits(52)
        """Tells this superstep's sends from those that a checkpoint brings back."""
        self.unfinished = {key: asyncio.Event() for key in delegations}
        self.finished: dict[Key, str] = {}
        """The node that worked on each."""
        self.polling = asyncio.Lock()
        """However many nodes wait for a person, one at a time reads the store."""
        self._working: set[Key] = set()
        self._waiting: dict[Key, asyncio.Event] = {}

    def start(self, delegation: Key) -> None:
        self.unfinished.setdefault(delegation, asyncio.Event())
        self._working.add(delegation)

    def finish(self, delegation: Key, node: str) -> None:
        self.finished[delegation] = node
        self.unfinished.pop(delegation).set()
        self._stop_working(delegation)

    async def wait_for_needs(self, delegation: Delegation) -> None:
        for need in delegation.needs:
            done = self.unfinished.get(need.key)
            if done:
                self._stop_working(delegation.key)
                await done.wait()
                self._working.add(delegation.key)

    @contextlib.contextmanager
    def waiting_for_person(self, delegation: Key) -> Iterator[asyncio.Event]:
        """The event is set when no other node has work left."""
        idle = self._waiting[delegation] = asyncio.Event()
        self._stop_working(delegation)
        try:
            yield idle
        finally:
            del self._waiting[delegation]
            self._working.add(delegation)

    def _stop_working(self, delegation: Key) -> None:
        self._working.discard(delegation)
        if self._waiting:  # a node that waited for this one gets to start first
            asyncio.get_running_loop().call_soon(self._wake_if_idle)

    def _wake_if_idle(self) -> None:
        if not self._working:
            for idle in self._waiting.values():
                idle.set()
