"""Running summaries, which stand in for the parts of a request that no longer fit."""

import logging
from collections.abc import Awaitable, Callable

from teamgraph.errors import ModelError
from teamgraph.models.base import Model, Request
from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts import templates
from teamgraph.prompts.frame import Frame
from teamgraph.prompts.messages import room_in, summary_at
from teamgraph.prompts.summaries import Summarised, latest_summary, scope_of, summary_messages
from teamgraph.prompts.system import Prompt
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json, to_bytes

Send = Callable[[Turn, str, Json, Request], Awaitable[object]]
SMALLER_THAN_A_SUMMARY = 3000
"""Older turns of no more bytes than this go with a handoff as they are, which saves a step."""
_MOST_WORDS = 1500
_log = logging.getLogger("teamgraph")


class CutSummary(ModelError):
    """A summary ended at the model's cap on length, so it lacks what came last."""


class Summariser:
    """Makes summaries for one step, and puts their keys in its frame.

    There are three cuts: the team's `history`, the `slice` of the thread that goes with a handoff,
    and the agent's `own` earlier replies.
    """

    def __init__(
        self, attempt: Runtime, turn: Turn, model: Model, frame: Frame, send: Send
    ) -> None:
        self._attempt, self._thread, self._turn = attempt, attempt.thread, turn
        self._model, self._frame, self._send = model, frame, send
        self._room = room_in(frame.window)

    async def shorten_slice(self) -> None:
        """Summarise what is older than `History.turns`, once there is enough of it."""
        frame = self._frame
        older = self._turn.run.earlier - frame.turns
        if frame.slice_from is None or frame.slice_from >= older:
            return
        async with self._attempt.summarising:  # parallel members share one summary
            frame.slice = latest_summary(self._thread, self._turn, "slice", frame)
            sizes = self._sizes("slice", older)
            if sum(sizes) > min(SMALLER_THAN_A_SUMMARY, self._room // 10):
                await self._summarise("slice", sizes)
            frame.slice_from = min(older, self._covered("slice"))

    async def condense(self, cut: str, room: int, *, spare_last: bool) -> None:
        """Summarise all but the newest items, which may fill a quarter of the room."""
        summarised = Summarised(self._thread, self._turn, cut, self._frame)
        until, kept = len(summarised.items), 0
        while until > self._covered(cut):
            kept += len(summarised.text(until - 1).encode())
            is_spared = spare_last and until == len(summarised.items)
            if kept > room // 4 and not is_spared:
                break
            until -= 1
        sizes = self._sizes(cut, until)
        if sum(sizes) > room // 20:  # or it would save nothing
            await self._summarise(cut, sizes)

    def _covered(self, cut: str) -> int:
        return summary_at(self._thread, getattr(self._frame, cut), self._frame.window)[1]

    def _sizes(self, cut: str, until: int) -> list[int]:
        """Of each item that no summary covers yet, as a summary's request would hold it."""
        summarised = Summarised(self._thread, self._turn, cut, self._frame)
        return [len(to_bytes(summarised.text(i))) for i in range(self._covered(cut), until)]

    async def _summarise(self, cut: str, sizes: list[int]) -> None:
        """Bring the summary forward over items of these sizes, in as many steps as that needs."""
        waiting, covers = sizes[::-1], self._covered(cut)
        while waiting:
            size = 0
            while waiting and (not size or size + waiting[-1] < self._room * 2 // 3):
                size += waiting.pop()
                covers += 1
            if not await self._write(cut, covers):
                return

    async def _write(self, cut: str, covers: int) -> bool:
        """Make one summary. One that is cut off is asked for again, shorter, and then given up."""
        is_shared = cut == "slice" and not self._frame.screened
        owner = self._turn.run.root if is_shared else self._turn
        key = f"{owner.key}/summary.{cut}.{covers}"
        if key in self._attempt.cut_summaries:
            return False
        words = min(self._frame.window // 20, _MOST_WORDS)
        if cap := getattr(self._model, "max_tokens", None):
            words = min(words, cap // 2)
        for most in (words, words // 3):
            try:
                await self._request(owner, key, cut, covers, max(most, 10))
            except CutSummary:
                continue
            setattr(self._frame, cut, key)
            return True
        _log.warning("%s cut off its summary, which is not used.", self._model.name)
        self._attempt.cut_summaries.add(key)
        return False

    async def _request(self, owner: Turn, key: str, cut: str, covers: int, words: int) -> None:
        turn, frame = self._turn, self._frame
        prompt = Prompt(templates.SUMMARISE.format(words=words))
        view = Frame(layout=frame.layout, kind="summary", window=frame.window, omit=frame.omit)
        view.screened, view.holds_conversation = frame.screened, frame.holds_conversation
        started = view.record() | {
            "name": self._model.name,
            "by": turn.path,
            "prompt": self._attempt.journal.keep(prompt.data, prompt.hash),
            "cut": cut,
            "scope": scope_of(turn, cut, frame),
            "after": getattr(frame, cut),
            "covers": covers,
            "last": Summarised(self._thread, turn, cut, frame).items[covers - 1].key,
        }
        messages = summary_messages(self._thread, owner, started, prompt)
        await self._send(owner, key, started, Request(messages, path=turn.path, purpose="summary"))
