"""Running a user's hooks. Each pre-hook and post-hook is a step, so it runs once and replays."""

import asyncio
import copy
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from teamgraph.background import call, is_async
from teamgraph.errors import Blocked, Retry, TeamGraphError
from teamgraph.nodes.interrupts import run_interruptible
from teamgraph.nodes.questions import InterruptRejected, as_interrupted
from teamgraph.nodes.runtime import Runtime, Suspended, TurnError, run_user_code
from teamgraph.prompts import templates
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hook, HookedCall
from teamgraph.state.keys import HookKind, Key
from teamgraph.state.records import HookStarted, RunEnded, TextFinished
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json, to_text

_log = logging.getLogger("teamgraph")


def hook_name(hook: Hook) -> str:
    return getattr(hook, "__name__", type(hook).__name__)


async def through_hooks(
    runtime: Runtime,
    turn: Turn,
    when: HookKind,
    hooks: Sequence[Hook],
    text: str,
    *,
    message: int = 0,
) -> str:
    """Pass a text through each hook in order, and return what is left of it.

    `message` numbers the text, where one turn has several of this kind.
    """
    for place, hook in enumerate(hooks, message * len(hooks)):
        started = HookStarted(step_kind="hook", name=hook_name(hook), when=when, text=text)
        started.message = message
        started.earlier = when in ("edited", "message") or turn.opened.aside
        text = await through_hook(runtime, turn, turn.key.hook(when, place), hook, started)
    return text


async def through_hook(
    runtime: Runtime, turn: Turn, key: Key, hook: Hook, started: HookStarted
) -> str:
    async def work() -> TextFinished:
        return await _call_hook(runtime, turn, key, hook, started)

    try:
        output = await run_interruptible(runtime, turn, key, dataclasses.replace(started), work)
    except Blocked as blocked:
        reason = str(blocked)
    except InterruptRejected as rejected:
        reason = f"The user did not answer the hook {started.name}. {rejected}".strip()
    else:
        if output.retry is not None:
            raise Retry(output.retry)
        return started.text if output.text is None else output.text
    runtime.end(RunEnded(status="stopped", reason=reason, blocked=started.when, content=""))
    raise Suspended


async def _call_hook(
    runtime: Runtime, turn: Turn, key: Key, hook: Hook, started: HookStarted
) -> TextFinished:
    ctx, session = await runtime.writable_context(turn, key)
    replacement = retry = None
    try:
        replacement = await run_user_code(f"The hook {started.name}", call(hook, ctx, started.text))
    except (Blocked, TurnError) as error:
        if interrupted := as_interrupted(error.__cause__ or error):
            raise interrupted from None
        if isinstance(error.__cause__, Retry) and started.when == "post" and not started.earlier:
            retry = str(error.__cause__)
        elif started.earlier:
            _log.warning("A hook of %s withheld a message: %s", turn.member, error)
            replacement = templates.WITHHELD  # or one old message would end every later one
        else:
            raise
    finally:
        session.abandon()
    changes, problems = session.finish()
    if problems:
        raise TurnError(f"After the hook {started.name}, {' '.join(problems)}")
    output = TextFinished(text=None if replacement is None else to_text(replacement), retry=retry)
    if changes:
        output.changes, output.version = changes, runtime.effects.version_for(key)
    return output


async def inside_tool_hooks(
    hooks: Sequence[Hook],
    ctx: RunContext,
    name: str,
    arguments: Json,
    run: Callable[[], Awaitable[Any]],
) -> Any:
    """Run a tool call inside its hooks, the outermost team's first."""
    if not hooks:
        return await run()
    loop = asyncio.get_running_loop()
    inner_tasks: list[asyncio.Task[Any] | None] = []
    is_over = False

    async def proceed() -> Any:
        return await inside_tool_hooks(hooks[1:], ctx, name, arguments, run)

    async def proceed_for_thread() -> Any:
        if is_over:  # a thread cannot be cancelled, so its hook may get here after the run is
            raise TeamGraphError(f"{name} did not run, because its call had already ended.")
        inner_tasks.append(asyncio.current_task())
        return await proceed()

    def proceed_from_thread() -> Any:
        return asyncio.run_coroutine_threadsafe(proceed_for_thread(), loop).result()

    hooked = HookedCall(name, copy.deepcopy(arguments))
    given_proceed = proceed if is_async(hooks[0]) else proceed_from_thread
    try:
        return await call(hooks[0], ctx, hooked, given_proceed)
    finally:
        is_over = True
        for task in filter(None, inner_tasks):
            task.cancel()
