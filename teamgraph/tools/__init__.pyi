from .fetch import FetchPage, fetch_page
from .files import Files
from .mailbox import Mailbox
from .mcp import MCPTools
from .resources import Resource
from .search import WebSearch, web_search
from .skills import Skills

__all__ = [
    "FetchPage",
    "Files",
    "MCPTools",
    "Mailbox",
    "Resource",
    "Skills",
    "WebSearch",
    "fetch_page",
    "web_search",
]
