"""Usage that other frameworks report, as a `Usage`."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

from teamgraph.errors import InvalidInput, refuse_unknown
from teamgraph.state.usage import Usage


class Amounts(TypedDict, total=False):
    """What can be reported by name."""

    requests: int | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None


_PLACES = {
    "requests": ["requests"],
    "input_tokens": ["input_tokens", "prompt_tokens"],
    "output_tokens": ["output_tokens", "completion_tokens"],
    "cached_tokens": [
        "cached_tokens",
        "cache_read_tokens",  # Pydantic AI
        "input_tokens_details.cached_tokens",  # OpenAI's Responses, and its Agents SDK
        "prompt_tokens_details.cached_tokens",  # OpenAI's Chat Completions
        "input_token_details.cache_read",  # LangChain
    ],
    "cost": ["cost"],
}


def read_usage(reported: Any, amounts: Amounts, model: str | None) -> Usage:
    """From an object or a mapping, and `amounts` in place of what it says."""
    refuse_unknown(amounts, _PLACES, InvalidInput, "Usage has no amount")
    found = {}
    for name, places in _PLACES.items():
        values = [amounts.get(name), *(_find(reported, place) for place in places)]
        value = next((value for value in values if value is not None), None)
        if value is not None:
            found[name] = _checked(name, value)
    if not found:
        raise InvalidInput(f"There are no tokens, requests or cost in {reported!r:.100}.")
    cost = found.pop("cost", None)
    usage = Usage(cost=cost)
    for name, count in found.items():
        setattr(usage, name, round(count))
    if usage.total_tokens or cost:
        usage.requests = max(usage.requests, 1)
    if cost is None and model:
        usage.cost = _listed_cost(usage, model)
    return usage


def _find(reported: Any, place: str) -> Any:
    for name in place.split("."):
        if isinstance(reported, Mapping):
            reported = reported.get(name)
        else:
            reported = getattr(reported, name, None)
    return None if callable(reported) else reported


def _checked(name: str, value: Any) -> float:
    if isinstance(value, str) or not (hasattr(value, "__float__") and 0 <= value < math.inf):
        raise InvalidInput(f"{name} must be a number from 0 up, not {value!r}.")
    return float(value)


def _listed_cost(usage: Usage, model: str) -> float | None:
    import genai_prices

    provider, colon, name = model.partition(":")
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
    )
    try:
        price = genai_prices.calc_price(
            counts, name or model, provider_id=provider if colon else None
        )
    except (LookupError, ValueError):
        return None
    return float(price.total_price)
