"""Fitting a request to its model's context window, and its history to the run's token budget."""

import logging
from collections.abc import Iterable, Mapping

from teamgraph.errors import ModelError
from teamgraph.models.base import Model
from teamgraph.models.messages import kind_of
from teamgraph.nodes.limits import limits_of
from teamgraph.nodes.old_results import MEDIA_SIZE, MOST_BYTES, count_old
from teamgraph.nodes.runtime import ModelTask, Runtime
from teamgraph.nodes.summaries import Complete, Summariser
from teamgraph.prompts.conversation import ConversationWriter
from teamgraph.prompts.handles import MOST_MEDIA_BYTES
from teamgraph.prompts.inputs import render
from teamgraph.prompts.messages import Passage, room_in
from teamgraph.prompts.system import Prompt
from teamgraph.prompts.thread_files import files_by_run
from teamgraph.state.order import earlier_turns
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import FileRef

MOST_BYTES_A_TOKEN = 4.5
"""Plain English comes near this. Text that would not fit even so is refused unsent."""
_LEAST_HISTORY = 20_000
_LEAST_CLIP = 80
_log = logging.getLogger("teamgraph")


def text_size(files: Iterable[FileRef], blobs: Mapping[str, bytes]) -> int:
    """How much of a window these files take, in bytes of text."""
    return sum(_size(f, blobs) if kind_of(f["media_type"]) == "text" else MEDIA_SIZE for f in files)


def media_size(files: Iterable[FileRef], blobs: Mapping[str, bytes]) -> int:
    """The bytes of those that are not text."""
    return sum(_size(file, blobs) for file in files if kind_of(file["media_type"]) != "text")


def _size(file: FileRef, blobs: Mapping[str, bytes]) -> int:
    return len(blobs.get(file.get("hash", ""), b""))


def too_long(what: str, size: int, model: Model, window: int) -> str:
    return (
        f"{what} about {size // 4:,} tokens, and {model.name} takes {window:,}. Shorten it, use a "
        "model with a larger window, or give long documents as files= or knowledge=."
    )


class Fitter:
    """Completes a step's `PromptRef` so that its request fits.

    What gives way, in order: the turn's older results, files of earlier messages, the team's older
    turns, the agent's own older replies, and the middles of long texts. The task never does.
    """

    def __init__(
        self, runtime: Runtime, task: ModelTask, ref: PromptRef, complete: Complete
    ) -> None:
        self._runtime, self._ref, self._is_plan = runtime, ref, task.is_plan
        self._turn, self._model = task.turn, task.model
        self._blobs = runtime.journal.blobs
        self._summariser = Summariser(runtime, task, ref, complete)
        self._room = room_in(ref.window)
        # Most text is less dense than `room_in` allows for, and a provider says if it is not. A
        # local server may cut it without a word.
        self._limit = self._room if task.model.local else self._room * 4 // 3

    async def fit(self, prompt: Prompt) -> Passage:
        return await self._runtime.journal.with_old_runs(lambda: self._fit(prompt))

    async def _fit(self, prompt: Prompt) -> Passage:
        ref, summariser = self._ref, self._summariser
        if not self._turn.replies:
            await summariser.shorten_slice()
        request = self._render(prompt)
        if self._turn.replies and (request.size > MOST_BYTES or request.files):
            old_replies = count_old(self._turn.replies, ref)
            if old_replies != ref.old_replies:
                ref.old_replies = old_replies
                request = self._render(prompt)
        if request.files:
            await self._runtime.journal.load_files(request.files)
            request = self._without_excess_files(request, prompt)
        if ref.holds_conversation and (room := self._room_for_history(request)):
            await summariser.condense("history", room, spare_last=True)
            request = self._render(prompt)
            if self._size(request) > self._limit:
                await summariser.condense("history", room, spare_last=False)
                request = self._render(prompt)
        if self._size(request) > self._room:
            await summariser.condense("own", self._room, spare_last=True)
            request = self._render(prompt)
        return self._clipped(prompt) if self._size(request) > self._limit else request

    def _render(self, prompt: Prompt) -> Passage:
        turn = self._turn
        return render(
            self._runtime.thread, turn, self._ref, prompt, len(turn.replies), self._is_plan
        )

    def _size(self, request: Passage) -> int:
        return request.size + text_size(request.files, self._blobs)

    def _without_excess_files(self, request: Passage, prompt: Prompt) -> Passage:
        """Name the files of earlier messages in place of showing them, the oldest first."""
        ref = self._ref
        for run in files_by_run(self._runtime.thread, range(ref.files_from, self._turn.run.number)):
            if self._files_suit(request):
                break
            names = ", ".join(file["name"] for file in (*run.attached, *run.made))
            _log.warning("%s is no longer shown %s.", self._turn.member, names)
            ref.files_from = run.key.number + 1
            request = self._render(prompt)
        return request

    def _files_suit(self, request: Passage) -> bool:
        files = request.files
        room = self._limit - min(request.size, self._room // 4)
        return (
            text_size(files, self._blobs) <= room
            and media_size(files, self._blobs) <= MOST_MEDIA_BYTES
        )

    def _room_for_history(self, request: Passage) -> int | None:
        """The room that the history has outgrown, if it has."""
        allowance = self._allowance()
        if self._size(request) > self._room:
            return min(self._room, allowance)
        if request.size <= allowance or self._turn.replies:
            return None
        history = ConversationWriter(self._runtime.thread, self._turn, self._ref).history()
        return allowance if history.passage.size > allowance else None

    def _allowance(self) -> int:
        """Each step pays for the history again, so it may take an eighth of the token limit."""
        runtime, path = self._runtime, self._turn.path
        budgets = (limits_of(runtime.run, runtime.root, path[:n]) for n in range(1, len(path)))
        tokens = [limits.tokens for limits in budgets if limits and limits.tokens is not None]
        if self._model.local or not tokens:
            return self._room
        return max(min(tokens) * 4 // 8, _LEAST_HISTORY)

    def _clipped(self, prompt: Prompt) -> Passage:
        """The last resort: long texts lose their middle, and then the oldest turns go."""
        ref, turn = self._ref, self._turn
        assert turn.team
        request = self._render(prompt)
        kept = prompt.size + len(turn.task.encode()) + text_size(request.files, self._blobs)
        most = int(ref.window * MOST_BYTES_A_TOKEN)
        if kept > most:
            raise self._no_room(prompt, kept)
        limit = max(self._limit, kept + self._room // 20)
        if self._size(request) <= limit:
            return request
        ref.clip = self._room
        earlier = (
            len(earlier_turns(self._runtime.thread, turn.team)) if ref.holds_conversation else 0
        )
        while self._size(request := self._render(prompt)) > limit:
            if ref.clip > _LEAST_CLIP:
                ref.clip = ref.clip * 3 // 4
            elif ref.skip < earlier:
                ref.skip += (earlier - ref.skip + 1) // 2
            else:
                break
        _log.warning(
            "A request of %s was cut to fit the %d tokens of %s. The model is told where.",
            turn.member,
            ref.window,
            self._model.name,
        )
        return request

    def _no_room(self, prompt: Prompt, size: int) -> ModelError:
        member, window = self._turn.member, self._ref.window
        if prompt.size * 2 > size:
            return ModelError(
                f"The instructions and tools of {member!r} leave no room in the {window} tokens "
                f"of {self._model.name}."
            )
        return ModelError(too_long(f"The task of {member!r} is", size, self._model, window))
