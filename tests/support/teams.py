"""Short ways to build teams on the strict model server, and to see what they did.

    def test_refund(stage):
        billing = stage.agent("billing", call("refund"), "Done.", tools=[stage.tool("refund")])
        result = stage.around("route", billing).run("Refund it")
        assert stage.ran == ["refund"] and stage.asked("billing") == 2

An agent's model has the agent's name, and a lead's has its team's. When a test ends, the usage of
all its threads is compared with the server's.
"""

import asyncio
import os
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest

from teamgraph import Agent, Team, Usage, tool
from teamgraph.models import Reply
from teamgraph.testing import ScriptedModel, call

MODES = ("coordinate", "route", "broadcast", "tasks", "pipeline", "swarm", "open_table")
LEAD_READS = ("coordinate", "broadcast", "tasks")
PATIENCE = 15


def solo(replies, *tools, **options):
    """A team of one agent on a scripted model."""
    return Team(
        "t", [Agent("a", tools=tools)], mode="swarm", model=ScriptedModel(replies), **options
    )


def delegate(member, task="Do your part"):
    return call("delegate", member=member, task=task)


def handoff(to, message="Over to you"):
    return call("handoff", to=to, message=message)


def add_task(id, member, *depends_on):
    return call("add_task", id=id, member=member, task=f"Do {id}", depends_on=list(depends_on))


def report(status, result):
    return call("report", status=status, result=result)


def costing(line, tokens, cached=0):
    """A reply for which the provider reports this many tokens, ten of them output."""
    text, calls = (line, []) if isinstance(line, str) else ("", [line])
    return Reply(text, calls, usage=Usage(1, tokens - 10, 10, cached))


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def results_in(request):
    return [text_of(message) for message in request.messages if message["role"] == "tool"]


def echo(request):
    """A script that answers with its latest tool results, or else the last message."""
    latest = max(i for i, message in enumerate(request.messages) if message["role"] != "tool")
    return " | ".join(map(text_of, request.messages[latest + 1 :] or request.messages[-1:]))


def first(*calls, then=echo):
    """A script for any number of turns: each begins with these calls, and ends with an answer."""

    def reply(request):
        if request.messages[-1]["role"] != "tool":
            return list(calls)
        return then(request) if callable(then) else then

    return reply


def streamed(team, task, **options):
    return list(team.stream(task, events="all", **options))[-1].result


def awaited(team, task, **options):
    return asyncio.run(team.arun(task, **options))


def astreamed(team, task, **options):
    async def drain():
        return [event async for event in team.astream(task, **options)]

    return asyncio.run(drain())[-1].result


WAYS = {"run": Team.run, "stream": streamed, "arun": awaited, "astream": astreamed}


def restarted(team):
    """The same definition, built anew on the same store."""
    return team.replace()


def approve_all(result):
    assert result.status == "paused" and result.requirements
    return [requirement.approve() for requirement in result.requirements]


def shown(events):
    """The text that a reader is left with, who drops what is discarded."""
    pieces = []
    for event in events:
        if event.type == "content":
            pieces.append(event)
        elif event.type == "discarded":
            assert "".join(p.content for p in pieces if p.step == event.step) == event.text
            pieces = [piece for piece in pieces if piece.step != event.step]
    return "".join(piece.content for piece in pieces)


class Gate:
    """Holds a tool or a script at a known point, until the test opens it."""

    def __init__(self):
        self._reached, self._open = threading.Event(), threading.Event()

    def hold(self, result="ok"):
        self._reached.set()
        assert self._open.wait(PATIENCE), "The gate was never opened."
        return result

    def reached(self):
        assert self._reached.wait(PATIENCE), "Nothing came to the gate."

    def open(self):
        self._open.set()


