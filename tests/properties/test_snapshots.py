"""A thread that is read from snapshots behaves as one that is read whole.

Each seed plays the same random conversation twice. TEAMGRAPH_SEEDS=500 tries more.
"""

import contextlib
import dataclasses
import itertools
import os
import secrets
import sys
from concurrent.futures import Future

import pytest
from support.random_teams import MixedWorld
from support.rough_teams import BLOCKED, CARD, REFUSED, by_state, fragile, redact

from teamgraph import (
    Agent,
    File,
    Hooks,
    InvalidInput,
    Limits,
    Member,
    RunContext,
    RunFailed,
    StaleDecision,
    background,
    errors,
)
from teamgraph.checkpoints.journal import Journal
from teamgraph.runs import snapshots
from teamgraph.state.tree import Run

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "8"))
MESSAGES = 20


class LongWorld(MixedWorld):
    """Its members also read the history, remember facts, make files and have hooks."""

    def __init__(self, seed):
        self.seen = []
        super().__init__(seed)
        self.model.context_window = self.random.choice([2500, 4000, 20_000])
        per = self.random.choice(["run", "run", "thread"])
        self.team = self.team.replace(limits=Limits(steps=25, handoffs=5, per=per))

    def _tools(self):
        async def draw(ctx: RunContext, key: str) -> File:
            self.seen.append([file.name for file in ctx.files])
            return File(f"Drawing {len(self.seen)}".encode(), f"{key}.txt")

        return [*super()._tools(), draw]

    def _agent(self):
        async def recall(given, ctx):
            self.seen.append((given.history, dict(ctx.state)))
            return "recalled"

        chance = self.random.random
        if chance() < 0.1:
            return Member(recall, name=next(self.names))
        agent = super()._agent()
        if not isinstance(agent, Agent):
            return agent
        if chance() < 0.2:
            agent = agent.replace(hooks=Hooks(pre=[redact, fragile]))
        if chance() < 0.2:
            agent = agent.replace(instructions=by_state)
        return agent.replace(memory=chance() < 0.3)

    async def reply(self, request):
        if REFUSED in str(request.messages):
            return errors.RequestRefused("The provider will not take this.")
        return await super().reply(request)


class User:
    """Writes, decides, edits and repeats, and notes all that comes back."""

    def __init__(self, seed):
        self.world = LongWorld(seed)
        self.team, self.random, self.seen = self.world.team, self.world.random, self.world.seen
        self.sent, self.decisions = [], []
        self.started_from_a_snapshot = 0

    async def play(self):
        for number in range(MESSAGES):
            await self.write(number)
            for _ in range(self.random.randint(0, 3)):
                await self.decide()
            await self.cancel()
            others = [self.edit, self.regenerate, self.repeat, self.decide_again, self.change_facts]
            if self.random.random() < 0.35:
                await self.random.choice(others)()
                await self.cancel()

    async def cancel(self):
        while await self.team.acancel("t"):
            pass

    async def attempt(self, work):
        if self.random.random() < 0.8:
            self.team.storage.take_cached_state("t")
        try:
            result = await work
            self.seen.append((result.status, result.content, result.messages, result.state))
        except (RunFailed, InvalidInput, StaleDecision) as error:
            self.seen.append((type(error), "already" in str(error)))
        thread = self.team.thread("t")
        asked = [(one.kind, one.message, one.earlier_result) for one in thread.requirements]
        self.seen.append((thread.usage, thread.state, thread.metadata, thread.error, asked))
        await self.compare_trees()

    async def compare_trees(self):
        whole = Journal(self.team.storage, "t")
        part = Journal(self.team.storage, "t", uses_snapshots=True)
        await part.refresh()
        self.started_from_a_snapshot += part.thread.past is not None
        if part.thread.past is None or self.started_from_a_snapshot % 15:
            return
        await whole.refresh()
        await part.load_old_runs(only_a_few=True)
        await part.load_old_runs()
        assert_same(part.thread, whole.thread)

    async def write(self, number):
        pick, chance = self.random.choice, self.random.random
        text = f"Message {number}." + " Ünï" * pick([0, 0, 20, 300])
        text += pick([*[""] * 20, CARD, REFUSED, BLOCKED])
        options = {"run_id": f"r{number}", "thread_id": "t"}
        if chance() < 0.15:
            options["files"] = [File(b"a,b\n" * pick([1, 500]), f"{number}.csv")]
        if chance() < 0.3:
            options["state"] = {pick("uvw"): [number, 10**30]}
        if chance() < 0.3:
            options["metadata"] = {pick("uvw"): number}
        self.sent.append((text, options))
        await self.attempt(self.team.arun(text, **options))
        if self.team.thread("t").status == "paused" and chance() < 0.3:
            how = pick(["steer", "queue"])
            await self.attempt(self.team.arun(f"Also {number}.", thread_id="t", if_busy=how))

    async def decide(self):
        for asked in self.team.thread("t").requirements[:1]:
            if asked.kind == "input":
                decision = asked.answer("Here you are.")
            else:
                decision = asked.extend() if asked.kind == "limit" else asked.approve()
            self.decisions.append(decision)
            await self.attempt(self.team.aresume("t", decision))

    async def decide_again(self):
        if self.decisions:
            await self.attempt(self.team.aresume("t", self.random.choice(self.decisions)))

    async def edit(self):
        thread = self.team.thread("t")
        users = [index for index, message in enumerate(thread.messages) if message.role == "user"]
        await self.attempt(thread.aedit(self.random.choice(users[-5:]), "Edited."))

    async def regenerate(self):
        await self.attempt(self.team.thread("t").aregenerate())

    async def repeat(self):
        text, options = self.random.choice(self.sent)
        await self.attempt(self.team.arun(text + self.random.choice(["", "!"]), **options))

    async def change_facts(self):
        memories = self.team.memories()
        memories.clear()
        memories.add(f"Fact {len(self.sent)}.")


