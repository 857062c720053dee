"""In a fork: what the original thread did with a tool, so that nobody repeats a call unawares."""

from teamgraph.nodes import user_input
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.state.inherited import Inherited, signature_of
from teamgraph.state.records import RequirementOpened, ToolFinished
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.values import clip, to_json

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
    """What a person may take in place of a call that the original made after the cut."""
    for inherited in reversed(thread.inherited.values()):
        call = inherited.edited.get(_as_shown(cleared), cleared.signature)
        if call in inherited.called and call in inherited.results:
            return inherited.result_of(call)
    return None


def add_note(asked: RequirementOpened, thread: ThreadState, cleared: ClearedCall) -> None:
    """Say on a requirement what the original did, and offer its result if it has one."""
    result = offered_result(thread, cleared)
    if result:
        quoted = to_json(clip(result.result, _MOST_QUOTED_BYTES))
        asked.message += f"\nThe original thread already made this call, which gave {quoted}."
        asked.earlier_result = result.result
        return
    forks = list(thread.inherited.values())
    calls = _quoted_calls(forks, cleared)
    if calls:
        asked.message += f"\nThe original thread already called {asked.tool}, with {calls}."
    if any(_as_shown(cleared) in inherited.waiting for inherited in forks):
        asked.message += "\nThe original thread asked for this call too, and may have made it."


def _as_shown(cleared: ClearedCall) -> str:
    return signature_of(cleared.tool.name, cleared.arguments)


def _quoted_calls(forks: list[Inherited], cleared: ClearedCall) -> str:
    tool = cleared.tool
    calls = (arguments for inherited in forks for arguments in inherited.arguments_of(tool.name))
    quoted = (to_json(user_input.without(arguments, tool.user_input)) for arguments in calls)
    return clip(", and with ".join(dict.fromkeys(quoted)), _MOST_QUOTED_BYTES)
