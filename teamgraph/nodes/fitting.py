"""Fitting a request to its model's window, with running summaries."""

from collections.abc import Awaitable, Callable, Sequence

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
    history_passage,
    render,
    reply_passage,
    summary_at,
)
from teamgraph.prompts.telling import exchange
from teamgraph.state.values import Json, clip, to_json
from teamgraph.state.work import Said, Turn

Summarise = Callable[[Turn, str, Json, Request], Awaitable[object]]
SMALLER_THAN_A_SUMMARY = 3000
"""Older turns of no more bytes than this go with a handoff as they are, which saves a step."""
_LEAST_CLIP = 80


class Fitter:
    """Chooses the frame of one step: which summaries stand in for what."""

    def __init__(
        self,
        attempt: Attempt,
        turn: Turn,
        key: str,
        model: Model,
        window: int,
        summarise: Summarise,
    ) -> None:
        self._attempt, self._thread = attempt, attempt.thread
        self._turn, self._key, self._model = turn, key, model
        self._window, self._summarise = window, summarise
        self._room = window * BYTES_A_TOKEN * 9 // 10

    async def fit(self, frame: Json, prompt: Prompt) -> tuple[Json, Passage]:
        turn, thread = self._turn, self._thread
        assert turn.team

        def rendered() -> Passage:
            return render(thread, turn, frame, prompt, len(turn.replies))

        if recorded := self._attempt.recorded_frame(turn, self._key):
            frame |= recorded
            return frame, rendered()
        frame["window"] = self._window
        await self._cut_slice(frame)
        past = thread.before(turn.team) if faces_user(turn) else []
        scopes = {"history": to_json(turn.path), "own": turn.key}
        for cut, keys in (("history", past), ("own", turn.replies)):
            if latest := self._latest(scopes[cut], keys):
                frame[cut] = latest
        if (request := rendered()).size > self._room:
            passages = [history_passage(team, turn.member) for team in past]
            await self._condense(frame, "history", scopes["history"], past, passages, keep=0)
        if request.size > self._room and (request := rendered()).size > self._room:
            passages = [reply_passage(turn, index) for index in range(len(turn.replies))]
            await self._condense(frame, "own", scopes["own"], turn.replies, passages, keep=1)
            request = rendered()
        return frame, self._clip(frame, request, prompt) if request.size > self._room else request

    def _latest(self, scope: str, covered: Sequence[Turn | Said]) -> str | None:
        for summary in reversed(self._thread.summaries.get(scope, ())):
            count = summary.input["covers"]
            if count <= len(covered) and covered[count - 1].key == summary.input["last"]:
                return summary.key
        return None

    async def _cut_slice(self, frame: Json) -> None:
        """Choose the slice of the thread that goes with a handoff."""
        turn = self._turn
        handed = next((t for t in turn.upward() if t.team and not faces_user(t)), None)
        history = self._attempt.team_seat((handed or turn).team or turn).spec.history
        frame["turns"] = history.turns
        nested = turn.team and turn.team.team
        if not (handed or nested) or not (past := self._thread.before(turn.run.root)):
            return
        frame["from"] = older = max(len(past) - history.turns, 0)
        if not (history.summary and older):
            return
        async with self._attempt.summarising:  # parallel members share one summary
            if latest := self._latest("slice", past):
                frame["slice"] = latest
            covered = summary_at(self._thread, latest, self._window)[1]
            texts = [exchange(team) for team in past[covered:older]]
            if sum(len(text.encode()) for text in texts) > min(
                SMALLER_THAN_A_SUMMARY, self._room // 10
            ):
                await self._summarise_in_parts(frame, "slice", "slice", past, covered, texts)
            frame["from"] = min(
                older, summary_at(self._thread, frame.get("slice"), self._window)[1]
            )

    async def _condense(
        self,
        frame: Json,
        cut: str,
        scope: str,
        items: Sequence[Turn | Said],
        passages: list[Passage],
        keep: int,
    ) -> None:
        """Summarise all but the newest passages, which may fill a quarter of the room."""
        covered = summary_at(self._thread, frame.get(cut), self._window)[1]
        end, size = len(passages), 0
        while end > covered:
            size += passages[end - 1].size
            if size > self._room // 4 and len(passages) - end >= keep:
                break
            end -= 1
        texts = [passage.as_text() for passage in passages[covered:end]]
        if sum(map(len, texts)) > self._room // 20:  # else a summary would save nothing
            await self._summarise_in_parts(frame, cut, scope, items, covered, texts)

    async def _summarise_in_parts(
        self,
        frame: Json,
        cut: str,
        scope: str,
        items: Sequence[Turn | Said],
        covered: int,
        texts: list[str],
    ) -> None:
        turn, journal = self._turn, self._attempt.journal
        owner = turn.run.root if cut == "slice" else turn
        waiting = [clip(text, self._room // 2) for text in reversed(texts)]
        while waiting:
            part = [summary_at(self._thread, frame.get(cut), self._window)[0]]
            size = len(to_json(part[0]))
            while waiting and (
                len(part) == 1 or size + len(waiting[-1].encode()) < self._room * 3 // 4
            ):
                size += len(to_json(waiting[-1]).encode())
                part.append(waiting.pop())
                covered += 1
            messages = [
                {"role": "system", "content": wording.SUMMARISE},
                {"role": "user", "content": "\n".join(part).strip() or "Nothing."},
            ]
            key = f"{owner.key}/summary.{cut}.{covered}"
            started = {
                "kind": "summary",
                "name": self._model.name,
                "scope": scope,
                "covers": covered,
            }
            started |= {"last": items[covered - 1].key, "by": turn.path}
            started["messages"] = journal.keep(to_json(messages).encode())
            await self._summarise(
                owner, key, started, Request(messages, path=turn.path, purpose="summary")
            )
            frame[cut] = key

    def _clip(self, frame: Json, request: Passage, prompt: Prompt) -> Passage:
        size = self._room
        while size >= _LEAST_CLIP:
            if (shorter := clipped(request, size, prompt)).size <= self._room:
                break
            size = size * 3 // 4
        else:
            size = _LEAST_CLIP
            shorter = clipped(request, size, prompt)
            if shorter.size > self._window * (BYTES_A_TOKEN + 1):
                raise ModelError(
                    f"The instructions and tools of {self._turn.member!r} leave no room in the "
                    f"{self._window} tokens of {self._model.name}."
                )
        frame["clip"] = size
        return shorter
