"""What the ready-made toolkits have in common."""

import os

from teamgraph.spec.tool import Tool

USER_AGENT = "teamgraph"


class Toolkit:
    """Its tools are its `@tool` methods. Give an agent all of it, or only `toolkit.a_tool`."""

    @classmethod
    def tool_names(cls) -> list[str]:
        """The names of the tools, in the order in which they are written."""
        members: dict[str, object] = {}
        for base in reversed(cls.__mro__):
            members.update(vars(base))
        return [name for name, item in members.items() if isinstance(item, Tool)]

    @property
    def tools(self) -> list[Tool]:
        """The tools, bound to this toolkit."""
        return [getattr(self, name) for name in self.tool_names()]


def setting(given: str | None, variable: str) -> str:
    """An argument, or else an environment variable. Read on use, so building needs neither."""
    return (given or os.environ.get(variable, "")).strip()


def reason(error: BaseException) -> str:
    """What went wrong, even for an error in a group or with no message."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
