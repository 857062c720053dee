"""Random nested teams with random maps, limits and misbehaving models, all from one seed."""

import asyncio
import random
from collections import Counter
from contextlib import contextmanager

from teamgraph import (
    Agent,
    Branch,
    Broadcast,
    Coordinate,
    DefinitionError,
    History,
    Hooks,
    Limits,
    Loop,
    Map,
    Member,
    OpenTable,
    Pipeline,
    Retry,
    Route,
    Rules,
    RunContext,
    Stop,
    Swarm,
    Tasks,
    Team,
    Usage,
    tool,
)
from teamgraph.models.base import Reply, ToolCall
from teamgraph.testing import ScriptedModel

MODES = [Coordinate, Route, Broadcast, Tasks, Pipeline, Swarm, OpenTable]
WINDOW = 4000


class World:
    """One random team, and a record of all that its models and tools really did."""

    def __init__(self, seed, store=None):
        self.random = random.Random(seed)
        self.names = (f"a{number}" for number in range(1000))
        self.payments = []
        self.calls = Counter()
        self.usage = Usage()
        self.requests = []
        self.busy = Counter()
        self.most_at_once = 0
        self.model = ScriptedModel(self.reply, context_window=WINDOW)
        self.limits = Limits(
            steps=self.random.randint(3, 30),
            handoffs=self.random.randint(1, 10),
            tokens=self.random.choice([None, None, 1500]),
            parallel=self.random.randint(1, 4),
            on_limit=self.random.choice(["pause", "pause", "stop"]),
        )
        self.tools = self._tools()
        self.team = self._team(depth=0, limits=self.limits, store=store)

    def _tools(self):
        async def look(ctx: RunContext, key: str) -> str:
            self.calls[ctx.call_id] += 1
            ctx.state[key] = ctx.state.get(key, 0) + 1
            await self._dawdle()
            if key == "boom":
                raise ValueError("no such key")
            return f"{key} is {ctx.state[key]}" + " padding" * self.random.choice([0, 0, 300, 9000])

        @tool(approval=True)
        async def pay(ctx: RunContext, amount: int) -> str:
            self.calls[ctx.call_id] += 1
            self.payments.append(amount)
            return "paid"

        @tool(category="delete")
        def wipe() -> str:
            raise SystemError(self.calls.update(wiped=99))

        return [look, pay, wipe]

    def _team(self, depth, **options):
        chance = self.random.random
        members = [
            self._team(depth + 1) if depth < 2 and chance() < 0.25 else self._agent()
            for _ in range(self.random.randint(1, 4))
        ]
        mode = self.random.choice(MODES)
        mode = mode(review=mode is not Swarm and chance() < 0.15)
        if depth and chance() < 0.15:
            options["limits"] = Limits(steps=self.random.randint(2, 8), parallel=1)
        if chance() < 0.2:
            options["stop"] = Stop.after_messages(self.random.randint(1, 4)) | Stop.on_text("HALT")
        if chance() < 0.1:
            options["hooks"] = Hooks(
                pre=[lambda ctx, task: task + "!"], post=[lambda ctx, text: None]
            )
        options["history"] = History(turns=self.random.randint(0, 2), summary=chance() < 0.7)
        options["rules"] = Rules(never=["delete"]) if not depth else None
        name = next(self.names)
        team = Team(name, members, mode=mode, model=self.model, **options)
        for _ in range(self.random.randint(0, 3)):
            sender = self.random.choice(list(team.handoffs))
            others = [to for to in (*team.handoffs, "user") if to != sender]
            targets = self.random.sample(others, self.random.randint(0, min(3, len(others))))
            try:
                team = team.replace(handoffs={**(team.given["handoffs"] or {}), sender: targets})
            except DefinitionError:  # it would leave a member out of reach
                continue
        return team

    def _agent(self):
        name = next(self.names)
        tools = self.tools if self.random.random() < 0.7 else []
        reasoning = self.random.random() < 0.05
        return Agent(name, instructions=f"SECRET-{name}.", tools=tools, reasoning=reasoning)

    async def _dawdle(self):
        for _ in range(self.random.choice([0, 1, 5, 40])):
            await asyncio.sleep(0)

    @contextmanager
    def _at_work(self):
        self.busy["models"] += 1
        self.most_at_once = max(self.most_at_once, self.busy["models"])
        try:
            yield
        finally:
            self.busy["models"] -= 1

    async def reply(self, request):
        self.requests.append(request)
        with self._at_work():
            await self._dawdle()
        roll = self.random.random()
        if roll < 0.04:
            return RuntimeError("the provider is down")
        usage = Usage(1, self.random.randint(1, 200), self.random.randint(1, 50))
        self.usage += usage
        offered = [tool["function"] for tool in request.tools]
        if roll < 0.08:
            return Reply("", usage=usage)
        if roll < 0.42 or not offered:
            return Reply(self._words(), usage=usage)
        calls = [self._call(offered) for _ in range(self.random.choice([1, 1, 1, 2, 3]))]
        return Reply(self.random.choice(["", "", self._words()]), calls, usage=usage)

    def _words(self):
        mention = f"@a{self.random.randint(0, 5)} "
        filler = "and so on " * self.random.choice([0, 0, 0, 200])
        return self.random.choice(["", "", mention, mention * 2, "HALT "]) + filler + "done"

    def _call(self, offered):
        pick, roll = self.random.choice, self.random.random()
        function = pick(offered)
        if function["name"] in ("report", "wipe", "drop_task", "change_task") and roll < 0.7:
            function = pick(offered)
        values = {
            "key": pick(["x", "y", "boom"]),
            "amount": self.random.randint(1, 10**9),
            "id": pick("pqrs"),
            "depends_on": pick([[], [], [pick("pqrs")]]),
        }
        arguments = {
            name: pick(schema["enum"]) if "enum" in schema else values.get(name, "Do it.")
            for name, schema in function["parameters"].get("properties", {}).items()
        }
        mistakes = [
            ("made_up", {}),
            (function["name"], None),
            (function["name"], {name: {"an": "object"} for name in arguments}),
            ("handoff", {"to": f"a{self.random.randint(0, 9)}", "message": "Go."}),
            ("delegate", {"member": f"a{self.random.randint(0, 9)}", "task": "Go."}),
        ]
        name, arguments = (
            pick(mistakes) if self.random.random() < 0.12 else (function["name"], arguments)
        )
        return ToolCall(name, arguments, pick(["", "call_1", f"id{self.random.random()}"]))


