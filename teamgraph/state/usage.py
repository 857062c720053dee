"""Tokens and money, as providers reported them."""

from __future__ import annotations

from dataclasses import dataclass, field

from teamgraph.state.serialization import Serializable


@dataclass(slots=True)
class Usage(Serializable):
    """What was spent, as providers reported it. It adds with `+`."""

    requests: int = 0
    """Calls to models."""
    input_tokens: int = 0
    """Tokens that were sent, the cached ones included."""
    output_tokens: int = 0
    """Tokens that models wrote."""
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its cache."""
    cost: float | None = None
    """In US dollars. `None` if any request had no known price."""
    estimated: bool = False
    """Whether a provider left a figure out, so that it was estimated."""
    by_member: dict[str, Usage] = field(default_factory=dict)
    """Each member's share, by its path, such as `"support/billing"`."""

    _serialized_properties = ("total_tokens",)

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def add(self, other: Usage) -> None:
        """Add more into this one, in place.

        Args:
            other: What to add.
        """
        if not self.requests:
            self.cost = other.cost
        elif other.requests:
            if self.cost is None or other.cost is None:
                self.cost = None
            else:
                self.cost += other.cost
        self.requests += other.requests
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cached_tokens += other.cached_tokens
        self.estimated |= other.estimated
        for member, usage in other.by_member.items():
            self.by_member.setdefault(member, Usage()).add(usage)

    def copy(self) -> Usage:
        """Give a copy that later additions do not change."""
        return self + Usage()

    def since(self, earlier: Usage) -> Usage:
        """Give what has been added to a running total.

        Args:
            earlier: A `copy` of the total, from before.
        """
        added = Usage(
            requests=self.requests - earlier.requests,
            input_tokens=self.input_tokens - earlier.input_tokens,
            output_tokens=self.output_tokens - earlier.output_tokens,
            cached_tokens=self.cached_tokens - earlier.cached_tokens,
            estimated=self.estimated,
        )
        if self.cost is not None:
            added.cost = self.cost - (earlier.cost or 0)
        for member, total in self.by_member.items():
            usage = total.since(earlier.by_member.get(member, Usage()))
            if usage.requests:
                added.by_member[member] = usage
        return added

    def __add__(self, other: Usage) -> Usage:
        total = Usage()
        total.add(self)
        total.add(other)
        return total

    def __radd__(self, other: int) -> Usage:
        if other == 0:  # `sum` starts with it
            return self.copy()
        return NotImplemented
