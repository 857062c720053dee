"""What a model step stores in place of its messages."""

from dataclasses import dataclass

from teamgraph.state.keys import Key

LAYOUT = 2


@dataclass(slots=True, kw_only=True)
class PromptRef:
    """A few keys and counts. With the thread's tree, they give the step's messages again."""

    layout: int = 1
    """Which code lays the messages out. Steps of format 1 have layout 1."""
    window: int = 0
    """The model's context window, in tokens."""

    holds_conversation: bool = False
    """Whether the agent sees its team's whole conversation, or only the work it was handed."""
    turns: int = 0
    """The `History.turns` that applied."""
    slice_from: int | None = None
    """The first of the outer team's earlier turns that goes with the work word for word."""
    screened: bool = False
    """Whether the agent's pre-hooks have passed what others said."""
    edits: int = 0
    """How many edits had been made to the thread's messages."""

    history: Key | None = None
    """The summary that stands for the team's oldest turns."""
    slice: Key | None = None
    """The summary that stands for the turns before `slice_from`."""
    own: Key | None = None
    """The summary that stands for this turn's first replies."""
    skip: int = 0
    """How many of the team's oldest turns are left out, for want of a summary."""
    clip: int | None = None
    """The bytes to which each long text is cut."""
    omit: tuple[Key, ...] = ()
    """Failed runs that are left out, because the model refuses them."""
    files_from: int = 0
    """Files that came with runs before this one are only named."""
    facts_from: int = 0
    """Facts that were shown in runs before this one are left out, as some have been deleted."""
    unseen: tuple[str, ...] = ()
    """The kinds of the thread's files that the model cannot take. Those files are only named."""
    old_replies: int = 0
    """How many of the turn's first replies have handles in place of their results."""
    refused_replies: int = 0
    """How many of its first replies have their results' files only named, after a refusal."""

    reads: bool = False
    """Whether the tool that takes a handle is offered."""
    reader: str = "read_result"
    """The name of that tool."""
    found: tuple[str, ...] = ()
    """The tools of its toolboxes that are offered."""

    facts: Key | None = None
    """The look-up of remembered facts."""
    plan: Key | None = None
    """The agent's plan."""
    instructions: str | None = None
    """What the instruction functions give now, if that is not what the system prompt holds."""
    heard: int = 0
    """How many of the user's messages the turn had read."""
    typed: bool = False
    """Whether the agent is told of the run's output schema."""
    empty_replies: int = 0
    """How many empty replies the model has given to this step."""
