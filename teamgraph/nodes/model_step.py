"""One model step: its request is fitted, sent, and sent again changed if that may help."""

import dataclasses
import functools
import logging
import secrets

from teamgraph.errors import ContextOverflow, ModelError, RateLimited, RequestRefused
from teamgraph.models.base import Reply, Request
from teamgraph.nodes import callbacks
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.context_hooks import screen_context
from teamgraph.nodes.context_window import Fitter, media_size, text_size, too_long
from teamgraph.nodes.facts import some_were_deleted
from teamgraph.nodes.instructions import note_needed_tools, prompt_for
from teamgraph.nodes.runtime import ModelTask, Runtime
from teamgraph.nodes.summaries import UnusableSummary
from teamgraph.nodes.visibility import next_ref
from teamgraph.prompts.handles import kind_key, message_part
from teamgraph.prompts.inputs import render
from teamgraph.prompts.messages import BYTES_A_TOKEN, Passage, room_in
from teamgraph.prompts.system import Prompt
from teamgraph.prompts.thread_files import files_by_run, usable_files
from teamgraph.state.keys import Key
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import (
    Audience,
    FileRef,
    ModelStarted,
    RequestedCall,
    StepUsage,
    SummaryStarted,
    TextFinished,
)
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.usage import Usage
from teamgraph.state.values import storable

EMPTY_TRIES = 3
SHRINK_TRIES = 8
MAX_CALLS = 1000
_log = logging.getLogger("teamgraph")


class _EmptyReply(ModelError):
    pass


