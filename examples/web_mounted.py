"""A team's pages and API inside your own application, where a manager approves refunds.

Serve it with `uvicorn web_mounted:app`. Run as a script, it calls itself as both users.
"""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount

from teamgraph import Agent, Requirement, Team, tool
from teamgraph.testing import AutoModel
from teamgraph.web import create_app

SESSIONS = {"first-session": "customer", "second-session": "manager"}  # your own sign-in


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."


def identify(request: Request) -> str | None:
    return SESSIONS.get(request.cookies.get("session", ""))


def may_decide(user_id: str | None, requirement: Requirement) -> bool:
    if requirement.kind == "input":  # a question is for whoever began the thread
        return user_id == requirement.user_id
    return user_id == "manager"


team = Team("support", [Agent("billing", role="Refunds", tools=[refund])], model=AutoModel())
agents = create_app(team, identify=identify, may_decide=may_decide, token=False)
app = Starlette(routes=[Mount("/agents", agents)])

if __name__ == "__main__":
    from starlette.testclient import TestClient

    with TestClient(app, base_url="http://localhost/agents/api") as client:
        client.cookies["session"] = "first-session"
        result = client.post("/teams/support/runs", json={"task": "Refund order 17"}).json()
        [requirement], thread = result["requirements"], f"/threads/{result['thread_id']}"
        print(result["status"], "-", requirement["message"])
        decisions = [{"id": requirement["id"], "action": "approve"}]
        print("The customer gets", client.post(f"{thread}/decisions", json=decisions).status_code)

        client.cookies["session"] = "second-session"
        print("The manager has", len(client.get("/requirements").json()), "to decide")
        print(client.post(f"{thread}/decisions", json=decisions).json()["status"])
