"""What tokens cost."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from teamgraph.errors import DefinitionError
from teamgraph.state.usage import Usage


class Price(NamedTuple):
    """US dollars for a million tokens. Cached input costs as much as other input unless given."""

    input: float
    output: float
    cached: float | None = None

    def cost(self, usage: Usage) -> float:
        """What this usage costs, in US dollars."""
        cached = self.input if self.cached is None else self.cached
        return (
            (usage.input_tokens - usage.cached_tokens) * self.input
            + usage.cached_tokens * cached
            + usage.output_tokens * self.output
        ) / 1e6


PriceSource = Price | Sequence[float] | Mapping[str, float]


def as_price(value: PriceSource | None) -> Price | None:
    """A model's `price=` setting, checked."""
    if value is None:
        return None
    try:
        price = Price(**value) if isinstance(value, Mapping) else Price(*value)
        if all(0 <= rate < math.inf for rate in (price.input, price.output, price.cached or 0)):
            return price
    except TypeError:
        pass
    raise DefinitionError(
        "price must be US dollars for a million input and output tokens, "
        f"as in price=(0.25, 2.0), not {value!r}."
    )
