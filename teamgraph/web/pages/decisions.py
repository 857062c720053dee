"""What the buttons of a card do."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.state.values import Json
from teamgraph.web.addresses import link
from teamgraph.web.pages.argument_form import edits_in, typed_value
from teamgraph.web.pages.cards import Card
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.thread import back_to
from teamgraph.web.problems import Problem
from teamgraph.web.responses import redirect
from teamgraph.web.site import thread_to_decide_at


async def decide(request: Request) -> Response:
    form = await Form.of(request)
    card = await _card(request, form)
    decision = {
        "id": card.requirement.id,
        "action": form.text("action").partition(":")[0],
        "value": _value(card, form),
        "to": form.text("to") or None,
    }
    job = await card.thread.decide([decision])
    job.leave()
    return _back(request, card)


async def change_limit(request: Request) -> Response:
    """Set the limit that was reached to a new figure, for the rest of this thread."""
    form = await Form.of(request)
    card = await _card(request, form)
    thread, requirement = card.thread, card.requirement
    if requirement.kind != "limit":
        raise Problem(400, "That is not a question about a limit.", field="id")
    measure, spent = requirement.arguments["measure"], requirement.arguments["spent"]
    wanted = form.number("limit", "The limit", whole=measure != "cost")
    if wanted is None or wanted <= spent:
        raise Problem(400, f"The limit must be above the {spent:,.10g} used.", field="limit")
    more = {measure: max(wanted - requirement.arguments["limit"], 0)}
    limits = {}
    if len(requirement.path) == 1 and requirement.arguments["per"] == "run":
        # This run is extended up to the figure, so must keep the limit that it had.
        limits["limits"] = thread.reader.limits(thread.team)
        thread.options.limits[measure] = wanted
    job = await thread.decide([{"id": requirement.id, "action": "extend", "value": more}], **limits)
    job.leave()
    await thread.save_options()
    return _back(request, card)


async def _card(request: Request, form: Form) -> Card:
    thread = await thread_to_decide_at(request, [form.text("id")])
    for requirement in (await thread.refresh()).requirements:
        if requirement.id == form.text("id"):
            await thread.check_may_decide([requirement])
            return Card.of(thread, requirement, may_decide=True)
    raise Problem(409, "That has been decided already, or has expired.", field="id")


def _back(request: Request, card: Card) -> Response:
    if card.thread.is_visible or "hx-request" in request.headers:
        return back_to(request, card.thread)
    return redirect(request, link(request, "inbox"))


def _extension(card: Card, amount: str) -> Json | None:
    """`again` is the whole allowance once more, and nothing is the usual half of it."""
    if card.requirement.kind != "limit":
        return None
    measure = card.requirement.arguments["measure"]
    if amount == "again":
        return {measure: card.allowance if measure == "cost" else round(card.allowance)}
    if amount == "30":
        return {"steps": 30}
    return None


def _value(card: Card, form: Form) -> Any:
    action, _, detail = form.text("action").partition(":")
    requirement = card.requirement
    match action:
        case "extend":
            return _extension(card, detail)
        case "reject":
            return form.text("reason") or None
        case "approve":
            edits = edits_in(form, card.fields)
            return requirement.arguments | edits if edits else None
        case "answer" if detail == "earlier":
            return None
        case "answer" if requirement.fields:
            typed = {name: form.raw(f"field.{name}") for name in requirement.fields}
            schemas = requirement.fields
            return {name: typed_value(text, schemas[name]) for name, text in typed.items() if text}
        case "answer":
            return form.text("answer")
    return None
