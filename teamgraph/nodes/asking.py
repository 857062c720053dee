"""Asking an agent's model: facts, a plan, and then each reply."""

import functools
import logging
import secrets

from teamgraph.errors import ContextOverflow, ModelError, RateLimited, RequestRefused
from teamgraph.models.base import Model, Reply, Request
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.context_window import Fitter, media_size, text_size, too_long
from teamgraph.nodes.framing import next_frame
from teamgraph.nodes.instructing import prompt_for, written_instructions
from teamgraph.nodes.runtime import Runtime, usage_record
from teamgraph.nodes.screening import screen_context
from teamgraph.nodes.summarising import CutSummary
from teamgraph.nodes.turns import audience_of, next_reply_key
from teamgraph.prompts.frame import Frame
from teamgraph.prompts.history import own_turns_backward
from teamgraph.prompts.inputs import render
from teamgraph.prompts.messages import BYTES_A_TOKEN, Passage
from teamgraph.prompts.system import Prompt
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Run, Turn
from teamgraph.state.values import Json, storable

EMPTY_TRIES = 3
SHRINK_TRIES = 8
MAX_CALLS = 1000
_log = logging.getLogger("teamgraph")


class _EmptyReply(ModelError):
    pass


async def ask_for_reply(attempt: Runtime, turn: Turn, seat: BoundAgent) -> None:
    key = next_reply_key(turn)
    more: Json = {}
    instructions = None
    if seat.fixed_prompt is None:
        ctx = await attempt.context(turn, key)
        more["writes_seen"] = len(attempt.run.state.writes)
        instructions = await written_instructions(seat, ctx)
    facts = await _recall(attempt, turn, seat) if seat.remembers else None
    plan = f"{turn.key}/plan" if seat.planner and not seat.reviewing else None
    if plan and seat.planner and not _is_finished(attempt, plan):
        step = _Step(attempt, turn, plan, seat.planner, Frame(kind="reasoning", facts=facts))
        await step.ask(instructions, more | {"after": len(turn.replies)})
    if audience := audience_of(turn, seat):
        more["audience"] = audience
    await _Step(attempt, turn, key, seat.model, Frame(facts=facts, plan=plan)).ask(
        instructions, more
    )


def _is_finished(attempt: Runtime, key: str) -> bool:
    effect = attempt.thread.effects.get(key)
    return effect is not None and effect.output is not None


async def _recall(attempt: Runtime, turn: Turn, seat: BoundAgent) -> str:
    from teamgraph.recall.memory import any_deleted, facts_for

    async def work() -> Json:
        db, scope = attempt.journal.store.db, seat.memory_scope()
        text = await facts_for(db, **scope, task=turn.task)
        not_repeated = _facts_shown(attempt.thread, turn) - set(text.split("\n"))
        if not_repeated and await any_deleted(db, **scope, lines=not_repeated):
            return {"text": text, "some_deleted": True}
        return {"text": text}

    key = f"{turn.key}/facts"
    await attempt.effect(turn, key, {"kind": "memory", "name": "facts"}, work)
    return key


def _facts_shown(thread: ThreadState, turn: Turn) -> set[str]:
    """The lines of remembered facts that the agent's conversation holds."""
    lines: set[str] = set()
    for earlier in own_turns_backward(thread, turn):
        look_up = thread.effects.get(f"{earlier.key}/facts")
        if look_up and look_up.output:
            lines.update(look_up.output["text"].split("\n")[1:])
            if look_up.output.get("some_deleted"):
                break
    return lines


