"""A served team as an MCP tool, used by the SDK's client in both eras of the protocol."""

import asyncio
import base64
import contextlib
import json

import httpx2
import mcp_types as types
import pytest
from langgraph.types import interrupt
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from pydantic import SecretStr
from starlette.applications import Starlette
from starlette.routing import Mount
from support.web import TOKEN, Shop, until

from teamgraph import Agent, Assignment, File, Limits, Map, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import MCPTools
from teamgraph.web import create_app

both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
YES = types.ElicitResult(action="accept", content={"approve": True})


class Person:
    """Fills in each form with the next reply."""

    def __init__(self, *replies):
        self.replies, self.forms = list(replies), []

    async def __call__(self, context, form):
        self.forms.append(form)
        reply = self.replies.pop(0)
        if callable(reply):
            return reply()
        return reply


def filled(**content):
    return types.ElicitResult(action="accept", content=content)


@contextlib.asynccontextmanager
async def connected(url, person=None, mode="auto", user=""):
    headers = {"Authorization": f"Bearer {TOKEN}", "X-User": user}
    async with httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=person) as client:
            yield client


def by_header(request):
    return request.headers.get("x-user")


def calling(name, **arguments):
    """Replies that make one call, and answer with its result."""

    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call(name, **arguments)

    return reply


def team_of(*tools, replies, **options):
    agent = Agent("clerk", tools=tools)
    return Team("desk", [agent], mode="pipeline", model=ScriptedModel(replies), **options)


@both_eras
async def test_a_call_runs_the_team_and_reports_progress(web, shop, mode):
    progress = []

    async def note(done, total, message):
        progress.append((done, message))

    async with connected(web.url, mode=mode) as client:
        (offered,) = (await client.list_tools()).tools
        first = await client.call_tool("shop", {"task": "find"}, progress_callback=note)
        thread_id = first.structured_content["thread_id"]
        second = await client.call_tool("shop", {"task": "say Bye.", "thread_id": thread_id})

    assert offered.name == "shop" and "billing (Refunds)" in offered.description
    assert not first.is_error and first.content[0].text == "In short: Order 17 cost 40."
    assert thread_id in first.content[1].text
    assert progress == [
        (1, "billing started."),
        (2, "billing is running look_up."),
        (3, "billing ended: finished."),
    ]
    assert second.structured_content["content"] == "Bye."
    assert len(shop.team.thread(thread_id).messages) == 4


@both_eras
async def test_an_approval_is_elicited(web, shop, mode):
    person = Person(YES)
    async with connected(web.url, person, mode) as client:
        result = await client.call_tool("shop", {"task": "refund"})
    assert person.forms[0].message == 'billing wants to run refund(order="17", amount=40)'
    assert result.content[0].text == "In short: Refunded 40."
    assert shop.refunds == [("17", 40)]


@both_eras
@pytest.mark.parametrize(
    "reply", [types.ElicitResult(action="decline"), filled(approve=False, reason="Too late")]
)
async def test_a_no_rejects(web, shop, mode, reply):
    async with connected(web.url, Person(reply), mode) as client:
        result = await client.call_tool("shop", {"task": "refund"})
    (decision,) = shop.team.thread(result.structured_content["thread_id"]).decisions
    assert (decision["action"], shop.refunds) == ("reject", [])
    assert decision.get("value") == (reply.content or {}).get("reason")


@both_eras
@pytest.mark.parametrize("reply", [types.ElicitResult(action="cancel"), filled(approve="yes")])
async def test_only_a_plain_yes_approves_and_the_rest_stays_open(web, shop, mode, reply):
    async with connected(web.url, Person(reply), mode) as client:
        await client.call_tool("shop", {"task": "refund"})
    (thread,) = shop.team.threads()
    assert (thread.status, len(thread.requirements), shop.refunds) == ("paused", 1, [])


@both_eras
async def test_a_client_that_cannot_be_asked_leaves_it_for_a_person(web, shop, mode):
    async with connected(web.url, mode=mode) as client:
        paused = await client.call_tool("shop", {"task": "refund"})
        thread_id = paused.structured_content["thread_id"]
        insisted = await client.call_tool("shop", {"task": "approve", "thread_id": thread_id})
        assert insisted.is_error and shop.refunds == []

        (waiting,) = paused.structured_content["requirements"]
        decisions = [{"id": waiting["id"], "action": "approve"}]
        web.post(f"/api/threads/{thread_id}/decisions", json=decisions).raise_for_status()
        later = await client.call_tool("shop", {"thread_id": thread_id})

    assert paused.structured_content["status"] == "paused"
    assert 'refund(order="17", amount=40)' in paused.content[0].text
    assert f"{web.url}/teams/shop/threads/{thread_id}" in paused.content[0].text
    assert later.content[0].text == "In short: Refunded 40." and len(shop.refunds) == 1


