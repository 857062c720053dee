"""Running a user's hooks. Each pre-hook and post-hook is a step, so it runs once and replays."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from teamgraph.background import call, is_async
from teamgraph.errors import Blocked
from teamgraph.nodes.attempt import Attempt, Hold, users_code
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hook, HookedCall
from teamgraph.state.values import Json, to_text
from teamgraph.state.work import Turn


async def through_hooks(
    attempt: Attempt, turn: Turn, when: str, hooks: Sequence[Hook], text: str
) -> str:
    """Pass a task or a result through each hook in order, and return what is left of it."""
    for index, hook in enumerate(hooks):
        text = await _through_hook(attempt, turn, when, f"{turn.key}/{when}.{index}", hook, text)
    return text


async def _through_hook(
    attempt: Attempt, turn: Turn, when: str, key: str, hook: Hook, text: str
) -> str:
    name = getattr(hook, "__name__", type(hook).__name__)

    async def work() -> Json:
        ctx = await attempt.context(turn, key)
        replacement = await users_code(f"The {when}-hook {name}", call(hook, ctx, text))
        replaced = {} if replacement is None else {"text": to_text(replacement)}
        return replaced | attempt.state_changes(turn, key, ctx)

    started = {"kind": "hook", "name": name, "when": when, "text": text}
    try:
        output = await attempt.effect(turn, key, started, work)
    except Blocked as blocked:
        attempt.end("stopped", str(blocked), blocked=when, content="")
        raise Hold from None
    return str(output.get("text", text))


async def wrapped(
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

    async def proceed() -> Any:
        return await wrapped(hooks[1:], ctx, name, arguments, run)

    def proceed_from_thread() -> Any:
        return asyncio.run_coroutine_threadsafe(proceed(), loop).result()

    hooked = HookedCall(name, copy.deepcopy(arguments))
    return await call(hooks[0], ctx, hooked, proceed if is_async(hooks[0]) else proceed_from_thread)
