"""A served team as an A2A agent, used by the SDK's client."""

import asyncio
import contextlib
import subprocess
import sys
import uuid
from pathlib import Path

import httpx2
import pytest
from a2a import types as a2a
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.types import TaskState
from a2a.utils import errors
from starlette.applications import Starlette
from starlette.routing import Mount
from support.web import TOKEN, Shop, until

from teamgraph import Agent, File, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.web import create_app

COMPLETED, WAITING = TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED


@contextlib.asynccontextmanager
async def connected(url, *, user="", version="1.0", **config):
    headers = {"Authorization": f"Bearer {TOKEN}", "X-User": user, "A2A-Version": version}
    async with httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        offered = [one for one in card.supported_interfaces if one.protocol_version == version]
        card.ClearField("supported_interfaces")
        card.supported_interfaces.extend(offered)
        yield ClientFactory(ClientConfig(httpx_client=http, **config)).create(card)


def request(*parts, to=None, **fields):
    if to:
        fields |= {"task_id": to.id, "context_id": to.context_id}
    parts = [a2a.Part(text=part) if isinstance(part, str) else part for part in parts]
    message = a2a.Message(
        message_id=uuid.uuid4().hex, role=a2a.Role.ROLE_USER, parts=parts, **fields
    )
    return a2a.SendMessageRequest(message=message)


async def collected(events):
    """The task, as the SDK puts it together from a stream."""
    task = a2a.Task()
    async for event in events:
        if event.HasField("task"):
            task.CopyFrom(event.task)
        elif event.HasField("status_update"):
            task.status.CopyFrom(event.status_update.status)
        else:
            append_artifact_to_task(task, event.artifact_update)
    return task


async def send(client, *parts, **fields):
    return await collected(client.send_message(request(*parts, **fields)))


def answer(task):
    assert task.status.state == COMPLETED, task.status
    return get_artifact_text(task.artifacts[0], "")


def said(task):
    return get_message_text(task.status.message)


def requirements(task):
    return get_data_parts(task.status.message.parts)[0]["requirements"]


def team_of(*tools, replies):
    return Team(
        "desk", [Agent("clerk", tools=tools)], mode="pipeline", model=ScriptedModel(replies)
    )


def test_each_team_has_a_card(serve, shop):
    web = serve(shop.team, Shop(name="a/b c", role="Sells").team)
    card = web.get("/a2a/a%2Fb%20c/.well-known/agent-card.json").json()
    assert (card["name"], card["description"]) == ("a/b c", "Sells")
    assert card["supportedInterfaces"][0]["url"] == f"{web.url}/a2a/a%2Fb%20c"
    assert card["capabilities"]["streaming"] and "token" in card["securitySchemes"]
    assert "/a2a/TEAM/" in web.get("/.well-known/agent-card.json").json()["error"]["message"]


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize("streaming", [True, False])
async def test_a_context_is_a_thread_and_an_approval_is_input(web, shop, streaming, version):
    async with connected(web.url, streaming=streaming, version=version) as client:
        first = await send(client, "find")
        paused = await send(client, "refund", context_id=first.context_id)
        assert paused.status.state == WAITING and shop.refunds == []
        done = await send(client, "Approve.", to=paused)
        kept = await client.get_task(a2a.GetTaskRequest(id=first.id))

    assert answer(first) == answer(kept) == "In short: Order 17 cost 40."
    assert 'billing wants to run refund(order="17", amount=40)' in said(paused)
    assert (done.id, answer(done)) == (paused.id, "In short: Refunded 40.")
    assert len(shop.team.thread(first.context_id).messages) == 4 and len(shop.refunds) == 1


async def test_progress_and_the_answer_come_as_they_happen(web, shop):
    async with connected(web.url) as client:
        events = [event async for event in client.send_message(request("find"))]
        pieces = []
        async for event in client.send_message(request("say One, |two.")):
            if event.HasField("artifact_update"):
                pieces.append(get_artifact_text(event.artifact_update.artifact))
                shop.gate.is_open = True
    assert "billing is running look_up." in [said(event.status_update) for event in events]
    assert pieces == ["One, ", "two.", ""] and events[0].HasField("task")


