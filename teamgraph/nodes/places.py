"""The places that `Limits.parallel` allows."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future


class Places:
    """A semaphore for any event loop, since a team that a tool runs may be on another."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.RLock()

    def try_take(self) -> bool:
        with self._lock:
            if not self._free:
                return False
            self._free -= 1
            return True

    async def take(self) -> None:
        turn: Future[None] = Future()
        with self._lock:
            if self.try_take():
                return
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():  # it had just been given the place
                self.give_back()
            raise

    def give_back(self) -> None:
        with self._lock:
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1


def give_back_all(taken: list[Places]) -> None:
    for places in taken:
        places.give_back()
