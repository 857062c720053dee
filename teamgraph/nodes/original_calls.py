"""What was done with a tool on another branch, so that nobody repeats a call unawares.

That branch is a fork's original thread, or the runs that an edit or a regenerate replaced.
"""

import dataclasses

from teamgraph.nodes import user_input
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.spec.tool import Tool
from teamgraph.state.inherited import signature, signature_of
from teamgraph.state.records import RequirementOpened, ToolFinished
from teamgraph.state.tree import ReplacedCall, ThreadState, Turn
from teamgraph.state.values import Json, clip, to_json

_MOST_QUOTED_BYTES = 2000


def carried_result(thread: ThreadState, cleared: ClearedCall) -> ToolFinished | None:
    """What a plain call takes in place of running. Only the forked run has any."""
    inherited = thread.inherited.get(thread.run.key)
    if inherited is None:
        return None
    return inherited.result_of(cleared.signature)


def may_repeat(thread: ThreadState, turn: Turn, cleared: ClearedCall) -> bool:
    """Whether a plain call may do again, with other arguments, what the original did."""
    inherited, tool = thread.inherited.get(thread.run.key), cleared.tool
    if inherited is None or tool.idempotent or tool.external:
        return False
    if not inherited.live.isdisjoint([tool.name, *turn.path]):
        return False
    is_known = cleared.signature in inherited.results or cleared.signature in inherited.retried
    return not is_known and bool(inherited.arguments_of(tool.name))


def offered_result(thread: ThreadState, cleared: ClearedCall) -> ToolFinished | None:
    """What a person may take in place of a call that the other branch made."""
    return _original_result(thread, cleared) or _replaced_result(thread, cleared)


def _original_result(thread: ThreadState, cleared: ClearedCall) -> ToolFinished | None:
    for inherited in reversed(thread.inherited.values()):
        call = inherited.edited.get(_as_shown(cleared), cleared.signature)
        if call in inherited.called and call in inherited.results:
            return inherited.result_of(call)
    return None


def _replaced_result(thread: ThreadState, cleared: ClearedCall) -> ToolFinished | None:
    for call in reversed(_replaced_calls(thread, cleared)):
        if call.output and signature(call.started) == cleared.signature:
            return dataclasses.replace(call.output)
    return None


def _replaced_calls(thread: ThreadState, cleared: ClearedCall) -> list[ReplacedCall]:
    return [call for call in thread.replaced_calls if call.started.name == cleared.tool.name]


def add_note(asked: RequirementOpened, thread: ThreadState, cleared: ClearedCall) -> None:
    """Say on a requirement what the other branch did, and offer its result if it has one."""
    original, replaced = "The original thread", "An answer that has since been replaced"
    result = offered_result(thread, cleared)
    if result:
        maker = original if _original_result(thread, cleared) else replaced
        quoted = to_json(clip(result.result, _MOST_QUOTED_BYTES))
        asked.message += f"\n{maker} already made this call, which gave {quoted}."
        asked.earlier_result = result.result
        return
    forks, tool = thread.inherited.values(), cleared.tool
    calls = {
        original: [arguments for fork in forks for arguments in fork.arguments_of(tool.name)],
        replaced: [call.started.arguments for call in _replaced_calls(thread, cleared)],
    }
    for maker, made in calls.items():
        if made:
            asked.message += f"\n{maker} already called {tool.name}, with {_quoted(made, tool)}."
    if any(_as_shown(cleared) in fork.waiting for fork in forks):
        asked.message += f"\n{original} asked for this call too, and may have made it."


def _as_shown(cleared: ClearedCall) -> str:
    return signature_of(cleared.tool.name, cleared.arguments)


def _quoted(calls: list[Json], tool: Tool) -> str:
    quoted = (to_json(user_input.without(arguments, tool.user_input)) for arguments in calls)
    return clip(", and with ".join(dict.fromkeys(quoted)), _MOST_QUOTED_BYTES)
