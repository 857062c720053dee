"""The runs that a tree lacks when it starts from a snapshot, and what is still known of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NoReturn

from teamgraph.state.keys import Key
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import FileRef, SummaryStarted
from teamgraph.state.values import Json, Path


class NotLoaded(Exception):
    """An old run is needed. `Journal.with_old_runs` loads it, and tries again."""

    def __init__(self) -> None:
        super().__init__("This needs an old run of the thread, which has not been loaded.")


class _Unloaded:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotLoaded


UNLOADED: Any = _Unloaded()
"""In the place of each such run and turn, so that lengths and indexes hold. Any use raises."""


@dataclass(slots=True)
class Boundary:
    """A place between two runs, from which records can be reduced without those before it."""

    seq: int
    runs: int
    edits: int
    turns: list[tuple[Path, int]]
    """The length of each team's conversation."""


@dataclass(slots=True)
class RunFiles:
    """The files of one run, as edits have left them."""

    key: Key
    earlier: int
    """As in `Run`."""
    attached: list[FileRef]
    made: list[FileRef]
    is_remembered: bool


@dataclass(slots=True)
class SavedSummary:
    key: Key
    started: SummaryStarted
    text: str


@dataclass(slots=True)
class SavedHistory:
    """A team's earlier turns, as they were last written for one of its agents."""

    team: Path
    member: str
    cuts: PromptRef
    turns: int
    recent: list[Key]
    """Of those turns that come after the boundary."""
    conversation: Json


@dataclass(slots=True)
class Past:
    """What the runs before a boundary leave to those after it."""

    boundary: Boundary
    earlier_boundaries: list[Boundary] = field(default_factory=list)
    """The latest first, and ever further apart."""
    state: Json = field(default_factory=dict)
    request_ids: list[str] = field(default_factory=list)
    """Each `run_id` that has been used."""
    files: list[RunFiles] = field(default_factory=list)
    summaries: list[SavedSummary] = field(default_factory=list)
    """The latest that holds, of each scope."""
    last_speakers: list[tuple[Path, str | None]] = field(default_factory=list)
    histories: list[SavedHistory] = field(default_factory=list)

    def turns_of(self, conversation: Path) -> int:
        return dict(self.boundary.turns).get(conversation, 0)
