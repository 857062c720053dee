"""Telling the files of a store from the user's documents, without opening them."""

import os
import re

REFUSAL = "it belongs to a SQLite database that is in use, such as a store"

_SIDE_FILE = re.compile("-(wal|shm)$")


def is_store_file(path: str | os.PathLike[str]) -> bool:
    """Whether it is an open SQLite database, or the -wal or -shm file of one.

    A process that opens and closes such a file drops the locks that its connections hold on it.
    """
    name = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    database = _SIDE_FILE.sub("", name)
    return all(os.path.exists(database + ending) for ending in ("-shm", "-wal", ""))
