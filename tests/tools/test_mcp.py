import asyncio
import gc
import logging
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path

import psutil
import pytest

from teamgraph import Agent, File, Rules, Team
from teamgraph.errors import DefinitionError, TeamGraphError
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import MCPTools

SHOP = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]
KEY = {"X-Key": "open-sesame"}


class HttpShop:
    def __init__(self):
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            self.port, number = listener.getsockname()[1], listener.fileno()
            self.process = subprocess.Popen([*SHOP, str(number)], pass_fds=[number])

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def http():
    shop = HttpShop()
    yield shop
    shop.stop()


@pytest.fixture(scope="module")
def stdio():
    with MCPTools(SHOP, env={"GIVEN": "${PYTEST_VERSION}"}) as toolkit:
        yield toolkit


@pytest.fixture(params=["stdio", "http"])
def shop(request):
    server = request.getfixturevalue(request.param)
    return server if request.param == "stdio" else MCPTools(server.url, headers=KEY)


async def tools_of(toolkit):
    return {tool.name: tool for tool in await toolkit.tools()}


def team_with(toolkit, *replies, **options):
    model = ScriptedModel([*replies, "Done."])
    clerk = Agent("clerk", tools=[toolkit], model=model)
    return Team("shop", [clerk], mode="pipeline", **options), model


def results(model):
    return [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]


def wait_until_gone(pid):
    while psutil.pid_exists(pid):
        time.sleep(0.01)


async def test_tools_are_listed_and_called(shop):
    tools = await tools_of(shop)
    assert tools["refund"].definition["function"] == {
        "name": "refund",
        "description": "Refund an order.",
        "parameters": {
            "type": "object",
            "properties": {"order": {"type": "integer"}},
            "required": ["order"],
        },
    }
    assert await tools["refund"](order=1) == "Refunded 1."
    assert await tools["orders_wipe"]() == "Wiped."
    assert await tools["photo"]() == [File(b"\x89PNG", "photo.png", "image/png")]
    assert [name for name, tool in tools.items() if not tool.approval] == [
        "pid",
        "refund_count",
        "meet",
        "stock",
        "echo",
    ]
    with pytest.raises(TeamGraphError, match="no such order"):
        await tools["refund"](order=-1)


async def test_a_command_gets_only_the_variables_that_it_is_given(stdio):
    variable = (await tools_of(stdio))["variable"]
    assert await variable(name="GIVEN") == pytest.__version__
    assert await variable(name="PYTEST_VERSION") == "unset"


async def test_a_call_that_is_given_up_leaves_the_connection_working(shop):
    tools = await tools_of(shop)
    pid = await tools["pid"]()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(tools["hang"](), 0.05)
    assert await tools["pid"]() == pid


async def test_choosing_and_renaming(http):
    toolkit = MCPTools(http.url, headers=KEY, only=["pid"], prefix="s" * 70, approval=True)
    [tool] = await toolkit.tools()
    assert (len(tool.name), tool.approval, await tool()) == (64, True, str(http.process.pid))
    with pytest.raises(DefinitionError, match="Did you mean 'refund'"):
        await MCPTools(http.url, headers=KEY, guards={"refnud": {"approval": True}}).tools()


def test_guards_and_rules_hold(http):
    toolkit = MCPTools(http.url, headers=KEY, guards={"refund": {"category": "payment"}})
    count = call("refund_count", order=17)
    calls = [call("refund", order=17), call("orders_wipe"), count]
    team, model = team_with(toolkit, calls, count, rules=Rules(never=["orders_wipe"]))
    paused = team.run("Refund order 17.")
    [asked] = paused.requirements
    assert (asked.tool, asked.arguments) == ("refund", {"order": 17})
    assert team.resume(paused.thread_id, asked.approve()).status == "completed"
    refunded, wiped, before, after = results(model)
    assert (refunded, before, after) == ("Refunded 17.", "0", "1")
    assert "Wiped" not in wiped


def test_an_unmarked_tool_asks_unless_told_not_to(http):
    team, _ = team_with(MCPTools(http.url, headers=KEY), call("refund", order=18))
    assert [asked.tool for asked in team.run("Go.").requirements] == ["refund"]

    trusted = MCPTools(http.url, headers=KEY, approval=False)
    team, model = team_with(trusted, call("refund_count", order=18), call("refund", order=18))
    team.run("Go.")
    assert results(model) == ["0", "Refunded 18."]


