"""Asking Claude to cache a prompt, which it does only up to a `cache_control` mark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from teamgraph.models.langchain_wrappers import given_arguments

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

CACHE_CONTROL = {"type": "ephemeral"}
NO_TEXT = "(empty)"
"""The API refuses a text block that is blank."""


def user_controls_caching(chat: Any) -> bool:
    """Whether the user has set `cache_control`, if only to `None`."""
    given = given_arguments(chat)
    return "cache_control" in given or "cache_control" in (given.get("extra_body") or {})


def write_as_blocks(messages: list[BaseMessage]) -> None:
    """Give every input a list of blocks, so that it has one form with a mark and without."""
    for message in messages:
        if message.type == "ai":
            continue
        blocks: list[Any] = [{"type": "text", "text": message.content}]
        if isinstance(message.content, list):
            blocks = message.content
        filled = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        message.content = filled or [{"type": "text", "text": NO_TEXT}]


def mark_breakpoints(messages: list[BaseMessage]) -> None:
    """Use three of the four marks that a request may have.

    The one on the system prompt covers the tools too, and serves other threads. The one at the
    end writes this request. The one where the previous request ended reads that, which the API
    would not find by itself more than twenty blocks back.
    """
    ends = [index - 1 for index, message in enumerate(messages) if message.type == "ai"]
    for index in {0, *ends[-1:], len(messages) - 1}:
        if index >= 0 and messages[index].type != "ai":
            blocks: Any = messages[index].content
            blocks[-1] = blocks[-1] | {"cache_control": CACHE_CONTROL}
