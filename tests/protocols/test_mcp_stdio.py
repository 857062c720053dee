"""`teamgraph mcp`, started by the SDK's client."""

import json
import os
import shlex
import subprocess
import sys

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

TEAM = """
import os, pathlib
from teamgraph import Agent, Team, tool
from teamgraph.testing import ScriptedModel, call

print("loading")
os.system("echo from a child, while loading")

@tool(approval=True)
def refund(order: str) -> str:
    '''Refund an order.'''
    print("refunding", end="")
    os.system("echo from a child")
    with open("refunds.txt", "a") as refunds:
        refunds.write(order)
    return "Refunded."

def reply(request):
    last = request.messages[-1]
    return last["content"] if last["role"] == "tool" else call("refund", order="17")

team = Team("desk", [Agent("clerk", tools=[refund])], mode="pipeline", model=ScriptedModel(reply))
"""
COMMAND = [sys.executable, "-m", "teamgraph"]


@pytest.fixture
def server(tmp_path):
    (tmp_path / "desk.py").write_text(TEAM)
    env = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path)}
    arguments = [*COMMAND[1:], "mcp", "desk.py", "--by", "ann"]
    return StdioServerParameters(command=COMMAND[0], args=arguments, env=env, cwd=tmp_path)


def teamgraph(server, *words):
    done = subprocess.run([*COMMAND, *words], env=server.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_approval_is_put_to_the_clients_user(server, tmp_path, mode):
    async def approve(context, form):
        return types.ElicitResult(action="accept", content={"approve": True})

    async with Client(server, mode=mode, elicitation_callback=approve) as client:
        result = await client.call_tool("desk", {"task": "Refund 17"})
    assert result.content[0].text == "Refunded."
    assert (tmp_path / "refunds.txt").read_text() == "17"


async def test_an_approval_that_cannot_be_asked_is_left_for_the_terminal(server, tmp_path):
    async with Client(server) as client:
        paused = await client.call_tool("desk", {"task": "Refund 17"})
        advised = paused.content[0].text.partition("with: teamgraph continue ")[2].splitlines()[0]
        teamgraph(server, "approve", *shlex.split(advised))
        thread_id = paused.structured_content["thread_id"]
        later = await client.call_tool("desk", {"thread_id": thread_id})
    assert later.content[0].text == "Refunded."
    assert (tmp_path / "refunds.txt").read_text() == "17"


def test_standard_output_has_only_the_protocol(server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [server.command, *server.args]
    process = subprocess.Popen(command, env=server.env, cwd=server.cwd, text=True, **pipes)

    def exchange(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
        if "id" in message:
            return json.loads(process.stdout.readline())
        return None

    about = {"protocolVersion": "2025-06-18", "capabilities": {"elicitation": {}}}
    exchange(id=1, method="initialize", params=about | {"clientInfo": {"name": "t", "version": ""}})
    exchange(method="notifications/initialized")
    asked = exchange(id=2, method="tools/call", params={"name": "desk", "arguments": {"task": "x"}})
    answered = exchange(id=asked["id"], result={"action": "accept", "content": {"approve": True}})
    rest, printed = process.communicate()

    assert answered["result"]["content"][0]["text"] == "Refunded."
    assert (rest, process.returncode) == ("", 0)
    assert all(words in printed for words in ("loading", "while loading", "refunding", "a child\n"))
