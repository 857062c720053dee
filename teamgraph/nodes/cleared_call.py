"""A tool call that the rules, and any person who had to be asked, have let through."""

from dataclasses import dataclass, field

from teamgraph.nodes import user_input
from teamgraph.nodes.late_calls import LateCall
from teamgraph.prompts import templates
from teamgraph.spec.tool import Tool
from teamgraph.state.inherited import signature
from teamgraph.state.records import ToolFinished, ToolStarted
from teamgraph.state.secrets import MASK
from teamgraph.state.tree import Call
from teamgraph.state.values import Json, storable, to_json


@dataclass(slots=True)
class ClearedCall:
    call: Call
    tool: Tool
    arguments: Json
    """As they are stored, with a mask for each secret."""
    keywords: Json = field(repr=False)
    """As the function gets them."""
    secrets: user_input.Secrets | None
    """`None` if this process does not have them, and then there are no `keywords`."""
    guarded: bool = False
    """Whether running it again would need a person's decision."""
    supplied: str | None = None
    """Its result, if a person or the caller gave that."""
    carried: ToolFinished | None = None
    """Its result in the thread that this one forked."""
    late: LateCall | None = None
    """The same call, begun earlier in this process, whose result it takes."""

    @property
    def lacks_secrets(self) -> bool:
        return self.secrets is None

    @property
    def has_result(self) -> bool:
        return self.supplied is not None or self.carried is not None or self.late is not None

    @property
    def started(self) -> ToolStarted:
        return ToolStarted(
            step_kind="tool",
            name=self.tool.name,
            arguments=self.arguments,
            validated=self._validated(),
            carried=self.carried is not None,
            repeatable=self.tool.idempotent or self.tool.external,
        )

    def _validated(self) -> Json | None:
        if self.secrets is None:
            earlier = self.call.started
            return earlier.validated if earlier and earlier.arguments == self.arguments else None
        keywords = self.keywords | dict.fromkeys(self.secrets, MASK)
        return None if repr(keywords) == repr(self.arguments) else storable(keywords)

    @property
    def signature(self) -> str:
        return signature(self.started)

    @property
    def preface(self) -> str:
        """Tells the model if what ran is not what it asked for."""
        asked = user_input.without(self.call.arguments or {}, self.tool.user_input)
        ran = user_input.without(self.arguments, self.tool.user_input)
        return "" if asked == ran else templates.EDITED.format(arguments=to_json(ran))


@dataclass(slots=True)
class ClearedFunction:
    """A function member that may run, unless its result is already known."""

    known: ToolFinished | None = None
    """Its result in the thread that this one forked, or as a person gave it."""
    late: LateCall | None = None
    guarded: bool = False
