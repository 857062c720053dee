"""Running a reader in a process of its own.

A small file can make a parser crash, or take all memory. There, it can be held to limits, and it
does not take the interpreter's lock from the event loop.
"""

import contextlib
import hashlib
import json
import os
import pickle
import subprocess
import sys
import threading
import time

from teamgraph.tools.documents.document import MAX_MEMORY, MAX_SECONDS, Document, Part, Refusal

_IDLE_SECONDS = 1.0  # a folder's files share one process
_REMEMBERED = 4  # a long document is asked for again with each of its parts
# With a thread for each core of a large machine, the libraries would start at the memory limit.
_FEW_THREADS = {"OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "2"}

_Process = subprocess.Popen[bytes]
_idle: dict[_Process, threading.Timer] = {}
_recent: dict[tuple[str, bytes, str], Document] = {}
_at_once = threading.Semaphore(4)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def read_in_process(reader: str, data: bytes, url: str = "") -> Document:
    """What the reader of that name makes of the bytes."""
    key = (reader, hashlib.sha256(data).digest(), url)
    document = _recent.get(key)
    if document is None:
        with _at_once:
            document = _ask(reader, data, url)
        _recent[key] = document
        for old in list(_recent)[:-_REMEMBERED]:
            _recent.pop(old, None)
    return document


def _ask(reader: str, data: bytes, url: str) -> Document:
    process = _take_process()
    assert process.stdin and process.stdout
    started = time.monotonic()
    line = b""
    try:
        with contextlib.suppress(BrokenPipeError):
            pickle.dump((reader, data, url), process.stdin)
            process.stdin.flush()
            line = process.stdout.readline()
        if not line:
            process.wait()
    finally:
        answered = line.endswith(b"\n")
        if answered:
            _keep(process)
        else:
            _end(process)
    if not answered:
        raise Refusal(_why_it_ended(process, time.monotonic() - started))
    reply = json.loads(line)
    if "refusal" in reply:
        raise Refusal(reply["refusal"])
    return Document(tuple(Part(*part) for part in reply["parts"]), tuple(reply["left_out"]))


def _why_it_ended(process: _Process, seconds: float) -> str:
    if seconds >= MAX_SECONDS:
        return f"it takes more than the limit of {MAX_SECONDS} seconds to read"
    if process.returncode in (1, 2):
        return f"its reader, run by {os.path.basename(sys.executable)}, ended with an error"
    return f"it is damaged, or needs more than the limit of {MAX_MEMORY // 10**9} GB of memory"


def _take_process() -> _Process:
    with contextlib.suppress(KeyError):
        process, timer = _idle.popitem()
        timer.cancel()
        if process.poll() is None:
            return process
        _end(process)
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "teamgraph.tools.documents.reader_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _FEW_THREADS | {"PYTHONPATH": os.pathsep.join(_import_paths())},
        )
    except OSError as error:
        raise Refusal(f"its reader could not be started ({error.strerror})") from error


def _import_paths() -> list[str]:
    """This process's, and our own folder, in case it was found through the working folder."""
    package_parent = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
    return [*filter(None, sys.path), package_parent]


def _keep(process: _Process) -> None:
    timer = threading.Timer(_IDLE_SECONDS, _end_if_idle, [process])
    timer.daemon = True
    _idle[process] = timer
    timer.start()


def _end_if_idle(process: _Process) -> None:
    if _idle.pop(process, None):
        _end(process)


def _end(process: _Process) -> None:
    with contextlib.suppress(OSError), process:  # leaving it closes the pipes, and waits
        process.kill()
