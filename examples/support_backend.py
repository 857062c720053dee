"""A FastAPI support backend: a database in `deps`, a thread for each user, and refunds that staff
approve elsewhere.

Needs `pip install fastapi`. Run as a script, it talks to itself through a scripted model. The two
header checks stand for your own sign-in.
"""

import sqlite3
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Header
from fastapi.responses import JSONResponse
from fastapi.testclient import TestClient

from teamgraph import Agent, InvalidInput, RunContext, Team, TeamGraphError, ThreadNotFound, tool
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel, call


@tool(category="payment", idempotent=True)
async def refund(ctx: RunContext[sqlite3.Connection], order: int) -> str:
    """Refund one of this customer's orders."""
    with ctx.deps as db:
        mine = "update orders set refunded = 1 where id = ? and customer = ?"
        return "Refunded." if db.execute(mine, (order, ctx.user_id)).rowcount else "No such order."


billing = Agent("billing", role="Refunds", tools=[refund])
support = Team("support", [billing], mode="route", model=DefaultModel())


def create_app(team: Team, db: sqlite3.Connection) -> FastAPI:
    app = FastAPI()

    @app.post("/chat")
    async def chat(
        text: Annotated[str, Body(embed=True)],
        x_user: Annotated[str, Header()],
        idempotency_key: Annotated[str | None, Header()] = None,
    ):
        ids = {"thread_id": f"chat-{x_user}", "user_id": x_user, "run_id": idempotency_key}
        result = await team.arun(text, deps=db, **ids)
        return {"status": result.status, "answer": result.content}

    @app.get("/staff/approvals")
    def approvals(x_staff: Annotated[str, Header()]):
        paused = team.threads(status="paused")
        return [r.to_dict() | {"thread": t.id} for t in paused for r in t.requirements]

    @app.post("/staff/approvals/{thread_id}")
    async def decide(thread_id: str, decision: dict, x_staff: Annotated[str, Header()]):
        result = await team.aresume(thread_id, decision | {"by": x_staff}, deps=db)
        return {"status": result.status, "answer": result.content}

    @app.exception_handler(TeamGraphError)
    def explain(request, error):
        status = {InvalidInput: 422, ThreadNotFound: 404}.get(type(error), 409)
        return JSONResponse({"error": str(error)}, status)

    return app


if __name__ == "__main__":
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.executescript("""
        create table orders (id integer primary key, customer text, refunded integer);
        insert into orders values (17, 'user-1', 0);
    """)
    replies = [call("delegate", member="billing", task="Refund 17"), call("refund", order=17)]
    model = ScriptedModel([*replies, "Order 17 is refunded."])
    team = support.replace(model=model, store=Path(tempfile.mkdtemp(), "support.db"))

    with TestClient(create_app(team, db)) as client:
        customer, staff = {"X-User": "user-1", "Idempotency-Key": "k1"}, {"X-Staff": "staff-9"}
        message = {"text": "Please refund order 17"}
        print(client.post("/chat", json=message, headers=customer).json())

        [waiting] = client.get("/staff/approvals", headers=staff).json()
        decision = {"id": waiting["id"], "action": "approve"}
        client.post(f"/staff/approvals/{waiting['thread']}", json=decision, headers=staff)

        # The same key again costs nothing, and now has the answer.
        answer = client.post("/chat", json=message, headers=customer).json()
        print(answer)
    assert answer == {"status": "completed", "answer": "Order 17 is refunded."}
    assert db.execute("select refunded from orders").fetchone() == (1,)
