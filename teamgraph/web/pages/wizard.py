"""Making a team in four steps: from nothing, a description, a template, a file or a thread."""

import asyncio
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.builder import Builder
from teamgraph.state.values import Json
from teamgraph.web.addresses import link
from teamgraph.web.pages import sections, starters
from teamgraph.web.pages.agents import known_agents
from teamgraph.web.pages.blueprint import Blueprint
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.rendering import go_to, page
from teamgraph.web.site import Visitor, thread_at

STEPS = list(sections.READERS)


def _builder(request: Request) -> Builder:
    (visitor := Visitor.of(request)).check_trusted("make teams")
    return visitor.site.roster.builder


async def _step(
    request: Request, step: str, blueprint: Blueprint, state: Json, notes: Sequence[str] = ()
) -> Response:
    facts = await sections.facts_for(request, step, blueprint, state)
    return page(request, "wizard.html", steps=STEPS, notes=notes, **facts)


async def _begin(request: Request, data: Json | None, left_out: Sequence[str] = ()) -> Response:
    notes = [f"Left out, since a team made here cannot hold code: {', '.join(left_out)}."]
    return await _step(request, STEPS[0], Blueprint(data), {}, notes if left_out else ())


async def show(request: Request) -> Response:
    builder, name = _builder(request), request.query_params.get("template")
    data = await asyncio.to_thread(starters.from_template, builder, name) if name else None
    return await _begin(request, data)


async def from_description(request: Request) -> Response:
    builder, description = _builder(request), (await Form.of(request)).text("description")
    agents = await known_agents(Visitor.of(request))
    return await _begin(request, await starters.from_description(builder, description, agents))


async def from_file(request: Request) -> Response:
    builder, form = _builder(request), await Form.of(request)
    if not form.uploads:
        raise Problem(400, "Choose a team file to import.", field="file")
    upload, content = form.uploads[0]
    return await _begin(
        request, await asyncio.to_thread(builder.read, content, upload.filename or "")
    )


async def from_thread(request: Request) -> Response:
    builder, thread = _builder(request), await thread_at(request)
    thread.seat_guests()
    return await _begin(request, *await asyncio.to_thread(starters.from_thread, builder, thread))


async def advance(request: Request) -> Response:
    builder, form, visitor = _builder(request), await Form.of(request), Visitor.of(request)
    step, action = form.text("section"), form.text("do")
    blueprint, state = await sections.edit(request, step, form)
    if action == "back":
        step = STEPS[max(STEPS.index(step) - 1, 0)]
    elif action in ("next", "create", "start"):
        await visitor.site.roster.check_name(blueprint.data["name"])
        if step != "goal":
            sections.check_members(blueprint)
        if step == "work":
            await asyncio.to_thread(builder.sketch, blueprint.finished())
        if step == STEPS[-1]:
            name = (await visitor.site.roster.save(visitor.user, blueprint.finished())).name
            after = (
                link(request, "new", team=name)
                if action == "start"
                else link(request, "teams", name)
            )
            return go_to(request, after)
        step = STEPS[STEPS.index(step) + 1]
    return await _step(request, step, blueprint, state)
