"""Whose data each table holds. Deleting a thread, and erasing a user, go by these lists."""

import json
from collections.abc import Callable
from dataclasses import dataclass

OF_THREADS = (
    "journal",
    "snapshots",
    "thread_blobs",
    "waiting",
    "run_labels",
    "thread_words",
    "notices",
    "counted_threads",
    "counts",
    "saved_cases",
)
"""Each has a column `thread`, with a thread's number."""

DELETED_WITH_THREADS = ("threads", "blobs", "checkpoints", "writes", "web_threads")
"""`Store.erase` has its own statements for these."""


@dataclass(frozen=True)
class UserRows:
    """How one user's rows are found in a table."""

    table: str
    condition: str
    """SQL with one placeholder."""
    key: Callable[[str], str] = str
    """From the user's id to the value of that placeholder."""


OF_USERS = (
    UserRows("memory_shares", "user_key = ?", json.dumps),
    UserRows("memories", "user_key = ?", json.dumps),
    UserRows("routines", "user_id = ?"),
    UserRows("web_teams", "owner = ?"),
    UserRows("uploads", "owner = ?"),
    UserRows("web_drafts", "owner = ?"),
)
"""They are deleted in this order, after the user's threads."""

OF_NOBODY = (
    "knowledge_files",
    "knowledge_documents",
    "knowledge_passages",
    "copies",
)
