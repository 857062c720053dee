"""A server on loopback, and a small shop for it to serve."""

import asyncio
import json
import re
import socket
import threading
import time

import httpx
import uvicorn

from teamgraph import Agent, Team, tool
from teamgraph.prompts.conversation import SCHEMA_NOTE
from teamgraph.testing import ScriptedModel, call
from teamgraph.web import deciders

TOKEN = "a-token-for-tests"


class Served(httpx.Client):
    """Runs an ASGI application on a thread, and is a client that has its token."""

    def __init__(self, app, *, port=0):
        self.app = app
        self._socket = socket.create_server(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )
        self._thread.start()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        super().__init__(
            base_url=self.url, headers=headers, timeout=30, trust_env=False, verify=False
        )

    def stop(self):
        self.close()
        self._server.should_exit = True

    def join(self):
        self._thread.join()

    def as_user(self, user):
        """From now on, for a server that has `identify=by_header`."""
        self.headers["x-user"] = user
        return self

    def run(self, task, team="shop", **body):
        response = self.post(f"/api/teams/{team}/runs", json={"task": task, **body})
        assert response.status_code == 200, response.text
        return response.json()

    def settled(self, thread_id, status):
        """The thread, once it has this status."""
        return until(
            lambda: (t := self.get(f"/api/threads/{thread_id}").json())["status"] == status and t
        )


by_header = deciders.by_header("X-User")
WITH_STAFF = {"identify": by_header, "may_decide": deciders.by_staff(["manager"])}


def until(found, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return value


def events_in(response):
    """The data of each server-sent event."""
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


class Gate:
    """Holds up whatever awaits it, on any event loop, until it is opened."""

    def __init__(self):
        self.is_open, self.is_reached = False, False

    async def wait(self):
        self.is_reached = True
        while not self.is_open:
            await asyncio.sleep(0.01)


class Haltingly(ScriptedModel):
    """Stops in the middle of a reply that holds `|`, until its gate is opened."""

    def __init__(self, replies, gate):
        super().__init__(replies)
        self.gate = gate

    async def complete(self, request, listener=None):
        reply = await super().complete(request)
        first, bar, rest = reply.text.partition("|")
        if listener:
            listener.text(first)
            if bar:
                await self.gate.wait()
            listener.text(rest)
        reply.text = first + rest
        return reply


class Shop:
    """A lead passes every task to `billing`, which does what the task's first word says."""

    def __init__(self, **options):
        self.gate, self.refunds = Gate(), []

        def look_up(order: str) -> str:
            """Find an order."""
            return f"Order {order} cost 40."

        async def stocktake() -> str:
            """Count everything."""
            await self.gate.wait()
            return "All there."

        @tool(approval=True)
        def refund(order: str, amount: float) -> str:
            """Refund an order."""
            self.refunds.append((order, amount))
            return f"Refunded {amount:g}."

        @tool(approval=True)
        async def pay(amount: float) -> str:
            """Pay a supplier, slowly."""
            await self.gate.wait()
            self.refunds.append(("supplier", amount))
            return "Paid."

        @tool(user_input=["street", "floor"])
        def ship(street: str, floor: int) -> str:
            """Send a parcel."""
            return f"Shipped to {street}, floor {floor}."

        billing = Agent("billing", role="Refunds", tools=[look_up, stocktake, refund, ship, pay])
        self.model = Haltingly(self._reply, self.gate)
        members = [billing, Agent("writer", role="Letters")]
        self.team = Team(options.pop("name", "shop"), members, model=self.model, **options)

    async def _reply(self, request):
        last = request.messages[-1]
        asked = next(m["content"] for m in reversed(request.messages) if m["role"] == "user")
        text = asked if isinstance(asked, str) else asked[0]["text"]
        text = re.split(r"\n\n\[(?=This|The user)", text.partition(SCHEMA_NOTE)[0])[0]  # the notes
        task = text.strip().splitlines()[-1]
        if request.path[-1] == "lead":
            if task.startswith("say "):
                return task[4:]
            if not request.tools:
                return "That is waiting for a decision."
            if task == "crash":
                return RuntimeError("The provider is down.")
            if last["role"] == "tool":
                return f"In short: {last['content']}"
            return call("delegate", member="billing", task=task)
        if task.endswith("loop"):
            return call("look_up", order=str(len(request.messages)))
        if last["role"] == "tool":
            return last["content"]
        return {
            "find": call("look_up", order="17"),
            "count": call("stocktake"),
            "refund": call("refund", order="17", amount=40),
            "refunds": [call("refund", order=str(n), amount=n) for n in (10, 20, 90)],
            "pay": call("pay", amount=500),
            "ship": call("ship"),
            "break": RuntimeError("The till is jammed."),
        }.get(task.split()[-1], f"{request.path[-1]} here.")
