"""What the buttons of a card do."""

import contextlib
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.state.requirements import Requirement
from teamgraph.state.values import Json, from_json
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.thread import back_to
from teamgraph.web.problems import Problem
from teamgraph.web.site import thread_at


async def decide(request: Request) -> Response:
    thread, form = await thread_at(request), await Form.of(request)
    requirement = await _open(thread, form)
    decision = {
        "id": requirement.id,
        "action": form.text("action").partition(":")[0],
        "value": _value(requirement, form),
        "to": form.text("to") or None,
    }
    job = await thread.decide([decision])
    job.leave()
    return back_to(request, thread)


async def change_limit(request: Request) -> Response:
    """Set the limit that was reached to a new figure, for the rest of this thread."""
    thread, form = await thread_at(request), await Form.of(request)
    requirement = await _open(thread, form)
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
    return back_to(request, thread)


async def _open(thread: Conversation, form: Form) -> Requirement:
    reader = await thread.refresh()
    for requirement in reader.requirements:
        if requirement.id == form.text("id"):
            return requirement
    raise Problem(409, "That has been decided already, or has expired.", field="id")


def _extension(requirement: Requirement, amount: str) -> Json | None:
    """`again` is the whole allowance once more, and nothing is the usual half of it."""
    figures = requirement.arguments
    if amount == "again":
        return {figures.get("measure", ""): 2 * figures.get("extension", 0)}
    if amount == "30":
        return {"steps": 30}
    return None


def _value(requirement: Requirement, form: Form) -> Any:
    action, _, amount = form.text("action").partition(":")
    match action:
        case "extend":
            return _extension(requirement, amount)
        case "reject":
            return form.text("reason") or None
        case "approve" if "edited" in form:
            return form.json("arguments", "The arguments")
        case "answer" if requirement.fields:
            fields = requirement.fields.items()
            given = ((name, schema) for name, schema in fields if form.raw(f"field.{name}"))
            return {name: _field(form, name, schema) for name, schema in given}
        case "answer":
            return form.text("answer")
    return None


def _field(form: Form, name: str, schema: Json) -> Any:
    """Text that is not JSON is passed on as text, for the tool's own types to take or refuse."""
    text = form.raw(f"field.{name}")
    if "string" not in {choice.get("type") for choice in schema.get("anyOf", [schema])}:
        with contextlib.suppress(ValueError):
            return from_json(text)
    return text
