"""Slow imports, made on a thread so that the event loop goes on."""

import asyncio
import importlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from teamgraph.background import in_thread

T = TypeVar("T")


class Lazy(Generic[T]):
    """A value that is made once, when it is first wanted."""

    def __init__(self, make: Callable[[], T]) -> None:
        self.value: T | None = None
        self._make = make
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)  # its thread does not survive a fork

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._making: Future[T] | None = None

    def start(self) -> Future[T]:
        with self._lock:
            if self._making is None or (self._making.done() and self._making.exception()):
                self._making = in_thread(self._keep)
            return self._making

    def _keep(self) -> T:
        self.value = self._make()
        return self.value

    async def get(self) -> T:
        if self.value is None:
            return await asyncio.wrap_future(self.start())
        return self.value


TRANSPORT = Lazy(lambda: importlib.import_module("teamgraph.models.transport"))