@both_eras
async def test_a_form_that_is_filled_late_decides_nothing(web, shop, mode):
    def after_a_cancel():
        shop.team.cancel(shop.team.threads()[0].id)
        return YES

    async with connected(web.url, Person(after_a_cancel), mode) as client:
        result = await client.call_tool("shop", {"task": "refund"})
        again = await client.call_tool("shop", {"thread_id": shop.team.threads()[0].id})
    assert result.is_error and again.structured_content["status"] == "cancelled"
    assert shop.refunds == []


@both_eras
async def test_a_tools_fields_are_a_form(serve, mode):
    @tool(user_input=["floor", "tags", "note"])
    def ship(floor: int, tags: list[str], note: str | None = None) -> str:
        """Send a parcel."""
        got.append((floor, tags, note))
        return "Sent."

    got, person = [], Person(filled(floor=3, tags='["a"]'))
    web = serve(team_of(ship, replies=[call("ship"), "Done."]))
    async with connected(web.url, person, mode) as client:
        await client.call_tool("desk", {"task": "Ship"})
    schema = person.forms[0].requested_schema
    kinds = {name: field["type"] for name, field in schema["properties"].items()}
    assert kinds == {"floor": "integer", "tags": "string", "note": "string"}
    assert schema["required"] == ["floor", "tags"]
    assert got == [(3, ["a"], None)]


@both_eras
async def test_questions_and_limits_are_asked_one_after_another(serve, mode):
    def choose() -> str:
        """Ask for a colour."""
        return interrupt("Which colour?")

    replies = calling("choose")
    person = Person(*[filled(answer="17", approve=True)] * 4)
    web = serve(team_of(choose, replies=replies, limits=Limits(steps=1)))
    async with connected(web.url, person, mode) as client:
        result = await client.call_tool("desk", {"task": "Paint"})
    asked = [form.message for form in person.forms]
    assert "clerk asks: Which colour?" in asked and any("limit" in text for text in asked)
    assert result.content[0].text == "17"


async def test_a_maps_progress_and_output(serve):
    def double(assignment: Assignment, ctx: RunContext) -> int:
        ctx.progress(f"Doubling {assignment.input}.")
        return 2 * assignment.input

    async def note(done, total, message):
        progress.append(message)

    progress, team = [], Team("sums", [double], mode=Map(over=lambda work: [1, 10**22]))
    async with connected(serve(team).url) as client:
        result = await client.call_tool("sums", {"task": "Go"}, progress_callback=note)
    assert result.structured_content["output"] == [2, 2 * 10**22]
    assert {"double: Doubling 1.", "sums has done 2 of 2."} <= set(progress)


async def test_a_secret_is_never_asked_in_a_form(serve):
    @tool(user_input=["pin"])
    def pay(pin: SecretStr) -> str:
        """Pay."""
        return "Paid."

    person = Person()
    async with connected(serve(team_of(pay, replies=[call("pay")])).url, person) as client:
        result = await client.call_tool("desk", {"task": "Pay"})
    assert result.structured_content["status"] == "paused" and person.forms == []


async def test_files_go_in_and_come_out(serve):
    def count(ctx: RunContext) -> File:
        """Count."""
        seen.extend(ctx.files)
        return File(b"n\n1\n", "the count.csv")

    seen, data = [], b"\x89PNG\r\n\x1a\n" + bytes(3_500_000)  # above the SDK's own limit
    web = serve(team_of(count, replies=[call("count"), "Done."]))
    files = [{"name": "t.png", "data": base64.b64encode(data).decode()}]
    async with connected(web.url) as client:
        result = await client.call_tool("desk", {"task": "Count", "files": files})
    assert not result.is_error, result.content
    assert [(file.name, file.data) for file in seen] == [("t.png", data)]
    made = result.content[1].resource
    assert (base64.b64decode(made.blob), made.mime_type) == (b"n\n1\n", "text/csv")
    assert made.uri.endswith("/the%20count.csv")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "Give a task"),
        ({"task": 5}, "task: "),
        ({"task": "x", "decisions": []}, "decisions: "),
        ({"thread_id": "nope"}, "There is no thread 'nope'"),
        ({"task": "x", "files": [{"name": "a.txt", "data": "a"}]}, "files.0.data"),
        ({"task": "crash"}, "The provider is down."),
    ],
)
async def test_an_error_is_no_answer(web, arguments, cause):
    async with connected(web.url) as client:
        result = await client.call_tool("shop", arguments)
    assert result.is_error and cause in result.content[0].text


