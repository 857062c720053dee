"""Making a team in four steps: from nothing, a description, a template, a file or a thread."""

import asyncio

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from teamgraph.library.builder import Builder
from teamgraph.library.setups import Setup
from teamgraph.views.run_requests import identifier
from teamgraph.web.addresses import link
from teamgraph.web.drafts import Draft, Drafts
from teamgraph.web.pages import section_checks, section_forms, sections, wizard_sources
from teamgraph.web.pages.agents import agents_by_name
from teamgraph.web.pages.edited_team import EditedTeam
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.section_forms import Selection
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, thread_at

STEPS = list(section_forms.READERS)


def _builder(request: Request) -> Builder:
    visitor = Visitor.of(request)
    visitor.check_trusted("make teams")
    return visitor.site.registry.builder


def _drafts(request: Request) -> Drafts:
    visitor = Visitor.of(request)
    visitor.check_trusted("make teams")
    return Drafts(visitor.site.registry.store.db, visitor.user)


async def _step_page(
    request: Request, draft: Draft, selection: Selection | None = None, connected: int = 0
) -> Response:
    shown = await sections.view(
        Visitor.of(request), draft.section, EditedTeam(draft.setup), selection
    )
    unfinished = []
    if draft.changed_at is None:
        unfinished = await _drafts(request).latest()
    return page(
        request,
        "wizard.html",
        steps=STEPS,
        draft=draft,
        unfinished=unfinished,
        connected=connected,
        **vars(shown),
    )


async def _begin_with_posted(request: Request, setup: Setup) -> Response:
    """No address would bring it back, so it is stored at once."""
    draft = Draft(setup.data, STEPS[0])
    await _drafts(request).save(draft)
    if "hx-request" in request.headers:
        return redirect(request, link(request, "wizard", draft=draft.id))
    return await _step_page(request, draft)


async def show(request: Request) -> Response:
    builder, query = _builder(request), request.query_params
    draft_id = identifier("draft", query.get("draft") or None)
    if draft_id:
        draft = await _drafts(request).get(draft_id)
        if draft is None:
            raise Problem(404, "That team has since been created, or discarded.")
        return await _step_page(request, draft)
    setup = Setup()
    if query.get("template"):
        setup = await asyncio.to_thread(wizard_sources.from_template, builder, query["template"])
    return await _step_page(request, Draft(setup.data, STEPS[0]))


async def from_description(request: Request) -> Response:
    builder, description = _builder(request), (await Form.of(request)).text("description")
    agents = await agents_by_name(Visitor.of(request))
    setup = await wizard_sources.from_description(builder, description, agents)
    return await _begin_with_posted(request, setup)


async def from_file(request: Request) -> Response:
    builder, form = _builder(request), await Form.of(request)
    if not form.uploads:
        raise Problem(400, "Choose a team file to import.", field="file")
    upload, content = form.uploads[0]
    name = upload.filename or ""
    setup = await asyncio.to_thread(wizard_sources.from_file, builder, content, name)
    return await _begin_with_posted(request, setup)


async def from_thread(request: Request) -> Response:
    builder, thread = _builder(request), await thread_at(request)
    thread.restore_guests()
    listed = await thread.site.registry.earlier(thread.listed, thread.options.version)
    setup = await asyncio.to_thread(wizard_sources.from_thread, builder, thread, listed)
    return await _step_page(request, Draft(setup.data, STEPS[0]))


async def discard(request: Request) -> Response:
    await _drafts(request).delete(_draft_id(await Form.of(request)))
    return RedirectResponse(link(request, "wizard"), 303)


def _draft_id(form: Form) -> str:
    draft_id = identifier("draft", form.text("draft") or None)
    if draft_id is None:
        raise Problem(400, "The form is damaged. Reload it.", field="draft")
    return draft_id


async def advance(request: Request) -> Response:
    drafts, form, visitor = _drafts(request), await Form.of(request), Visitor.of(request)
    step, action = form.text("section"), form.text("do")
    edited, selection = await section_forms.edit(visitor, step, form)
    draft = Draft(edited.data, step, _draft_id(form))
    await drafts.save(draft)
    connected = 0
    if action == "back":
        draft.section = STEPS[max(STEPS.index(step) - 1, 0)]
    elif action in ("next", "create", "start"):
        connected = await _check(visitor, step, edited)
        if step == STEPS[-1]:
            return await _create(request, draft, opens_thread=action == "start")
        draft.section = STEPS[STEPS.index(step) + 1]
    if draft.section != step:
        await drafts.save(draft)
    return await _step_page(request, draft, selection, connected)


async def _check(visitor: Visitor, step: str, edited: EditedTeam) -> int:
    """Refuse what this step can mend. Returns how many members had to be connected again."""
    registry, connected = visitor.site.registry, 0
    if step == "goal":
        await registry.check_name(visitor.user, edited.data["name"])
        section_checks.check_goal(edited)
    elif step == "members":
        section_checks.check_members(edited)
        connected = len(edited.map.reconnect())
    elif step == "work":
        section_checks.check_work(edited)
    else:
        await asyncio.to_thread(section_checks.check_rules, edited, registry)
    if step in ("members", "work"):
        await asyncio.to_thread(section_checks.check_builds, edited, registry.builder)
    return connected


async def _create(request: Request, draft: Draft, *, opens_thread: bool) -> Response:
    visitor = Visitor.of(request)
    try:
        made = await visitor.site.registry.save(visitor.user, draft.setup)
    except Problem as taken:  # since the first step, which is where a name is changed
        draft.section, draft.setup["notes"] = STEPS[0], [str(taken)]
        await _drafts(request).save(draft)
        return await _step_page(request, draft)
    await _drafts(request).delete(draft.id)
    if opens_thread:
        return redirect(request, link(request, "new", team=made.name))
    return redirect(request, link(request, "teams", made.name))
