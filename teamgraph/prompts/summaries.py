"""The request for a running summary. Like any step's, it is made from a `PromptRef`."""

from collections.abc import Sequence

from teamgraph.prompts import format1
from teamgraph.prompts.attribution import Attributor
from teamgraph.prompts.conversation import ConversationWriter
from teamgraph.prompts.handles import Handles
from teamgraph.prompts.messages import reply_passage, room_in, summary_at
from teamgraph.prompts.render_cache import Conversation
from teamgraph.prompts.system import Prompt
from teamgraph.state.keys import Key
from teamgraph.state.order import earlier_turns
from teamgraph.state.past import UNLOADED
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import SummaryPart, SummaryStarted
from teamgraph.state.tree import ModelReply, ThreadState, Turn
from teamgraph.state.values import Json, clip, to_json


class Summarised:
    """What one kind of summary can stand for, as texts.

    `part` is `history` for the team's earlier turns, `slice` for those of the thread, or `own`
    for the turn's replies.
    """

    def __init__(self, thread: ThreadState, turn: Turn, part: SummaryPart, ref: PromptRef) -> None:
        self._turn, self._part, self._ref = turn, part, ref
        self._writer = ConversationWriter(thread, turn, ref) if turn.team else None
        self.items = _items(thread, turn, part)

    def text(self, index: int) -> str:
        room = room_in(self._ref.window)
        most = room // 2 if self._ref.layout == 1 else room * 4 // 5
        return clip(self._whole_text(index), most)

    def _whole_text(self, index: int) -> str:
        item, writer, ref = self.items[index], self._writer, self._ref
        if isinstance(item, ModelReply):
            return reply_passage(self._turn, index, Handles.of(ref)).as_text()
        if writer is None:
            return Attributor(omit=ref.omit, edits=ref.edits).exchange(item)
        if self._part == "slice":
            return writer.attributor.exchange(item)
        if self._ref.layout == 1:
            return format1.team_turn(item, self._turn.member).as_text()
        conversation, writer.with_notes = Conversation(), False
        writer.add_team_turn(conversation, item)
        return conversation.passage.as_text()


def summary_messages(
    thread: ThreadState, turn: Turn, started: SummaryStarted, prompt: Prompt
) -> list[Json]:
    """The last summary, and then all that the new one is to add to it."""
    ref = started.ref
    earlier, covered = summary_at(thread, started.after, ref.window)
    summarised = Summarised(thread, turn, started.cut, ref)
    texts = map(summarised.text, range(covered, started.covers))
    return [
        {"role": "system", "content": prompt.system},
        {"role": "user", "content": "\n".join([earlier, *texts]).strip() or "Nothing."},
    ]


def scope_of(turn: Turn, part: SummaryPart, ref: PromptRef) -> str:
    """Who shares a summary. All share that of the slice, unless pre-hooks have changed it."""
    if part == "own":
        return turn.key
    if part == "history":
        return to_json(turn.path)
    if ref.screened:
        return f"slice {to_json(turn.path)}"
    return "slice"


def latest_summary(
    thread: ThreadState, turn: Turn, part: SummaryPart, ref: PromptRef
) -> Key | None:
    """The key of the latest summary that stands only for what this turn may see."""
    if not thread.summaries:
        return None
    items = _items(thread, turn, part)
    for summary in reversed(thread.summaries.get(scope_of(turn, part, ref), ())):
        started = summary.started
        assert isinstance(started, SummaryStarted)
        if stands_for(thread, started, items):
            return summary.key
    return None


def stands_for(
    thread: ThreadState, summary: SummaryStarted, items: Sequence[Turn | ModelReply]
) -> bool:
    """Whether a summary is of the first of these items."""
    if summary.covers > len(items):
        return False
    last = items[summary.covers - 1]
    if last is UNLOADED:  # a snapshot keeps no summary of a dropped branch
        return summary.last.run_number <= thread.old_runs
    return last.key == summary.last


def _items(thread: ThreadState, turn: Turn, part: SummaryPart) -> Sequence[Turn | ModelReply]:
    if part == "own":
        return turn.replies
    if part == "history" and turn.team:
        return earlier_turns(thread, turn.team)
    return earlier_turns(thread, turn.run.root)
