"""Asking Claude to cache a prompt, which it does only up to a `cache_control` mark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from teamgraph.models.langchain_wrappers import given_arguments

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

CACHE_CONTROL = {"type": "ephemeral"}
HOUR_SURCHARGE = 2 - 1.25
"""Writing for an hour costs twice the price of input, and for five minutes a quarter more."""
NO_TEXT = "(empty)"
"""The API refuses a text block that is blank."""


def user_controls_caching(chat: Any) -> bool:
    """Whether the user has set `cache_control`, if only to `None`."""
    return "cache_control" in _given_fields(chat)


def caches_for_an_hour(chat: Any) -> bool:
    """Whether the user has asked for that. A stream's usage does not say."""
    control = _given_fields(chat).get("cache_control") or {}
    return control.get("ttl") == "1h"


def _given_fields(chat: Any) -> dict[str, Any]:
    given = given_arguments(chat)
    return given | dict(given.get("extra_body") or {})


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
