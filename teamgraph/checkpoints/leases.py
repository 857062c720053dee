"""Keeps this process's leases alive, and passes on cancels, off the runs' own event loops."""

import asyncio
import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from teamgraph.background import loop_named
from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.rows import AT_ONCE
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.errors import StoreError

LEASE_SECONDS = 15.0
_RENEW_EVERY = 4.0
_POLL_EVERY = 0.25


@dataclass(slots=True)
class _Lease:
    fence: int
    loop: asyncio.AbstractEventLoop
    on_cancel: Callable[[int], None]
    renewed_at: float


class LeaseKeeper:
    def __init__(self, db: Driver) -> None:
        self._db = db
        self._leases: dict[int, _Lease] = {}
        self._lock = threading.Lock()
        self._running_in: int | None = None  # a process id, since a fork inherits no threads

    @property
    def count(self) -> int:
        """How many threads this process is running."""
        return len(self._leases)

    def keep(self, number: int, fence: int, on_cancel: Callable[[int], None]) -> None:
        """Renew a thread's lease until `drop`. `on_cancel` is called on the caller's loop."""
        with self._lock:
            if self._running_in != os.getpid():
                self._leases, self._running_in = {}, os.getpid()
                loop = loop_named("teamgraph-leases")
                contextvars.Context().run(asyncio.run_coroutine_threadsafe, self._run(), loop)
            loop = asyncio.get_running_loop()
            self._leases[number] = _Lease(fence, loop, on_cancel, time.monotonic())

    def drop(self, number: int, fence: int) -> None:
        with self._lock:
            lease = self._leases.get(number)
            if lease and lease.fence == fence:
                del self._leases[number]

    def signal(self, number: int, cancel: int) -> None:
        """Pass on a cancel, if this process runs the thread."""
        lease = self._leases.get(number)
        if lease:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                lease.loop.call_soon_threadsafe(lease.on_cancel, cancel)

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_EVERY)
            with self._lock:
                leases = {
                    n: lease for n, lease in self._leases.items() if not lease.loop.is_closed()
                }
                self._leases = dict(leases)
                if not leases:
                    self._running_in = None
                    return
            # The runs meet the same error, and report it.
            with contextlib.suppress(StoreError), off_the_loop():
                await self._poll(leases)
                await self._renew(leases)

    async def _poll(self, leases: dict[int, _Lease]) -> None:
        numbers = ", ".join(map(str, leases))
        sql = f"select number, fence, cancel from threads where number in ({numbers})"
        found = {number: (fence, cancel) for number, fence, cancel in await self._db.rows(sql)}
        for number, lease in leases.items():
            fence, cancel = found.get(number, (None, 0))
            if fence != lease.fence:  # another runner has taken over, or the thread is gone
                cancel = AT_ONCE
            if cancel and self._leases.get(number) is lease:
                self.signal(number, cancel)

    async def _renew(self, leases: dict[int, _Lease]) -> None:
        now = time.monotonic()
        if all(now - lease.renewed_at < _RENEW_EVERY for lease in leases.values()):
            return
        sql = (
            f"update threads set lease_until = {self._db.now} + {LEASE_SECONDS}"
            " where number = ? and fence = ? and owner is not null"
        )
        await self._db.batch([(sql, (number, leases[number].fence)) for number in sorted(leases)])
        for lease in leases.values():
            lease.renewed_at = now
