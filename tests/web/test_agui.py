"""AG-UI, through the protocol's own client, which is JavaScript."""

import fcntl
import filecmp
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter
from support.programs import program
from support.web import TOKEN, Shop

from teamgraph import Agent, Limits, Team
from teamgraph.graphs.modes import MODES
from teamgraph.testing import AutoModel, ScriptedModel, call

EVENT = TypeAdapter(Event)


@pytest.fixture(scope="module")
def node(request):
    folder, client = (
        request.config.cache.mkdir("agui_client"),
        Path(__file__).parent / "agui_client",
    )
    npm = [program("npm", "npm"), "--prefix", folder]
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel workers share the folder
        for file in client.iterdir():
            if not ((copy := folder / file.name).exists() and filecmp.cmp(file, copy)):
                shutil.copy(file, copy)
        if subprocess.run([*npm, "ls"], capture_output=True).returncode:
            subprocess.run([*npm, "install", "--ignore-scripts", "--no-audit"], check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("node", "nodejs"), folder / "drive.js"], **pipes) as process:
        yield process


@pytest.fixture
def run(node):
    def run(web, say=None, resume=None, team="shop", refused=False):
        url = f"{web.url}/api/teams/{team}/ag-ui"
        order = {"url": url, "token": TOKEN, "threadId": team, "say": say, "resume": resume}
        print(json.dumps(order), file=node.stdin, flush=True)
        told = json.loads(node.stdout.readline())
        assert bool(told["error"]) == refused, told["error"]
        for event in told["events"]:
            EVENT.validate_python(event)
        return told

    return run


def of_type(told, kind):
    return [event for event in told["events"] if event["type"] == kind]


def resolving(told, payload):
    interrupts = told["events"][-1]["outcome"]["interrupts"]
    return [{"interruptId": i["id"], "status": "resolved", "payload": payload} for i in interrupts]


def test_members_are_sub_agents_and_the_answer_is_the_runs(run, web, shop):
    told = run(web, "find")
    [billing], [result] = of_type(told, "SUBAGENT_STARTED"), of_type(told, "TOOL_CALL_RESULT")
    assert (billing["name"], result["subagentRunId"]) == ("billing", billing["subagentRunId"])
    answer = told["messages"][-1]
    assert answer["content"] == "In short: Order 17 cost 40." and "subagentRunId" not in answer
    run(web, "say again")
    asked = [message.content for message in shop.team.thread("shop").messages]
    assert asked == ["find", answer["content"], "say again", "again"]


def test_an_approval_is_an_interrupt(run, web, shop):
    paused = run(web, "refund")
    [interrupt] = paused["events"][-1]["outcome"]["interrupts"]
    assert interrupt["toolCallId"] == of_type(paused, "TOOL_CALL_START")[0]["toolCallId"]
    assert of_type(paused, "SUBAGENT_FINISHED")[0]["outcome"]["type"] == "suspended"
    run(web, resume=resolving(paused, {"approved": "no"}), refused=True)
    assert not shop.refunds
    edited = {"approved": True, "editedArgs": {"order": "17", "amount": 3}}
    done = run(web, resume=resolving(paused, edited))
    assert of_type(done, "TOOL_CALL_RESULT")[0]["toolCallId"] == interrupt["toolCallId"]
    assert (done["events"][-1]["outcome"], shop.refunds) == ({"type": "success"}, [("17", 3)])
    refused = run(web, resume=resolving(run(web, "refund"), {"approved": False, "reason": "Late."}))
    assert "Late." in refused["messages"][-1]["content"] and len(shop.refunds) == 1


def test_inputs_limits_and_failures(run, serve):
    web = serve(Shop(limits=Limits(steps=3)).team)
    at_limit = run(web, resume=resolving(run(web, "ship"), {"street": "Rue A", "floor": 2}))
    done = run(web, resume=resolving(at_limit, {"approved": True}))
    assert done["messages"][-1]["content"] == "In short: Shipped to Rue A, floor 2."
    assert "jammed" in of_type(run(web, "break"), "SUBAGENT_ERROR")[0]["message"]
    assert run(web, "crash")["events"][-1]["type"] == "RUN_ERROR"


def test_an_image_reaches_the_team(run, web, shop):
    source = {"type": "data", "value": "R0lGODlh", "mimeType": "image/gif"}
    run(web, [{"type": "text", "text": "say seen"}, {"type": "image", "source": source}])
    assert b"GIF89a" in shop.model.requests[0].files.values()


def test_a_swarm_asks_the_user(run, serve):
    model = ScriptedModel([call("handoff", to="user", message="Which day?"), "Booked."])
    web = serve(Team("shop", [Agent("a"), Agent("b")], mode="swarm", model=model))
    asked = run(web, "Book it")
    assert asked["events"][-1]["outcome"]["interrupts"][0]["message"] == "Which day?"
    assert run(web, resume=resolving(asked, "Monday"))["messages"][-1]["content"] == "Booked."


def test_every_mode_nested_keeps_to_the_protocol(run, serve):
    def nested(mode):
        inner = Team("inner", [Agent("b"), Agent("c")], mode=mode, model=AutoModel())
        return Team(mode, [inner, Agent("a")], mode=mode, model=AutoModel())

    web = serve(*map(nested, MODES))
    for mode in MODES:
        told = run(web, "Go", team=mode)
        assert told["messages"][-1]["content"] == told["events"][-1]["result"]
        assert any("parentSubagentRunId" in e for e in of_type(told, "SUBAGENT_STARTED"))


def test_a_request_that_came_with_earlier_messages_can_be_repeated(web, shop):
    said = ("user", "Hi"), ("assistant", "Hello"), ("user", "say again")
    messages = [{"id": text, "role": role, "content": text} for role, text in said]
    body = {"threadId": "t", "runId": "r", "messages": messages, "tools": [], "context": []}
    for _ in range(2):
        reply = web.post("/api/teams/shop/ag-ui", json=body | {"state": {}, "forwardedProps": {}})
        assert "RUN_FINISHED" in reply.text
    assert len(shop.team.thread("t").messages) == 2
