"""Fitting a request to its model's window, with running summaries."""

from collections.abc import Awaitable, Callable

from teamgraph.errors import ModelError
from teamgraph.models.base import Model, Request
from teamgraph.nodes.attempt import Attempt
from teamgraph.prompts import wording
from teamgraph.prompts.rendering import (
    BYTES_A_TOKEN,
    Passage,
    Prompt,
    clipped,
    faces_user,
    render,
    room_in,
    summary_at,
)
from teamgraph.prompts.summaries import passage_of, summarised, summary_messages, text_of
from teamgraph.state.values import Json, to_json
from teamgraph.state.work import Turn

Send = Callable[[Turn, str, Json, Request], Awaitable[object]]
SMALLER_THAN_A_SUMMARY = 3000
"""Older turns of no more bytes than this go with a handoff as they are, which saves a step."""
_SUMMARISE = Prompt(wording.SUMMARISE)
_LEAST_CLIP = 80


class Fitter:
    """Completes the frame of one step with the summaries that stand in for parts of its prompt.

    There are three such cuts: the team's `history`, the `slice` of the thread that goes with a
    handoff, and the agent's `own` earlier steps.
    """

    def __init__(self, attempt: Attempt, turn: Turn, model: Model, window: int, send: Send) -> None:
        self._attempt, self._thread, self._turn = attempt, attempt.thread, turn
        self._model, self._send = model, send
        self._window, self._room = window, room_in(window)

    async def fit(self, key: str, frame: Json, prompt: Prompt) -> Passage:
        turn, thread = self._turn, self._thread

        def rendered() -> Passage:
            return render(thread, turn, frame, prompt, len(turn.replies))

        if recorded := self._attempt.recorded_frame(turn, key):
            frame |= recorded
            return rendered()
        frame["window"] = self._window
        await self._cut_slice(frame)
        cuts = ["history", "own"] if faces_user(turn) else ["own"]
        for cut in cuts:
            self._take_latest(frame, cut)
        request = rendered()
        for cut in cuts:
            if request.size > self._room:
                await self._condense(frame, cut)
                request = rendered()
        return self._clip(frame, request, prompt) if request.size > self._room else request

    def _scope(self, cut: str) -> str:
        """Who shares a summary."""
        return {"history": to_json(self._turn.path), "own": self._turn.key}.get(cut, cut)

    def _take_latest(self, frame: Json, cut: str) -> None:
        if self._thread.summaries and (made := self._thread.summaries.get(self._scope(cut))):
            items = summarised(self._thread, self._turn, cut)
            for summary in reversed(made):
                count = summary.input["covers"]
                if count <= len(items) and items[count - 1].key == summary.input["last"]:
                    frame[cut] = summary.key
                    return

    def _covered(self, frame: Json, cut: str) -> int:
        return summary_at(self._thread, frame.get(cut), self._window)[1]

    def _sizes(self, frame: Json, cut: str, until: int) -> list[int]:
        """Of each item that no summary covers yet, as a summary's request would hold it."""
        items, span = (
            summarised(self._thread, self._turn, cut),
            range(self._covered(frame, cut), until),
        )
        return [
            len(to_json(text_of(self._turn, cut, items, i, self._window)).encode()) for i in span
        ]

    async def _cut_slice(self, frame: Json) -> None:
        turn = self._turn
        assert turn.team
        handed = next((t for t in turn.upward() if t.team and not faces_user(t)), None)
        history = self._attempt.team_seat((handed or turn).team or turn).spec.history
        frame["turns"] = history.turns
        if not (handed or turn.team.team) or not (past := turn.run.earlier):
            return
        frame["from"] = older = max(past - history.turns, 0)
        if not (history.summary and older):
            return
        async with self._attempt.summarising:  # parallel members share one summary
            self._take_latest(frame, "slice")
            sizes = self._sizes(frame, "slice", older)
            if sum(sizes) > min(SMALLER_THAN_A_SUMMARY, self._room // 10):
                await self._summarise(frame, "slice", sizes)
            frame["from"] = min(older, self._covered(frame, "slice"))

    async def _condense(self, frame: Json, cut: str) -> None:
        """Summarise all but the newest items, which may fill a quarter of the room."""
        turn = self._turn
        items = summarised(self._thread, turn, cut)
        until, kept = len(items), 0
        while until > self._covered(frame, cut):
            kept += passage_of(turn, items, until - 1).size
            is_last_reply = cut == "own" and until == len(items)
            if kept > self._room // 4 and not is_last_reply:
                break
            until -= 1
        if sum(sizes := self._sizes(frame, cut, until)) > self._room // 20:  # else it saves nothing
            await self._summarise(frame, cut, sizes)

    async def _summarise(self, frame: Json, cut: str, sizes: list[int]) -> None:
        """Bring the summary forward over items of these sizes, in as many steps as that needs."""
        turn, journal = self._turn, self._attempt.journal
        owner = turn.run.root if cut == "slice" else turn
        waiting, covers = sizes[::-1], self._covered(frame, cut)
        while waiting:
            size = 0
            while waiting and (not size or size + waiting[-1] < self._room * 2 // 3):
                size, covers = size + waiting.pop(), covers + 1
            started = {
                "kind": "summary",
                "name": self._model.name,
                "by": turn.path,
                "prompt": journal.keep(_SUMMARISE.data, _SUMMARISE.hash),
                "window": self._window,
                "cut": cut,
                "scope": self._scope(cut),
                "after": frame.get(cut),
                "covers": covers,
                "last": summarised(self._thread, turn, cut)[covers - 1].key,
            }
            messages = summary_messages(self._thread, owner, started, _SUMMARISE)
            key = f"{owner.key}/summary.{cut}.{covers}"
            await self._send(
                owner, key, started, Request(messages, path=turn.path, purpose="summary")
            )
            frame[cut] = key

    def _clip(self, frame: Json, request: Passage, prompt: Prompt) -> Passage:
        size = self._room
        while (shorter := clipped(request, size, prompt)).size > self._room and size > _LEAST_CLIP:
            size = size * 3 // 4
        if shorter.size > self._window * (BYTES_A_TOKEN + 1):  # too long by any estimate
            raise ModelError(
                f"The instructions and tools of {self._turn.member!r} leave no room in the "
                f"{self._window} tokens of {self._model.name}."
            )
        frame["clip"] = size
        return shorter
