"""Connections to PostgreSQL. Everything here blocks, so it runs on worker threads."""

import os
import re
import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import IntDumper

from teamgraph.checkpoints.backends.postgres_schema import SCHEMA, migrate
from teamgraph.checkpoints.driver import Row
from teamgraph.errors import StoreError

Connection = psycopg.Connection[Row]

SIZE = 10
"""Unless the URL gives a `pool_size`."""
RESTART_TIMEOUT = 10.0
"""Seconds to wait for a database that was there before."""
IDLE_TIMEOUT = 10.0
"""Seconds after which the server ends the transaction of a frozen client, and frees its locks."""
_BUSY_TIMEOUT = 30.0
# The URL can set each of these. They bound the wait for a host that has gone silent.
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 4,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": "teamgraph",
}


def local_settings() -> list[str]:
    """The statements that each transaction starts with.

    No setting may outlast one: a pooler can lend the server's connection to anyone afterwards.
    """
    return [
        "set transaction isolation level read committed",
        f"set local search_path = {SCHEMA}",
        f"set local idle_in_transaction_session_timeout = '{IDLE_TIMEOUT}s'",
        f"set local lock_timeout = '{_BUSY_TIMEOUT}s'",
        "set local jit = off",
        "select set_config('synchronous_commit', 'on', true)"
        " where current_setting('synchronous_commit') = 'off'",
    ]


@contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    """A transaction with our settings."""
    with connection.transaction():
        connection.execute(";".join(local_settings()))
        yield


def server_pid(connection: Connection) -> int:
    """The id of the server's process. A pooler makes up the one in `connection.info`."""
    [(pid,)] = connection.execute("select pg_backend_pid()")
    return int(pid)


class _FlagDumper(IntDumper):
    def dump(self, obj: Any) -> Buffer:
        return b"1" if obj else b"0"


class _NumberLoader(Loader):
    def load(self, data: Buffer) -> int | float:
        digits = bytes(data)
        if digits.lstrip(b"-").isdigit():
            return int(digits)
        return float(digits)


# As in SQLite, a flag is an integer and a sum is a plain number.
_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(bool, _FlagDumper)
_ADAPTERS.register_loader("numeric", _NumberLoader)


class Address:
    """A parsed URL. Its `name`, and any error about it, leave out the password."""

    def __init__(self, url: str) -> None:
        url, size = _take_setting("pool_size", url, str(SIZE))
        if not re.fullmatch("[0-9]{1,4}", size) or int(size) < 2:
            raise StoreError("The pool_size in the store's URL must be a number from 2 to 9999.")
        self.pool_size = int(size)
        url, self._pool_mode = _take_setting("pool_mode", url, "transaction")
        if self._pool_mode not in ("session", "transaction"):
            raise StoreError("The pool_mode in the store's URL must be session or transaction.")
        try:
            self.parameters: dict[str, Any] = conninfo_to_dict(url)
            flaw = self._flaw()
        except UnicodeError:
            flaw = "it is not UTF-8"
        except psycopg.Error as error:
            flaw = re.split("[\"':]", str(error))[0].strip()  # the rest quotes the URL
        if flaw:
            raise StoreError(
                f"The store's URL cannot be read: {flaw}. Write it as "
                "postgresql://user:password@host:5432/database, and percent-encode any of "
                "@ / ? % and spaces in the password."
            )
        user, host, port, database = self._parts()
        self.name = f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{database}"

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords for `psycopg.connect`."""
        return {**_DEFAULTS, **self.parameters, "client_encoding": "utf8"}

    def can_listen(self, connection: Connection) -> bool:
        """Not through a pooler in transaction mode, whose other clients would get the news.

        A pooler does not tell its mode, so that one is assumed unless the URL says otherwise.
        """
        return self._pool_mode == "session" or server_pid(connection) == connection.info.backend_pid

    def _parts(self) -> list[str]:
        return [self.parameters.get(key, "") for key in ("user", "host", "port", "dbname")]

    def _flaw(self) -> str | None:
        """A password with a bare @ or / spills into the parts that errors show."""
        user, host, port, database = self._parts()
        login = user + self.parameters.get("password", "")
        if "@" in host + port + database or re.search("[?&]password=", login):
            return "it has a stray @"
        if not re.fullmatch("[0-9,]*", port):
            return "its port is not a number"
        return None


def _take_setting(setting: str, url: str, default: str) -> tuple[str, str]:
    """The rest of the URL, and the value of a setting of ours, which libpq would refuse."""
    found = re.search(f"(?<=[?&]){setting}=([^&@]*)(?:&|$)", url)
    if not found:
        return url, default
    return (url[: found.start()] + url[found.end() :]).rstrip("?&"), found[1]


class Pool:
    """Up to the address's `pool_size` connections, opened as they are needed.

    psycopg_pool connects in the background, so its caller would get a timeout and not the cause.
    """

    def __init__(self, address: Address) -> None:
        self.pid = os.getpid()
        self._address = address
        self._available = threading.Semaphore(address.pool_size)
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._reached = False
        self._closed = False

    def take(self) -> Connection:
        """A live connection to a migrated database. Hand it to `give_back` afterwards."""
        deadline = time.monotonic() + RESTART_TIMEOUT
        if not self._available.acquire(timeout=_BUSY_TIMEOUT):
            raise psycopg.OperationalError(f"all {self._address.pool_size} connections are busy")
        try:
            return self._reuse_or_connect(deadline)
        except BaseException:
            self._available.release()
            raise

    def give_back(self, connection: Connection) -> None:
        """Keep a connection for the next caller, or close it, which undoes any open transaction."""
        with self._lock:
            if self._closed or connection.info.transaction_status != TransactionStatus.IDLE:
                connection.close()
            else:
                self._idle.append(connection)
        self._available.release()

    def close(self) -> None:
        """Close the idle connections now, and the others when they come back."""
        if self.pid == os.getpid():  # after a fork they are the parent's
            with self._lock:
                self._closed = True
                while self._idle:
                    self._idle.pop().close()

    def _reuse(self) -> Connection | None:
        with self._lock:
            while self._idle:
                connection = self._idle.pop()
                if not _was_dropped(connection):
                    return connection
                connection.close()
        return None

    def _reuse_or_connect(self, deadline: float) -> Connection:
        while True:
            try:
                # If the server takes no more clients, one of our own may yet come free.
                connection = self._reuse() or _open(self._address)
            except psycopg.OperationalError:
                if not self._reached or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
            else:
                self._reached = True
                return connection


def _was_dropped(connection: Connection) -> bool:
    """A server writes to an idle connection only when it closes it. This costs no round trip."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))


def _open(address: Address) -> Connection:
    connection = psycopg.connect(
        **address.settings,
        autocommit=True,
        context=_ADAPTERS,
        cursor_factory=psycopg.ClientCursor,
    )
    try:
        with transaction(connection):
            migrate(connection, address.name)
    except BaseException:
        connection.close()
        raise
    return connection
