"""The columns with which a thread's row is made."""

from typing import Required, TypedDict


class NewThread(TypedDict, total=False):
    team: Required[str]
    user_id: str | None
    title: str
    parent: str | None
    """The id of the thread that it is a fork of."""
    origin: str | None
    """Where its team can be loaded from."""
    named: int
    """1 if the caller chose its id."""


def title_of(task: str) -> str:
    return " ".join(task[:200].replace("\0", "").split())
