"""Locks on a SQLite store's files that the rest of the process cannot drop.

SQLite takes POSIX locks, and a process loses all of those on a file when it closes any descriptor
of that file, as `shutil.copy` does. Other processes would then delete the live log, or write over
a commit. These locks belong to a descriptor of our own, so they stay.

The bytes that SQLite locks are given in https://sqlite.org/walformat.html#locks and, for the
database file, in https://sqlite.org/fileformat.html#the_lock_byte_page.
"""

import errno
import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

if sys.platform != "win32":
    import fcntl


class Busy(OSError):
    """Another connection holds the lock."""

    def __init__(self) -> None:
        super().__init__("database is locked")


class _Bytes(NamedTuple):
    start: int
    length: int = 1


_EVERYTHING = _Bytes(0, 0)

# In the database file. SQLite deletes the log only if it can lock the first of these alone.
_SQLITE_SHARED = _Bytes(2**30 + 2, 510)
_OPENING = _Bytes(2**30 + 512)  # SQLite does not use this byte, or the next
_WRITING = _Bytes(2**30 + 513)

# In the -shm file. SQLite must lock these alone to move the log into the database file, and to
# start the -shm file anew.
_SQLITE_FIRST_READER = _Bytes(123)
_SQLITE_IN_USE = _Bytes(128)


class _Descriptor:
    """A file that is open only to be locked."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.writable = os.access(path, os.W_OK)
        self.number = os.open(path, os.O_RDWR if self.writable else os.O_RDONLY)

    def fits(self, path: str) -> bool:
        same_file = os.path.samestat(os.fstat(self.number), os.stat(path))
        return same_file and self.writable == os.access(path, os.W_OK)

    def share(self, place: _Bytes) -> None:
        self._set(fcntl.F_RDLCK, place)

    def take(self, place: _Bytes) -> None:
        self._set(fcntl.F_WRLCK if self.writable else fcntl.F_RDLCK, place)

    def release(self, place: _Bytes) -> None:
        self._set(fcntl.F_UNLCK, place)

    def _set(self, kind: int, place: _Bytes) -> None:
        if sys.platform == "darwin":
            command, request = 90, struct.pack("qqihh", *place, 0, kind, os.SEEK_SET)
        else:
            command, request = fcntl.F_OFD_SETLK, struct.pack("hhqqi0q", kind, 0, *place, 0)
        try:
            fcntl.fcntl(self.number, command, request)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise Busy from None
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # the system has no such locks
                raise


class _SpareDescriptors:
    """Descriptors that hold no lock.

    To close one would drop the locks of this process's other connections, which may be the
    application's own. So it is kept, and used again, until the database has no connection left.
    """

    def __init__(self) -> None:
        self._kept: list[_Descriptor] = []
        self._lock = threading.RLock()  # a collected store may give back in the midst of a call

    def take(self, path: str) -> _Descriptor:
        with self._lock:
            for descriptor in list(self._kept):
                if descriptor.path == path and descriptor.fits(path):
                    self._kept.remove(descriptor)
                    return descriptor
        return _Descriptor(path)

    def give_back(self, descriptors: list[_Descriptor]) -> None:
        for descriptor in descriptors:
            descriptor.release(_EVERYTHING)
        with self._lock:
            spares, self._kept = self._kept + descriptors, []
            for descriptor in spares:
                has_connections = os.path.exists(f"{descriptor.path.removesuffix('-shm')}-shm")
                if has_connections and os.fstat(descriptor.number).st_nlink:
                    self._kept.append(descriptor)
                else:
                    os.close(descriptor.number)

    def drop_after_fork(self) -> None:
        """A lock that the child took through an inherited descriptor would be its parent's too."""
        self._lock = threading.RLock()
        while self._kept:
            os.close(self._kept.pop().number)


_spares = _SpareDescriptors()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spares.drop_after_fork)


class Locks:
    """No locks: for memory, and for Windows, where SQLite's own belong to its handle."""

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Around a connection's setup, which must leave it in WAL mode."""
        yield

    @contextmanager
    def changing_mode(self) -> Iterator[None]:
        """Around the change to WAL mode, for which SQLite must have the file to itself."""
        yield

    def begin(self, *, writes: bool) -> None:
        """Before a transaction. Raises `Busy` if it has to wait."""

    def end(self) -> None:
        """After a transaction."""

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Around a connection's close, after which no lock is held."""
        yield


class _FileLocks(Locks):
    def __init__(self, path: Path) -> None:
        self._path = os.path.realpath(path)  # SQLite puts its other files beside a link's target
        self._database = _spares.take(self._path)
        self._index: _Descriptor | None = None
        self._transaction: tuple[_Descriptor, _Bytes] | None = None

    @contextmanager
    def opening(self) -> Iterator[None]:
        self._database.take(_OPENING)
        if not os.path.exists(f"{self._path}-journal"):  # else SQLite has a crash to undo first
            self._database.share(_SQLITE_SHARED)
        yield
        self._database.share(_SQLITE_SHARED)
        self._index = _spares.take(f"{self._path}-shm")
        self._index.share(_SQLITE_IN_USE)
        self._database.release(_OPENING)

    @contextmanager
    def changing_mode(self) -> Iterator[None]:
        self._database.release(_SQLITE_SHARED)
        yield
        self._database.share(_SQLITE_SHARED)

    def begin(self, *, writes: bool) -> None:
        if writes:
            self._database.take(_WRITING)
            self._transaction = self._database, _WRITING
        elif self._index:  # no page that the read needs can be overwritten meanwhile
            self._index.share(_SQLITE_FIRST_READER)
            self._transaction = self._index, _SQLITE_FIRST_READER

    def end(self) -> None:
        if self._transaction:
            descriptor, place = self._transaction
            descriptor.release(place)
            self._transaction = None

    @contextmanager
    def closing(self) -> Iterator[None]:
        # The last to close deletes the log. If another is opening or closing, that is not us.
        with suppress(Busy):
            self._database.take(_OPENING)
            self._database.release(_SQLITE_SHARED)
        try:
            yield
        finally:
            descriptors = [self._index, self._database]
            _spares.give_back([descriptor for descriptor in descriptors if descriptor])


def locks_for(path: Path | None) -> Locks:
    """The locks for one connection to a file that exists."""
    if path is None or sys.platform not in ("linux", "darwin"):
        return Locks()
    return _FileLocks(path)
