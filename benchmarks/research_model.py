"""How the model acts in `research`. It knows only what is in the request, whoever sent that.

A member first searches for every tool that it needs and is not offered. Then, topic by topic, it
calls the tool, searches the result if it was not shown the code, and notes the code down.
"""

import json
import re
from typing import Any

from research import MEMBERS, MESSAGES, tool_name, topics_of

Json = dict[str, Any]
Call = tuple[str, Json]

_TASK = re.compile(r"Find the audit codes of: (.+?)\.")
_NOTED = re.compile(r"[\w -]+: CODE-\w{8}")
_TOOL_SEARCHES = {
    "find_tools": lambda query: {"query": query},
    "tool_search": lambda query: {"query": query},
    "search_tools": lambda query: {"queries": [query]},
}
# For each tool that searches a stored text: how a note gives the handle, and the call's arguments.
_TEXT_SEARCHES = {
    "read_result": (r'with id "(.+?)"', lambda handle, text: {"id": handle, "search": text}),
    "search_result": (
        r'search_result\("(.+?)"',
        lambda handle, text: {"result_id": handle, "pattern": text},
    ),
    "grep_tool_result": (
        r"handle '(.+?)'",
        lambda handle, text: {"handle": handle, "pattern": text, "context": 0},
    ),
    "grep": (
        r"(/large_tool_results/\S+)",
        lambda handle, text: {"path": handle, "pattern": text, "output_mode": "content"},
    ),
}


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content)


def lead(messages: list[Json]) -> tuple[str, dict[str, str]]:
    """Its answer, or else the task of each member."""
    last = max(index for index, message in enumerate(messages) if message["role"] == "user")
    results = [text_of(message) for message in messages[last:] if message["role"] == "tool"]
    if results:
        return "\n".join(_NOTED.findall("\n".join(results))) or "Nothing was found.", {}
    number = max(n for n, text in enumerate(MESSAGES) if text in text_of(messages[last]))
    topics = {member: ", ".join(topics_of(member, number)) for member in MEMBERS}
    return "", {member: f"Find the audit codes of: {topics[member]}." for member in MEMBERS}


class Member:
    def __init__(self, messages: list[Json], tools: list[Json]) -> None:
        tasks = [_TASK.findall(text_of(m)) if m["role"] == "user" else [] for m in messages]
        start = max(index for index, found in enumerate(tasks) if found)
        self._topics = tasks[start][-1].split(", ")
        self._messages = messages[start:]
        self._offered = {tool["name"] for tool in tools}
        results = {m["tool_call_id"]: text_of(m) for m in self._messages if m["role"] == "tool"}
        calls = (call for message in self._messages for call in message.get("tool_calls") or ())
        self._made = [(_as_call(call), results[call["id"]]) for call in calls]

    def reply(self) -> tuple[str, list[Call]]:
        searches = self._tool_searches()
        if searches:
            return "", searches
        notes = [f"{topic}: {self._code(topic)}" for topic in self._topics if self._code(topic)]
        written = "\n".join(text_of(m) for m in self._messages if m["role"] == "assistant")
        for topic in self._topics:
            call = None if self._code(topic) else self._next_call(topic)
            if call:
                return "\n".join(note for note in notes if note not in written), [call]
        return "\n".join(notes) or "Nothing was found.", []

    def _code(self, topic: str) -> str | None:
        text = "\n".join(map(text_of, self._messages))
        found = re.search(rf"{topic}(?:: |,\w+,\d+,)(CODE-\w{{8}})", text)
        return found[1] if found else None

    def _tool_searches(self) -> list[Call]:
        search = next((name for name in _TOOL_SEARCHES if name in self._offered), None)
        if search is None or self._made:
            return []
        needed = [t for t in self._topics if " " in t and tool_name(t) not in self._offered]
        return [(search, _TOOL_SEARCHES[search](topic)) for topic in needed]

    def _next_call(self, topic: str) -> Call | None:
        """`None` once it has tried all that it can."""
        if " " not in topic:
            if "search_attachment" in self._offered:
                return self._if_new(("search_attachment", {"text": topic}))
            return self._search(text_of(self._messages[0]), topic)
        name = tool_name(topic)
        results = [result for (called, _), result in self._made if called == name]
        if results:
            return self._search(results[-1], "Audit code")
        if name in self._offered:
            return name, {"year": 2026}
        was_found = any(name in result for _, result in self._made)
        if "call_tool" in self._offered and was_found:
            return "call_tool", {"name": name, "arguments": {"year": 2026}}
        return None

    def _search(self, note: str, text: str) -> Call | None:
        for name, (pattern, arguments) in _TEXT_SEARCHES.items():
            handle = re.search(pattern, note)
            if handle and name in self._offered:
                return self._if_new((name, arguments(handle[1], text)))
        return None

    def _if_new(self, call: Call) -> Call | None:
        return None if any(made == call for made, _ in self._made) else call


def _as_call(call: Json) -> Call:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    if name == "call_tool":
        return arguments["name"], arguments["arguments"]
    return name, arguments
