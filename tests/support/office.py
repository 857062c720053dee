"""One nested team in any mode, whose models are functions of the request alone.

    office: ann, back
    back:   bob, cat

Ann and Bob each file a note and look something up. Cat pays, which needs approval. Every answer
quotes all that its author was told, so a lost or doubled result changes the last one.
"""

import asyncio
import re

from teamgraph import Agent, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call

MEMBERS = {"office": ["ann", "back"], "back": ["bob", "cat"]}
TASK = "Settle the bill."


def office(mode, record, store=None):
    """`record` is given a line for each model call and each effect."""

    async def note(ctx: RunContext, who: str) -> str:
        record(f"note {who}")
        ctx.state[who] = "noted"
        await asyncio.sleep(0)
        return f"<note {who}>"

    @tool(idempotent=True)
    async def look(who: str) -> str:
        record(f"look {who}")
        return f"<look {who}>"

    @tool(approval=True)
    async def pay(who: str) -> str:
        record(f"pay {who}")
        return f"<pay {who}>"

    async def reply(request):
        own_replies = sum(message["role"] == "assistant" for message in request.messages)
        record(f"model {'/'.join(request.path)} {own_replies}")
        return _reply(mode, request, is_first=not own_replies)

    ann, bob = (Agent(name, tools=[note, look]) for name in ("ann", "bob"))
    options = {"mode": mode, "model": ScriptedModel(reply)}
    back = Team("back", [bob, Agent("cat", tools=[pay])], **options)
    return Team("office", [ann, back], store=store, **options)


def _reply(mode, request, is_first):
    *_, team, name = request.path
    first, second = MEMBERS[team]
    heard = " ".join(re.findall(r"<\w+ \w+>", str(request.messages[1:])))
    if name == "lead":
        return (is_first and _opening(mode, first, second)) or f"{team} has {heard}"
    if is_first:
        tools = ["pay"] if name == "cat" else ["note", "look"]
        return [call(tool, who=name) for tool in tools]
    if name == first and mode == "swarm":
        return call("handoff", to=second, message=heard)
    return f"@{second} {heard}" if name == first and mode == "open_table" else f"{name} has {heard}"


def _opening(mode, first, second):
    return {
        "coordinate": [call("delegate", member=name, task="Go.") for name in (first, second)],
        "route": call("delegate", member=second, task="Go."),
        "tasks": [
            call("add_task", id="1", member=first, task="Go."),
            call("add_task", id="2", member=second, task="Go.", depends_on=["1"]),
        ],
        "open_table": f"@{first} go.",
    }.get(mode)


def finish(team, task, thread_id="t", decide=lambda requirement: requirement.approve()):
    """Run to the end, deciding all that is asked."""
    result = team.run(task, thread_id=thread_id)
    while result.status == "paused":
        result = team.resume(thread_id, *map(decide, result.requirements))
    return result
