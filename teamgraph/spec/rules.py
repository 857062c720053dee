"""Which tools must ask first, and which never run."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING

from typing_extensions import TypeAliasType

from teamgraph.errors import DefinitionError, suggest
from teamgraph.spec.inferred import AnyFunction, MixedList

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from teamgraph.spec.tool import Tool

_Target = TypeAliasType("_Target", "str | Callable[..., object] | BaseTool | AnyFunction")
RuleTargets = _Target | Collection[_Target] | MixedList

ALWAYS_ASK = frozenset({"payment", "password", "send", "delete"})
CATEGORIES = ALWAYS_ASK | {"new_site", "submit_form"}
RECALL_TOOLS = frozenset({"remember", "forget", "search_knowledge"})
DEFAULT_APPROVAL_TIMEOUT = timedelta(minutes=30)
_log = logging.getLogger("teamgraph")


class _ToolName(str):
    """A name that was taken from the tool itself, so cannot be misspelt."""


class NotGiven(Enum):
    """The default of an argument for which `None` has a meaning of its own."""

    NOT_GIVEN = "not given"


@dataclass(frozen=True, init=False)
class Rules:
    """Which tools must ask a person first, and which never run.

    The rules of an agent and of every team around it add up, and only tighten.

    Args:
        ask: Names or categories of tools, or the tools themselves, that need approval.
        never: Those that do not run, whatever is approved. A name that matches nothing is an error,
            so to name a tool that no member has, such as a guest's, give the tool itself.
        approval_timeout: How long an approval waits before its call is skipped: a `timedelta`,
            seconds, or `None` for ever. The shortest that any enclosing rules give applies, and 30
            minutes if none gives one.

    Examples:
        >>> from teamgraph import Agent, Rules
        >>> from teamgraph.testing import AutoModel
        >>> def refund(order: str) -> str:
        ...     return "Refunded."
        >>> agent = Agent("billing", tools=[refund], rules=Rules(ask=["refund"]), model=AutoModel())
        >>> agent.run("Refund order 17").requirements[0].message
        'billing wants to run refund.'
    """

    ask: Sequence[str]
    never: Sequence[str]
    approval_timeout: timedelta | None
    is_timeout_given: bool = field(init=False, repr=False)

    def __init__(
        self,
        ask: RuleTargets = (),
        never: RuleTargets = (),
        approval_timeout: timedelta | float | NotGiven | None = NotGiven.NOT_GIVEN,
    ) -> None:
        object.__setattr__(self, "ask", _rule_names(ask))
        object.__setattr__(self, "never", _rule_names(never))
        object.__setattr__(self, "approval_timeout", _read_timeout(approval_timeout))
        object.__setattr__(self, "is_timeout_given", not isinstance(approval_timeout, NotGiven))

    def asks(self, tool: Tool) -> bool:
        return tool.name in self.ask or tool.category in self.ask

    def forbids(self, tool: Tool) -> bool:
        return tool.name in self.never or tool.category in self.never

    def unchecked(self) -> Rules:
        """The same rules, for tools that differ from run to run and so may be absent."""
        ask = [_ToolName(name) for name in self.ask]
        never = [_ToolName(name) for name in self.never]
        return self.with_names(ask, never)

    def with_names(self, ask: Sequence[str], never: Sequence[str]) -> Rules:
        """Rules with these names, and the same timeout, given or not."""
        if self.is_timeout_given:
            return Rules(ask, never, self.approval_timeout)
        return Rules(ask, never)

    def check_names(self, owner: str, tools: Iterable[Tool]) -> None:
        """Refuse a rule that matches nothing: a misspelt one would silently guard nothing."""
        if not (self.ask or self.never):
            return
        known = _names_of(tools) | CATEGORIES | RECALL_TOOLS
        for name in self._unmatched(known):
            raise DefinitionError(
                f"A rule of {owner!r} names {name!r}, which is none of its tools or "
                f"categories. {suggest(name, known)}"
            )

    def check_names_for_run(self, owner: str, tools: Iterable[Tool]) -> None:
        """For tools that differ from run to run: refuse a typo, and warn of other absent names."""
        listed = _names_of(tools)
        for name in self._unmatched(listed | CATEGORIES | RECALL_TOOLS):
            covered = set(self.never)
            if name not in self.never:
                covered.update(self.ask)
            for other in sorted(listed - covered):
                if _is_typo(name, other):
                    raise DefinitionError(
                        f"A rule of {owner!r} names {name!r}, which is none of this run's tools "
                        f"or categories. Did you mean {other!r}? If {name!r} is a tool of other "
                        "runs, give the rule the tool itself."
                    )
            _warn_once(owner, name)

    def _unmatched(self, known: set[str]) -> list[str]:
        written = (name for name in (*self.ask, *self.never) if not isinstance(name, _ToolName))
        return [name for name in written if name not in known]


def _names_of(tools: Iterable[Tool]) -> set[str]:
    names = set()
    for tool in tools:
        names.add(tool.name)
        if tool.category:
            names.add(tool.category)
    return names


def _is_typo(written: str, name: str) -> bool:
    """Whether two names differ only in case, in separators, and by one letter or one swap."""
    first, second = ("".join(filter(str.isalnum, text.casefold())) for text in (written, name))
    for _ in range(2):  # drop what they share at the start, and then at the end
        while first and first[0] == second[:1]:
            first, second = first[1:], second[1:]
        first, second = first[::-1], second[::-1]
    if any(map(str.isdigit, first + second)):  # `search_v1` and `search_v2` are two tools
        return False
    is_swap = len(first) == 2 and first == second[::-1]
    return is_swap or max(len(first), len(second)) <= 1


@functools.lru_cache(maxsize=1024)
def _warn_once(owner: str, name: str) -> None:
    _log.warning(
        "A rule of %r names %r, which is none of this run's tools or categories, so it guards "
        "nothing here. If it is a tool of other runs, give the rule the tool itself.",
        owner,
        name,
    )


def approval_wait(rules: Iterable[Rules]) -> timedelta | None:
    """The shortest timeout that any of these rules gives, or else the default one."""
    given = [each.approval_timeout for each in rules if each.is_timeout_given]
    if not given:
        return DEFAULT_APPROVAL_TIMEOUT
    return min((timeout for timeout in given if timeout is not None), default=None)


def _read_timeout(timeout: object) -> timedelta | None:
    if timeout is None:
        return None
    if isinstance(timeout, NotGiven):
        return DEFAULT_APPROVAL_TIMEOUT
    if isinstance(timeout, int | float):
        timeout = timedelta(seconds=timeout)
    if not isinstance(timeout, timedelta) or timeout < timedelta():
        raise DefinitionError(
            f"approval_timeout must be a timedelta that is not negative, or None: {timeout!r}."
        )
    return timeout


def _rule_names(given: object) -> tuple[str, ...]:
    if isinstance(given, list | tuple | set | frozenset):
        return tuple(map(_name_of, given))
    return (_name_of(given),)


def _name_of(entry: object) -> str:
    if isinstance(entry, str):
        return entry
    if isinstance(getattr(entry, "rules", None), Rules):
        raise DefinitionError(f"A rule names a tool or a category. List the tools of {entry!r}.")
    name = getattr(entry, "name", None) or getattr(entry, "__name__", None)
    if name:
        return _ToolName(name)
    raise DefinitionError(f"A rule names a tool or a category, not {entry!r}.")
