"""Random teams as people write them: with state, hooks, memory, files and tools that misbehave."""

import datetime
import decimal
import json

from support.random_teams import World

from teamgraph import Blocked, Hooks, RunContext, errors, tool
from teamgraph.models import Reply

CARD = "4111111111111111"
REFUSED = "refused-by-the-provider"
BREAKS_HOOKS = "breaks-a-hook"
BLOCKED = "blocked-by-a-hook"
FINE = '{"fine": true}'
VERDICT = {"type": "object", "properties": {"fine": {"type": "boolean"}}, "required": ["fine"]}
ODD_VALUES = [
    None,
    "",
    {},
    b"\xff\x00",
    float("nan"),
    10**30,
    {1: {2, 3}},
    datetime.date(2020, 1, 2),
    decimal.Decimal("0.10"),
    "\ud800 \x00 \x1b[2J <script> [/bold]",
    object(),
    ValueError("returned, not raised"),
]


def redact(ctx, text):
    return text.replace(CARD, "[card]") if CARD in text else None


def fragile(ctx, text):
    if BREAKS_HOOKS in text:
        raise ValueError("The hook cannot read this.")
    if BLOCKED in text:
        raise Blocked("Off topic.")


def nothing(ctx, text):
    return None


async def passing(ctx, call, proceed):
    return await proceed()


def by_state(ctx):
    return f"The count is {ctx.state.get('count')}."


class RoughWorld(World):
    """Its model refuses any request that holds `REFUSED`. While `is_calm`, it only answers."""

    def __init__(self, seed, store=None):
        self.guarded = set()
        """Agents and teams whose pre-hooks hide the card."""
        self.added, self.counted, self.shipped, self.files_seen = [], [], [], []
        self.refusals = []
        self.is_calm = False
        super().__init__(seed, store)
        self.model.context_window = self.random.choice([6000, 200_000])

    def _tools(self):
        def add(ctx: RunContext) -> list:
            ctx.state.setdefault("cart", []).append(ctx.call_id)
            self.added.append(ctx.call_id)
            return ctx.state["cart"]

        async def count(ctx: RunContext, key: str) -> None:
            await self._dawdle()
            ctx.state["count"] = ctx.state.get("count", 0) + 1
            self.counted.append(ctx.call_id)
            await self._dawdle()
            if key == "boom":
                raise KeyError(key)

        def odd(ctx: RunContext, amount: int):
            self.files_seen += ctx.files
            if amount % 5 == 0:
                ctx.state["odd"] = {amount}
            if amount % 7 == 0:
                raise OSError("\ud800 broke")
            return ODD_VALUES[amount % len(ODD_VALUES)]

        @tool(user_input=["number"])
        def ship(number: int) -> str:
            self.shipped.append(number)
            return "Sent."

        return [*super()._tools(), add, count, odd, ship]

    def _team(self, depth, **options):
        return self._roughen(super()._team(depth, **options))

    def _agent(self):
        agent = self._roughen(super()._agent())
        return agent.replace(output_schema=VERDICT) if self.random.random() < 0.1 else agent

    def _roughen(self, part):
        chance, changes = self.random.random, {}
        if chance() < 0.4:
            pre = self.random.choice([[redact], [nothing, redact], [nothing], [fragile]])
            changes["hooks"] = Hooks(pre=pre, post=[nothing], tool=[passing])
            if redact in pre:
                self.guarded.add(part.name)
        if chance() < 0.2:
            changes["instructions"] = by_state
        return part.replace(memory=chance() < 0.15, **changes)

    def is_guarded(self, request):
        """The outer team's hooks guard what comes from outside, and not what its members say."""
        return not self.guarded.isdisjoint(request.path[1:])

    async def reply(self, request):
        """A reply's `reasoning` is the place of its request in `requests`."""
        if REFUSED in json.dumps(request.messages):
            self.refusals.append(len(self.requests))
            return errors.RequestRefused("The provider will not take this.")
        number = len(self.requests)
        if self.is_calm:  # a review takes the one, and a schema the other
            self.requests.append(request)
            reply = Reply("OK" if request.messages[-2].get("content") == FINE else FINE)
        else:
            reply = await super().reply(request)
        if isinstance(reply, Exception):
            return reply
        reply.reasoning = str(number)
        if reply.text and not self.is_calm:
            reply.text = self._reworded(reply.text, request)
        return reply

    def _reworded(self, text, request):
        roll = self.random.random()
        if roll < 0.7 and "JSON only" in str(request.messages):
            return FINE
        if roll < 0.15:
            return "OK"
        return f"{text} {CARD}" if roll > 0.7 and not self.is_guarded(request) else text
