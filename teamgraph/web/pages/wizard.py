"""Making a team in four steps: from nothing, a description, a template, a file or a thread."""

import asyncio
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.builder import Builder
from teamgraph.state.values import Json
from teamgraph.web.addresses import link
from teamgraph.web.pages import sections, wizard_sources
from teamgraph.web.pages.agents import known_agents
from teamgraph.web.pages.edited_team import EditedTeam
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, thread_at

STEPS = list(sections.READERS)


def _builder(request: Request) -> Builder:
    visitor = Visitor.of(request)
    visitor.check_trusted("make teams")
    return visitor.site.registry.builder


def _step_page(
    request: Request, shown: sections.SectionView, notes: Sequence[str] = ()
) -> Response:
    return page(request, "wizard.html", steps=STEPS, notes=notes, **vars(shown))


async def _begin(request: Request, data: Json | None, left_out: Sequence[str] = ()) -> Response:
    notes = []
    if left_out:
        notes.append(f"Left out, since a team made here cannot hold code: {', '.join(left_out)}.")
    return _step_page(request, await sections.view(request, STEPS[0], EditedTeam(data)), notes)


async def show(request: Request) -> Response:
    builder, name = _builder(request), request.query_params.get("template")
    data = None
    if name:
        data = await asyncio.to_thread(wizard_sources.from_template, builder, name)
    return await _begin(request, data)


async def from_description(request: Request) -> Response:
    builder, description = _builder(request), (await Form.of(request)).text("description")
    agents = await known_agents(Visitor.of(request))
    return await _begin(
        request, await wizard_sources.from_description(builder, description, agents)
    )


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
    thread.restore_guests()
    return await _begin(
        request, *await asyncio.to_thread(wizard_sources.from_thread, builder, thread)
    )


async def advance(request: Request) -> Response:
    builder, form, visitor = _builder(request), await Form.of(request), Visitor.of(request)
    step, action = form.text("section"), form.text("do")
    edited, selection = await sections.edit(request, step, form)
    if action == "back":
        step = STEPS[max(STEPS.index(step) - 1, 0)]
    elif action in ("next", "create", "start"):
        await visitor.site.registry.check_name(edited.data["name"])
        if step != "goal":
            sections.check_members(edited)
        if step == "work":
            await asyncio.to_thread(builder.sketch, edited.finished())
        if step == STEPS[-1]:
            made = await visitor.site.registry.save(visitor.user, edited.finished())
            if action == "start":
                return redirect(request, link(request, "new", team=made.name))
            return redirect(request, link(request, "teams", made.name))
        step = STEPS[STEPS.index(step) + 1]
    return _step_page(request, await sections.view(request, step, edited, selection))
