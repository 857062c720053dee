"""The journal's records, and the bodies of those that describe the tree of work.

This is the stored format. A flag that is false is left out.
"""

from dataclasses import dataclass
from typing import Literal, TypedDict

from teamgraph.state.values import Json

MemberStatus = Literal["finished", "partial", "blocked", "needs_user", "failed", "skipped"]


@dataclass(slots=True)
class Record:
    """One row of the journal. `seq` is 0 until it is committed."""

    seq: int
    at: float
    key: str
    kind: str
    body: Json


class Terms(TypedDict, total=False):
    """A `turn` record: who was given what. Those of a slot's first turn hold for the whole slot."""

    member: str
    lead: bool
    is_team: bool
    task: str
    """Left out if it is the team's own task, or the message of the handoff before."""
    sender: str
    """Left out if nobody passed it: the mode began with it, or collected results for the lead."""
    chosen: bool
    """A model chose this move, so it counts as a handoff."""
    call: str
    """The key of the lead's call whose result it is."""
    label: str
    """Its id on the task board."""
    needs: list[str]
    """The keys of the slots whose results it is shown."""
    sees_all: bool
    lead_reads: bool
    may_answer: bool
    review: bool
    """It is the lead's check of a result."""


class Ending(TypedDict, total=False):
    """An `outcome` record: how a turn ended."""

    status: MemberStatus
    content: str
    """Left out if it is the agent's last reply, or the result of the turn named by `of`."""
    error: str
    of: str
    """For a team: the key of the turn whose result is its own."""
    speaker: str
    """For a team: the member of that turn."""
    to: str
    """Who it was handed to."""
    then: Literal["handoff", "user", "stop"]
    """What the slot waits for. Without it, the slot is closed."""
    schema: Json
    """The output schema that the content has been found to fit."""
    hidden: bool
    """It may be the answer, which a team's post-hooks must see before the user does."""
    hooked: bool
    """Post-hooks passed its handoff's message, and not the words beside it."""
