"""Conversations as far as they have been written, so that a request only adds to the last one."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field

from teamgraph.prompts.messages import Passage
from teamgraph.state.past import Past, SavedHistory
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.values import Json, Path

Reader = tuple[Path, str, bool]
"""A team, one of its agents, and whether pre-hooks pass what that is shown."""


@dataclass(slots=True)
class Conversation:
    """An agent's messages so far, and what their notes have told it."""

    passage: Passage = field(default_factory=Passage)
    instructions: str | None = None
    facts: frozenset[str] = frozenset()
    files_until: int = 0
    """The number of the last run whose files have been dealt with."""
    plan: str | None = None
    heard: tuple[str, int] = ("", 0)
    """The last turn that read a message of the user's, and how many of its messages are here."""
    typed_turn: str | None = None
    """The key of the last turn that was told of an output schema."""
    screened: dict[str, str | None] = field(default_factory=dict)
    """What the agent's pre-hooks made of each text, by its hash. `None` if they left it alone."""

    def copy(self) -> Conversation:
        return dataclasses.replace(self, passage=self.passage.copy())

    def add_text(self, text: str) -> None:
        self.passage.extend(Passage.from_user(text))

    def to_plain(self) -> Json:
        return _fields(self) | {"passage": _fields(self.passage), "facts": list(self.facts)}

    @classmethod
    def from_plain(cls, plain: Json) -> Conversation:
        passage = plain["passage"] | {"files": tuple(plain["passage"]["files"])}
        typed: Json = {
            "passage": Passage(**passage),
            "facts": frozenset(plain["facts"]),
            "heard": tuple(plain["heard"]),
        }
        return cls(**plain | typed)


def _fields(value: Conversation | Passage) -> Json:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@dataclass(slots=True)
class CachedConversation:
    """A turn's conversation, and how far it goes."""

    cuts: object
    """What was summarised or left out. With any other cuts, it must be written again."""
    conversation: Conversation
    replies: int = 0


@dataclass(slots=True)
class CachedHistory:
    """A team's first turns, as one of its agents is shown them.

    For an agent with pre-hooks it has no messages, but only what those made of each text.
    """

    cuts: PromptRef
    conversation: Conversation
    turns: list[Turn]

    def is_start_of(self, thread: ThreadState, team: Path, turns: list[Turn]) -> bool:
        old = thread.past.turns_of(team) if thread.past else 0  # these cannot have changed
        count = len(self.turns)
        return count <= len(turns) and turns[old:count] == self.turns[old:]


@dataclass(slots=True)
class RenderCache:
    histories: dict[Reader, CachedHistory] = field(default_factory=dict)
    turns: dict[Turn, CachedConversation] = field(default_factory=dict)
    _prune_at: int = 8

    def keep_turn(self, turn: Turn, cached: CachedConversation) -> None:
        if len(self.turns) >= self._prune_at:
            self.turns = {other: kept for other, kept in self.turns.items() if not other.outcome}
            self._prune_at = 8 + 2 * len(self.turns)
        self.turns[turn] = cached


def cache_of(thread: ThreadState) -> RenderCache:
    cache: RenderCache | None = thread.render_cache
    if cache is None:
        cache = thread.render_cache = RenderCache()
        if thread.past:
            cache.histories.update(_restored_histories(thread, thread.past))
    return cache


def saved_histories(thread: ThreadState, past: Past) -> Iterator[SavedHistory]:
    """For a new snapshot. With them, an agent's next request needs none of the turns in them."""
    for (team, member, _), cached in cache_of(thread).histories.items():
        turns, count = thread.conversations[team], len(cached.turns)
        if count and cached.is_start_of(thread, team, turns):
            recent = [turn.key for turn in turns[past.turns_of(team) : count]]
            plain = cached.conversation.to_plain()
            yield SavedHistory(team, member, cached.cuts, count, recent, plain)


def _restored_histories(thread: ThreadState, past: Past) -> Iterator[tuple[Reader, CachedHistory]]:
    for saved in past.histories:
        turns = thread.conversations[saved.team][: saved.turns]
        if [turn.key for turn in turns[past.turns_of(saved.team) :]] == saved.recent:
            conversation = Conversation.from_plain(saved.conversation)
            reader = saved.team, saved.member, saved.cuts.screened
            yield reader, CachedHistory(saved.cuts, conversation, turns)
