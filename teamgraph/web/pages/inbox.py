"""Needs you: all that waits for the visitor, and the page of one card."""

import contextlib

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import ThreadNotFound
from teamgraph.state.values import digest
from teamgraph.views.entries import Question
from teamgraph.web.addresses import link, segment
from teamgraph.web.needs import Needs, card_address, needs_of
from teamgraph.web.pages.cards import Card
from teamgraph.web.problems import Problem
from teamgraph.web.responses import changes_since, page, region, render
from teamgraph.web.site import Visitor, thread_to_decide_at

_AT_FIRST = 200
"""Cards, and threads. A browser is slow to lay out thousands of forms."""


async def show(request: Request) -> Response:
    needs = await needs_of(Visitor.of(request))
    content = await _listed(request, needs)
    changes = link(request, "inbox", "changes", all=request.query_params.get("all"))
    return page(request, "inbox.html", content=content, changes=changes, position=_stamp(needs))


async def changes(request: Request) -> Response:
    needs = await needs_of(Visitor.of(request))
    if request.query_params.get("after") == _stamp(needs):
        return Response(status_code=204)
    return changes_since(region("cards", await _listed(request, needs)), _stamp(needs))


def _stamp(needs: Needs) -> str:
    ids = [one.requirement.id for one in needs.requirements]
    return digest(" ".join([*ids, *map(_stall_id, needs.stalled)]).encode())


def _stall_id(row: ThreadRow) -> str:
    return f"{row.team}/{row.id}/{row.seq}"


async def _listed(request: Request, needs: Needs) -> Markup:
    most = None if "all" in request.query_params else _AT_FIRST
    visitor, cards = Visitor.of(request), []
    for one in needs.requirements[:most]:
        thread = await visitor.open(needs.teams[one.row.team], one.row)
        with contextlib.suppress(ThreadNotFound):
            await thread.refresh()
            cards.append(Card.of(thread, one.requirement, may_decide=True))
    stalled = needs.stalled[:most]
    total = len(needs.requirements) + len(needs.stalled)
    is_cut = len(needs.requirements[:most]) + len(stalled) < total
    values = {"cards": cards, "stalled": stalled, "total": total, "is_cut": is_cut}
    return Markup(render(request, "inbox_list.html", **values))


async def waiting(request: Request) -> Response:
    """For the count in the bar, and for desktop notifications."""
    needs = await needs_of(Visitor.of(request))
    items = [
        {
            "id": one.requirement.id,
            "team": one.row.team,
            "message": one.requirement.message[:200],
            "address": link(request, *card_address(one)),
        }
        for one in needs.requirements
    ]
    items += [
        {
            "id": _stall_id(row),
            "team": row.team,
            "message": f"{row.true_status.capitalize()}: {row.title}",
            "address": link(request, "teams", row.team, "threads", row.id),
        }
        for row in needs.stalled
    ]
    return JSONResponse(items)


async def show_card(request: Request) -> Response:
    """Its address lasts: once it is decided, the page says how."""
    content, position = await _one_card(request)
    address = [segment(request, name) for name in ("team", "thread", "requirement")]
    changes = link(request, "inbox", *address, "changes")
    return page(request, "inbox.html", content=content, changes=changes, position=position)


async def card_changes(request: Request) -> Response:
    content, position = await _one_card(request)
    if request.query_params.get("after") == position:
        return Response(status_code=204)
    return changes_since(region("cards", content), position)


async def _one_card(request: Request) -> tuple[Markup, str]:
    """With how it stands."""
    id = segment(request, "requirement")
    thread = await thread_to_decide_at(request, [id])
    reader = await thread.refresh()
    requirement = reader.ever_asked().get(id)
    if requirement is None:
        raise Problem(404, "This thread has no such card.")
    card = Card.of(thread, requirement, may_decide=await thread.may_decide(requirement))
    is_open = any(one.id == id for one in reader.requirements)
    asked = Question(0, requirement.path, requirement=requirement, arguments=card.arguments)
    asked.decision = reader.decision(id)
    html = render(request, "inbox_card.html", card=card, is_open=is_open, asked=asked)
    return Markup(html), "open" if is_open else "closed"
