"""The nodes of one team that run in one superstep, as they see each other in this process."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterable, Iterator

from teamgraph.state.tree import Delegation


class Flight:
    """The last node to land moves the team on, and its router sends the next flight."""

    def __init__(self, slots: Iterable[Delegation], *, is_over: bool = False) -> None:
        self.aloft = {slot: asyncio.Event() for slot in slots}
        self.is_over = is_over
        self.token = secrets.randbits(52)
        """Tells this flight's sends from those that a checkpoint brings back."""
        self._resting: dict[Delegation, asyncio.Event] = {}

    def land(self, slot: Delegation) -> None:
        self.aloft.pop(slot).set()
        self._stir()

    async def landing_of(self, slots: Iterable[Delegation]) -> None:
        for slot in slots:
            if landed := self.aloft.get(slot):
                await landed.wait()

    def _has_work(self) -> bool:
        """Whether some node waits neither for a person nor for another node."""
        awake = (slot for slot in self.aloft if slot not in self._resting)
        return any(self.aloft.keys().isdisjoint(slot.needs) for slot in awake)

    @contextlib.contextmanager
    def resting(self, slot: Delegation) -> Iterator[asyncio.Event]:
        """Wait for a person. The event is set when no other node has work left."""
        calm = self._resting[slot] = asyncio.Event()
        self._stir()
        try:
            yield calm
        finally:
            del self._resting[slot]

    def _stir(self) -> None:
        if self._resting and not self._has_work():
            for calm in self._resting.values():
                calm.set()
