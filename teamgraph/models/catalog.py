"""Models whose price and context window come from genai-prices, unless the user gives them."""

from __future__ import annotations

import functools
from abc import abstractmethod
from contextlib import suppress
from types import UnionType
from typing import TYPE_CHECKING

from teamgraph.errors import DefinitionError
from teamgraph.models.base import DEFAULT_WINDOW, Model
from teamgraph.models.loading import Lazy
from teamgraph.models.prices import PriceSource, as_price
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider


def _load() -> DataSnapshot:
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


CATALOG = Lazy(_load)


@functools.lru_cache(maxsize=1024)
def _find(id: str, provider: str | None, url: str | None) -> tuple[Provider, ModelInfo] | None:
    # An address that the catalog does not know may be a gateway, so the name is tried next.
    catalog = CATALOG.start().result()
    try:
        seller = catalog.find_provider(None, None, url)
    except LookupError:
        seller = None
    with suppress(LookupError):
        return catalog.find_provider_model(id, seller, provider, None)
    return None


class CatalogModel(Model):
    """A model that is looked up in the catalog. A local one is not."""

    def __init__(self, local: bool, context_window: int | None, price: PriceSource | None) -> None:
        check_type("local", local, bool, "true or false")
        self.local = local
        self.price = as_price((0, 0) if local and price is None else price)
        self._window = context_window
        if context_window is not None:
            check_number("context_window", context_window, int, least=1)

    @abstractmethod
    def _catalog_key(self) -> tuple[str, str | None, str | None]:
        """The model's id, its provider's name in the catalog, and its address."""

    def _given_price(self) -> Json | None:
        if self.price is None or (self.local and not any(self.price)):
            return None
        return {name: rate for name, rate in self.price._asdict().items() if rate is not None}

    def _default_window(self) -> int:
        return DEFAULT_WINDOW

    def _served_window(self) -> int | None:
        """The window that the server says it runs with. No setting can make it larger."""
        return None

    @property
    def context_window(self) -> int:
        """The size in tokens. The catalog's figure counts once `prepare` or a call has run."""
        served = self._served_window()
        if served:
            return min(served, self._window or served)
        if self._window:
            return self._window
        found = CATALOG.value and not self.local and _find(*self._catalog_key())
        return (found[1].context_window if found else None) or self._default_window()

    @context_window.setter
    def context_window(self, tokens: int) -> None:
        self._window = tokens

    async def prepare(self) -> None:
        if not self._window and not self.local:
            await CATALOG.get()

    def has_price(self) -> bool:
        return self.price is not None or _find(*self._catalog_key()) is not None

    def _expect_bill(self) -> None:
        """Load the catalog while the provider works."""
        if self.price is None and CATALOG.value is None:
            CATALOG.start()

    async def _add_cost(self, usage: Usage, cache_writes: int = 0) -> None:
        cache_writes = max(min(cache_writes, usage.input_tokens - usage.cached_tokens), 0)
        if self.price:
            usage.cost = self.price.cost(usage, cache_writes)
        elif usage.cost is None and await CATALOG.get() and (found := _find(*self._catalog_key())):
            from genai_prices import Usage as Counts

            provider, model = found
            with suppress(ValueError):  # counts that contradict each other have no price
                counts = Counts(
                    input_tokens=usage.input_tokens,
                    output_tokens=usage.output_tokens,
                    cache_read_tokens=usage.cached_tokens,
                    cache_write_tokens=cache_writes,
                )
                usage.cost = float(model.calc_price(counts, provider).total_price)


def check_type(name: str, value: object, kind: type | UnionType, words: str) -> None:
    """Refuse a model's setting of another type. The value is not shown, as it may be a secret."""
    if not isinstance(value, kind):
        raise DefinitionError(f"{name} must be {words}, not {type(value).__name__}.")


def check_number(name: str, value: object, kind: type[float], *, least: float) -> None:
    """Refuse a model's setting unless it is a number of this kind, and large enough."""
    if isinstance(value, bool) or not isinstance(value, (int, kind)) or not value >= least:
        words = "a whole number" if kind is int else "a number"
        raise DefinitionError(f"{name} must be {words} of at least {least}, not {value!r}.")
