"""The promises, on random teams with code members, while a user keeps writing and editing."""

import asyncio
import contextlib
import os
from collections import Counter

import pytest
from support.random_teams import World

from teamgraph import Branch, Hooks, Loop, Map, Member, Retry, Rules, RunFailed, Team

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "60"))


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


class Customer:
    def __init__(self, world):
        self.world, self.random, self.team = world, world.random, world.team
        self.sent, self.approved = [], []

    async def write(self):
        await asyncio.sleep(self.random.choice([0, 0.001, 0.01]))
        text = f"Message {len(self.sent)}."
        self.sent.append(text)
        how = self.random.choice(["steer", "steer", "steer", "queue", "interrupt"])
        await self.attempt(self.team.arun(text, thread_id="t", if_busy=how))

    async def attempt(self, work):
        with contextlib.suppress(RunFailed):
            await work

    async def decide(self):
        thread = self.team.thread("t")
        if not thread.requirements:
            return await self.attempt(self.team.arun(None, thread_id="t"))
        asked = self.random.choice(thread.requirements)
        if asked.kind == "input":
            decision = asked.answer("Here you are.")
        elif asked.kind == "limit":
            decision = asked.extend(**{asked.arguments["measure"]: 2000})
        else:
            self.approved.append(asked.arguments.get("amount"))
            decision = asked.approve()
        return await self.attempt(self.team.aresume("t", decision))

    def check_nothing_is_lost(self):
        thread = self.team.thread("t")
        kept = [
            m.content.rstrip("!") for m in (*thread.messages, *thread.queued) if m.role == "user"
        ]
        answers = [str(one.get("value")) for one in thread.decisions]
        for text in self.sent:
            assert kept.count(text) == 1 or (text in answers and text not in kept)
        assert thread.status not in ("running", "interrupted", "queued")


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_no_message_is_lost_and_the_thread_replays(seed):
    world = MixedWorld(seed)
    customer = Customer(world)
    for _ in range(world.random.randint(1, 3)):
        await asyncio.gather(*(customer.write() for _ in range(world.random.randint(1, 4))))
        for _ in range(world.random.randint(0, 3)):
            await customer.decide()
        customer.check_nothing_is_lost()
    thread = world.team.thread("t")
    users = [index for index, message in enumerate(thread.messages) if message.role == "user"]
    index, before = world.random.choice(users), thread.messages
    await customer.attempt(thread.aedit(index, "Edited."))
    assert thread.messages[:index] == before[:index]
    assert thread.messages[index].content.startswith("Edited.")

    assert not Counter(world.payments) - Counter(customer.approved)
    assert set(world.calls.values()) <= {1}
    assert world.most_at_once <= world.limits.parallel
    assert thread.usage.total_tokens == world.usage.total_tokens
    sent = [list(request.messages) for request in world.model.requests]
    for step in thread.steps():
        if step.kind in ("model", "summary", "reasoning") and step.error != "It never began.":
            assert step.input["messages"] in sent
    done = len(world.requests), dict(world.calls)
    replay = world.team.replay(thread)
    assert replay.matches, str(replay.divergence)
    assert (len(world.requests), world.calls) == done
