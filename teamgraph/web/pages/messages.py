"""Message boxes. Nothing starts from an address alone: that only fills the box."""

import difflib
from collections.abc import Collection
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.errors import ThreadBusy
from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.spec.mentions import after_mention, mentions
from teamgraph.state.values import to_json
from teamgraph.web.addresses import full_link, link
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.thread import back_to, only_at_rest
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, thread_at

_SEND_PAGE = (
    "void open(%s+'?'+new URLSearchParams({title:document.title,url:location.href,"
    "selection:String(getSelection()).slice(0,4000)}),'_blank','noopener')"
)


def addressed(text: str, teams: list[Listed]) -> tuple[Listed | None, str]:
    """The team that the text starts by mentioning, if it does, and the rest of the text."""
    by_name = {listed.name: listed for listed in teams}
    for name in mentions(text, by_name, at_start=True):
        return by_name[name], after_mention(text, name)
    return None, text


async def show(request: Request) -> Response:
    teams, query = await Visitor.of(request).teams(), request.query_params
    named, text = addressed(query.get("q", ""), teams)
    sent_page = "\n".join(filter(None, (query.get("title"), query.get("url"))))
    text = "\n\n".join(filter(None, (text, sent_page, query.get("selection"))))
    chosen = named.name if named else query.get("team")
    address = full_link(request, "new")
    ways = {"address": address, "bookmarklet": "javascript:" + quote(_SEND_PAGE % to_json(address))}
    return page(request, "new.html", teams=teams, chosen=chosen, text=text, **ways)


async def start(request: Request) -> Response:
    visitor, form = Visitor.of(request), await Form.of(request)
    if not (form.text("team") or form.text("text").startswith("@")):
        raise Problem(400, "Choose a team, or start the message with @ and its name.", field="team")
    chosen = None
    members: Collection[str] = ()
    if form.text("team"):
        chosen = await visitor.team(form.text("team"))
        members = chosen.team.handoffs
    named, text = await _addressee(visitor, form, members)
    listed = named or chosen or await visitor.team(text.split()[0][1:])
    options = ThreadOptions()
    if "has_options" in form and not named:
        visitor.switch(options, listed.team, form.all("on"))
    return await _begin(request, listed, text, form, options)


async def send(request: Request) -> Response:
    thread, form = await thread_at(request), await Form.of(request)
    await thread.refresh()
    named, text = await _addressee(Visitor.of(request), form, thread.member_names())
    if named:
        return await _begin(request, named, text, form, ThreadOptions())
    try:
        (await thread.start(text, files=form.files(), if_busy="steer")).leave()
    except ThreadBusy:
        if thread.row.starts_at:
            raise Problem(409, "This thread starts later. Wait for that, or press Stop.") from None
        raise
    return back_to(request, thread)


async def edit(request: Request) -> Response:
    thread, form = await thread_at(request), await Form.of(request)
    sent = (await thread.refresh()).sent
    index = sent.index(form.text("message"), form.number("kept", "The message's place"))
    if index is None:
        raise Problem(409, "That message is no longer part of the conversation.", field="message")
    with only_at_rest():
        (await thread.edit(index, form.text("text"))).leave()
    return back_to(request, thread)


async def regenerate(request: Request) -> Response:
    thread = await thread_at(request)
    with only_at_rest():
        (await thread.regenerate()).leave()
    return back_to(request, thread)


async def _addressee(
    visitor: Visitor, form: Form, members: Collection[str]
) -> tuple[Listed | None, str]:
    """A member here comes before another team of the same name."""
    text = form.text("text")
    if mentions(text, members, at_start=True):
        return None, text
    teams = await visitor.teams()
    named, text = addressed(text, teams)
    if not named and text.startswith("@"):
        _check_spelling(text.split()[0][1:], [*members, *(listed.name for listed in teams)])
    return named, text


def _check_spelling(typed: str, names: list[str]) -> None:
    """A misspelt name must not send the message to someone else."""
    close = difflib.get_close_matches(typed, names, n=1, cutoff=0.75)
    if close:
        raise Problem(400, f"Nobody is named @{typed}. Did you mean @{close[0]}?", field="text")


async def _begin(
    request: Request, listed: Listed, text: str, form: Form, options: ThreadOptions
) -> Response:
    visitor = Visitor.of(request)
    site = visitor.site
    listed = await listed.with_uploads(visitor.user)
    job = await site.runner.start(
        options.applied_to(listed.team),
        text,
        files=form.files(),
        user_id=visitor.user,
        deps=site.deps,
    )
    job.leave()
    thread = await visitor.thread(job.thread_id, listed.name)
    if options != thread.options:
        thread.options = options
        await thread.save_options()
    return redirect(request, link(request, *thread.address))
