"""A one-member team for tests with several processes, which can be held at a known point.

Its clerk calls `first`, then `second`, then answers. A call named in `held` waits, after it has
begun, until the log has the line `go`.
"""

import asyncio

from support.processes import until

from teamgraph import Agent, Team, tool
from teamgraph.testing import ScriptedModel, call


def desk(store, log, held=(), *, approval=False, sync=False):
    async def reach(point):
        log.add(point)
        while point in held and "go" not in log.lines:
            await asyncio.sleep(0.005)

    def make_tool(name, **guards):
        async def function() -> str:
            await reach(name)
            log.add(f"{name} done")
            return f"<{name}>"

        def blocking() -> str:
            log.add(name)
            until(lambda: name not in held or "go" in log.lines)
            log.add(f"{name} done")
            return f"<{name}>"

        return tool(blocking if sync else function, name=name, **guards)

    async def reply(request):
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        await reach(f"model {len(results)}")
        return call(("first", "second")[len(results)]) if len(results) < 2 else " ".join(results)

    tools = [make_tool("first", approval=approval), make_tool("second")]
    clerk = Agent("clerk", model=ScriptedModel(reply), tools=tools)
    return Team("desk", [clerk], mode="pipeline", store=store)


ANSWER = "<first> <second>"
EVERYTHING = ["model 0", "first", "first done", "model 1", "second", "second done", "model 2"]


def run_desk(store, log, held=(), task="Go.", options=None):
    return desk(store, log, held, **options or {}).run(task, thread_id="t")


def sql(team, statement, *values):
    return asyncio.run(team.storage.db.rows(statement, *values))
