"""A thread's page, and what its menu does."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from teamgraph.errors import ThreadBusy
from teamgraph.state.values import Json
from teamgraph.web.addresses import link
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.agents import known_agents
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.live import Position
from teamgraph.web.pages.thread_view import ThreadView
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, thread_at


def back_to(request: Request, thread: Conversation) -> Response:
    """A live page needs no answer: its stream shows what has changed."""
    if "hx-request" in request.headers:
        return Response(status_code=204)
    return redirect(request, link(request, *thread.address))


@contextmanager
def only_at_rest() -> Iterator[None]:
    try:
        yield
    except ThreadBusy:
        raise Problem(409, "The team is still working. Wait for it, or press Stop.") from None


async def find(request: Request) -> Response:
    return RedirectResponse(link(request, *(await thread_at(request)).address), 303)


async def show(request: Request) -> Response:
    thread = await thread_at(request)
    view = ThreadView(request, thread)
    await view.load()
    return page(
        request,
        "thread/page.html",
        thread=thread,
        members=thread.member_names(),
        position=Position.of(view),
        entries=view.latest(),
        regions=await view.regions(),
        switches=thread.options.switches(thread.in_use.team),
        teams=await Visitor.of(request).teams(),
    )


async def continue_thread(request: Request) -> Response:
    thread = await thread_at(request)
    (await thread.start(None)).leave()
    return back_to(request, thread)


async def dismiss(request: Request) -> Response:
    """Take a failed thread out of Needs you, until it fails again."""
    thread = await thread_at(request)
    thread.options.dismissed = thread.row.seq
    await thread.save_options()
    return back_to(request, thread)


async def stop(request: Request) -> Response:
    thread = await thread_at(request)
    await thread.team.acancel(thread.id)
    return back_to(request, thread)


async def set_options(request: Request) -> Response:
    thread, form = await thread_at(request), await Form.of(request)
    Visitor.of(request).switch(thread.options, thread.in_use.team, form.all("on"))
    reader = await thread.refresh()
    if reader.guests and not thread.team.mode.guests:
        raise Problem(409, "This thread has a guest already, so guests stay on.")
    await thread.check_work_fits()
    await thread.save_options()
    return back_to(request, thread)


async def show_guests(request: Request) -> Response:
    thread = await thread_at(request)
    return page(request, "thread/invite.html", thread=thread, agents=await _guests(request, thread))


async def _guests(request: Request, thread: Conversation) -> dict[str, Json]:
    await thread.refresh()
    return await known_agents(Visitor.of(request), besides=thread.member_names())


async def invite(request: Request) -> Response:
    thread, form = await thread_at(request), await Form.of(request)
    data = (await _guests(request, thread)).get(form.text("agent")) or {
        name: form.text(name) for name in ("name", "role", "instructions")
    }
    if not data["name"]:
        raise Problem(400, "Choose an agent, or give the new one a name.", field="name")
    if data["name"] in thread.reader.guests:
        raise Problem(409, f"{data['name']} is a guest already.", field="name")
    guest = thread.site.registry.builder.guest(data, thread.team)
    await asyncio.to_thread(thread.thread.invite, guest)
    thread.options.guests.append(data)
    await thread.save_options()
    return redirect(request, link(request, *thread.address))


async def delete(request: Request) -> Response:
    thread = await thread_at(request)
    with only_at_rest():
        await thread.delete()
    return redirect(request, link(request, "teams", thread.row.team))