async def test_text_that_was_not_the_answer_is_taken_back(serve):
    def look() -> str:
        """Look."""
        return "Seen."

    web = serve(team_of(look, replies=[["Let me look.", call("look")], "All is well."]))
    async with connected(web.url) as client:
        assert answer(await send(client, "Look")) == "All is well."


@pytest.mark.parametrize("reply", ["yes, but only half", "maybe", "approve other", "no problem"])
async def test_only_a_plain_yes_approves(web, shop, reply):
    async with connected(web.url) as client:
        again = await send(client, reply, to=await send(client, "refund"))
        assert again.status.state == WAITING and "Nothing was decided." in said(again)
        await send(client, "No, it is too late", to=again)
    (decision,) = shop.team.thread(again.context_id).decisions
    assert (decision["action"], decision["value"]) == ("reject", "it is too late")
    assert shop.refunds == []


async def test_a_yes_that_is_sent_twice_approves_once(serve):
    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid."

    paid = []
    web = serve(team_of(pay, replies=[call("pay", amount=1), call("pay", amount=900), "Done."]))
    async with connected(web.url) as client:
        yes = request("yes", to=await send(client, "Pay"))
        await collected(client.send_message(yes))
        second = await collected(client.send_message(yes))
        assert paid == [1]
        advised = said(second).rpartition('Reply "')[2].partition('"')[0]
        assert answer(await send(client, advised, to=second)) == "Done."
    assert paid == [1, 900]


async def test_a_reply_decides_the_one_that_it_names(serve):
    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid."

    paid = []
    web = serve(team_of(pay, replies=[[call("pay", amount=1), call("pay", amount=2)], "Done."]))
    async with connected(web.url) as client:
        paused = await send(client, "Pay")
        ids = {one["arguments"]["amount"]: one["id"] for one in requirements(paused)}
        assert "which request" in said(await send(client, "yes", to=paused))
        await send(client, f"reject {ids[2]}", to=paused)
        assert answer(await send(client, f"approve {ids[1]}", to=paused)) == "Done."
    assert paid == [1]


async def test_decisions_and_answers_can_be_data(web, shop):
    async with connected(web.url) as client:
        paused = await send(client, "refund")
        edit = {"id": requirements(paused)[0]["id"], "action": "approve"}
        edit["value"] = {"order": "17", "amount": 25}
        await send(client, new_data_part({"decisions": [edit]}), to=paused)
        address = new_data_part({"street": "High Street", "floor": 3})
        as_data = await send(client, address, to=await send(client, "ship"))
        typed = '{"street": "High Street", "floor": 3}'
        as_text = await send(client, typed, to=await send(client, "ship"))
    assert shop.refunds == [("17", 25)]
    assert answer(as_data) == answer(as_text) == "In short: Shipped to High Street, floor 3."


async def test_a_message_that_is_sent_again_runs_once(web, shop):
    async with connected(web.url, streaming=False, polling=True) as client:
        message = request("count")
        first = await collected(client.send_message(message))
        second = await collected(client.send_message(message))
    assert first.id == second.id and second.status.state == TaskState.TASK_STATE_WORKING
    assert len(shop.team.threads()) == 1


async def test_another_server_can_follow_answer_and_cancel(serve, tmp_path):
    shops = [Shop(store=tmp_path / "shop.db") for _ in range(2)]
    one, other = (serve(shop.team) for shop in shops)
    async with (
        connected(one.url, streaming=False, polling=True) as starting,
        connected(other.url) as client,
    ):
        paused = await send(starting, "refund")
        await asyncio.to_thread(one.settled, paused.context_id, "paused")
        assert answer(await send(client, "yes", to=paused)) == "In short: Refunded 40."

        dropped, followed = await send(starting, "count"), await send(starting, "count")
        cancelled = await client.cancel_task(a2a.CancelTaskRequest(id=dropped.id))
        events = client.subscribe(a2a.SubscribeToTaskRequest(id=followed.id))
        assert (await anext(events)).task.status.state == TaskState.TASK_STATE_WORKING
        shops[0].gate.is_open = True
        assert answer(await collected(events)) == "In short: All there."
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(a2a.CancelTaskRequest(id=followed.id))
    assert cancelled.status.state == TaskState.TASK_STATE_CANCELED


