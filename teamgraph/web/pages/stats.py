"""A team's runs, failures, time and cost, and the threads behind each figure."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.made_teams import Listed
from teamgraph.state.values import Json, from_json
from teamgraph.views import stats_text
from teamgraph.views.stats import (
    MOST_VALUES,
    ORDERS,
    Figures,
    Kind,
    Selection,
    read_day,
    read_stats,
    start_of,
    threads_behind,
)
from teamgraph.web.addresses import link
from teamgraph.web.plots import day_text, plots_of
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, team_at

PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "all": "All"}
_PAGE = 50


class _Row(NamedTuple):
    """Of a table of figures."""

    name: str
    figures: Figures
    query: Mapping[str, object]
    """What picks its threads."""


@dataclass(frozen=True)
class _Query:
    """What the address asks for."""

    request: Request

    def text(self, name: str) -> str | None:
        value = self.request.query_params.get(name)
        if value and "\0" in value:
            raise Problem(400, f"`{name}` cannot hold a NUL character.", field=name)
        return value or None

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        value = self.text(name) or default
        if value not in choices:
            raise Problem(400, f"`{name}` is one of: {', '.join(choices)}.", field=name)
        return value

    def day(self, name: str) -> date | None:
        text = self.text(name)
        try:
            return read_day(text) if text else None
        except ValueError as error:
            raise Problem(400, str(error), field=name) from None

    def label(self) -> Json:
        name, value = self.text("name"), self.text("value")
        if not (name and value):
            return {}
        try:
            return {name: from_json(value)}
        except ValueError:
            raise Problem(400, "`value` must be JSON.", field="value") from None

    def offset(self) -> int:
        text = self.text("skip") or "0"
        if not (text.isdecimal() and len(text) < 10):
            raise Problem(400, "`skip` is a whole number from 0 up.", field="skip")
        return int(text)


def _selection(
    request: Request, listed: Listed, first: date | None, last: date | None
) -> Selection:
    selection = Selection(listed.name, Visitor.of(request).user)
    if first:
        selection = dataclasses.replace(selection, since=start_of(first))
    if last:
        selection = dataclasses.replace(selection, until=start_of(last + timedelta(1)))
    return selection


def _day_rows(days: Mapping[date, Figures]) -> list[_Row]:
    newest_first = reversed(list(days.items()))
    return [_Row(day_text(day), of, {"first": day, "last": day}) for day, of in newest_first]


def _member_rows(members: Mapping[str, Figures]) -> list[_Row]:
    return [_Row(path.partition("/")[2], of, {"member": path}) for path, of in members.items()]


def _value_rows(name: str, values: Mapping[str, Figures]) -> list[_Row]:
    return [
        _Row(stats_text.value_text(value), of, {"name": name, "value": value})
        for value, of in values.items()
    ]


async def show(request: Request) -> Response:
    listed, query, today = await team_at(request), _Query(request), date.today()
    period = query.choice("days", PERIODS, "30")
    first = None if period == "all" else today - timedelta(int(period) - 1)
    selection = _selection(request, listed, first, None)
    stats = await read_stats(listed.team.storage, selection, query.text("by"))

    def behind(**figure: Any) -> str:
        return link(request, "teams", listed.name, "stats", "threads", **{"first": first} | figure)

    span = [first or today, today, *stats.days]
    return page(
        request,
        "team/stats.html",
        listed=listed,
        stats=stats,
        periods=PERIODS,
        period=period,
        plots=plots_of(stats.days, min(span), max(span)),
        days=_day_rows(stats.days),
        members=_member_rows(stats.members),
        tools=[_Row(name, of, {"tool": name}) for name, of in stats.tools.items()],
        metadata={name: _value_rows(name, values) for name, values in stats.metadata.items()},
        behind=behind,
        text=stats_text,
        most_values=MOST_VALUES,
    )


async def show_threads(request: Request) -> Response:
    listed, query = await team_at(request), _Query(request)
    first, last, label = query.day("first"), query.day("last"), query.label()
    selection = dataclasses.replace(_selection(request, listed, first, last), metadata=label)
    kind: Kind = "run"
    name = query.text("status")
    if query.text("member"):
        kind, name = "member", query.text("member")
    elif query.text("tool"):
        kind, name = "tool", query.text("tool")
    failed, order = bool(query.text("failed")), query.choice("order", ORDERS, "newest")
    offset, store = query.offset(), listed.team.storage
    threads = await threads_behind(
        store, selection, kind, name, failed=failed, order=order, limit=_PAGE + 1, offset=offset
    )

    def changed(**changes: Any) -> str:
        names = ("first", "last", "name", "value", "status", "member", "tool", "failed", "order")
        kept = {name: query.text(name) for name in names}
        return link(request, "teams", listed.name, "stats", "threads", **kept | changes)

    return page(
        request,
        "team/stats_threads.html",
        listed=listed,
        threads=threads[:_PAGE],
        next_offset=offset + _PAGE if len(threads) > _PAGE else None,
        figure={"kind": kind, "name": name, "failed": failed, "label": label},
        first=first and day_text(first),
        last=last and day_text(last),
        orders=ORDERS,
        order=order,
        changed=changed,
        text=stats_text,
    )