class MixedWorld(World):
    """Some members are functions, and some teams are steered by code."""

    def _agent(self):
        if self.random.random() < 0.8:
            return super()._agent()

        async def work(given, ctx):
            self.calls[ctx.call_id] += 1
            await self._dawdle()
            ctx.state["worked"] = ctx.state.get("worked", 0) + 1
            return self.random.choice(["worked", ["x", "y"], {"n": 1}, None])

        return Member(work, name=next(self.names))

    def _team(self, depth, **options):
        if self.random.random() < 0.65:
            return super()._team(depth, **options)
        members = [
            self._team(depth + 1) if depth < 2 and self.random.random() < 0.3 else self._agent()
            for _ in range(self.random.randint(1, 3))
        ]
        mode = self.random.choice(
            [
                Map(lambda work: range(len(work.task) % 4)),
                Branch(lambda work: work.members[len(work.state) % len(work.members)]),
                Loop(lambda work: len(work.last.content) % 2 == 0, max_rounds=2),
            ]
        )
        options["rules"] = None if depth else Rules(never=["delete"])
        if isinstance(mode, Map):
            members = members[:1]
        elif self.random.random() < 0.3:
            options["hooks"] = Hooks(post=[picky])
        return Team(next(self.names), members, mode=mode, model=self.model, **options)


def picky(ctx, text):
    if "@" in text:
        raise Retry("No mentions.")
