"""The few keys and counts that a model step stores in place of its messages."""

from __future__ import annotations

from dataclasses import dataclass, fields

from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import ModelReply
from teamgraph.state.values import Json

LAYOUT = 2


@dataclass(slots=True, kw_only=True)
class Frame:
    """With the journal, this is enough to make the step's messages again."""

    layout: int = 1
    """Which code lays the messages out. Steps of format 1 have layout 1."""
    kind: str = "model"
    window: int = 0
    """The model's context window, in tokens."""

    holds_conversation: bool = False
    """Whether it sees its team's whole conversation, or only the work that it was handed."""
    turns: int = 0
    """The `History.turns` that applied."""
    slice_from: int | None = None
    """The first of the outer team's earlier turns that goes with the work word for word."""
    screened: bool = False
    """Whether pre-hooks have passed what others said."""

    history: str | None = None
    """The key of the summary that stands for the team's oldest turns."""
    slice: str | None = None
    """The key of the summary that stands for the turns before `slice_from`."""
    own: str | None = None
    """The key of the summary that stands for this turn's first replies."""
    skip: int = 0
    """How many of the team's oldest turns are left out, for want of a summary."""
    clip: int | None = None
    """The bytes to which each long text is cut."""
    omit: tuple[str, ...] = ()
    """Keys of failed runs that are left out, because the model refuses them."""
    files_from: int = 0
    """Files that came with runs before this one are only named."""
    facts_from: int = 0
    """Facts that were shown in runs before this one are left out, as some have been deleted."""

    facts: str | None = None
    """The key of the look-up of remembered facts."""
    plan: str | None = None
    """The key of the agent's plan."""
    instructions: str | None = None
    """What the instruction functions give now, if that is not what the system prompt holds."""
    typed: bool = False
    """Whether it is told of the run's output schema."""
    empty_replies: int = 0
    """How many empty replies the model has given to this step."""

    @classmethod
    def of(cls, started: Json) -> Frame:
        known: Json = {name: started[key] for name, key in _KEYS.items() if key in started}
        known["omit"] = tuple(started.get("omit", ()))
        return cls(**known)

    def record(self) -> Json:
        """Its part of a `started` record."""
        values = {key: getattr(self, name) for name, key in _KEYS.items()}
        return {k: v for k, v in values.items() if v != _DEFAULTS[k] or k in ("kind", "turns")}


_KEYS = {field.name: field.name for field in fields(Frame)} | {"slice_from": "from"}
_DEFAULTS = {_KEYS[field.name]: field.default for field in fields(Frame)}


def frame_of(thread: ThreadState, reply: ModelReply) -> Frame:
    """Of the request that this reply answered."""
    return Frame.of(thread.effects[reply.key].input)
