"""How much of the thread an agent's next request shows, before it is fitted to a window."""

import dataclasses

from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts.attribution import faces_user
from teamgraph.prompts.history import own_turns_backward
from teamgraph.prompts.messages import summary_at
from teamgraph.prompts.summaries import latest_summary
from teamgraph.spec.limits import History
from teamgraph.state.order import earlier_turns
from teamgraph.state.prompt_ref import LAYOUT, PromptRef
from teamgraph.state.tree import ThreadState, Turn


def next_ref(runtime: Runtime, turn: Turn, window: int) -> PromptRef:
    """A turn's steps share their start, so that each request only adds to the one before."""
    last = turn.replies[-1].ref if turn.replies else None
    if last and last.layout == LAYOUT and last.edits == runtime.thread.edits:
        return dataclasses.replace(
            last, window=window, clip=None, empty_replies=0, heard=len(turn.heard)
        )
    return _first_ref(runtime, turn, window)


def _first_ref(runtime: Runtime, turn: Turn, window: int) -> PromptRef:
    thread, history = runtime.thread, _history_option(runtime, turn)
    ref = PromptRef(layout=LAYOUT, window=window, turns=history.turns, edits=thread.edits)
    ref.heard = len(turn.heard)
    ref.screened = runtime.agent(turn).screens_context
    if previous := thread.last_refs.get(turn.path):  # what had to be left out stays out
        ref.omit = previous.omit
        ref.files_from = previous.files_from
        ref.facts_from = previous.facts_from
    ref.holds_conversation = faces_user(turn) or _joins_conversation(thread, turn, history)
    if ref.holds_conversation:
        ref.history = latest_summary(thread, turn, "history", ref)
    ref.own = latest_summary(thread, turn, "own", ref)
    _choose_slice(thread, turn, ref, history)
    return ref


def _history_option(runtime: Runtime, turn: Turn) -> History:
    """Of the nearest team in which the work was handed on."""
    handed = next((outer for outer in turn.upward() if not faces_user(outer)), turn)
    assert handed.team
    return runtime.team(handed.team).spec.history


def _joins_conversation(thread: ThreadState, turn: Turn, history: History) -> bool:
    """Where all hear each other, an agent keeps one conversation, however the word came to it."""
    assert turn.delegation and turn.team
    if not (turn.delegation.opened.sees_all and history.turns and history.summary):
        return False
    is_short = len(earlier_turns(thread, turn.team)) <= history.turns
    return is_short or any(own_turns_backward(thread, turn))


def _choose_slice(thread: ThreadState, turn: Turn, ref: PromptRef, history: History) -> None:
    assert turn.team
    earlier = turn.run.earlier
    has_it_all = ref.holds_conversation and turn.team.team is None
    if has_it_all or turn.item or not earlier:
        return
    older = max(earlier - history.turns, 0)
    known = _turns_known(thread, turn) if ref.holds_conversation else None
    if known is not None and known >= older:
        ref.slice_from = known if known < earlier else None
    elif history.summary and older:
        ref.slice = latest_summary(thread, turn, "slice", ref)
        _, covered = summary_at(thread, ref.slice, ref.window)
        ref.slice_from = min(older, covered)
    else:
        ref.slice_from = older


def _turns_known(thread: ThreadState, turn: Turn) -> int | None:
    """How many of the thread's turns an agent of a nested team has been told of already."""
    previous = next(own_turns_backward(thread, turn), None)
    if previous is None or turn.opened.review:
        return None
    ref = previous.replies[-1].ref
    still_holds_them = ref.holds_conversation and ref.edits == thread.edits
    return previous.run.earlier if still_holds_them else None
