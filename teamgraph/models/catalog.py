"""Models whose price and context window come from genai-prices, unless the user gives them."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from teamgraph.models.base import DEFAULT_WINDOW, Model
from teamgraph.models.lazy import Lazy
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
        owner = catalog.find_provider(None, None, url)
    except LookupError:
        owner = None
    with suppress(LookupError):
        return catalog.find_provider_model(id, owner, provider, None)
    return None


class CatalogModel(Model):
    """A model that is looked up in the catalog. A local one is not."""

    def __init__(self, local: bool, context_window: int | None, price: PriceSource | None) -> None:
        self.local = local
        if local and price is None:
            price = (0, 0)
        self.price = as_price(price)
        self._window = context_window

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
        if CATALOG.value and not self.local:
            found = _find(*self._catalog_key())
            if found and found[1].context_window:
                return found[1].context_window
        return self._default_window()

    @context_window.setter
    def context_window(self, tokens: int) -> None:
        self._window = tokens

    async def prepare(self) -> None:
        if not self._window and not self.local:
            await CATALOG.get()

    def has_price(self) -> bool:
        return self.price is not None or _find(*self._catalog_key()) is not None

    def _preload_prices(self) -> None:
        """Load the catalog while the provider works."""
        if self.price is None and CATALOG.value is None:
            CATALOG.start()

    async def _add_cost(self, usage: Usage, cache_writes: int = 0) -> None:
        cache_writes = max(min(cache_writes, usage.input_tokens - usage.cached_tokens), 0)
        if self.price:
            usage.cost = self.price.cost(usage, cache_writes)
        elif usage.cost is None:
            await CATALOG.get()
            usage.cost = self._catalog_cost(usage, cache_writes)

    def _catalog_cost(self, usage: Usage, cache_writes: int) -> float | None:
        from genai_prices import Usage as Counts

        found = _find(*self._catalog_key())
        if found is None:
            return None
        provider, model = found
        try:
            counts = Counts(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens,
                cache_write_tokens=cache_writes,
            )
            return float(model.calc_price(counts, provider).total_price)
        except ValueError:  # counts that contradict each other have no price
            return None


def check_settings(defaults: Mapping[str, object], **settings: object) -> None:
    """Validate the settings that are not at their defaults. With none, pydantic is not loaded."""
    given = {name: value for name, value in settings.items() if value is not defaults.get(name)}
    if given:
        from teamgraph.models.settings import validate_settings

        validate_settings(given)
