"""The node of a member that is a function, a runnable or a remote agent: one recorded step."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import Any, cast

from teamgraph.background import in_thread, is_async, is_cancelling
from teamgraph.errors import Blocked, InvalidInput
from teamgraph.nodes import late_calls
from teamgraph.nodes.cleared_call import ClearedFunction
from teamgraph.nodes.context_hooks import context_hooks, screen_texts
from teamgraph.nodes.function_checks import refuse
from teamgraph.nodes.interrupts import Answers, run_interruptible
from teamgraph.nodes.questions import InterruptRejected, as_interrupted
from teamgraph.nodes.returned_values import store_returned
from teamgraph.nodes.runtime import Runtime, Suspended, TurnError
from teamgraph.nodes.shared_state import StateSession
from teamgraph.nodes.turns import with_post_hooks
from teamgraph.prompts.assignments import as_json, recorded_assignment, screened_assignment
from teamgraph.spec.assignment import MemberResult
from teamgraph.spec.context import Resumption, RunContext
from teamgraph.spec.function_member import Member
from teamgraph.spec.iterators import call_and_read, read_off_loop
from teamgraph.spec.output import OutputSchema
from teamgraph.spec.start_over import StartOver
from teamgraph.spec.stored_values import stored_value
from teamgraph.state.files import File
from teamgraph.state.inherited import signature
from teamgraph.state.records import FunctionStarted, RunEnded, SchemaRef, ToolFinished, TurnEnded
from teamgraph.state.tree import Turn
from teamgraph.state.values import digest, to_bytes


async def run_function(runtime: Runtime, turn: Turn) -> None:
    output = turn.function_output
    if output is None:
        async with runtime.gates.parallel_place(turn):
            await runtime.gates.check_stops(turn)
            output = await _FunctionStep(runtime, turn).run()
    ended = TurnEnded(status="finished", schema=None if output.output else output.schema)
    if output.cut_short:
        ended.status, ended.error = "partial", f"A team that it ran was stopped: {output.cut_short}"
    runtime.gates.end_turn(turn, await with_post_hooks(runtime, turn, output.result, ended))


class _FunctionStep:
    def __init__(self, runtime: Runtime, turn: Turn) -> None:
        assert turn.team
        self._runtime, self._turn, self._key = runtime, turn, turn.next_reply_key
        self._member = cast(Member, runtime.member(turn).spec)
        self._answers = Answers(runtime, turn, self._key)
        self._started = FunctionStarted(step_kind="function", name=turn.member, given="")
        self._started.repeatable = self._member.idempotent
        self._started.edits = runtime.thread.edits
        self._started.turns = runtime.team(turn.team).spec.history.turns
        self._cleared = ClearedFunction()
        self._in_thread: Future[Any] | None = None

    async def run(self) -> ToolFinished:
        runtime, turn, started = self._runtime, self._turn, self._started
        if context_hooks(runtime, turn):
            await runtime.journal.with_old_runs(self._screen)
        self._assignment = await runtime.journal.with_old_runs(
            lambda: recorded_assignment(runtime.thread, turn, started)
        )
        started.given = digest(to_bytes(as_json(self._assignment)))
        self._cleared = runtime.gates.authorize_function(turn, started)
        sync, answers = self._cleared.guarded, self._answers
        try:
            return await run_interruptible(
                runtime, turn, self._key, started, self._work, sync=sync, answers=answers
            )
        except InterruptRejected as reason:
            refuse(runtime, turn, f"The user did not answer {turn.member}.", str(reason))
        except Blocked as blocked:
            runtime.end(RunEnded(status="stopped", reason=str(blocked), blocked="tool", content=""))
            raise Suspended from None

    async def _screen(self) -> None:
        """Pass what it is shown through the pre-hooks of the nested teams around it."""
        texts: dict[str, Turn] = {}

        def collect(text: str, source: Turn) -> str:
            texts.setdefault(text, source)
            return text

        turn = self._turn
        screened_assignment(self._runtime.thread, turn, self._started, collect)
        new = {text: by for text, by in texts.items() if digest(text.encode()) not in turn.screened}
        await screen_texts(self._runtime, turn, new)

    async def _work(self) -> ToolFinished:
        if self._cleared.known:
            return self._cleared.known
        ctx, session = await self._runtime.writable_context(self._turn, self._key)
        late = self._cleared.late
        try:
            await self._tell_where_it_paused(ctx)
            output = self._as_output(await self._value(ctx))
        except asyncio.CancelledError:
            self._keep_late(late.session if late else session)
            raise
        finally:
            session.abandon()
        output.late = late is not None
        if late and late.session:
            self._add_changes(output, late.session)
        self._add_changes(output, session)
        return output

    async def _tell_where_it_paused(self, ctx: RunContext) -> None:
        journal, note = self._runtime.journal, self._runtime.thread.steps[self._key].note
        if note and ctx.step:
            await journal.load([note])
            answers = self._answers.values
            latest = answers[-1] if answers else None
            ctx.step.resumption = Resumption(journal.blobs[note], latest, len(answers))

    async def _value(self, ctx: RunContext) -> Any:
        try:
            value = await self._call(ctx)
            if inspect.isawaitable(value):
                self._in_thread = None
                return await read_off_loop(await value)
            return await read_off_loop(value)
        except (Blocked, TurnError):
            raise
        except StartOver as error:
            failure = TurnError(str(error))
            failure.note = b""
            raise failure from error
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and is_cancelling():
                raise
            if interrupted := as_interrupted(error):
                raise interrupted from None
            failure = TurnError(f"{type(error).__name__}: {error}")
            if ctx.step and ctx.step.resumption and not self._member.is_runnable:
                failure.note = ctx.step.resumption.note  # a remote agent sends its answer again
            raise failure from error

    def _call(self, ctx: RunContext) -> Awaitable[Any]:
        member, late = self._member, self._cleared.late
        if member.is_runnable:
            from teamgraph.nodes.runnables import run_runnable

            return run_runnable(member.thing, self._assignment, ctx)
        given = member.bind(self._assignment, ctx)
        if late and late_calls.forget(late):
            self._in_thread = late.result
        elif is_async(member.thing):
            return cast(Awaitable[Any], member.thing(*given.args, **given.kwargs))
        else:
            self._in_thread = in_thread(
                call_and_read, functools.partial(member.thing, *given.args, **given.kwargs)
            )
        return asyncio.wrap_future(self._in_thread)

    def _keep_late(self, session: StateSession | None) -> None:
        """A sync function's thread cannot be stopped, so a repeat of this step waits for it."""
        if self._in_thread:
            call = signature(self._started)
            late = late_calls.LateCall(self._key, call, self._in_thread, session, frozenset())
            late_calls.keep(self._runtime.journal, late)

    def _as_output(self, value: Any) -> ToolFinished:
        journal = self._runtime.journal
        if isinstance(value, MemberResult):
            return self._with_own_text(value)
        if value is None:
            return ToolFinished(result="")
        if _has_files(value):
            returned = store_returned(journal, value, journal.redact)
            return ToolFinished(result=returned.text, files=returned.files)
        text, schema = _stored(value, self._member.output)
        return ToolFinished(result=text, schema=schema)

    def _with_own_text(self, result: MemberResult) -> ToolFinished:
        journal = self._runtime.journal
        parts = [result.text, *result.files] if result.files else result.text
        returned = store_returned(journal, parts, journal.redact)
        finished = ToolFinished(result=returned.text.strip(), files=returned.files)
        if result.output is not None:
            finished.output, finished.schema = _stored(result.output, None)
            finished.result = finished.result or finished.output
        return finished

    def _add_changes(self, output: ToolFinished, session: StateSession) -> None:
        changes, problems = session.finish()
        if problems:
            raise TurnError(f"It ran, but {' '.join(problems)}")
        if changes:
            output.changes += changes
            output.version = self._runtime.effects.version_for(self._key)


def _has_files(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_files, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_has_files, value))
    return isinstance(value, File)


def _stored(value: Any, declared: OutputSchema | None) -> tuple[str, SchemaRef | None]:
    try:
        return stored_value(value, declared)
    except InvalidInput as error:
        raise TurnError(f"It returned {value!r:.100}. {error}") from error
