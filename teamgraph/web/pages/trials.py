"""Trying a model step again, from the debugger."""

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.models.base import Model
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, thread_at

MAX_INSTRUCTIONS = 200_000
_waiting: set[Visitor] = set()
"""Those who wait for a reply. No limit of a team counts a try, so each has one at a time."""


def models_of(thread: Conversation) -> dict[str, Model]:
    """Those that the thread's team uses, by name."""
    agents = thread.team.bound.agents()
    models = (model for agent in agents for model in (agent.model, agent.planner))
    return {model.name: model for model in models if model}


def _chosen_model(thread: Conversation, name: str) -> Model | str | None:
    """A signed-in user spends the server's keys, so gets only the models that the team has."""
    if not name:
        return None
    models = models_of(thread)
    if name in models:
        return models[name]
    if thread.visitor is not None:
        raise Problem(403, f"Choose one of the team's models: {', '.join(models)}.", field="model")
    return name


async def try_step(request: Request) -> Response:
    visitor = Visitor.of(request)
    visitor.check_trusted("use the debugger")
    thread, form = await thread_at(request), await Form.of(request)
    index, model = form.number("step", "The step"), _chosen_model(thread, form.text("model"))
    instructions = form.raw("instructions") if "instructions" in form else None
    if instructions and len(instructions) > MAX_INSTRUCTIONS:
        message = f"Instructions are at most {MAX_INSTRUCTIONS:,} characters."
        raise Problem(400, message, field="instructions")
    if visitor in _waiting:
        raise Problem(429, "Wait for the reply to your last try.")
    _waiting.add(visitor)
    try:
        thread.restore_guests()
        trial = await thread.thread.atry_step(index, instructions=instructions, model=model)
    finally:
        _waiting.remove(visitor)
    return page(request, "debug/trial.html", thread=thread, trial=trial)
