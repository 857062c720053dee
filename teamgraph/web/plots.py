"""Bar plots over days. The template draws them as SVG, in percentages, so they fit any width."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from teamgraph.views.stats import Figures
from teamgraph.views.stats_text import cost_text, dollars_text, seconds_text
from teamgraph.views.terminal_text import counted

MOST_BARS = 90
_ROUND_NUMBERS = (1, 2, 4, 6, 8, 10)


@dataclass(frozen=True)
class Bar:
    first: date
    last: date
    height: float
    """In percent."""
    text: str

    @property
    def days(self) -> str:
        if self.first == self.last:
            return day_text(self.first)
        return f"{day_text(self.first)} to {day_text(self.last)}"


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    value: Callable[[Figures], float]
    axis_text: Callable[[float], str]
    bar_text: Callable[[Figures], str]
    order: str = "newest"
    """Of the threads that a bar leads to."""


@dataclass(frozen=True)
class Plot:
    measure: Measure
    top: str
    """What its full height stands for."""
    bars: list[Bar]


def _whole(number: float) -> str:
    return f"{number:,.0f}"


_RUNS = Measure("runs", "Runs", lambda of: of.runs, _whole, lambda of: counted(of.runs, "run"))
_FAILURES = Measure(
    "failures", "Failed runs", lambda of: of.failures, _whole, lambda of: f"{of.failures:,} failed"
)
_TIME = Measure(
    "time",
    "Mean time of a run",
    lambda of: of.mean_seconds,
    seconds_text,
    lambda of: seconds_text(of.mean_seconds),
    "time",
)
_COST = Measure("cost", "Cost", lambda of: of.cost, dollars_text, cost_text, "cost")
_TOKENS = Measure(
    "tokens",
    "Tokens",
    lambda of: of.tokens,
    _whole,
    lambda of: counted(of.tokens, "token"),
    "tokens",
)


def day_text(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def plots_of(days: Mapping[date, Figures], first: date, last: date) -> list[Plot]:
    """Over a long time, each bar stands for several days."""
    width = math.ceil(((last - first).days + 1) / MOST_BARS)
    starts = [first + timedelta(n) for n in range(0, (last - first).days + 1, width)]
    sums = [Figures() for _ in starts]
    for day, figures in days.items():
        sums[(day - first).days // width].add(figures)
    spending = _COST if any(figures.cost for figures in sums) else _TOKENS
    plots = []
    for measure in (_RUNS, _FAILURES, _TIME, spending):
        top = _round_up(max(map(measure.value, sums)))
        bars = []
        for start, figures in zip(starts, sums, strict=True):
            end = min(start + timedelta(width - 1), last)
            bars.append(
                Bar(start, end, 100 * measure.value(figures) / top, measure.bar_text(figures))
            )
        plots.append(Plot(measure, measure.axis_text(top), bars))
    return plots


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next((n * unit for n in _ROUND_NUMBERS if n * unit >= value), value)
