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
from typing import Any, Literal

import psycopg
from psycopg import sql

from teamgraph.checkpoints.backends.postgres import PostgresDriver
from teamgraph.checkpoints.backends.postgres_pool import Connection, Pool, server_pid
from teamgraph.checkpoints.backends.postgres_schema import SCHEMA
from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.notifications import News, Notifier
from teamgraph.errors import StoreError
from teamgraph.state import events

_MAX_PAYLOAD = 7900
"""PostgreSQL takes less than 8,000 bytes in one notification."""
_BATCH_SECONDS = 0.025
_ANNOUNCE_EVERY = 3.0
_ANNOUNCEMENT_LASTS = 10.0
_IDLE_SECONDS = 30.0
_COMMON = 0
"""In place of a thread's number, the channel on which processes say what they follow."""
_LIVE_EVENTS: dict[str, Any] = {"content": events.Content, "discarded": events.Text}


class PostgresNotifier(Notifier):
    """One more connection, on a thread of its own, while anything is followed or streamed."""

    def __init__(self, db: Driver) -> None:
        assert isinstance(db, PostgresDriver)
        super().__init__()
        self._address = db.address
        self._followed_elsewhere: dict[int, float] = {}
        """Until when another process follows a thread."""
        self._outbox: dict[int, list[News]] = defaultdict(list)
        self._newly_followed: set[int] = set()
        self._used_at = 0.0
        self._running_in: int | None = None  # a process id, since a fork inherits no threads
        self._wake_sender: socket.socket | None = None

    def publish(self, number: int, news: News) -> None:
        with self._lock:
            super().publish(number, news)
            if not isinstance(news, int):
                self.keep_connected()
            if number in self._followed_elsewhere:
                self._outbox[number].append(news)
                if len(self._outbox[number]) == 1:
                    self._wake()

    def _on_follow(self, number: int) -> None:
        self._newly_followed.add(number)
        self.keep_connected()
        self._wake()

    def keep_connected(self) -> None:
        with self._lock:
            self._used_at = time.monotonic()
            if self._running_in != os.getpid():
                self._running_in, self._wake_sender = os.getpid(), None
                threading.Thread(
                    target=self._run, name="teamgraph-notifications", daemon=True
                ).start()

    def _wake(self) -> None:
        if self._wake_sender:
            with contextlib.suppress(OSError):  # it is closed, or already holds a wake-up
                self._wake_sender.send(b".")

    def _is_needed(self) -> bool:
        return bool(self._followers) or time.monotonic() - self._used_at < _IDLE_SECONDS

    def _run(self) -> None:
        while True:
            try:
                with contextlib.closing(Pool(self._address).take()) as connection:
                    if not self._address.can_listen(connection):
                        return  # and is not started again: followers read the journal
                    self._serve(_Channels(connection))
            except (psycopg.Error, StoreError):
                time.sleep(0.5)  # meanwhile, followers read the journal
            with self._lock:
                self._followed_elsewhere.clear()
                self._outbox.clear()
                if not self._is_needed():
                    self._running_in = None
                    return

    def _serve(self, channels: "_Channels") -> None:
        sender, receiver = socket.socketpair()
        with sender, receiver, selectors.DefaultSelector() as selector:
            sender.setblocking(False)
            selector.register(receiver, selectors.EVENT_READ)
            selector.register(channels.connection, selectors.EVENT_READ)
            self._wake_sender = sender
            channels.listen({_COMMON})
            channels.send({_COMMON: {"hello": True}})
            with self._lock:
                self._newly_followed.update(self._followers)
            announce_at = 0.0
            while self._is_needed():
                is_due = time.monotonic() > announce_at
                if is_due:
                    announce_at = time.monotonic() + _ANNOUNCE_EVERY
                self._send_pending(channels, announce=is_due)
                for number, message in channels.received():
                    self._receive(number, message)
                if any(key.fileobj is receiver for key, _ in selector.select(_ANNOUNCE_EVERY)):
                    receiver.recv(4096)

    def _send_pending(self, channels: "_Channels", *, announce: bool) -> None:
        with self._lock:
            followed = set(self._followers)
            newly_followed, self._newly_followed = self._newly_followed & followed, set()
            outbox, self._outbox = self._outbox, defaultdict(list)
            if announce:
                now = time.monotonic()
                self._followed_elsewhere = {
                    n: until for n, until in self._followed_elsewhere.items() if until > now
                }
        messages: dict[int, Any] = {n: list(map(_packed, news)) for n, news in outbox.items()}
        if newly_followed or (announce and followed):
            messages[_COMMON] = {"joined": list(newly_followed), "followed": list(followed)}
        channels.listen({_COMMON, *followed})
        if messages:
            channels.send(messages)
            time.sleep(_BATCH_SECONDS)

    def _receive(self, number: int, message: Any) -> None:
        with self._lock:
            if number != _COMMON:
                for news in message:
                    self._deliver(number, _unpacked(news))
            elif "hello" in message:
                self._newly_followed.update(self._followers)
            else:
                self._note_followers(message["joined"], message["followed"])
            if self._outbox or self._newly_followed:
                self._wake()

    def _note_followers(self, joined: list[int], followed: list[int]) -> None:
        """Another process follows these threads. A new follower gets the reply from its start."""
        unknown = followed - self._followed_elsewhere.keys()
        until = time.monotonic() + _ANNOUNCEMENT_LASTS
        self._followed_elsewhere.update(dict.fromkeys(followed, until))
        for number in self._recent.keys() & {*joined, *unknown}:
            recent, unsent = self._recent[number], self._outbox[number]
            # The two end with the same events, so the longer holds the other.
            if len(recent) > len(unsent):
                unsent[:] = recent


class _Channels:
    """JSON messages of any size, on channels that are named by number."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        [(self._prefix,)] = connection.execute(f"select channel from {SCHEMA}.teamgraph_format")
        self._pid = server_pid(connection)
        self._listening: set[int] = set()
        self._parts: list[str] = []

    def listen(self, numbers: set[int]) -> None:
        """Listen on just these channels."""
        commands = [self._command("listen", n) for n in numbers - self._listening]
        commands += [self._command("unlisten", n) for n in self._listening - numbers]
        if commands:
            self.connection.execute(sql.SQL(";").join(commands))
        self._listening = numbers

    def _command(self, verb: Literal["listen", "unlisten"], number: int) -> sql.Composed:
        return sql.SQL("{} {}").format(sql.SQL(verb), sql.Identifier(f"{self._prefix} {number}"))

    def send(self, messages: dict[int, Any]) -> None:
        """One transaction's notifications arrive together, and in order."""
        channels, payloads = [], []
        for number, message in messages.items():
            text = json.dumps(message)  # ASCII, so it can be cut anywhere
            parts = [text[at : at + _MAX_PAYLOAD] for at in range(0, len(text), _MAX_PAYLOAD)]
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
    if isinstance(news, int):
        return news
    return news.to_dict()


def _unpacked(news: Any) -> News:
    if isinstance(news, int):
        return news
    kind = _LIVE_EVENTS.get(news["type"], events.Reasoning)
    event: events.Event = kind(**news | {"path": tuple(news["path"])})
    return event
