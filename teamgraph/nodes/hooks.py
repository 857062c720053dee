"""Running a user's hooks. Each pre-hook and post-hook is a step, so it runs once and replays."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from teamgraph.background import call, is_async
from teamgraph.errors import Blocked, TeamGraphError
from teamgraph.nodes.runtime import Runtime, StepFailed, Suspended, users_code
from teamgraph.prompts import templates
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hook, HookedCall
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json, to_text

_log = logging.getLogger("teamgraph")


async def through_hooks(
    attempt: Runtime, turn: Turn, when: str, hooks: Sequence[Hook], text: str, **about: Any
) -> str:
    """Pass a text through each hook in order, and return what is left of it.

    `when` is `pre` or `post`, or for other text that pre-hooks must pass, `heard` or `earlier`.
    """
    first = about.get("message", 0) * len(hooks)
    for index, hook in enumerate(hooks, first):
        started = {"kind": "hook", "when": when, "text": text, **about}
        text = await through_hook(attempt, turn, f"{turn.key}/{when}.{index}", hook, started)
    return text


def hook_name(hook: Hook) -> str:
    return getattr(hook, "__name__", type(hook).__name__)


async def through_hook(attempt: Runtime, turn: Turn, key: str, hook: Hook, started: Json) -> str:
    when, text, name = started["when"], started["text"], hook_name(hook)

    async def work() -> Json:
        ctx, session = await attempt.writable_context(turn, key)
        try:
            replacement = await users_code(f"The hook {name}", call(hook, ctx, text))
        except (Blocked, StepFailed) as error:
            if not started.get("earlier"):
                raise
            _log.warning("An earlier message is withheld from %s: %s", turn.member, error)
            replacement = templates.WITHHELD  # or one old message would end every later one
        finally:
            session.abandon()
        changes, problems = attempt.state_changes(key, session)
        if problems:
            raise StepFailed(f"After the hook {name}, {' '.join(problems)}")
        if replacement is None:
            return changes
        return {"text": to_text(replacement)} | changes

    try:
        output = await attempt.effect(turn, key, started | {"name": name}, work)
    except Blocked as blocked:
        attempt.end("stopped", str(blocked), blocked=when, content="")
        raise Suspended from None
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
    inner: list[asyncio.Task[Any] | None] = []
    is_over = False

    async def proceed() -> Any:
        return await wrapped(hooks[1:], ctx, name, arguments, run)

    async def proceed_for_thread() -> Any:
        if is_over:  # a thread cannot be cancelled, so its hook may get here after the run is
            raise TeamGraphError(f"{name} did not run, because its call had already ended.")
        inner.append(asyncio.current_task())
        return await proceed()

    def proceed_from_thread() -> Any:
        return asyncio.run_coroutine_threadsafe(proceed_for_thread(), loop).result()

    hooked = HookedCall(name, copy.deepcopy(arguments))
    try:
        return await call(
            hooks[0], ctx, hooked, proceed if is_async(hooks[0]) else proceed_from_thread
        )
    finally:
        is_over = True
        for task in filter(None, inner):
            task.cancel()
