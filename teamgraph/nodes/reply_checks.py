"""Replies that cannot be taken as they are: a hedged review, a call written as text, a loop."""

import re
from collections.abc import Collection

from teamgraph.prompts.messages import repeats
from teamgraph.state.tree import Turn

MOST_REPEATS = 4
"""A turn is stopped after this many replies running that learn nothing new."""
_LOOK_BACK = 12

_PASSES = {"ok", "okay", "pass", "passed", "approve", "approved", "lgtm", "good"}
_FILLER = {"all", "i", "is", "it", "looks", "me", "result", "that", "the", "this", "to", "yes"}
_WORD = re.compile(r"[^\W_]+|\?")

_NAME = r"(?P<name>[\w-]+)"
_NAME_KEY = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']"""
_TAGGED_CALL = re.compile(
    r"(?:<\|?(?:tool_call|tool_use|function_call|python_tag)[^<>]{0,20}>|\[TOOL_CALLS\]"
    rf"""|<function=|<invoke\s+name=["'])\s{{0,80}}(?:[^<]{{0,80}}?{_NAME_KEY}|<name>)?{_NAME}"""
)
_JSON_CALL = re.compile(
    rf"""^[ \t]{{0,8}}\[?\s{{0,20}}\{{[^\]]{{0,100}}?{_NAME_KEY}{_NAME}["']\s*,"""
    r"""\s*["'](?:arguments|parameters|args|input|action_input)["']""",
    re.MULTILINE,
)
_PLAIN_CALL = re.compile(rf"\[?(?:functions\.)?{_NAME}(?:\(.*\)|\s?\{{.*\}})\]?", re.DOTALL)
_INLINE_CODE = re.compile(r"`[^`\n]*`")


def is_plain_pass(text: str) -> bool:
    """Whether a review says that the result passes, and nothing else."""
    words = set(_WORD.findall(text.lower()))
    return bool(words & _PASSES) and words <= _PASSES | _FILLER


def written_call(text: str, tools: Collection[str]) -> str | None:
    """The tool that a reply calls in its text. Code that only shows a call does not count."""
    if not any(name in text for name in tools):
        return None
    parts = text.strip().split("```")
    if len(parts) == 3 and not (parts[0] or parts[2]):  # it is nothing but one block of code
        prose = parts[1].partition("\n")[2].strip()
    else:
        prose = _INLINE_CODE.sub("", "".join(parts[::2]))
    found = [*_TAGGED_CALL.finditer(prose), *_JSON_CALL.finditer(prose)]
    whole = _PLAIN_CALL.fullmatch(prose)
    names = (match["name"] for match in (*found, whole) if match)
    return next((name for name in names if name in tools), None)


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
