"""A snapshot, from which a long thread's tree is built without reading its old runs.

It is only a cache. The tree is what the reducer makes of the records after a boundary, with the
thread's totals put right.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from teamgraph.state.inherited import Inherited
from teamgraph.state.keys import Key
from teamgraph.state.past import UNLOADED, Past
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import GuestInvited, Record, TextFinished
from teamgraph.state.reducer import reduce, settle_conversations
from teamgraph.state.tree import RecordedStep, ReplacedCall, Tally, ThreadState
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path

_Amounts = list[tuple[Path, dict[str, int | float]]]


@dataclass(slots=True)
class Snapshot:
    """The fields after `past` are the tree's, as of `seq`."""

    past: Past
    seq: int
    usage: Usage
    spent: _Amounts
    extended: _Amounts
    labels: Json
    call_ids: list[str]
    in_doubt: list[str]
    spenders: list[Path]
    guests: dict[str, GuestInvited]
    inherited: dict[Key, Inherited]
    replaced_calls: list[ReplacedCall]
    last_refs: list[tuple[Path, PromptRef]]
    facts_shown: list[tuple[Path, list[str]]]
    requirement_count: int
    decision_count: int

    @classmethod
    def of(cls, thread: ThreadState, past: Past) -> Snapshot:
        return cls(
            past=past,
            seq=thread.seq,
            usage=thread.usage,
            spent=[(path, dict(amounts)) for path, amounts in thread.spent.items()],
            extended=[(path, dict(amounts)) for path, amounts in thread.extended.items()],
            labels=thread.labels,
            call_ids=list(thread.call_ids),
            in_doubt=list(thread.in_doubt),
            spenders=list(thread.spenders),
            guests=thread.guests,
            inherited=thread.inherited,
            replaced_calls=thread.replaced_calls,
            last_refs=list(thread.last_refs.items()),
            facts_shown=[(path, list(lines)) for path, lines in thread.facts_shown.items()],
            requirement_count=thread.requirement_count,
            decision_count=thread.decision_count,
        )

    def tree(self, blank: ThreadState, records: Iterable[Record]) -> ThreadState:
        """Fill a new tree, from the records between the boundary and `seq`."""
        thread = reduced_after(blank, self.past, records)
        thread.usage, thread.labels = self.usage, self.labels
        thread.spent, thread.extended = _tally(self.spent), _tally(self.extended)
        thread.call_ids, thread.in_doubt = set(self.call_ids), set(self.in_doubt)
        thread.spenders, thread.guests = set(self.spenders), self.guests
        thread.inherited, thread.replaced_calls = self.inherited, self.replaced_calls
        thread.last_refs = dict(self.last_refs)
        thread.facts_shown = {path: set(lines) for path, lines in self.facts_shown}
        thread.requirement_count = self.requirement_count
        thread.decision_count = self.decision_count
        return thread


def _tally(amounts: _Amounts) -> Tally:
    return defaultdict(Counter, {path: Counter(counts) for path, counts in amounts})


def reduced_after(thread: ThreadState, past: Past | None, records: Iterable[Record]) -> ThreadState:
    """Fill a new tree, from the records after a boundary."""
    if past:
        boundary = past.boundary
        thread.past, thread.seq, thread.edits = past, boundary.seq, boundary.edits
        thread.runs = [UNLOADED] * boundary.runs
        for conversation, length in boundary.turns:
            thread.conversations[conversation] = [UNLOADED] * length
        for saved in past.summaries:
            step = RecordedStep(saved.key, UNLOADED, 0, saved.started)
            step.output = TextFinished(text=saved.text)
            thread.steps[saved.key] = step
            thread.summaries[saved.started.scope].append(step)
    for record in records:
        reduce(thread, record)
    return thread


def add_old_runs(thread: ThreadState, old: ThreadState) -> None:
    """Put in their places the runs of a tree that ends at this one's boundary."""
    settle_conversations(old)
    branches = {id(run.conversations): run.conversations for run in thread.recent_runs}
    for conversations in branches.values():
        for conversation, turns in old.conversations.items():
            conversations[conversation][: len(turns)] = turns
    thread.runs[: len(old.runs)] = old.runs
    thread.turns = _after(old.turns, thread.turns)
    thread.delegations = _after(old.delegations, thread.delegations)
    thread.calls = _after(old.calls, thread.calls)
    thread.steps = _after(old.steps, thread.steps)
    if old.past is None:
        _make_whole(thread, old)
        return
    for run in old.recent_runs:
        run.state = UNLOADED  # it follows from that of all the runs before


def _make_whole(thread: ThreadState, old: ThreadState) -> None:
    thread.past = None
    thread.runs_with_files[:0] = old.runs_with_files
    thread.requests = old.requests | thread.requests
    thread.requirements = old.requirements | thread.requirements
    thread.decided = old.decided | thread.decided
    thread.user_messages = old.user_messages | thread.user_messages
    if old.edits == thread.edits:
        for scope, summaries in old.summaries.items():
            recent = [step for step in thread.summaries[scope] if step.turn is not UNLOADED]
            thread.summaries[scope] = summaries + recent


def _after(old: dict[Key, Any], ours: dict[Key, Any]) -> dict[Key, Any]:
    """Both, with the old first. They take the place of any that were loaded before."""
    return old | ours | old
