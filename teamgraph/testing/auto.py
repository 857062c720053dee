"""A model that needs no script."""

import json
import re
from itertools import takewhile

from teamgraph.models.base import DEFAULT_WINDOW, TEAM_TOOLS, Request, ToolCall
from teamgraph.models.prices import PriceSource
from teamgraph.prompts import templates
from teamgraph.prompts.conversation import FIRST_INSTRUCTIONS, NEW_INSTRUCTIONS, SCHEMA_NOTE
from teamgraph.prompts.messages import text_of
from teamgraph.state.values import Json, to_json
from teamgraph.testing.samples import sample
from teamgraph.testing.script import Line, call
from teamgraph.testing.scripted import ScriptedModel

TASK = "Do your part."
OWN_SCHEMA = templates.SCHEMA.partition("{")[0]
TRAIL = re.compile(r"\(seen by (.+?);\)")


class AutoModel(ScriptedModel):
    """A model for tests that needs no script: it calls each tool once in a turn, and then answers.

    Arguments are made from each tool's schema, and an output schema gets a value that fits it. It
    hands off only to members who have not had the work, never to the user, so a swarm ends. On a
    task board it gives each member one task, and it passes every review.

    Args:
        name: As for `ScriptedModel`.
        context_window: As for `ScriptedModel`.
        price: As for `ScriptedModel`.
        local: As for `ScriptedModel`.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import AutoModel
        >>> def find_order(number: int) -> None:
        ...     print("Looked up.")
        >>> Agent("orders", tools=[find_order], model=AutoModel()).run("Where is it?").content
        Looked up.
        'Done by orders.'
    """

    def __init__(
        self,
        *,
        name: str = "auto",
        context_window: int = DEFAULT_WINDOW,
        price: PriceSource | None = None,
        local: bool = False,
    ) -> None:
        super().__init__(_reply, name=name, context_window=context_window, price=price, local=local)


async def _reply(request: Request) -> Line:
    if request.schema:
        return to_json(sample(request.schema["schema"]))
    turn = takewhile(lambda message: not _opens_a_turn(message), reversed(request.messages))
    used = {made["function"]["name"] for message in turn for made in message.get("tool_calls", ())}
    offered = {t["function"]["name"]: t["function"].get("parameters", {}) for t in request.tools}
    unused = {name: schema for name, schema in offered.items() if name not in used}

    # Its own tools come first, since passing the work on may end the turn.
    own = [name for name in unused if name not in TEAM_TOOLS]
    if own:
        return [ToolCall(name, sample({"type": "object"} | unused[name])) for name in own]
    if "add_task" in unused:
        return [
            call("add_task", id=f"task{n}", member=member, task=TASK, depends_on=[])
            for n, member in enumerate(_choices(unused["add_task"], "member"), 1)
        ]
    if templates.REVIEW in to_json(request.messages[-1]):
        return "OK"
    if "delegate" in unused:
        return ToolCall("delegate", sample(unused["delegate"]) | {"task": TASK})
    agent_name = request.path[-1] if request.path else "the model"
    if "handoff" in unused:
        seen = dict.fromkeys([*TRAIL.findall(to_json(list(request.messages))), agent_name])
        for member in _choices(unused["handoff"], "to"):
            if member != "user" and member not in seen:
                trail = " ".join(f"(seen by {name};)" for name in seen)
                return call("handoff", to=member, message=f"{TASK} {trail}")
    task = next(filter(_opens_a_turn, reversed(request.messages)))
    for message, heading in (task, SCHEMA_NOTE), (request.messages[0], OWN_SCHEMA):
        _, wants_json, schema = text_of(message["content"]).rpartition(heading)
        if wants_json:
            return to_json(sample(json.JSONDecoder().raw_decode(schema)[0]))
    return f"Done by {agent_name}."


def _opens_a_turn(message: Json) -> bool:
    if message["role"] != "user":
        return False
    return not text_of(message["content"]).startswith((NEW_INSTRUCTIONS, FIRST_INSTRUCTIONS))


def _choices(schema: Json, field: str) -> list[str]:
    return list(schema["properties"][field].get("enum", ()))
