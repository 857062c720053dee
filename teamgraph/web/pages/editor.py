"""The tabs that hold a team's setup, and what a change means for threads under way."""

import asyncio
import contextlib

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.errors import DefinitionChanged, DefinitionError, RunFailed
from teamgraph.library.made_teams import Listed
from teamgraph.views.finding import STATUSES
from teamgraph.views.team_outline import members_of, model_names, rules_of
from teamgraph.web.addresses import link
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages import section_checks, section_forms, sections
from teamgraph.web.pages.edited_team import EditedTeam
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.handoff_map import HandoffMap
from teamgraph.web.pages.section_forms import Selection
from teamgraph.web.pages.team import check_editable, threads_among
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, team_at

_TIME_TO_STOP = 45
_ADVICE = " Go on with the team as it was"
"""Where the core's error turns to what a program should do."""
_UNFINISHED = [status for status in STATUSES if status != "completed"]


def _section(request: Request) -> str:
    section = request.path_params["section"]
    if section not in ("members", "work", "rules"):
        raise Problem(404, f"There is no tab {section!r}.")
    return str(section)


async def show(request: Request) -> Response:
    visitor, listed, section = Visitor.of(request), await team_at(request), _section(request)
    if not (listed.is_editable and visitor.site.trusts_users):
        return _read_only_page(request, await listed.with_uploads(visitor.user), section)
    return await _editor_page(request, listed, EditedTeam(listed.setup.data), listed.version)


async def _editor_page(
    request: Request,
    listed: Listed,
    edited: EditedTeam,
    version: int,
    selection: Selection | None = None,
    status: int = 200,
) -> Response:
    visitor = Visitor.of(request)
    uploads = await listed.uploads(visitor.user).all()
    in_use = {"", *listed.upload_keys.values()}
    has_documents = any(one.kind == "document" and one.member in in_use for one in uploads)
    shown = await sections.view(
        visitor, _section(request), edited, selection, has_documents=has_documents
    )
    return page(
        request,
        "team/editor.html",
        status,
        listed=listed,
        version=version,
        is_overtaken=status == 409,
        **vars(shown),
    )


def _read_only_page(request: Request, listed: Listed, section: str) -> Response:
    team = listed.team
    return page(
        request,
        "team/read_only.html",
        listed=listed,
        section=section,
        members=members_of(team),
        models=model_names(team),
        map=HandoffMap(team.handoffs, team.lead.name if team.lead else None),
        rules=rules_of(team),
    )


async def change(request: Request) -> Response:
    visitor, listed, form = Visitor.of(request), await team_at(request), await Form.of(request)
    check_editable(request, listed)
    section = _section(request)
    edited, selection = await section_forms.edit(visitor, section, form)
    edited.data["name"] = listed.name
    version = form.number("version", "The version") or 0
    if form.text("do") != "save":
        return await _editor_page(request, listed, edited, version, selection)
    if version != listed.version:  # what was typed stays, and saving again replaces the other's
        return await _editor_page(request, listed, edited, listed.version, status=409)
    connected = await _check(visitor, section, edited)
    await visitor.site.registry.save(listed.owner, edited.data, after=version)
    under_way = await _under_way(visitor, listed)
    for thread in under_way:
        if thread.options.version is None:  # until the question is answered, nothing changes
            thread.options.version = version
            await thread.save_options()
    address = ("changed",) if under_way else ("setup", section)
    said = {"saved": 1, "connected": connected or None}
    return redirect(request, link(request, "teams", listed.name, *address, **said))


async def _check(visitor: Visitor, section: str, edited: EditedTeam) -> int:
    """Returns how many members had to be connected again."""
    section_checks.check_goal(edited)
    connected = 0
    if section == "members":
        section_checks.check_members(edited)
        connected = len(edited.map.reconnect())
    section_checks.check_work(edited)
    await asyncio.to_thread(section_checks.check_builds, edited, visitor.site.registry.builder)
    await asyncio.to_thread(section_checks.check_rules, edited, visitor.site.registry)
    return connected


async def _under_way(visitor: Visitor, listed: Listed) -> list[Conversation]:
    """All that can be continued, stopped threads too."""
    rows = [row for status in _UNFINISHED for row in await visitor.rows(listed, status=status)]
    return await threads_among(visitor, listed, rows)


async def show_change(request: Request) -> Response:
    listed = await team_at(request)
    threads = await _under_way(Visitor.of(request), listed)
    rows = [thread.row for thread in threads if thread.options.version is not None]
    return page(request, "team/changed.html", listed=listed, rows=rows)


async def apply_change(request: Request) -> Response:
    """Move the named threads to the team as it is today."""
    visitor, listed, form = Visitor.of(request), await team_at(request), await Form.of(request)
    threads = [await visitor.thread(thread_id, listed.name) for thread_id in form.all("thread")]
    moves = await asyncio.gather(*map(_take_new_setup, threads))
    refusals = [reason for reason in moves if reason]
    if refusals:
        raise Problem(409, " ".join(refusals))
    if len(threads) == 1:
        return redirect(request, link(request, *threads[0].address))
    return redirect(request, link(request, "teams", listed.name))


async def _take_new_setup(thread: Conversation) -> str | None:
    """Returns why, if it cannot. A run cannot change its team, so it is stopped and continued."""
    thread.options.version = None
    try:
        thread.in_use = await thread.listed.with_uploads(thread.row.user_id)
        await thread.check_work_fits()
    except (DefinitionChanged, DefinitionError) as error:
        return f"“{thread.row.title[:60]}” keeps its setup. {str(error).partition(_ADVICE)[0]}"
    await thread.save_options()
    if thread.row.true_status == "running" and await thread.team.acancel(thread.id, graceful=True):
        try:
            with contextlib.suppress(RunFailed):
                await thread.thread.await_result(_TIME_TO_STOP)
        except TimeoutError:
            return f"“{thread.row.title[:60]}” is finishing a call. Press Continue when it stops."
        (await thread.start(None)).leave()
    return None
