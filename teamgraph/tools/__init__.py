"""Ready-made tools, MCP servers as tools, and resources that a thread's members share."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from teamgraph.tools.fetch import FetchPage, fetch_page
    from teamgraph.tools.files import Files
    from teamgraph.tools.mailbox import Mailbox
    from teamgraph.tools.mcp import MCPTools
    from teamgraph.tools.resources import Resource
    from teamgraph.tools.search import WebSearch, web_search

__all__ = [
    "FetchPage",
    "Files",
    "MCPTools",
    "Mailbox",
    "Resource",
    "WebSearch",
    "fetch_page",
    "web_search",
]

_MODULES = {
    "FetchPage": "fetch",
    "Files": "files",
    "MCPTools": "mcp",
    "Mailbox": "mailbox",
    "Resource": "resources",
    "WebSearch": "search",
    "fetch_page": "fetch",
    "web_search": "search",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