class ModelStep:
    def __init__(self, runtime: Runtime, task: ModelTask) -> None:
        self._runtime, self._task = runtime, task
        self._turn, self._model = task.turn, task.model
        self._overflows = 0
        self._last_sent = Passage()

    async def _ref_and_prompt(self) -> tuple[PromptRef, Prompt]:
        runtime, turn = self._runtime, self._turn
        ref = next_ref(runtime, turn, self._window())
        ref.facts, ref.plan = self._task.facts, self._task.plan
        ref.unseen = self._unseen_kinds()
        note_needed_tools(runtime, turn, ref)
        if ref.facts and some_were_deleted(runtime.thread, turn):
            ref.facts_from = turn.run.number
        if ref.screened and not (turn.replies and turn.replies[-1].ref.edits == ref.edits):
            await screen_context(runtime, turn, ref)
        return ref, await prompt_for(runtime, self._task, ref)

    async def ask(self) -> TextFinished:
        runtime = self._runtime
        await self._model.prepare()
        ref, prompt = await runtime.journal.with_old_runs(self._ref_and_prompt)
        while True:
            try:
                self._last_sent = Passage()
                fitter = Fitter(runtime, self._task, ref, self._complete)
                self._last_sent = await fitter.fit(prompt)
                if self._last_sent.has_handles and not ref.reads:
                    ref.reads, ref.clip = True, None
                    prompt = await prompt_for(runtime, self._task, ref)
                    self._last_sent = await fitter.fit(prompt)
                return await self._send(ref, prompt, self._last_sent)
            except ModelError as error:
                mend = functools.partial(self._can_mend, ref, error)
                if not await runtime.journal.with_old_runs(mend):
                    raise
            ref.window, ref.clip = self._window(), None

    async def ask_as(self, ref: PromptRef) -> TextFinished:
        """Send the request once, with a history that has already been cut to fit."""
        turn, task = self._turn, self._task
        ref.facts, ref.plan = task.facts, task.plan
        prompt = await prompt_for(self._runtime, task, ref)
        passage = render(self._runtime.thread, turn, ref, prompt, len(turn.replies), task.is_plan)
        return await self._send(ref, prompt, passage)

    def _unseen_kinds(self) -> tuple[str, ...]:
        thread = self._runtime.thread
        if not thread.has_files:
            return ()
        kinds = {kind_key(file): file for file in usable_files(thread)}
        return tuple(
            kind
            for kind, file in sorted(kinds.items())
            if not self._model.accepts(file["media_type"], by_url=bool(file.get("url")))
        )

    def _window(self) -> int:
        stated = self._model.context_window
        return min(stated, self._runtime.guessed_windows.get(self._model, stated))

    async def _send(self, ref: PromptRef, prompt: Prompt, passage: Passage) -> TextFinished:
        task, turn, journal = self._task, self._turn, self._runtime.journal
        started = ModelStarted(
            step_kind="reasoning" if task.is_plan else "model",
            name=self._model.name,
            prompt=journal.keep(prompt.data, prompt.hash),
            ref=dataclasses.replace(ref),
            writes_seen=task.writes_seen,
        )
        if task.is_plan:
            started.after = len(turn.replies)
        else:
            started.audience = _audience(turn, self._runtime.agent(turn))
        request = Request(
            messages=passage.messages,
            tools=prompt.tools,
            schema=prompt.schema,
            files=journal.blobs,
            plain=passage.plain,
            path=turn.path,
            purpose=started.step_kind,
            idle_tools=prompt.idle_tools,
        )
        return await self._complete(turn, task.key, started, request)

    async def _complete(
        self, owner: Turn, key: Key, started: ModelStarted | SummaryStarted, request: Request
    ) -> TextFinished:
        """Make the step. `owner` is the turn that it is recorded under."""
        runtime, turn = self._runtime, self._turn

        async def work() -> TextFinished:
            listener = None
            if runtime.listeners and started.step_kind == "model":
                listener = runtime.listeners.listener(turn, key, started)
            stream = runtime.message_stream
            try:
                reply = await callbacks.complete(self._model, request, listener, started, stream)
                self._check(reply, started.step_kind)
            except ModelError as error:
                error.local = self._model.local
                raise
            return finished_with(runtime.thread, reply)

        async with runtime.gates.parallel_place(turn):
            await runtime.gates.check_stops(turn)  # waiting for a place may have taken long
            return await runtime.effects.run(owner, key, started, work)

    def _check(self, reply: Reply, kind: str) -> None:
        name = self._model.name
        if kind != "model":
            reply.calls = []
        if kind == "summary" and reply.truncated:
            raise UnusableSummary(f"{name} cut off its summary.", usage=reply.usage)
        if kind == "summary" and not reply.text.strip():
            raise UnusableSummary(f"{name} gave an empty summary.", usage=reply.usage)
        if not (reply.calls or reply.text.strip()):
            why = "only reached its cap on length" if reply.truncated else "gave an empty reply"
            raise _EmptyReply(f"{name} {why}.", usage=reply.usage)
        if len(reply.calls) > MAX_CALLS:
            raise ModelError(f"{name} made over {MAX_CALLS} calls at once.", usage=reply.usage)

    def _can_mend(self, ref: PromptRef, error: ModelError) -> bool:
        """Change `ref` so that another try may do better, if there is a way."""
        if isinstance(error, _EmptyReply):
            ref.empty_replies += 1
            return ref.empty_replies < EMPTY_TRIES
        if isinstance(error, ContextOverflow):
            self._overflows += 1
            self._shrink(ref, error)
            return self._overflows < SHRINK_TRIES
        if isinstance(error, RateLimited):
            return False
        if self._can_omit_failed_runs(ref, error):
            return True
        if not isinstance(error, RequestRefused):
            return False
        # This agent may be the first since to be shown a message that failed long ago.
        failed = [run.key for run in self._runtime.thread.runs[:-1] if run.status == "failed"]
        if self._can_name_made_files(ref) or self._can_omit(ref, failed):
            return True
        return self._can_name_files(ref, before=self._turn.run.number)

    def _shrink(self, ref: PromptRef, overflow: ContextOverflow) -> None:
        """Raises `ModelError` if only the task could give way."""
        runtime, model, sent = self._runtime, self._model, self._last_sent
        blobs = runtime.journal.blobs
        if overflow.window and overflow.window < ref.window:
            model.context_window = overflow.window
            return
        size = sent.size + text_size(sent.files, blobs)
        files_size = max(media_size(sent.files, blobs), size - sent.size)
        if files_size > sent.size and self._can_name_some_files(ref):
            return
        task_size = len(self._turn.task.encode())
        if sent.messages and task_size > size * 0.9:
            what = f"The task of {self._turn.member!r} is"
            why = too_long(what, task_size, model, model.context_window)
            raise ModelError(f"{why} {overflow}") from overflow
        tokens = size // BYTES_A_TOKEN if sent.messages else ref.window
        runtime.guessed_windows[model] = min(ref.window, tokens) * 2 // 3

    def _can_omit_failed_runs(self, ref: PromptRef, error: ModelError) -> bool:
        """What made the messages just before this one fail may be what is failing it."""
        suspects = []
        for run in reversed(self._runtime.thread.runs[:-1]):
            if run.ended is None or run.ended.status != "failed":
                break
            failed_alike = str(error) in (run.ended.reason or "")
            is_suspect = run.root.files or failed_alike or isinstance(error, RequestRefused)
            if is_suspect:
                suspects.append(run.key)
        return self._can_omit(ref, suspects)

    def _can_omit(self, ref: PromptRef, runs: list[Key]) -> bool:
        suspects = [key for key in runs if key not in ref.omit]
        if suspects:
            _log.warning("%s is asked again without the failed messages before.", self._model.name)
            ref.omit += tuple(suspects)
        return bool(suspects)

    def _can_name_some_files(self, ref: PromptRef) -> bool:
        """Those of earlier messages, or else of this turn's results, or else of this message."""
        number = self._turn.run.number
        if self._can_name_files(ref, before=number) or self._can_name_made_files(ref):
            return True
        # Bytes say little of an image's tokens, so a long history is suspected first.
        history_may_be_why = (
            self._overflows == 1 and self._last_sent.size > room_in(ref.window) // 2
        )
        return not history_may_be_why and self._can_name_files(ref, before=number + 1)

    def _can_name_files(self, ref: PromptRef, *, before: int) -> bool:
        """Stop showing the files of the runs before this one, if any were sent."""
        runs = files_by_run(self._runtime.thread, range(ref.files_from, before))
        if not self._were_sent([file for run in runs for file in (*run.attached, *run.made)]):
            return False
        ref.files_from = before
        return True

    def _can_name_made_files(self, ref: PromptRef) -> bool:
        """A file that a tool returned must not end the turn, whatever is wrong with it."""
        replies = self._turn.replies
        calls = (call for reply in replies[ref.refused_replies :] for call in reply.calls)
        if not self._were_sent([file for call in calls for file in call.files]):
            return False
        ref.refused_replies = len(replies)
        return True

    def _were_sent(self, files: list[FileRef]) -> bool:
        names = [file["name"] for file in files if message_part(file) in self._last_sent.files]
        if names:
            _log.warning("%s is asked again without %s.", self._model.name, ", ".join(names))
        return bool(names)


