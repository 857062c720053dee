"""Running summaries, which stand in for the parts of a request that no longer fit."""

import logging
from collections.abc import Awaitable, Callable

from teamgraph.errors import ModelError, RequestRefused
from teamgraph.models.base import Request
from teamgraph.nodes.runtime import ModelTask, Runtime
from teamgraph.prompts import templates
from teamgraph.prompts.messages import room_in, summary_at
from teamgraph.prompts.summaries import Summarised, latest_summary, scope_of, summary_messages
from teamgraph.prompts.system import Prompt
from teamgraph.state.keys import Key
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import SummaryPart, SummaryStarted
from teamgraph.state.tree import Turn
from teamgraph.state.values import to_bytes

Complete = Callable[[Turn, Key, SummaryStarted, Request], Awaitable[object]]
"""Makes a summary's step, with the model of the step that needs it."""
SMALLER_THAN_A_SUMMARY = 3000
"""Older turns of no more bytes than this go with a handoff as they are, which saves a step."""
_MOST_WORDS = 1500
_log = logging.getLogger("teamgraph")


class UnusableSummary(ModelError):
    """A summary is empty, or ended at the model's cap on length and so lacks what came last."""


class Summariser:
    """Makes summaries for one step, and puts their keys in its `PromptRef`."""

    def __init__(
        self, runtime: Runtime, task: ModelTask, ref: PromptRef, complete: Complete
    ) -> None:
        self._runtime, self._thread = runtime, runtime.thread
        self._turn, self._model = task.turn, task.model
        self._ref, self._complete = ref, complete
        self._room = room_in(ref.window)

    async def shorten_slice(self) -> None:
        """Summarise what is older than `History.turns`, once there is enough of it."""
        ref = self._ref
        older = self._turn.run.earlier - ref.turns
        if ref.slice_from is None or ref.slice_from >= older:
            return
        async with self._runtime.summarising:  # parallel members share one summary
            ref.slice = latest_summary(self._thread, self._turn, "slice", ref)
            sizes = self._sizes("slice", older)
            if sum(sizes) > min(SMALLER_THAN_A_SUMMARY, self._room // 10):
                await self._summarise("slice", sizes)
            ref.slice_from = min(older, self._covered("slice"))

    async def condense(self, part: SummaryPart, room: int, *, spare_last: bool) -> None:
        """Summarise all but the newest items, which may fill a quarter of the room."""
        summarised = Summarised(self._thread, self._turn, part, self._ref)
        until, kept = len(summarised.items), 0
        while until > self._covered(part):
            kept += len(summarised.text(until - 1).encode())
            is_spared = spare_last and until == len(summarised.items)
            if kept > room // 4 and not is_spared:
                break
            until -= 1
        sizes = self._sizes(part, until)
        if sum(sizes) > room // 20:  # or it would save nothing
            await self._summarise(part, sizes)

    def _covered(self, part: SummaryPart) -> int:
        _, covered = summary_at(self._thread, getattr(self._ref, part), self._ref.window)
        return covered

    def _sizes(self, part: SummaryPart, until: int) -> list[int]:
        """Of each item that no summary covers yet, as a summary's request would hold it."""
        summarised = Summarised(self._thread, self._turn, part, self._ref)
        return [len(to_bytes(summarised.text(i))) for i in range(self._covered(part), until)]

    async def _summarise(self, part: SummaryPart, sizes: list[int]) -> None:
        """Bring the summary forward over items of these sizes, in as many steps as that needs."""
        waiting, covers = sizes[::-1], self._covered(part)
        while waiting:
            size = 0
            while waiting and (not size or size + waiting[-1] < self._room * 2 // 3):
                size += waiting.pop()
                covers += 1
            if not await self._write(part, covers):
                return

    async def _write(self, part: SummaryPart, covers: int) -> bool:
        """Make one summary. If it is given up, the request is fitted without it."""
        is_shared = part == "slice" and not self._ref.screened
        owner = self._turn.run.root if is_shared else self._turn
        edits = self._ref.edits
        key = owner.key.summary(f"{part}{edits}" if edits else part, covers)
        if key in self._runtime.failed_summaries:
            return False
        words = min(self._ref.window // 20, _MOST_WORDS)
        if cap := getattr(self._model, "max_tokens", None):
            words = min(words, cap // 2)
        for most in (words, words // 3):
            try:
                await self._request(owner, key, part, covers, max(most, 10))
            except UnusableSummary as error:
                reason = str(error)
                continue
            except RequestRefused as error:
                if await self._runtime.journal.with_old_runs(self._can_omit_failed_runs):
                    raise  # the step leaves them out, and asks for the summary again
                reason = str(error)
                break
            setattr(self._ref, part, key)
            return True
        _log.warning("%s goes on without a new summary. %s", self._turn.member, reason)
        self._runtime.failed_summaries.add(key)
        return False

    def _can_omit_failed_runs(self) -> bool:
        earlier = self._thread.runs[:-1]
        return any(run.status == "failed" and run.key not in self._ref.omit for run in earlier)

    async def _request(
        self, owner: Turn, key: Key, part: SummaryPart, covers: int, words: int
    ) -> None:
        turn, ref = self._turn, self._ref
        prompt = Prompt(templates.SUMMARISE.format(words=words))
        view = PromptRef(layout=ref.layout, window=ref.window, omit=ref.omit, edits=ref.edits)
        view.screened, view.holds_conversation = ref.screened, ref.holds_conversation
        view.reader = ref.reader
        started = SummaryStarted(
            step_kind="summary",
            name=self._model.name,
            prompt=self._runtime.journal.keep(prompt.data, prompt.hash),
            ref=view,
            by=turn.path,
            cut=part,
            scope=scope_of(turn, part, ref),
            after=getattr(ref, part),
            covers=covers,
            last=Summarised(self._thread, turn, part, ref).items[covers - 1].key,
        )
        messages = summary_messages(self._thread, owner, started, prompt)
        request = Request(messages, path=turn.path, purpose="summary")
        await self._complete(owner, key, started, request)