def assert_same(tree, other_tree):
    """Two trees hold the same, and are linked in the same way."""
    waiting, twins = [(tree, other_tree, "thread")], {}
    while waiting:
        one, other, name = waiting.pop()
        if dataclasses.is_dataclass(one) and type(one).__hash__ is object.__hash__:
            is_new = one not in twins
            assert twins.setdefault(one, other) is other, name
            if not is_new:
                continue
        waiting += _parts(one, other, name)


def _parts(one, other, name):
    if dataclasses.is_dataclass(one):
        assert type(one) is type(other), name
        names = {field.name for field in dataclasses.fields(one)}
        if isinstance(one, Run):  # an old run's need not hold later turns
            names -= {"conversations"}
        return [(getattr(one, name), getattr(other, name), name) for name in names]
    if isinstance(one, dict):
        one, other = ({k: v for k, v in each.items() if v not in ([], {})} for each in (one, other))
        assert one.keys() == other.keys(), name
        return [(one[key], other[key], name) for key in one]
    if isinstance(one, list | tuple):
        assert len(one) == len(other), name
        return [(*pair, name) for pair in zip(one, other, strict=True)]
    assert one == other, name
    return []


def at_once(function, /, *args, **named):
    future = Future()
    try:
        future.set_result(function(*args, **named))
    except Exception as error:
        future.set_exception(error)
    return future


@contextlib.contextmanager
def repeatable():
    """No thread races the loop, and calls get the same ids."""
    numbers = itertools.count()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "token_hex", lambda _: f"{next(numbers):09}")
        in_thread = background.in_thread
        for module in list(sys.modules.values()):
            if vars(module).get("in_thread") is in_thread:
                patch.setattr(module, "in_thread", at_once)
        yield patch


async def played(seed, **schedule):
    with repeatable() as patch:
        for name, value in schedule.items():
            patch.setattr(snapshots, name, value)
        user = User(seed)
        await user.play()
    return user


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_snapshots_change_no_request_and_no_result(seed):
    whole = await played(seed, FIRST=10**6)
    part = await played(seed, FIRST=2, EVERY=2 + seed % 2, RECENT=1 + seed % 3)
    requests = (user.world.model.requests for user in (part, whole))
    for ours, theirs in zip(*requests, strict=True):
        assert ours.messages == theirs.messages
        assert (ours.path, ours.tools, ours.plain) == (theirs.path, theirs.tools, theirs.plain)
    assert part.seen == whole.seen
    assert part.started_from_a_snapshot and not whole.started_from_a_snapshot
