"""What tokens cost."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from teamgraph.errors import DefinitionError
from teamgraph.state.usage import Usage


class Price(NamedTuple):
    """What a model costs, in US dollars for a million tokens.

    Attributes:
        input: For tokens that are sent.
        output: For tokens that the model writes.
        cached: For input that is read from a cache. By default, as much as other input.
        cache_write: For input that is written to a cache. By default a quarter more than other
            input, as at OpenAI and Anthropic.
    """

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def cost(self, usage: Usage, cache_writes: int = 0) -> float:
        """Work out a cost in US dollars.

        Args:
            usage: The tokens.
            cache_writes: How many of its input tokens were written to a cache.
        """
        cached = self.input if self.cached is None else self.cached
        written = self.input * 1.25 if self.cache_write is None else self.cache_write
        return (
            (usage.input_tokens - usage.cached_tokens - cache_writes) * self.input
            + usage.cached_tokens * cached
            + cache_writes * written
            + usage.output_tokens * self.output
        ) / 1e6


PriceSource = Price | Sequence[float] | Mapping[str, float]


def as_price(value: PriceSource | None) -> Price | None:
    """A model's `price=` setting, checked."""
    if value is None:
        return None
    try:
        price = Price(**value) if isinstance(value, Mapping) else Price(*value)
        rates = price.input, price.output, price.cached or 0, price.cache_write or 0
        if all(0 <= rate < math.inf for rate in rates):
            return price
    except TypeError:
        pass
    raise DefinitionError(
        "price must be US dollars for a million input and output tokens, "
        f"as in price=(0.25, 2.0), not {value!r}."
    )
