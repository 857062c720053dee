"""Conversations as far as they have been written, so that a request only adds to the last one."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass, field

from teamgraph.prompts.messages import Passage
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.values import Path


@dataclass(slots=True)
class Conversation:
    """An agent's messages so far, and what their notes have told it."""

    passage: Passage = field(default_factory=Passage)
    instructions: str | None = None
    facts: frozenset[str] = frozenset()
    runs_with_files: int = 0
    """How many of the thread's runs with files have been dealt with."""
    plan: str | None = None
    heard: tuple[str, int] = ("", 0)
    """The last turn that read a message of the user's, and how many of its messages are here."""
    typed_turn: str | None = None
    """The key of the last turn that was told of an output schema."""

    def copy(self) -> Conversation:
        return dataclasses.replace(self, passage=self.passage.copy())

    def add_text(self, text: str) -> None:
        self.passage.extend(Passage.from_user(text))


@dataclass(slots=True)
class CachedConversation:
    """A conversation, and how far it goes."""

    cuts: Hashable
    """What was summarised or left out. With any other cuts, it must be written again."""
    conversation: Conversation
    turns: list[Turn] = field(default_factory=list)
    replies: int = 0


@dataclass(slots=True)
class RenderCache:
    histories: dict[tuple[Path, str], CachedConversation] = field(default_factory=dict)
    """By team and member."""
    turns: dict[Turn, CachedConversation] = field(default_factory=dict)
    _prune_at: int = 8

    def keep_turn(self, turn: Turn, cached: CachedConversation) -> None:
        if len(self.turns) >= self._prune_at:
            self.turns = {other: kept for other, kept in self.turns.items() if not other.outcome}
            self._prune_at = 8 + 2 * len(self.turns)
        self.turns[turn] = cached


def cache_of(thread: ThreadState) -> RenderCache:
    cache: RenderCache = thread.render_cache or RenderCache()
    thread.render_cache = cache
    return cache
