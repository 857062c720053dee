"""A team's pages and API inside your own application, where each user sees only their own.

Serve it with `uvicorn web_mounted:app`. Run as a script, it calls itself as two users.
"""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount

from teamgraph import Agent, Team, tool
from teamgraph.testing import AutoModel
from teamgraph.web import create_app

SESSIONS = {"first-session": "user-1", "second-session": "user-2"}  # stands for your own sign-in


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."


def identify(request: Request) -> str | None:
    return SESSIONS.get(request.cookies.get("session", ""))


team = Team("support", [Agent("billing", role="Refunds", tools=[refund])], model=AutoModel())
app = Starlette(routes=[Mount("/agents", create_app(team, identify=identify, token=False))])

if __name__ == "__main__":
    from starlette.testclient import TestClient

    with TestClient(app, base_url="http://localhost/agents/api") as client:
        client.cookies["session"] = "first-session"
        result = client.post("/teams/support/runs", json={"task": "Refund order 17"}).json()
        [requirement], thread = result["requirements"], f"/threads/{result['thread_id']}"
        print(result["status"], "-", requirement["message"])

        client.cookies["session"] = "second-session"
        print("Another user gets", client.get(thread).status_code)

        client.cookies["session"] = "first-session"
        decisions = [{"id": requirement["id"], "action": "approve"}]
        print(client.post(f"{thread}/decisions", json=decisions).json()["status"])
