"""The debugger's fork form."""

import asyncio
import dataclasses
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.debug.fork import UNCHANGED
from teamgraph.debug.steps import Step
from teamgraph.web.addresses import link
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import redirect
from teamgraph.web.site import Visitor, thread_at


async def fork(request: Request) -> Response:
    Visitor.of(request).check_trusted("use the debugger")
    thread, form = await thread_at(request), await Form.of(request)
    stored, index = thread.thread, form.number("step", "The step")
    steps = await asyncio.to_thread(stored.steps)
    if index is None or index >= len(steps):
        raise Problem(400, f"This thread has no step {form.text('step')[:20]!r}.", field="step")
    output = _edit(form, steps[index]) if form.text("how") == "edit" else UNCHANGED
    if output is not UNCHANGED:
        await thread.check_may_edit_steps()
    thread.restore_guests()
    made = await asyncio.to_thread(stored.fork, index, output=output, live=form.all("live"))
    forked = dataclasses.replace(thread, row=made.row)
    try:
        await forked.save_options()
        (await forked.start(None)).leave()
    except Exception:  # today's team cannot go on from there
        await forked.delete()
        raise
    return redirect(request, link(request, *forked.address))


def _edit(form: Form, step: Step) -> Any:
    """The output that the form gives. It comes filled in, so what is left as it was is no edit."""
    text, recorded = form.raw("text"), step.output
    if "began_empty" in form and not text:
        return UNCHANGED
    if step.kind == "model":
        calls = form.json("calls", "The calls") if form.text("calls") else []
        recorded = recorded or {"text": "", "calls": []}
        if _is_same_text(text, recorded["text"]) and calls == recorded["calls"]:
            return UNCHANGED
        return {"text": text, "calls": calls}
    if _is_same_text(text, recorded or ""):
        return UNCHANGED
    if step.kind == "hook" and not text:
        return None  # it replaces nothing
    return text


def _is_same_text(sent: str, recorded: str) -> bool:
    """A browser changes line endings and NULs on the way through a text box."""
    return sent == recorded.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