class _Step:
    """One model step. It is tried again, changed, if the reply is empty or the request refused."""

    def __init__(self, attempt: Runtime, turn: Turn, key: str, model: Model, given: Frame) -> None:
        self._attempt, self._turn, self._key, self._model = attempt, turn, key, model
        self._given = given
        self._send = functools.partial(_send, attempt, turn, model)
        self._is_recorded = False
        self._overflows = 0
        self._request = Passage()

    async def ask(self, instructions: list[str] | None, more: Json) -> None:
        attempt, turn = self._attempt, self._turn
        await self._model.prepare()
        frame = await self._frame()
        prompt = await prompt_for(attempt, turn, attempt.seat(turn), frame, instructions)
        while True:
            try:
                await self._try(frame, prompt, more)
            except ModelError as error:
                if self._is_recorded or not self._can_mend(frame, error):
                    raise
                frame.window, frame.clip = self._window(), None
            else:
                return

    def _window(self) -> int:
        stated = self._model.context_window
        return min(stated, self._attempt.windows.get(self._model, stated))

    async def _frame(self) -> Frame:
        attempt, turn, given = self._attempt, self._turn, self._given
        frame = next_frame(attempt, turn, self._window())
        if frame.screened and not turn.replies:
            await screen_context(attempt, turn, frame)
        if recorded := attempt.recorded_frame(turn, self._key):
            frame, self._is_recorded = recorded, True
        elif given.facts and (attempt.thread.effects[given.facts].output or {}).get("some_deleted"):
            frame.facts_from = int(turn.run.key)
        frame.kind, frame.facts, frame.plan = given.kind, given.facts, given.plan
        return frame

    async def _try(self, frame: Frame, prompt: Prompt, more: Json) -> None:
        attempt, turn, journal = self._attempt, self._turn, self._attempt.journal
        self._request = Passage()
        if self._is_recorded:
            passage = render(attempt.thread, turn, frame, prompt, len(turn.replies))
        else:
            passage = await Fitter(attempt, turn, self._model, frame, self._send).fit(prompt)
        self._request = passage
        started = frame.record() | more
        started |= {"name": self._model.name, "prompt": journal.keep(prompt.data, prompt.hash)}
        request = Request(
            passage.messages,
            prompt.tools,
            prompt.schema,
            journal.blobs,
            passage.plain,
            turn.path,
            frame.kind,
            prompt.idle_tools,
        )
        await self._send(turn, self._key, started, request)

    def _can_mend(self, frame: Frame, error: ModelError) -> bool:
        """Change the frame so that another try may do better, if there is a way."""
        if isinstance(error, _EmptyReply):
            frame.empty_replies += 1
            return frame.empty_replies < EMPTY_TRIES
        if isinstance(error, ContextOverflow):
            return self._can_shrink(frame, error)
        if isinstance(error, RateLimited):
            return False
        if self._can_omit_failed_runs(frame, error):
            return True
        if not isinstance(error, RequestRefused):
            return False
        # This agent may be the first since to be shown a message that failed long ago.
        failed = [run for run in self._earlier_runs if run.status == "failed"]
        return self._can_omit(frame, failed) or self._can_drop_old_files(frame)

    def _can_shrink(self, frame: Frame, overflow: ContextOverflow) -> bool:
        attempt, model, request = self._attempt, self._model, self._request
        self._overflows += 1
        if overflow.window and overflow.window < frame.window:
            model.context_window = overflow.window
            return self._overflows < SHRINK_TRIES
        size = request.size + text_size(request.files, attempt.journal.blobs)
        if media_size(request.files, attempt.journal.blobs) > size:
            if self._can_drop_old_files(frame):
                return True
            names = ", ".join(file["name"] for file in request.files)
            raise ModelError(f"The files are too large to send: {names}. {overflow}") from overflow
        task = len(self._turn.task.encode()) + text_size(
            self._run.root.files, attempt.journal.blobs
        )
        if request.messages and task > size * 0.9:  # nothing else is left to give way
            what = f"The task of {self._turn.member!r} is"
            why = too_long(what, task, model, model.context_window)
            raise ModelError(f"{why} {overflow}") from overflow
        tokens = size // BYTES_A_TOKEN if request.messages else frame.window
        attempt.windows[model] = min(frame.window, tokens) * 2 // 3
        return self._overflows < SHRINK_TRIES

    @property
    def _run(self) -> Run:
        return self._turn.run

    @property
    def _earlier_runs(self) -> list[Run]:
        return self._attempt.thread.runs[: int(self._run.key) - 1]

    def _can_omit_failed_runs(self, frame: Frame, error: ModelError) -> bool:
        """What made the messages just before this one fail may be what is failing it."""
        failed = []
        for run in reversed(self._earlier_runs):
            if run.status != "failed" or run.ending is None:
                break
            is_suspect = run.root.files or str(error) in run.ending["reason"]
            if is_suspect or isinstance(error, RequestRefused):
                failed.append(run)
        return self._can_omit(frame, failed)

    def _can_omit(self, frame: Frame, runs: list[Run]) -> bool:
        failed = [run.key for run in runs if run.key not in frame.omit]
        if failed:
            _log.warning("%s is asked again without the failed messages before.", self._model.name)
            frame.omit += tuple(failed)
        return bool(failed)

    def _can_drop_old_files(self, frame: Frame) -> bool:
        old = [file["name"] for file in self._request.files if file not in self._run.root.files]
        if not old or frame.files_from >= int(self._run.key):
            return False
        _log.warning("%s is asked again without %s.", self._model.name, ", ".join(old))
        frame.files_from = int(self._run.key)
        return True


async def _send(
    attempt: Runtime,
    agent: Turn,
    model: Model,
    owner: Turn,
    key: str,
    started: Json,
    request: Request,
) -> None:
    async def work() -> Json:
        audience = attempt.audience if started["kind"] == "model" else None
        listener = audience.listener(agent, key, started) if audience else None
        try:
            reply = await model.complete(request, listener)
            if started["kind"] != "model":
                reply.calls = []
            is_cut_summary = reply.truncated and started["kind"] == "summary"
            if not (reply.calls or reply.text.strip() or is_cut_summary):
                why = "only reached its cap on length" if reply.truncated else "gave an empty reply"
                raise _EmptyReply(f"{model.name} {why}.", usage=reply.usage)
            if is_cut_summary:
                raise CutSummary(f"{model.name} cut off its summary.", usage=reply.usage)
            if len(reply.calls) > MAX_CALLS:
                raise ModelError(
                    f"{model.name} made over {MAX_CALLS} calls at once.", usage=reply.usage
                )
        except ModelError as error:
            error.local = model.local
            raise
        return reply_record(attempt.thread, reply)

    async with attempt.place(agent):
        await attempt.check_stops(agent)  # waiting for a place may have taken long
        await attempt.effect(owner, key, started, work)


def reply_record(thread: ThreadState, reply: Reply) -> Json:
    """The `finished` record of a reply, with call ids that are unique in the thread."""
    calls, taken = [], set()
    for asked in reply.calls:
        is_new = asked.id and asked.id not in thread.call_ids and asked.id not in taken
        taken.add(call_id := asked.id if is_new else secrets.token_hex(5)[:9])  # as Mistral needs
        arguments = storable(asked.arguments)
        arguments = arguments if isinstance(arguments, dict) else None
        calls.append({"id": call_id, "name": asked.name or "unnamed", "arguments": arguments})
    parts = {
        "text": reply.text,
        "calls": calls,
        "reasoning": reply.reasoning,
        "model": reply.model,
        "echo": reply.echo,
        "truncated": reply.truncated,
        "usage": reply.usage.requests and usage_record(reply.usage, local=reply.local),
    }
    return {name: part for name, part in parts.items() if part}