async def test_each_team_has_a_name_that_providers_accept(serve):
    web = serve(*(Shop(name=name).team for name in ("help desk", "商店", "書店")))
    async with connected(web.url) as client:
        tools = (await client.list_tools()).tools
        result = await client.call_tool(tools[2].name, {"task": "say Hello."})
        with pytest.raises(MCPError, match="Did you mean 'help_desk'"):
            await client.call_tool("helpdesk", {"task": "x"})
    assert [one.title for one in tools] == ["help desk", "商店", "書店"]
    assert len({one.name for one in tools}) == 3 and all(one.name.isascii() for one in tools)
    assert result.content[0].text == "Hello."


@both_eras
async def test_cancelling_the_call_cancels_the_run(web, shop, mode):
    async with connected(web.url, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("shop", {"task": "count"}))
        await asyncio.to_thread(until, lambda: shop.gate.is_reached)
        calling.cancel()
        await asyncio.to_thread(until, lambda: shop.team.threads()[0].row.cancel)
    shop.gate.is_open = True
    web.settled(shop.team.threads()[0].id, "cancelled")


@both_eras
async def test_users_keep_to_their_threads_and_their_say(serve, shop, mode):
    web = serve(shop.team, identify=by_header, may_decide=lambda user, _: user == "boss")
    clerk, boss = Person(), Person(YES)
    async with connected(web.url, clerk, mode, "clerk") as client:
        paused = await client.call_tool("shop", {"task": "refund"})
    thread_id = paused.structured_content["thread_id"]
    async with connected(web.url, boss, mode, "boss") as client:
        read = await client.call_tool("shop", {"thread_id": thread_id})
        written = await client.call_tool("shop", {"task": "find", "thread_id": thread_id})
        own = await client.call_tool("shop", {"task": "refund"})

    assert clerk.forms == [] and shop.team.thread(thread_id).status == "paused"
    assert read.is_error and written.is_error and "refund" not in str([read, written])
    assert shop.team.thread(own.structured_content["thread_id"]).decisions[0]["by"] == "boss"


async def test_a_form_that_was_not_offered_is_refused(serve, shop):
    web = serve(shop.team, identify=by_header)
    async with connected(web.url, Person(), user="ann") as client:
        paused = (await client.call_tool("shop", {"task": "refund"})).structured_content
        result = await client.session.call_tool(
            "shop",
            {"task": "refund"},
            request_state=paused["thread_id"],
            input_responses={paused["requirements"][0]["id"]: YES},
        )
    assert result.is_error and "may_decide" in result.content[0].text and shop.refunds == []


def test_the_guard_and_sessions_hold(serve, shop):
    web = serve(shop.team, identify=by_header)
    about = {"protocolVersion": "2025-11-25", "capabilities": {}}
    about["clientInfo"] = {"name": "test", "version": "1"}
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": about}

    def post(headers, content=None):
        usual = {"Accept": "application/json, text/event-stream", "X-User": "ann"}
        usual["Content-Type"] = "application/json"
        return web.post("/mcp", headers=usual | headers, content=content or json.dumps(body))

    signed_out = post({"Authorization": "Bearer wrong"})
    assert signed_out.status_code == 401 and "Bearer" in signed_out.json()["error"]["message"]
    assert post({"Origin": "https://other.example"}).status_code == 403
    assert post({"Host": "other.example"}).status_code == 400
    assert post({}, b" " * (26 << 20)).status_code == 413

    session = {"Mcp-Session-Id": post({}).headers["mcp-session-id"]}
    ping = json.dumps({"jsonrpc": "2.0", "id": 2, "method": "ping"})
    assert post(session | {"X-User": "bob"}, ping).status_code == 404
    assert post(session, ping).status_code == 200


@both_eras
async def test_it_works_when_mounted(host, shop, mode):
    web = host(Starlette(routes=[Mount("/ai", create_app(shop.team, token=TOKEN))]))
    async with connected(f"{web.url}/ai", mode=mode) as client:
        result = await client.call_tool("shop", {"task": "refund"})
    assert f"{web.url}/ai/teams/shop/threads/" in result.content[0].text


def test_another_team_can_use_it(web):
    replies = calling("shop", task="find")
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with MCPTools(f"{web.url}/mcp", headers=headers, approval=False) as tools:
        assert "Order 17 cost 40." in team_of(tools, replies=replies).run("Ask").content
