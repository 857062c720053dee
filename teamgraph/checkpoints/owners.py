"""Who holds a lease, and whether that process still lives."""

import contextlib
import functools
import os
import socket
import uuid
from pathlib import Path


def this_process() -> str:
    return _identity(os.getpid())


def is_alive(owner: str) -> bool:
    """False only when it is certain. An owner on another machine lives until its lease ends."""
    machine, pid, _ = owner.rsplit(" ", 2)
    if owner == this_process() or machine != _machine():
        return True
    if int(pid) == os.getpid():  # an earlier process had our number
        return False
    import psutil

    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


@functools.cache
def _identity(pid: int) -> str:
    return f"{_machine()} {pid} {uuid.uuid4().hex[:8]}"


@functools.cache
def _machine() -> str:
    """Equal for processes that see the same process ids. Containers can share a host name."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text()[:8])
        parts.append(str(os.stat("/proc/self/ns/pid").st_ino))
    return "/".join(parts)
