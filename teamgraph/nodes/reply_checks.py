"""Replies that cannot be taken as they are: a hedged review, a call written as text, a loop."""

import itertools
import json
import re
from collections.abc import Collection, Iterator

from teamgraph.prompts.messages import repeats
from teamgraph.state.tree import Turn

MOST_REPEATS = 4
"""A turn is stopped after this many replies running that learn nothing new."""
_LOOK_BACK = 12

_PASSES = {"ok", "okay", "pass", "passed", "approve", "approved", "lgtm", "good"}
_FILLER = {"all", "i", "is", "it", "looks", "me", "result", "that", "the", "this", "to", "yes"}
_WORD = re.compile(r"""[^\W_]+|[^\s.,:;!*_`#"'“”。\u2014✅✓✔👍\ufe0f-]""")
"""A word, or a sign that is neither plain punctuation nor a mark of approval."""
_QUESTION = re.compile(r"(^|[.,:;!])[\W_]{0,20}is\b|\bis\s+(it|that|the|this)\b")

_NAME = r"(?P<name>[\w-]+)"
_NAME_KEY = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']"""
_ARGUMENTS_KEY = r"""["'](?:arguments|parameters|args|input|action_input)["']"""
_TAG = r"<\|?(?:tool_call|tool_use|function_call|python_tag)[^<>]{0,20}>|\[TOOL_CALLS\]"
_TAGGED_CALL = re.compile(
    rf"(?:{_TAG}"
    rf"""|<function=|<invoke\s+name=["'])\s{{0,80}}(?:[^<]{{0,80}}?{_NAME_KEY}|<name>)?{_NAME}"""
)
_JSON_CALL = re.compile(
    rf"""^[ \t]{{0,8}}\[?\s{{0,20}}\{{[^\]]{{0,100}}?{_NAME_KEY}{_NAME}["']\s*,"""
    rf"\s*{_ARGUMENTS_KEY}",
    re.MULTILINE,
)
_BEFORE_ARGUMENTS = re.compile(
    rf"(?:^[ \t]{{0,8}}|{_TAG})\s{{0,20}}\[?\s{{0,20}}\{{[^\]]{{0,100}}?{_ARGUMENTS_KEY}\s*:\s*",
    re.MULTILINE,
)
_AFTER_ARGUMENTS = re.compile(rf"""\s*,[^{{}}]{{0,100}}?{_NAME_KEY}{_NAME}["']""")
_MOST_CANDIDATES = 20
_PLAIN_CALL = re.compile(rf"\[?(?:functions\.)?{_NAME}(?:\(.*\)|\s?\{{.*\}})\]?", re.DOTALL)
_INLINE_CODE = re.compile(r"`[^`\n]*`")


def is_plain_pass(text: str) -> bool:
    """Whether a review says that the result passes, and nothing else."""
    text = text.lower()
    words = set(_WORD.findall(text))
    only_passes = bool(words & _PASSES) and words <= _PASSES | _FILLER
    return only_passes and not _QUESTION.search(text)


def written_call(text: str, tools: Collection[str]) -> str | None:
    """The tool that a reply calls in its text. Code that only shows a call does not count."""
    if not any(name in text for name in tools):
        return None
    parts = text.strip().split("```")
    if len(parts) == 3 and not (parts[0] or parts[2]):  # it is nothing but one block of code
        prose = parts[1].partition("\n")[2].strip()
    else:
        prose = _INLINE_CODE.sub("", "".join(parts[::2]))
    found = [
        *_TAGGED_CALL.finditer(prose),
        *_JSON_CALL.finditer(prose),
        *_names_after_arguments(prose),
    ]
    whole = _PLAIN_CALL.fullmatch(prose)
    names = (match["name"] for match in (*found, whole) if match)
    return next((name for name in names if name in tools), None)


def _names_after_arguments(prose: str) -> Iterator[re.Match[str]]:
    """The arguments are read as JSON to find their end, since they may hold a name of their own."""
    decoder = json.JSONDecoder(strict=False)
    for start in itertools.islice(_BEFORE_ARGUMENTS.finditer(prose), _MOST_CANDIDATES):
        try:
            _, end = decoder.raw_decode(prose, start.end())
        except (ValueError, RecursionError):
            continue
        name = _AFTER_ARGUMENTS.match(prose, end)
        if name:
            yield name


def is_looping(turn: Turn) -> bool:
    """Whether the latest replies made only calls that the turn had made, with the same results."""
    replies = turn.replies[-_LOOK_BACK:]
    if len(replies) <= MOST_REPEATS:
        return False
    for place in range(len(replies) - 1, len(replies) - 1 - MOST_REPEATS, -1):
        calls, before = replies[place].calls, replies[:place]
        if not calls or not all(any(repeats(call, old) for old in before) for call in calls):
            return False
    return True