async def test_a_task_outlives_its_stream(web, shop):
    async with connected(web.url) as client:
        async with contextlib.aclosing(client.send_message(request("count"))) as events:
            task = (await anext(events)).task
        await asyncio.to_thread(until, lambda: shop.gate.is_reached)
    shop.gate.is_open = True
    web.settled(task.context_id, "completed")


async def test_files_and_data_go_in_and_files_come_out(serve):
    def count(ctx: RunContext) -> File:
        """Count."""
        seen.extend(ctx.files)
        return File(b"n\n1\n", "count.csv")

    seen, team = [], team_of(count, replies=[call("count"), "Done."])
    async with connected(serve(team).url) as client:
        file = a2a.Part(raw=b"a,b\n1,2\n", filename="t.csv", media_type="text/csv")
        task = await send(client, "Count", file, new_data_part({"rows": 2}))
    assert [(file.name, file.data) for file in seen] == [("t.csv", b"a,b\n1,2\n")]
    assert team.thread(task.context_id).messages[0]["content"] == 'Count\n\n{"rows":2}'
    (made,) = task.artifacts[1].parts
    assert (made.filename, made.media_type, made.raw) == ("count.csv", "text/csv", b"n\n1\n")


async def test_errors_name_their_cause(web):
    async with connected(web.url, streaming=False) as client:
        failed, paused = await send(client, "crash"), await send(client, "refund")
        for parts, fields, error, cause in [
            ([" "], {}, errors.InvalidParamsError, "empty"),
            ([a2a.Part(url="ftp://example.com/a.txt")], {}, errors.InvalidParamsError, "http"),
            ([new_data_part([2**60])], {}, errors.InvalidParamsError, "rounds"),
            (["x"], {"task_id": "nope"}, errors.TaskNotFoundError, "nope"),
            (["x"], {"to": failed}, errors.UnsupportedOperationError, "failed"),
            (["x"], {"context_id": paused.context_id}, errors.UnsupportedOperationError, paused.id),
            ([new_data_part({"decisions": 1})], {"to": paused}, errors.InvalidParamsError, "list"),
        ]:
            with pytest.raises(error, match=cause):
                await send(client, *parts, **fields)
    assert failed.status.state == TaskState.TASK_STATE_FAILED and not failed.artifacts
    assert "The provider is down." in said(failed)


async def test_tasks_are_listed_in_pages(web):
    async with connected(web.url) as client:
        first = await send(client, "say 1")
        second = await send(client, "say 2", context_id=first.context_id)
        paused = await send(client, "refund")
        page = await client.list_tasks(a2a.ListTasksRequest(page_size=2))
        rest = await client.list_tasks(a2a.ListTasksRequest(page_token=page.next_page_token))
        waiting = await client.list_tasks(a2a.ListTasksRequest(status=WAITING))
    assert [task.id for task in [*page.tasks, *rest.tasks]] == [paused.id, second.id, first.id]
    assert (page.total_size, rest.next_page_token) == (3, "")
    assert [task.id for task in waiting.tasks] == [paused.id]