class Stage:
    """Builds agents, teams and tools on one server and one store."""

    def __init__(self, server, store):
        self.server, self.store = server, store
        self.ran = []
        """Each run of a tool: `"name"`, or `"name:item"` if it was given an item."""
        self.compares_usage = True
        """Turn it off where a request is abandoned, or the threads are in another store."""
        self._teams, self._gates = {}, []

    def model(self, name, *replies, **settings):
        is_function = len(replies) == 1 and callable(replies[0])
        return self.server.model(name, replies[0] if is_function else replies, **settings)

    def agent(self, name, *replies, **options):
        return Agent(name, **options | self._model(name, replies, options))

    def team(self, name, members, *replies, **options):
        """`replies` are the lead's."""
        options |= self._model(name, replies, options)
        self._teams[name] = Team(name, members, **{"store": self.store} | options)
        return self._teams[name]

    def _model(self, name, replies, options):
        return {} if "model" in options else {"model": self.model(name, *replies)}

    def around(self, mode, member, name="team", **options):
        """A team that gives every task to this member, and whose answer holds the member's."""
        members, lead = [member], echo
        if mode in ("coordinate", "route"):
            lead = first(delegate(member.name))
        elif mode == "tasks":
            lead = first(add_task("t1", member.name))
        elif mode == "open_table":
            lead = lambda _: f"@{member.name} please"  # noqa: E731
        elif mode in ("pipeline", "swarm"):
            opening = "A draft." if mode == "pipeline" else handoff(member.name)
            members.insert(0, self.agent(f"{name}_opener", lambda _: opening))
        return self.team(name, members, lead, mode=mode, **options)

    def tool(self, name, does=None, **guards):
        """A tool that counts its runs. `does` is its result, or a function that gives it."""

        def function(item: str = "") -> object:
            self.ran.append(f"{name}:{item}" if item else name)
            return does() if callable(does) else does or f"{name} {item or 'is'} done"

        return tool(function, name=name, **guards)

    def gate(self):
        self._gates.append(Gate())
        return self._gates[-1]

    def requests(self, name):
        return self.server.requests_to(name)

    @property
    def speakers(self):
        """The model of each request, in order."""
        return [request.model for request in self.server.requests]

    def asked(self, name):
        return len(self.requests(name))

    def told(self, name, index=-1):
        """All the text of one request to this model."""
        return "\n".join(map(text_of, self.requests(name)[index].messages))

    def results(self, name, index=-1):
        """The tool results in one request to this model."""
        return results_in(self.requests(name)[index])

    def offered(self, name, index=-1):
        """The schema of each tool in one request to this model."""
        tools = self.requests(name)[index].tools
        return {t["function"]["name"]: t["function"]["parameters"] for t in tools}

    def check_usage(self, usage):
        names = ("requests", "input_tokens", "output_tokens", "cached_tokens")
        for total in usage, sum(usage.by_member.values(), Usage()):
            ours, theirs = ([getattr(u, n) for n in names] for u in (total, self.server.usage))
            assert ours == theirs, f"{names}: {ours}, but the server reported {theirs}"

    def spawn(self, code):
        """A new process, in which `"openai:NAME"` is a scripted model and `store` is the store."""
        prelude = f"from teamgraph import Agent, Team, tool\nstore = {self.store!r}\n"
        return subprocess.Popen(
            [sys.executable, "-c", prelude + code],
            env=os.environ | self.server.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for gate in self._gates:
            gate.open()
        if self.compares_usage and self.server.requests:
            threads = [thread for team in self._teams.values() for thread in team.threads()]
            self.check_usage(sum((thread.usage for thread in threads), Usage()))


@dataclass
class Setting:
    """Where a member sits, from the outer team in, and the way that the team is run."""

    stage: Stage
    modes: tuple[str, ...]
    way: str

    def around(self, member, **options):
        """The options are the outer team's."""
        for mode in reversed(self.modes[1:]):
            member = self.stage.around(mode, member, name="inner")
        return self.stage.around(self.modes[0], member, **options)

    def run(self, team, task, **options):
        """Each call follows a restart."""
        return WAYS[self.way](restarted(team), task, **{"thread_id": "t"} | options)

    @property
    def lead_reads(self):
        return any(mode in LEAD_READS for mode in self.modes)


def _settings(chains):
    ways = list(WAYS)
    params = [(modes, ways[n % len(ways)]) for n, modes in enumerate(chains)]
    return {"params": params, "ids": ["-".join([*modes, way]) for modes, way in params]}


_FLAT = [(mode,) for mode in MODES]
_NESTED = list(zip(MODES, MODES[4:] + MODES[:4], strict=True))


@pytest.fixture
def stage(server, tmp_path):
    with Stage(server, str(tmp_path / "store.db")) as made:
        yield made


@pytest.fixture(**_settings(_FLAT + _NESTED))
def setting(request, stage):
    """Each mode alone, then each mode both outside and inside another."""
    return Setting(stage, *request.param)


@pytest.fixture(**_settings([("coordinate",), ("swarm",), ("tasks", "route")]))
def sample(request, stage):
    """A few of those settings: a hub, a relay and a nest."""
    return Setting(stage, *request.param)


@pytest.fixture(params=WAYS)
def way(request):
    """`way(team, task, **options)` gives the result: sync or async, streamed or not."""
    return WAYS[request.param]