async def test_a_key_in_the_address_is_in_no_log(http, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-token")
    await MCPTools(http.url + "?token=${SHOP_TOKEN}", headers=KEY).tools()

    assert f"POST http://127.0.0.1:{http.port}/..." in caplog.text
    assert "hunter2" not in caplog.text and "open-sesame" not in caplog.text


async def test_a_sync_run_and_an_async_run_share_a_server_and_one_ends_first(shop):
    ended = asyncio.Event()

    async def wait_for_the_other() -> None:
        await ended.wait()

    short, short_model = team_with(shop, call("meet"))
    calls = call("meet"), call("wait_for_the_other"), call("pid")
    long, long_model = team_with([shop, wait_for_the_other], *calls)
    running = asyncio.create_task(long.arun("Go."))
    await asyncio.to_thread(short.run, "Go.")
    ended.set()
    await running
    [pid] = results(short_model)
    assert results(long_model)[::2] == [pid, pid]


def test_a_command_that_dies_is_a_tool_error_and_is_started_again(stdio):
    team, model = team_with(stdio, call("pid"), call("die"), call("pid"))
    paused = team.run("Go.")
    assert team.resume(paused.thread_id, paused.requirements[0].approve()).status == "completed"
    first, error, second = results(model)
    assert "shop_server.py' stopped answering, and the call may or may not have run" in error
    assert int(first) != int(second)


async def test_a_death_between_calls_costs_no_call(stdio):
    pid = (await tools_of(stdio))["pid"]
    psutil.Process(first := int(await pid())).kill()
    wait_until_gone(first)
    await asyncio.sleep(0.1)  # for the end of its output to be read
    assert int(await pid()) != first


async def test_an_http_server_that_dies_and_comes_back(http):
    toolkit = MCPTools(http.url, headers=KEY)
    tools = await tools_of(toolkit)
    with_session = await tools_of(MCPTools(http.url, headers=KEY | {"X-Old": "yes"}))
    with pytest.raises(TeamGraphError, match="stopped answering"):
        await tools["die"]()
    http.stop()
    team, model = team_with(toolkit)
    with pytest.raises(TeamGraphError, match=rf"MCP server 'http://127\.0\.0\.1:{http.port}'"):
        await team.arun("Go.")
    assert model.requests == []
    http.start()
    assert await tools["pid"]() == await with_session["pid"]() == str(http.process.pid)


def python(program):
    return [sys.executable, "-c", program]


ECHO = python("import sys; exit(str(sys.argv))")


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("no-such-program --token open-sesame", "No such file"),
        (python("import os; exit('Bad key ' + os.environ['KEY'])"), r"Bad key \[secret"),
        ([*ECHO, "--api-key", "hunter2-key", "db://me:hunter2-word@host"], "api-key.*db://me"),
        ("program ${NOT_SET}", "needs the environment variable NOT_SET"),
    ],
)
async def test_a_command_that_cannot_start_says_why_and_shows_no_secret(command, problem):
    toolkit = MCPTools(command, env={"KEY": "open-sesame"})
    with pytest.raises(TeamGraphError, match=f"is not available.*{problem}") as raised:
        await toolkit.tools()
    shown = "".join(traceback.format_exception(raised.value)) + repr(toolkit)
    assert "open-sesame" not in shown and "hunter2" not in shown


async def test_a_silent_command_is_given_up():
    silent = MCPTools(python("import sys; sys.stdin.read()"), connect_timeout=0.1)
    with pytest.raises(TeamGraphError, match="did not answer in time"):
        await silent.tools()


async def test_a_refused_key_is_named(http):
    with pytest.raises(TeamGraphError, match="401 Unauthorized"):
        await MCPTools(http.url).tools()


async def test_a_toolkit_that_is_dropped_stops_its_command():
    pid = int(await (await tools_of(MCPTools(SHOP)))["pid"]())
    while psutil.pid_exists(pid):
        gc.collect()
        await asyncio.sleep(0.1)


def test_exit_stops_the_command_even_in_the_middle_of_a_call():
    program = f"""
import asyncio
from teamgraph.background import in_thread
from teamgraph.tools import MCPTools

shop = MCPTools({SHOP!r})
tools = {{tool.name: tool for tool in asyncio.run(shop.tools())}}
in_thread(asyncio.run, tools["hang"]())
print(asyncio.run(tools["pid"]()))
"""
    done = subprocess.run(python(program), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not psutil.pid_exists(int(done.stdout))


@pytest.mark.parametrize(
    ("server", "options", "problem"),
    [
        ("", {}, "a command or a URL"),
        ("run 'it", {}, "closing quotation"),
        ("run", {"headers": KEY}, "A command takes `env`"),
        ("https://mcp.example", {"env": KEY}, "A URL takes `headers`"),
    ],
)
def test_mistakes_are_named(server, options, problem):
    with pytest.raises(DefinitionError, match=problem):
        MCPTools(server, **options)


def test_a_result_gives_its_text_and_its_data_once_each(stdio):
    calls = [call("stock", text="One item."), call("stock", text='{ "hats": 3 }')]
    team, model = team_with(stdio, calls)
    team.run("Go")
    assert results(model) == ['One item.\n{"hats":3}', '{ "hats": 3 }']


def test_arguments_reach_the_server_as_the_model_meant_them(shop):
    team, model = team_with(shop, call("echo", numbers="[4, 9400111899223197428490]", more=None))
    team.run("Go")
    assert results(model) == ["4\n9400111899223197428490\n7"]


def refunds_seen_by(user, toolkit, *calls):
    team, model = team_with(toolkit, *calls, call("refund_count", order=7))
    team.run("Go.", user_id=user)
    return results(model)[-1]


def test_what_a_server_keeps_for_one_user_is_not_shown_to_another():
    before = set(psutil.Process().children())
    with MCPTools(SHOP, approval=False) as toolkit:
        assert refunds_seen_by("user-1", toolkit, call("refund", order=7)) == "1"
        assert len(set(psutil.Process().children()) - before) == 1
        assert refunds_seen_by("user-2", toolkit) == "0"
        assert refunds_seen_by("user-1", toolkit) == "1"
    assert set(psutil.Process().children()) <= before


def test_the_longest_unused_connection_makes_room(monkeypatch):
    def pid_for(user):
        team, model = team_with(toolkit, call("pid"))
        team.run("Go.", user_id=user)
        return int(results(model)[0])

    monkeypatch.setattr("teamgraph.tools.mcp_connection.MAX_SESSIONS", 2)
    with MCPTools(SHOP) as toolkit:
        first, second, again, third = map(pid_for, ["a", "b", "a", "c"])
        wait_until_gone(second)
        assert first == again == pid_for("a") != third
