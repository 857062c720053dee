"""News between processes, over LISTEN and NOTIFY.

A process says on one common channel which threads it follows, and listens on a channel for each.
News of any other thread is never sent, so a run that nobody watches costs no round trip.
"""

import contextlib
import json
import os
import selectors
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg import sql

from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.feed import Feed, News
from teamgraph.checkpoints.postgres import PostgresDriver
from teamgraph.checkpoints.postgres_pool import SCHEMA, Connection, Pool, server_pid
from teamgraph.errors import StoreError
from teamgraph.state import events

_PAYLOAD = 7900
"""PostgreSQL takes less than 8,000 bytes in one notification."""
_BATCH_SECONDS = 0.025
_ANNOUNCE_EVERY = 3.0
_WANTED_SECONDS = 10.0
_IDLE_SECONDS = 30.0
_COMMON = 0
"""In place of a thread's number, the channel on which processes say what they follow."""
_LIVE: dict[str, Any] = {"content": events.Content, "discarded": events.Text}


class PostgresFeed(Feed):
    """One more connection, on a thread of its own, while anything is followed or streamed."""

    def __init__(self, db: Driver) -> None:
        assert isinstance(db, PostgresDriver)
        super().__init__()
        self._address = db.address
        self._wanted: dict[int, float] = {}
        """Until when another process follows a thread."""
        self._outbox: dict[int, list[News]] = defaultdict(list)
        self._newcomers: set[int] = set()
        self._used_at = 0.0
        self._running_in: int | None = None  # a process id, since a fork inherits no threads
        self._bell: socket.socket | None = None

    def publish(self, number: int, news: News) -> None:
        with self._lock:
            super().publish(number, news)
            if not isinstance(news, int):
                self.stay_tuned()
            if number in self._wanted:
                self._outbox[number].append(news)
                if len(self._outbox[number]) == 1:
                    self._ring()

    def _joined(self, number: int) -> None:
        self._newcomers.add(number)
        self.stay_tuned()
        self._ring()

    def stay_tuned(self) -> None:
        with self._lock:
            self._used_at = time.monotonic()
            if self._running_in != os.getpid():
                self._running_in, self._bell = os.getpid(), None
                threading.Thread(target=self._run, name="teamgraph-feed", daemon=True).start()

    def _ring(self) -> None:
        if self._bell:
            with contextlib.suppress(OSError):  # it is closed, or has been rung enough
                self._bell.send(b".")

    def _is_needed(self) -> bool:
        return bool(self._followers) or time.monotonic() - self._used_at < _IDLE_SECONDS

    def _run(self) -> None:
        while True:
            try:
                with contextlib.closing(Pool(self._address).take()) as connection:
                    if not self._address.can_listen(connection):
                        return  # and is not started again: followers read the journal
                    self._converse(_Line(connection))
            except (psycopg.Error, StoreError):
                time.sleep(0.5)  # meanwhile, followers read the journal
            with self._lock:
                self._wanted.clear()
                self._outbox.clear()
                if not self._is_needed():
                    self._running_in = None
                    return

    def _converse(self, line: "_Line") -> None:
        bell, ear = socket.socketpair()
        with bell, ear, selectors.DefaultSelector() as selector:
            bell.setblocking(False)
            selector.register(ear, selectors.EVENT_READ)
            selector.register(line.connection, selectors.EVENT_READ)
            self._bell = bell
            line.listen({_COMMON})
            line.send({_COMMON: {"hello": True}})
            with self._lock:
                self._newcomers.update(self._followers)
            announce_at = 0.0
            while self._is_needed():
                if is_time := time.monotonic() > announce_at:
                    announce_at = time.monotonic() + _ANNOUNCE_EVERY
                self._speak(line, announce=is_time)
                for number, message in line.received():
                    self._hear(number, message)
                if any(key.fileobj is ear for key, _ in selector.select(_ANNOUNCE_EVERY)):
                    ear.recv(4096)

    def _speak(self, line: "_Line", *, announce: bool) -> None:
        with self._lock:
            followed = set(self._followers)
            newcomers, self._newcomers = self._newcomers & followed, set()
            outbox, self._outbox = self._outbox, defaultdict(list)
            if announce:
                now = time.monotonic()
                self._wanted = {n: until for n, until in self._wanted.items() if until > now}
        messages: dict[int, Any] = {n: list(map(_packed, news)) for n, news in outbox.items()}
        if newcomers or (announce and followed):
            messages[_COMMON] = {"joined": list(newcomers), "followed": list(followed)}
        line.listen({_COMMON, *followed})
        if messages:
            line.send(messages)
            time.sleep(_BATCH_SECONDS)

    def _hear(self, number: int, message: Any) -> None:
        with self._lock:
            if number != _COMMON:
                for news in message:
                    self._deliver(number, _unpacked(news))
            elif "hello" in message:
                self._newcomers.update(self._followers)
            else:
                behind = {*message["joined"], *message["followed"] - self._wanted.keys()}
                until = time.monotonic() + _WANTED_SECONDS
                self._wanted.update(dict.fromkeys(message["followed"], until))
                for thread in self._recent.keys() & behind:
                    recent, unsent = self._recent[thread], self._outbox[thread]
                    # The two end with the same events, so the longer holds the other.
                    if len(recent) > len(unsent):
                        unsent[:] = recent
            if self._outbox or self._newcomers:
                self._ring()


class _Line:
    """JSON messages of any size, on channels that are named by number."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        [(self._prefix,)] = connection.execute(f"select channel from {SCHEMA}.teamgraph_format")
        self._pid = server_pid(connection)
        self._listening: set[int] = set()
        self._parts: list[str] = []

    def listen(self, numbers: set[int]) -> None:
        """Listen on just these channels."""
        commands = [
            sql.SQL("listen {}" if number in numbers else "unlisten {}").format(
                sql.Identifier(f"{self._prefix} {number}")
            )
            for number in numbers ^ self._listening
        ]
        if commands:
            self.connection.execute(sql.SQL(";").join(commands))
        self._listening = numbers

    def send(self, messages: dict[int, Any]) -> None:
        """One transaction's notifications arrive together, and in order."""
        channels, payloads = [], []
        for number, message in messages.items():
            text = json.dumps(message)  # ASCII, so it can be cut anywhere
            parts = [text[at : at + _PAYLOAD] for at in range(0, len(text), _PAYLOAD)]
            channels += [f"{self._prefix} {number}"] * len(parts)
            # The count of parts to come also keeps equal parts from being merged.
            payloads += [f"{len(parts) - n} {part}" for n, part in enumerate(parts, 1)]
        self.connection.execute(
            "select count(pg_notify(c, p)) from unnest(%s::text[], %s::text[]) as t(c, p)",
            [channels, payloads],
        )

    def received(self) -> Iterator[tuple[int, Any]]:
        """What other processes have sent."""
        for notification in list(self.connection.notifies(timeout=0)):
            if notification.pid != self._pid:
                to_come, _, part = notification.payload.partition(" ")
                self._parts.append(part)
                if to_come == "0":
                    text, self._parts = "".join(self._parts), []
                    yield int(notification.channel.split()[1]), json.loads(text)


def _packed(news: News) -> Any:
    return news if isinstance(news, int) else news.to_dict()


def _unpacked(news: Any) -> News:
    if isinstance(news, int):
        return news
    kind = _LIVE.get(news["type"], events.Reasoning)
    event: events.Event = kind(**news | {"path": tuple(news["path"])})
    return event
