"""A FastAPI support backend. Customers write, write again and edit. Staff are told of each refund,
and approve it elsewhere. Card numbers are never stored, and a customer can be erased.

Needs `pip install fastapi`. Run as a script, it talks to itself through a scripted model, and the
manager's part is another process. The two headers stand for your own sign-in.
"""

import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Header
from fastapi.responses import JSONResponse
from fastapi.testclient import TestClient

from teamgraph import (
    Agent,
    Hooks,
    InvalidInput,
    Rules,
    RunContext,
    Team,
    TeamGraphError,
    ThreadNotFound,
    tool,
)
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel, call

Text = Annotated[str, Body(embed=True)]
staff_inbox = []


@tool(category="payment", idempotent=True)
async def refund(ctx: RunContext[sqlite3.Connection], order: int) -> str:
    """Refund one of this customer's orders."""
    with ctx.deps as db:
        mine = "update orders set refunded = 1 where id = ? and customer = ?"
        return "Refunded." if db.execute(mine, (order, ctx.user_id)).rowcount else "No such order."


def tell_staff(event):
    if event.type == "requirement":
        staff_inbox.append(f"{event.requirement.message} {event.requirement.arguments}")


def hide_cards(text):
    return re.sub(r"\b\d{16}\b", "[card]", text)


support = Team(
    "support",
    [Agent("billing", role="Refunds", tools=[refund])],
    mode="route",
    model=DefaultModel(),
    rules=Rules(approval_timeout=None),
    hooks=Hooks(notify=[tell_staff], redact=[hide_cards]),
)


def create_app(team: Team, db: sqlite3.Connection) -> FastAPI:
    app = FastAPI()

    @app.post("/chat")
    async def chat(
        text: Text,
        x_user: Annotated[str, Header()],
        idempotency_key: Annotated[str | None, Header()] = None,
    ):
        result = await team.arun(
            text,
            thread_id=f"chat-{x_user}",
            user_id=x_user,
            run_id=idempotency_key,
            deps=db,
            if_busy="steer",
        )
        return {"status": result.status, "answer": result.content}

    @app.put("/chat/{index}")
    def edit(index: int, text: Text, x_user: Annotated[str, Header()]):
        result = team.thread(f"chat-{x_user}").edit(index, text, deps=db)
        return {"status": result.status, "answer": result.content}

    @app.get("/chat")
    def messages(x_user: Annotated[str, Header()]):
        return team.thread(f"chat-{x_user}").messages

    @app.delete("/me")
    async def erase(x_user: Annotated[str, Header()]):
        await team.aerase(x_user)

    @app.get("/staff/approvals")
    def approvals(x_staff: Annotated[str, Header()]):
        return [requirement.to_dict() for requirement in team.requirements(kind="approval")]

    @app.post("/staff/approvals/{thread_id}")
    async def decide(thread_id: str, decision: dict, x_staff: Annotated[str, Header()]):
        result = await team.aresume(thread_id, decision | {"by": x_staff}, deps=db)
        return {"status": result.status}

    @app.exception_handler(TeamGraphError)
    def explain(request, error):
        status = {InvalidInput: 422, ThreadNotFound: 404}.get(type(error), 409)
        return JSONResponse({"error": str(error)}, status)

    return app


def client_for(folder: Path, replies: list, headers: dict) -> TestClient:
    db = sqlite3.connect(folder / "shop.db", check_same_thread=False)
    db.execute("create table if not exists orders as select 71 id, 'user-1' customer, 0 refunded")
    team = support.replace(model=ScriptedModel(replies), store=folder / "support.db")
    return TestClient(create_app(team, db), headers=headers)


def manager(folder: Path) -> None:
    """Hours later. The approval has no timeout, so it is still open."""
    with client_for(folder, ["Order 71 is refunded."], {"X-Staff": "staff-9"}) as client:
        [waiting] = client.get("/staff/approvals").json()
        decision = {"id": waiting["id"], "action": "approve"}
        client.post(f"/staff/approvals/{waiting['thread_id']}", json=decision).raise_for_status()


def customer(folder: Path) -> None:
    def asks_for(order):
        return [call("delegate", member="billing", task="Refund it"), call("refund", order=order)]

    def is_stored(words):
        return any(words in path.read_bytes() for path in folder.glob("support.db*"))

    replies = [*asks_for(17), *asks_for(71), "A manager has been asked."]
    with client_for(folder, replies, {"X-User": "user-1"}) as client:
        client.post("/chat", json={"text": "The teapot in order 17 is cracked"})
        client.put("/chat/0", json={"text": "The teapot in order 71 is cracked"})
        meanwhile = client.post("/chat", json={"text": "Any news? I paid with 4111111111111111"})
        assert meanwhile.json() == {"status": "paused", "answer": "A manager has been asked."}
        assert staff_inbox[-1] == "billing wants to run refund. {'order': 71}"

        subprocess.run([sys.executable, __file__, str(folder)], check=True)
        messages = client.get("/chat").json()
        for message in messages:
            print(f"{message['role']}: {message['content']}")
        assert messages[-1]["content"] == "Order 71 is refunded."
        assert is_stored(b"teapot") and not is_stored(b"4111111111111111")

        client.delete("/me").raise_for_status()
        assert not is_stored(b"teapot") and not is_stored(b"Any news")
    assert sqlite3.connect(folder / "shop.db").execute("select refunded from orders").fetchone()[0]


if __name__ == "__main__":
    if sys.argv[1:]:
        manager(Path(sys.argv[1]))
    else:
        customer(Path(tempfile.mkdtemp()))
