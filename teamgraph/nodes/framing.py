"""How much of the thread an agent's next request shows, before it is fitted to a window."""

from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts.attribution import faces_user
from teamgraph.prompts.frame import LAYOUT, Frame, frame_of
from teamgraph.prompts.history import own_turns_backward
from teamgraph.prompts.messages import summary_at
from teamgraph.prompts.summaries import latest_summary
from teamgraph.spec.limits import History
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Turn


def next_frame(attempt: Runtime, turn: Turn, window: int) -> Frame:
    thread = attempt.thread
    last = frame_of(thread, turn.replies[-1]) if turn.replies else None
    if last and last.layout == LAYOUT:
        return _following(last, window)
    frame = Frame(layout=LAYOUT, window=window, screened=attempt.seat(turn).screens_context)
    if previous := thread.last_replies.get(turn.path):
        refused = frame_of(thread, previous)
        frame.omit, frame.files_from = refused.omit, refused.files_from
        frame.facts_from = refused.facts_from
    history = _history_option(attempt, turn)
    frame.turns = history.turns
    frame.holds_conversation = faces_user(turn) or _joins_conversation(thread, turn, history)
    if frame.holds_conversation:
        frame.history = latest_summary(thread, turn, "history", frame)
    frame.own = latest_summary(thread, turn, "own", frame)
    _choose_slice(thread, turn, frame, history)
    return frame


def _following(last: Frame, window: int) -> Frame:
    """A turn's steps share their start, so that each request only adds to the one before."""
    last.window, last.clip, last.empty_replies = window, None, 0
    last.instructions, last.typed = None, False
    return last


def _history_option(attempt: Runtime, turn: Turn) -> History:
    """Of the nearest team in which the work was handed on."""
    handed = next((outer for outer in turn.upward() if outer.team and not faces_user(outer)), turn)
    assert handed.team
    return attempt.team_seat(handed.team).spec.history


def _joins_conversation(thread: ThreadState, turn: Turn, history: History) -> bool:
    """Where all hear each other, an agent keeps one conversation, however the word came to it."""
    assert turn.slot and turn.team
    if not (turn.slot.terms.get("sees_all") and history.turns and history.summary):
        return False
    is_short = len(thread.before(turn.team)) <= history.turns
    return is_short or any(own_turns_backward(thread, turn))


def _choose_slice(thread: ThreadState, turn: Turn, frame: Frame, history: History) -> None:
    assert turn.team
    has_it_all = frame.holds_conversation and turn.team.team is None
    if has_it_all or not turn.run.earlier:
        return
    older = max(turn.run.earlier - history.turns, 0)
    known = _runs_known(thread, turn) if frame.holds_conversation else None
    if known is not None and known >= older:
        frame.slice_from = known if known < turn.run.earlier else None
    elif history.summary and older:
        frame.slice = latest_summary(thread, turn, "slice", frame)
        frame.slice_from = min(older, summary_at(thread, frame.slice, frame.window)[1])
    else:
        frame.slice_from = older


def _runs_known(thread: ThreadState, turn: Turn) -> int | None:
    """How many of the thread's turns an agent of a nested team has been told of already."""
    previous = next(own_turns_backward(thread, turn), None)
    if previous is None or turn.terms.get("review"):
        return None
    return (
        previous.run.earlier if frame_of(thread, previous.replies[-1]).holds_conversation else None
    )
