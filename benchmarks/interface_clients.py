"""The ways to reach a team. Each has a `clock`, of the CPU of the process that does the work.

A result is the JSON form of a `RunResult`, or at least its `content`.
"""

import asyncio
import base64
import json
import os
import resource
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from langgraph.types import Command
from workloads import TASK

from teamgraph import Checkpointer

TEAMS = Path(__file__).with_name("interface_teams.py")
COMMAND = [sys.executable, "-m", "teamgraph"]


def source(team):
    return f"{TEAMS}:{team.name}"


def approvals(requirements):
    return [{"id": requirement["id"], "action": "approve"} for requirement in requirements]


class Sync:
    clock = staticmethod(time.process_time)

    def send(self, team, task, **options):
        return team.run(task, **options)

    def finish(self, team):
        result = self.send(team, TASK)
        if result.requirements:
            decisions = [requirement.approve() for requirement in result.requirements]
            result = self.send(team, decisions, thread_id=result.thread_id)
        assert all(response.status == "finished" for response in result.member_responses)
        return result.content

    def attach(self, team, paths):
        return self.send(team, TASK, files=paths).content

    def steer(self, team, thread):
        return self.send(team, "Any news?", thread_id=thread.id, if_busy="steer").content

    def edit(self, thread, index):
        return thread.edit(index, TASK).content


class Async(Sync):
    def __init__(self, runner: asyncio.Runner):
        self.runner = runner

    def send(self, team, task, **options):
        return self.runner.run(team.arun(task, **options))

    def edit(self, thread, index):
        return self.runner.run(thread.aedit(index, TASK)).content


class Stream(Sync):
    edit = None

    def send(self, team, task, **options):
        return list(team.stream(task, events="all", **options))[-1].result


class Compiled:
    """The graph of `compile()`, with our checkpointer in the team's store."""

    clock = staticmethod(time.process_time)

    def __init__(self, runner: asyncio.Runner):
        self.runner, self.graphs = runner, {}

    def finish(self, team):
        if team.name not in self.graphs:
            self.graphs[team.name] = team.compile(Checkpointer(team.store))
        graph, config = self.graphs[team.name], {"configurable": {"thread_id": uuid.uuid4().hex}}
        state = self.runner.run(graph.ainvoke({"messages": [("user", TASK)]}, config))
        if "__interrupt__" in state:
            resume = Command(resume=approvals(state["__interrupt__"][0].value))
            state = self.runner.run(graph.ainvoke(resume, config))
        return state["messages"][-1].content


class Http:
    def __init__(self, client: httpx.Client, server: psutil.Process):
        self.client, self.server = client, server

    def clock(self):
        return sum(self.server.cpu_times()[:2])

    def wait_until_idle(self):
        """Now and then the server indexes the words of all the threads that the runs have left."""
        while True:
            before = self.clock()
            time.sleep(0.025)
            if self.clock() == before:
                return

    def get(self, path):
        return self.client.get(path).raise_for_status()

    def post(self, path, body):
        return self.client.post(path, json=body).raise_for_status().json()

    def send(self, team, task, **options):
        return self.post(f"/api/teams/{team.name}/runs", {"task": task, **options})

    def finish(self, team):
        result = self.send(team, TASK)
        if decisions := approvals(result["requirements"]):
            result = self.post(f"/api/threads/{result['thread_id']}/decisions", decisions)
        return result["content"]

    def attach(self, team, paths):
        files = [{"name": p.name, "data": base64.b64encode(p.read_bytes()).decode()} for p in paths]
        return self.send(team, TASK, files=files)["content"]

    def steer(self, team, thread):
        return self.send(team, "Any news?", thread_id=thread.id, if_busy="steer")["content"]

    def edit(self, thread, index):
        return self.post(f"/api/threads/{thread.id}/edit", {"index": index, "text": TASK})[
            "content"
        ]


class HttpStream(Http):
    def post(self, path, body):
        reply = self.client.post(path, json=body, headers={"Accept": "text/event-stream"})
        last_event = reply.raise_for_status().text.rpartition("\ndata: ")[2]
        return json.loads(last_event)["result"]


class Mcp:
    """One session of the SDK's client, which approves all that it is asked."""

    def __init__(self, http: Http, session):
        self.clock, self.session = http.clock, session

    def finish(self, team):
        return self.session(team.name, {"task": TASK}).content[0].text


class A2a:
    def __init__(self, http: Http):
        self.clock, self.http = http.clock, http

    def send(self, team, part, **ids):
        message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [part]}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage"}
        reply = self.http.post(f"/a2a/{team.name}", call | {"params": {"message": message | ids}})
        return reply["result"]["task"]

    def finish(self, team):
        task = self.send(team, {"text": TASK})
        if task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED":
            waiting = task["status"]["message"]["parts"][-1]["data"]["requirements"]
            task = self.send(team, {"data": {"decisions": approvals(waiting)}}, taskId=task["id"])
        return task["artifacts"][0]["parts"][0]["text"]


class CommandLine:
    def clock(self):
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def __call__(self, *words):
        done = subprocess.run([*COMMAND, *map(str, words)], input=b"", capture_output=True)
        assert done.returncode in (0, 3), done.stderr  # completed, or paused
        return done.stdout

    def send(self, team, task, *options):
        return json.loads(self("run", source(team), task, *options, "--json"))

    def finish(self, team):
        result = self.send(team, TASK)
        if result["requirements"]:
            words = "approve", result["thread_id"], "--all", "--team", source(team), "--json"
            result = json.loads(self(*words))
        return result["content"]

    def attach(self, team, paths):
        return self.send(team, TASK, *(f"--file={path}" for path in paths))["content"]

    def steer(self, team, thread):
        return self.send(team, "Any news?", "--thread", thread.id, "--if-busy=steer")["content"]


@contextmanager
def served(teams):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*COMMAND, "serve", *map(source, teams), "--port", str(port)]
    headers = {"Authorization": f"Bearer {os.environ['TEAMGRAPH_TOKEN']}", "A2A-Version": "1.0"}
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/api/teams")
                    break
                time.sleep(0.1)
            yield Http(client, psutil.Process(server.pid))
        finally:
            server.terminate()


@contextmanager
def mcp_session(http: Http):
    """Gives a function that calls a tool."""
    import httpx2
    from anyio.from_thread import start_blocking_portal
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client
    from mcp_types import ElicitResult

    async def approve(context, form):
        return ElicitResult(action="accept", content={"approve": True})

    own = httpx2.AsyncClient(headers=dict(http.client.headers), timeout=60)
    transport = streamable_http_client(f"{http.client.base_url}/mcp", http_client=own)
    client = Client(transport, elicitation_callback=approve, input_required_max_rounds=100)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Mcp(http, lambda name, arguments: portal.call(client.call_tool, name, arguments))
