"""Passing what an agent is shown of others' words through its pre-hooks, each text once."""

from teamgraph.nodes.hooks import hook_name, through_hook
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.turns import hooks_of
from teamgraph.prompts.conversation import ConversationWriter
from teamgraph.spec.hooks import Hook
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import HookStarted
from teamgraph.state.tree import Turn
from teamgraph.state.values import digest


async def screen_context(runtime: Runtime, turn: Turn, ref: PromptRef) -> None:
    await screen_texts(runtime, turn, _unscreened(runtime, turn, ref))


async def screen_texts(runtime: Runtime, turn: Turn, texts: dict[str, Turn]) -> None:
    """Each text comes with the turn that it is from."""
    most_hooks = len(context_hooks(runtime, turn))
    for text, source in texts.items():
        original = digest(text.encode())
        hooks = _hooks_for(runtime, turn, text, source)
        first = len(turn.screened) * most_hooks
        for place, hook in enumerate(hooks):
            started = HookStarted(step_kind="hook", name=hook_name(hook), when="context", text=text)
            started.of, started.last = original, place == len(hooks) - 1
            started.earlier = source.run is not turn.run or turn.opened.aside
            key = turn.key.hook("context", first + place)
            text = await through_hook(runtime, turn, key, hook, started)


def context_hooks(runtime: Runtime, turn: Turn) -> list[Hook]:
    """An agent's pre-hooks and its nested teams'. The outer team's have passed all from outside."""
    inner_turns = (outer for outer in turn.upward() if outer.team)
    return [hook for outer in inner_turns for hook in hooks_of(runtime, outer).pre]


def _unscreened(runtime: Runtime, turn: Turn, ref: PromptRef) -> dict[str, Turn]:
    """Each text in the turn's request that its hooks have not seen, and where it comes from."""
    found: dict[str, Turn] = {}
    screened = ConversationWriter(runtime.thread, turn, ref).screened_texts()

    def collect(text: str, source: Turn) -> str:
        if text and digest(text.encode()) not in screened:
            found.setdefault(text, source)
        return text

    ConversationWriter(runtime.thread, turn, ref, collect).messages(len(turn.replies))
    return found


def _hooks_for(runtime: Runtime, turn: Turn, text: str, source: Turn) -> list[Hook]:
    """Those of the agent, and of each nested team that the text came into, the outermost first."""
    hooks: list[Hook] = []
    for outer in turn.upward():
        arose_inside = outer.is_team and source.path[: len(outer.path)] == outer.path
        if arose_inside or text == outer.task:
            break
        hooks[:0] = hooks_of(runtime, outer).pre
    return hooks
