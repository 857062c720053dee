"""The request for a running summary. Like any step's, it is made from a small frame."""

from collections.abc import Sequence

from teamgraph.prompts.rendering import (
    Passage,
    Prompt,
    history_passage,
    reply_passage,
    room_in,
    summary_at,
)
from teamgraph.prompts.telling import exchange
from teamgraph.state.transcript import Transcript
from teamgraph.state.values import Json, clip
from teamgraph.state.work import Said, Turn


def summarised(thread: Transcript, turn: Turn, cut: str) -> Sequence[Turn | Said]:
    """What a summary can stand for: the turn's own replies, or earlier turns of a team."""
    if cut == "own":
        return turn.replies
    return thread.before(turn.team if cut == "history" and turn.team else turn.run.root)


def passage_of(turn: Turn, items: Sequence[Turn | Said], index: int) -> Passage:
    item = items[index]
    return (
        history_passage(item, turn.member) if isinstance(item, Turn) else reply_passage(turn, index)
    )


def text_of(turn: Turn, cut: str, items: Sequence[Turn | Said], index: int, window: int) -> str:
    if cut == "slice" and isinstance(item := items[index], Turn):
        return clip(exchange(item), room_in(window) // 2)
    return clip(passage_of(turn, items, index).as_text(), room_in(window) // 2)


def summary_messages(thread: Transcript, turn: Turn, frame: Json, prompt: Prompt) -> list[Json]:
    """The last summary, and then all that the new one is to add to it."""
    cut, window = frame["cut"], frame["window"]
    earlier, covered = summary_at(thread, frame["after"], window)
    items = summarised(thread, turn, cut)
    texts = (text_of(turn, cut, items, index, window) for index in range(covered, frame["covers"]))
    return [
        {"role": "system", "content": prompt.system},
        {"role": "user", "content": "\n".join([earlier, *texts]).strip() or "Nothing."},
    ]
