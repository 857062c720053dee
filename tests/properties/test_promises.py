"""The promises, on random teams. TEAMGRAPH_SEEDS=5000 tries more of them."""

import os
import re
from collections import Counter

import pytest
from support.random_teams import WINDOW, World

from teamgraph import RunFailed, Usage
from teamgraph.models.tokens import request_tokens

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "120"))
MODEL_STEPS = ("model", "summary", "reasoning")


class Person:
    """Gives tasks and decides at random, and remembers what was allowed."""

    def __init__(self, world, thread_id="t"):
        self.world, self.thread_id = world, thread_id
        self.approved = []
        self.extra = Counter()

    async def see_through(self, task):
        """Go on a few times. The run may well be left unfinished."""
        for _ in range(self.world.random.randint(1, 7)):
            try:
                result = await self.send(task)
            except RunFailed:
                task = None
                continue
            if result.status == "completed":
                return
            task = self.decide(result) if result.requirements else None

    async def send(self, task):
        team = self.world.team
        if self.world.random.random() < 0.5:
            return await team.arun(task, thread_id=self.thread_id)
        events = [event async for event in team.astream(task, thread_id=self.thread_id)]
        shown = ""
        for event in events:
            shown = shown.removesuffix(event.text) if event.type == "discarded" else shown
            shown += event.content
        assert shown == events[-1].result.content
        assert [event.seq for event in events] == sorted({event.seq for event in events})
        return events[-1].result

    def decide(self, result):
        random = self.world.random
        requirement = random.choice(result.requirements)
        if random.random() < 0.15:
            return requirement.reject("No.")
        if requirement.kind == "input":
            return requirement.answer("Here you are.")
        if requirement.kind == "limit":
            measure = requirement.arguments["measure"]
            amount = 900 if measure == "tokens" else random.randint(1, 6)
            if len(requirement.path) == 1:
                self.extra[result.run_id, measure] += amount
            return requirement.extend(**{measure: amount})
        if requirement.tool == "look":  # it is asked about only in a fork
            assert "original thread" in requirement.message and self.thread_id != "t"
            return requirement.approve()
        arguments = {"amount": -random.randint(1, 10**9)} if random.random() < 0.3 else None
        self.approved.append((arguments or requirement.arguments)["amount"])
        return requirement.approve(arguments)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_a_random_team_keeps_every_promise(seed):
    world = World(seed)
    person = Person(world)
    for number in range(world.random.randint(1, 4)):
        await person.see_through(world.random.choice(["", "", "@a1 "]) + f"Task {number}.")
        if world.random.random() < 0.9:
            world.team.cancel("t")
        elif world.team.thread("t").status == "paused":
            break
    thread = world.team.thread("t")

    check_approvals(world, person)
    check_limits(world, person, thread)
    check_map(world, thread)
    check_requests(world, thread)
    assert (thread.usage.requests, thread.usage.total_tokens) == (
        world.usage.requests,
        world.usage.total_tokens,
    )
    assert sum(thread.usage.by_member.values(), Usage()).total_tokens == world.usage.total_tokens
    check_replay(world, thread)
    await check_fork(world, thread)


def check_approvals(world, person):
    assert not Counter(world.payments) - Counter(person.approved)
    assert set(world.calls.values()) <= {1}


def check_limits(world, person, thread):
    steps = Counter(step.run_id for step in thread.steps() if step.kind in MODEL_STEPS)
    for run_id, count in steps.items():
        assert count <= world.limits.steps + person.extra[run_id, "steps"]
    modes = {path: part.mode.name for path, part in world.team.walk() if hasattr(part, "mode")}
    handoffs = Counter(
        event.run_id
        for event in thread.events()
        if event.type == "handoff"
        and event.to != "user"
        and not (modes[event.path[:-1]] in ("pipeline", "broadcast") and event.turn.endswith("/0"))
    )
    for run_id, count in handoffs.items():
        assert count <= world.limits.handoffs + person.extra[run_id, "handoffs"]
    assert world.most_at_once <= world.limits.parallel


def check_map(world, thread):
    parts = dict(world.team.walk())
    for event in thread.events():
        if event.type == "handoff":
            assert event.to in parts[event.path[:-1]].handoffs[event.sender]


def check_requests(world, thread):
    """The scripted model has already refused any request whose messages were out of order."""
    for request in world.model.requests:
        assert set(re.findall(r"SECRET-(\w+)", str(request.messages))) <= {request.path[-1]}
        assert request_tokens(request) <= WINDOW
    sent = [list(request.messages) for request in world.model.requests]
    for step in thread.steps():
        if step.kind in MODEL_STEPS:
            assert step.input["messages"] in sent


def check_replay(world, thread):
    done = len(world.requests), dict(world.calls)
    replay = world.team.replay(thread)
    assert replay.matches, str(replay.divergence)
    assert (len(world.requests), world.calls) == done
    if result := thread.result:
        assert (replay.result.status, replay.result.content) == (result.status, result.content)


async def check_fork(world, thread):
    if not (steps := thread.steps()):
        return
    before = [step.to_dict() for step in steps]
    fork = thread.fork(world.random.randrange(len(steps)))
    world.payments.clear()
    world.usage = Usage()
    person = Person(world, fork.id)
    await person.see_through(None)
    check_approvals(world, person)
    assert fork.usage.total_tokens == world.usage.total_tokens
    assert [step.to_dict() for step in thread.steps()] == before
    check_replay(world, fork)
