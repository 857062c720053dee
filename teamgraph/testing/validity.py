"""The rules that strict providers hold a conversation to."""

import json
from collections.abc import Sequence

from teamgraph.state.values import Json


class InvalidRequest(AssertionError):
    """A model was sent messages that a strict provider would refuse."""


def check_messages(messages: Sequence[Json]) -> None:
    """Raise `InvalidRequest` unless some messages make a request that strict providers take.

    A system message may only come first. Each tool call has its own id and JSON arguments, and is
    answered once, straight after it. The last message is the user's or a tool's.

    Args:
        messages: In the shape of Chat Completions.
    """
    unanswered: set[str] = set()
    seen: set[str] = set()
    for index, message in enumerate(messages):
        role = message.get("role")
        where = f"Message {index} ({role})"
        if role == "tool":
            call_id = message.get("tool_call_id")
            _require(call_id in unanswered, f"{where} answers {call_id!r}, which is no open call.")
            _require(message.get("content") is not None, f"{where} has no content.")
            unanswered.discard(str(call_id))
            continue
        _require(not unanswered, f"{where} comes before the results of {sorted(unanswered)}.")
        _require(role in ("system", "user", "assistant"), f"{where} has an unknown role.")
        _require(role != "system" or index == 0, f"{where} is not the first message.")
        _require(message.get("tool_calls") != [], f"{where} has an empty list of tool calls.")
        calls = message.get("tool_calls") or ()
        _require(bool(message.get("content") or calls), f"{where} is empty.")
        for call in calls:
            call_id = call.get("id")
            _require(bool(call_id), f"{where} has a tool call with no id.")
            _require(call_id not in seen, f"{where} uses the call id {call_id!r} again.")
            _require(
                _is_json_object(call["function"].get("arguments")),
                f"{where} has a tool call whose arguments are not the text of a JSON object.",
            )
            seen.add(call_id)
            unanswered.add(call_id)
    _require(not unanswered, f"The tool calls {sorted(unanswered)} have no results.")
    _require(
        bool(messages) and messages[-1]["role"] in ("user", "tool"),
        "The last message must be the user's or a tool's.",
    )


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidRequest(problem)


def _is_json_object(text: object) -> bool:
    try:
        return isinstance(text, str) and isinstance(json.loads(text), dict)
    except ValueError:
        return False
