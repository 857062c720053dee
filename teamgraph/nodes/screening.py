"""Passing what an agent is shown of others' words through its pre-hooks, each text once."""

from teamgraph.nodes.hooks import hook_name, through_hook
from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts.conversation import Writer
from teamgraph.prompts.frame import Frame
from teamgraph.spec.hooks import Hook
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json, digest


async def screen_context(attempt: Runtime, turn: Turn, frame: Frame) -> None:
    """The outer team's hooks are not run here: they have passed all that came from outside."""
    if (recorded := attempt.recorded_screening(turn)) is not None:
        hooks = {hook_name(hook): hook for outer in turn.upward() for hook in _own(attempt, outer)}
        for effect in recorded:
            if hook := hooks.get(effect.input["name"]):
                await through_hook(attempt, turn, effect.key, hook, effect.input)
        return
    most = sum(len(_own(attempt, outer)) for outer in turn.upward())
    for text, source in _unscreened(attempt, turn, frame).items():
        hooks_due = _hooks_for(attempt, turn, text, source)
        about: Json = {"kind": "hook", "when": "context", "of": digest(text.encode())}
        about["earlier"] = source.run is not turn.run
        for place, hook in enumerate(hooks_due):
            key = f"{turn.key}/context.{len(turn.screened) * most + place}"
            started = about | {"text": text, "last": place == len(hooks_due) - 1}
            text = await through_hook(attempt, turn, key, hook, started)


def _unscreened(attempt: Runtime, turn: Turn, frame: Frame) -> dict[str, Turn]:
    """Each text in the turn's request that its hooks have not seen, and where it comes from."""
    found: dict[str, Turn] = {}
    screened = Writer(attempt.thread, turn, frame).screened_texts()

    def collect(text: str, source: Turn) -> str:
        if text and digest(text.encode()) not in screened:
            found.setdefault(text, source)
        return text

    Writer(attempt.thread, turn, frame, collect).messages(len(turn.replies))
    return found


def _hooks_for(attempt: Runtime, turn: Turn, text: str, source: Turn) -> list[Hook]:
    """Those of the agent, and of each nested team that the text came into, the outermost first."""
    hooks: list[Hook] = []
    for outer in turn.upward():
        is_inside = source.path[: len(outer.path)] == outer.path
        if text == outer.task or (is_inside and outer.is_team):
            break
        hooks[:0] = _own(attempt, outer)
    return hooks


def _own(attempt: Runtime, turn: Turn) -> list[Hook]:
    seat = attempt.root.find(turn.path)
    return list(seat.spec.hooks.pre) if seat and turn.team else []
