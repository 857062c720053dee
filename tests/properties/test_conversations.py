"""The promises, on random teams with code members, while a user keeps writing and editing."""

import asyncio
import contextlib
import os
from collections import Counter

import pytest
from support.random_teams import MixedWorld

from teamgraph import RunFailed

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "60"))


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
