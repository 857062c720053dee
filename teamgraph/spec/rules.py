"""Which tools must ask first, and which never run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from teamgraph.errors import DefinitionError, suggest
from teamgraph.spec.tool import Tool

ALWAYS_ASK = frozenset({"payment", "password", "send", "delete"})
CATEGORIES = ALWAYS_ASK | {"new_site", "submit_form"}
RECALL_TOOLS = frozenset({"remember", "forget", "search_knowledge"})
_USUAL_WAIT = timedelta(minutes=30)


class _ToolName(str):
    """A name that was taken from the tool itself, so cannot be misspelt."""


@dataclass(frozen=True)
class Rules:
    """Rules over tool names and categories. Those of enclosing teams add up, and only tighten.

    Args:
        ask: These need approval.
        never: These do not run, whatever is approved. To name a tool that no member has, such as
            a guest's, give the tool itself.
        approval_timeout: How long an approval waits before its call is skipped. `None` is for ever.
    """

    ask: Sequence[Any] = ()
    never: Sequence[Any] = ()
    approval_timeout: timedelta | None = _USUAL_WAIT

    def __post_init__(self) -> None:
        for verdict in ("ask", "never"):
            given = getattr(self, verdict)
            entries = given if isinstance(given, list | tuple | set | frozenset) else [given]
            object.__setattr__(self, verdict, tuple(map(_name_of, entries)))
        timeout: object = self.approval_timeout
        if isinstance(timeout, int | float):
            object.__setattr__(self, "approval_timeout", timeout := timedelta(seconds=timeout))
        if timeout is not None and not (isinstance(timeout, timedelta) and timeout >= timedelta()):
            raise DefinitionError(
                f"approval_timeout must be a timedelta that is not negative, or None: {timeout!r}."
            )

    def asks(self, tool: Tool) -> bool:
        return tool.name in self.ask or tool.category in self.ask

    def forbids(self, tool: Tool) -> bool:
        return tool.name in self.never or tool.category in self.never

    def unchecked(self) -> "Rules":
        """The same rules, for tools that differ from run to run and so may be absent."""
        ask, never = ([_ToolName(name) for name in names] for names in (self.ask, self.never))
        return Rules(ask, never, self.approval_timeout)

    def check_names(self, owner: str, tools: Iterable[Tool]) -> None:
        """Refuse a rule that matches nothing: a misspelt one would silently guard nothing."""
        if not (self.ask or self.never):
            return
        known = {name for tool in tools for name in (tool.name, tool.category) if name}
        known |= CATEGORIES | RECALL_TOOLS
        for name in (*self.ask, *self.never):
            if name not in known and not isinstance(name, _ToolName):
                raise DefinitionError(
                    f"A rule of {owner!r} names {name!r}, which is none of its tools or "
                    f"categories. {suggest(name, known)}"
                )


def approval_wait(rules: Iterable[Rules]) -> timedelta | None:
    """The shortest wait that any of these rules chose, or else the usual one."""
    chosen = [r.approval_timeout for r in rules if r.approval_timeout is not _USUAL_WAIT]
    return min((w for w in chosen if w is not None), default=None) if chosen else _USUAL_WAIT


def _name_of(entry: object) -> str:
    if isinstance(entry, str):
        return entry
    if name := getattr(entry, "name", None) or getattr(entry, "__name__", None):
        return _ToolName(name)
    raise DefinitionError(f"A rule names a tool or a category, not {entry!r}.")