def _audience(turn: Turn, agent: BoundAgent) -> Audience | None:
    teams = agent.team.chain
    if agent.spec.hooks.post:
        return "nobody"
    if agent.reviewing or not turn.may_answer:
        return None
    if any(team.hooks.post for team in teams):
        return "nobody"
    return None if any(team.mode.review for team in teams) else "user"


def finished_with(thread: ThreadState, reply: Reply) -> TextFinished:
    """The record of a reply, with call ids that are unique in the thread."""
    calls: dict[str, RequestedCall] = {}
    for asked in reply.calls:
        is_new = asked.id and asked.id not in thread.call_ids and asked.id not in calls
        call_id = asked.id if is_new else secrets.token_hex(5)[:9]  # the form that Mistral needs
        arguments = storable(asked.arguments)
        if not isinstance(arguments, dict):
            arguments = None
        name = asked.name or "unnamed"
        calls[call_id] = RequestedCall(id=call_id, name=name, arguments=arguments)
    return TextFinished(
        text=reply.text or None,
        calls=list(calls.values()),
        reasoning=reply.reasoning,
        model=reply.model,
        echo=reply.echo or None,
        truncated=reply.truncated,
        usage=step_usage(reply.usage, local=reply.local) if reply.usage.requests else None,
    )


def step_usage(usage: Usage, *, local: bool) -> StepUsage:
    return StepUsage(
        requests=usage.requests,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens or 0,
        cost=usage.cost,
        estimated=usage.estimated,
        local=local,
    )
