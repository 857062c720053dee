"""`find_tools`, with which a model finds the tools of its toolboxes."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from teamgraph.recall.terms import Ranking, indexed, query_terms
from teamgraph.spec.tool import Tool
from teamgraph.spec.toolbox import BoxedTool

FIND_TOOLS = "find_tools"
MOST_FOUND = 5
_LEAST_SHARE = 0.5
"""A tool is found only if its score is at least this share of the best one."""
_MOST_TOPICS = 40
_NAME_WEIGHT = 2
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_LISTED = re.compile(r"^- ([A-Za-z0-9_-]+)", re.MULTILINE)
_PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "Keywords for one job, or tools' names."}
    },
    "required": ["query"],
}


def search_tool(tools: Sequence[BoxedTool]) -> Tool:
    index = _Index(tools)
    description = (
        f"Search {len(tools)} more tools, to call those that it finds. "
        f"Try it before you say that you cannot do something. {_contents(tools)}"
    )
    return Tool.from_schema(
        FIND_TOOLS, description.strip(), _PARAMETERS, index.find, idempotent=True
    )


def names_found(result: str) -> list[str]:
    """The tools that a result of `find_tools` lists."""
    return _LISTED.findall(result)


class _Index:
    """The tools' terms are worked out at the first search, which many runs never make."""

    def __init__(self, tools: Sequence[BoxedTool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    @cached_property
    def _names(self) -> list[str]:
        return [indexed(_spaced(name)) for name in self._tools]

    @cached_property
    def _texts(self) -> list[str]:
        return [indexed(_text_of(tool)) for tool in self._tools.values()]

    def find(self, query: str) -> str:
        found = self._named_in(query) or self._best(query)
        if not found:
            topics = ", ".join(_topics(list(self._tools), least=1))
            return f"No tool matches. Try other words. The tools' names have these: {topics}."
        return "\n".join(["You can now call:", *(f"- {tool.name}" for tool in found)])

    def _named_in(self, query: str) -> list[BoxedTool]:
        """The tools, if the query is nothing but a list of their names."""
        names = list(dict.fromkeys(_NAME.findall(query)))
        is_one_plain_word = len(names) == 1 and _spaced(names[0]) == names[0]
        if is_one_plain_word or not all(name in self._tools for name in names):
            return []
        return [self._tools[name] for name in names]

    def _best(self, query: str) -> list[BoxedTool]:
        terms = query_terms(f"{query} {_spaced(query)}")
        by_name = Ranking(self._names, len(self._names)).scorer(terms)
        by_text = Ranking(self._texts, len(self._texts)).scorer(terms)
        scores = {
            tool: _NAME_WEIGHT * by_name(name) + by_text(text)
            for tool, name, text in zip(self._tools.values(), self._names, self._texts, strict=True)
        }
        least = max(scores.values()) * _LEAST_SHARE
        if self._has_a_name_of(terms):
            least = math.inf
        texts = zip(self._tools.values(), self._texts, strict=True)
        having_all = {tool for tool, text in texts if terms and {*terms} <= {*text.split()}}
        matching = [
            tool
            for tool, score in scores.items()
            if tool in having_all or (score and score >= least)
        ]
        matching.sort(key=lambda tool: (tool not in having_all, -scores[tool]))
        return matching[:MOST_FOUND]

    def _has_a_name_of(self, terms: list[str]) -> bool:
        """Whether these several terms are a tool's name, but for words that most names have.

        Tools that have only some of the terms are then of no use.
        """
        names = [{*name.split()} for name in self._names]
        counts = Counter(term for name in names for term in name)
        common = {term for term, count in counts.items() if count * 2 > len(names)}
        return len(terms) > 1 and any(name - common <= {*terms} <= name for name in names)


def _spaced(name: str) -> str:
    return re.sub(r"[_-]+", " ", _CAMEL_CASE.sub(" ", name))


def _text_of(tool: Tool) -> str:
    parts = [_spaced(tool.name), tool.description, tool.category or ""]
    for name, schema in tool.parameters.get("properties", {}).items():
        parts.append(_spaced(name))
        if isinstance(schema, dict):
            parts.append(str(schema.get("description", "")))
    return " ".join(parts)


def _contents(tools: Sequence[BoxedTool]) -> str:
    """What the model is told that the tools are for."""
    sentences = [*dict.fromkeys(tool.box_description for tool in tools if tool.box_description)]
    names = [tool.name for tool in tools if not tool.box_description]
    topics = [word for word in _topics(names, least=2) if word not in names]
    if topics:
        sentences.append(f"Words in their names: {', '.join(topics)}.")
    return " ".join(sentences)


def _topics(names: Sequence[str], *, least: int) -> list[str]:
    """The commonest words, of those that are in at least so many names."""
    words = (word for name in names for word in dict.fromkeys(_spaced(name).lower().split()))
    counts = Counter(word for word in words if not word.isdigit())
    return [word for word, count in counts.most_common(_MOST_TOPICS) if count >= least]