async def test_users_keep_to_their_tasks_and_their_say(serve, shop):
    web = serve(shop.team, identify=lambda request: request.headers.get("x-user"))
    async with connected(web.url, user="ann") as ann, connected(web.url, user="bob") as bob:
        paused = await send(ann, "refund")
        assert "You may not decide this." in said(await send(ann, "yes", to=paused))
        decision = {"id": requirements(paused)[0]["id"], "action": "approve"}
        with pytest.raises(errors.InvalidParamsError, match="may_decide"):
            await send(ann, new_data_part({"decisions": [decision]}), to=paused)

        with pytest.raises(errors.TaskNotFoundError):
            await bob.get_task(a2a.GetTaskRequest(id=paused.id))
        with pytest.raises(errors.TaskNotFoundError):
            await bob.cancel_task(a2a.CancelTaskRequest(id=paused.id))
        with pytest.raises(errors.InvalidParamsError, match="no thread"):
            await send(bob, "find", context_id=paused.context_id)
        assert not (await bob.list_tasks(a2a.ListTasksRequest())).tasks
    assert shop.team.thread(paused.context_id).status == "paused" and shop.refunds == []


def test_the_guard_holds(web):
    card = "/a2a/shop/.well-known/agent-card.json"
    assert web.get(card, headers={"Authorization": ""}).json()["error"]["field"] == "Authorization"
    assert web.post("/a2a/shop", headers={"Authorization": ""}).status_code == 401
    assert web.post("/a2a/shop", headers={"Origin": "https://other.example"}).status_code == 403
    assert web.post("/a2a/shop", content=iter([b" " * (26 << 20)])).status_code == 413
    assert web.post("/a2a/nobody").status_code == 404


async def test_it_works_when_mounted(host, shop):
    web = host(Starlette(routes=[Mount("/ai", create_app(shop.team, token=TOKEN))]))
    async with connected(f"{web.url}/ai/a2a/shop") as client:
        assert answer(await send(client, "say Hello.")) == "Hello."


SERVER = """
import sys
from support.web import TOKEN, Shop
from teamgraph.web import serve
serve(Shop().team, port=0, store=sys.argv[1], token=TOKEN)
"""


async def test_a_task_outlives_its_server(serve, tmp_path):
    store, message = tmp_path / "shop.db", request("count")
    command, tests = [sys.executable, "-c", SERVER, store], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=tests, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().partition("Open ")[2].split()[0]
            async with (
                connected(url) as client,
                contextlib.aclosing(client.send_message(message)) as events,
            ):
                task = (await anext(events)).task
                while "stocktake" not in said((await anext(events)).status_update):
                    pass
        finally:
            process.kill()

    async with connected(serve(Shop(store=store).team).url) as client:
        lost = await client.get_task(a2a.GetTaskRequest(id=task.id))
        again = await collected(client.send_message(message))
        assert (again.id, requirements(again)[0]["kind"]) == (task.id, "uncertain")
        assert (await send(client, "reject", to=again)).status.state == COMPLETED
    assert lost.status.state == TaskState.TASK_STATE_FAILED and "cut off" in said(lost)


WITHOUT_EXTRAS = """
import sys
sys.modules["mcp"] = sys.modules["mcp_types"] = sys.modules["a2a"] = None
from teamgraph import Agent, Team
from teamgraph.testing import AutoModel
from teamgraph.web import serve
serve(Team("shop", [Agent("clerk")], model=AutoModel()), port=0, store=None, token="t")
"""


def test_without_the_extras_it_serves_and_says_how_to_add_them():
    command = [sys.executable, "-c", WITHOUT_EXTRAS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            ready, *advice = (process.stdout.readline() for _ in range(3))
            url = ready.partition("Open ")[2].split()[0]
            headers = {"Authorization": "Bearer t"}
            with httpx2.Client(base_url=url, headers=headers, timeout=30, trust_env=False) as http:
                assert http.get("/api/teams").status_code == 200
                refusals = [http.post("/mcp"), http.post("/a2a/shop")]
        finally:
            process.kill()
    for extra, line, refusal in zip(("mcp", "a2a"), advice, refusals, strict=True):
        assert f'pip install ".[{extra}]"' in line
        assert refusal.status_code == 501 and f".[{extra}]" in refusal.json()["error"]["message"]
