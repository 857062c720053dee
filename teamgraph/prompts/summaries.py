"""The request for a running summary. Like any step's, it is made from a small frame."""

from collections.abc import Sequence

from teamgraph.prompts import format1
from teamgraph.prompts.attribution import Reteller
from teamgraph.prompts.conversation import Conversation, Writer
from teamgraph.prompts.frame import Frame
from teamgraph.prompts.messages import reply_passage, room_in, summary_at
from teamgraph.prompts.system import Prompt
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import ModelReply, Turn
from teamgraph.state.values import Json, clip, to_json


class Summarised:
    """What one kind of summary can stand for, as texts.

    `cut` is `history` for the team's earlier turns, `slice` for those of the thread, or `own`
    for the turn's replies.
    """

    def __init__(self, thread: ThreadState, turn: Turn, cut: str, frame: Frame) -> None:
        self._turn, self._cut, self._frame = turn, cut, frame
        self._writer = Writer(thread, turn, frame) if turn.team else None
        self.items = _items(thread, turn, cut)

    def text(self, index: int) -> str:
        room = room_in(self._frame.window)
        return clip(
            self._whole_text(index), room // 2 if self._frame.layout == 1 else room * 4 // 5
        )

    def _whole_text(self, index: int) -> str:
        item, writer = self.items[index], self._writer
        if not isinstance(item, Turn):
            return reply_passage(self._turn, index).as_text()
        if self._cut == "slice" or writer is None:
            reteller = writer.reteller if writer else Reteller(omit=self._frame.omit)
            return reteller.exchange(item)
        if self._frame.layout == 1:
            return format1.team_turn(item, self._turn.member).as_text()
        conversation, writer.with_notes = Conversation(), False
        writer.add_team_turn(conversation, item)
        return conversation.passage.as_text()


def summary_messages(thread: ThreadState, turn: Turn, started: Json, prompt: Prompt) -> list[Json]:
    """The last summary, and then all that the new one is to add to it."""
    frame = Frame.of(started)
    earlier, covered = summary_at(thread, started["after"], frame.window)
    summarised = Summarised(thread, turn, started["cut"], frame)
    texts = map(summarised.text, range(covered, started["covers"]))
    return [
        {"role": "system", "content": prompt.system},
        {"role": "user", "content": "\n".join([earlier, *texts]).strip() or "Nothing."},
    ]


def scope_of(turn: Turn, cut: str, frame: Frame) -> str:
    """Who shares a summary. All share that of the slice, unless pre-hooks have changed it."""
    if cut == "own":
        return turn.key
    if cut == "history":
        return to_json(turn.path)
    return f"slice {to_json(turn.path)}" if frame.screened else "slice"


def latest_summary(thread: ThreadState, turn: Turn, cut: str, frame: Frame) -> str | None:
    """The key of the latest summary that stands only for what this turn may see."""
    if not thread.summaries:
        return None
    items = _items(thread, turn, cut)
    for summary in reversed(thread.summaries.get(scope_of(turn, cut, frame), ())):
        count = summary.input["covers"]
        if count <= len(items) and items[count - 1].key == summary.input["last"]:
            return summary.key
    return None


def _items(thread: ThreadState, turn: Turn, cut: str) -> Sequence[Turn | ModelReply]:
    if cut == "own":
        return turn.replies
    return thread.before(turn.team if cut == "history" and turn.team else turn.run.root)
