"""Random teams give the same through `compile` as through `run`, and move only along edges."""

import os
import random

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support.random_teams import World
from support.teams import text_of

from teamgraph import Limits, RunContext, RunFailed, tool

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "25"))
CONFIG = {"configurable": {"thread_id": "t"}}
MOST_PAUSES, MOST_SUPERSTEPS = 12, 600


class SteadyWorld(World):
    """Its replies follow from their requests alone, and nothing in it depends on a race."""

    def __init__(self, seed):
        self.seed = seed
        super().__init__(seed)

    def _team(self, depth, **options):
        limits = None if depth else Limits(steps=12, handoffs=5, tokens=None)
        return super()._team(depth, **options).replace(stop=None, limits=limits)

    def _tools(self):
        async def look(ctx: RunContext, key: str) -> str:
            self.calls[ctx.call_id] += 1
            ctx.state[key] = ctx.state.get(key, 0) + 1
            return f"{key} is fine"

        return [tool(look), *super()._tools()[1:]]

    async def _dawdle(self):
        pass

    async def reply(self, request):
        asker = () if request.purpose == "summary" else request.path
        self.random = random.Random(repr((self.seed, asker, [*map(text_of, request.messages)])))
        reply = await super().reply(request)
        for call in getattr(reply, "calls", ()):
            call.id = ""
        return reply


def decisions_for(requirements):
    actions = {"approval": "approve", "limit": "extend", "input": "answer"}
    values = {"limit": {"steps": 50, "handoffs": 20}, "input": "Here you are."}
    return [
        {"id": one["id"], "action": actions[one["kind"]], "value": values.get(one["kind"])}
        for one in requirements
    ]


def outline(responses):
    return [
        (r["member"], r["status"], r["content"], outline(r["member_responses"])) for r in responses
    ]


async def through_run(world, task):
    for _ in range(MOST_PAUSES):
        result = (await world.team.arun(task, thread_id="t")).to_dict()
        if result["status"] != "paused":
            return result["status"], result["content"], result["state"], result["member_responses"]
        task = decisions_for(result["requirements"])
    return "paused", None, None, None


async def through_compile(world, saver, task, shares_a_store):
    """One superstep at a time, each in a new graph."""
    given, ran = {"messages": [("user", task)]}, {"__start__"}
    pauses = 0
    for _ in range(MOST_SUPERSTEPS):
        team = world.team.replace(store=world.team.storage if shares_a_store else None)
        graph = team.compile(saver, interrupt_after="*")
        await graph.ainvoke(given, CONFIG)
        state = await graph.aget_state(CONFIG)
        if not state.next:
            answer, values = state.values["messages"][-1], state.values
            status = answer.response_metadata["status"]
            return status, answer.content, values["state"], values["member_responses"]
        ran = {"open"} if ran == {"__start__"} else ran
        if not state.interrupts:
            check_edges(graph, ran, state.next)
        ran = set(state.next)
        pauses += bool(state.interrupts)
        if pauses == MOST_PAUSES:
            return "paused", None, None, None
        given = (
            Command(resume=decisions_for(state.interrupts[0].value)) if state.interrupts else None
        )
    raise AssertionError(f"It never ended, and stands at {state.next}.")


def check_edges(graph, sources, targets):
    builder = graph.builder
    reached = set()
    for source in sources:
        reached |= set(builder.branches[source]["next"].ends)
    assert set(targets) <= reached


async def outcome_of(work):
    try:
        status, content, state, responses = await work
    except RunFailed:
        return ("failed",)
    if status != "completed":  # siblings of the member that ended it got as far as they got
        return (status,)
    return status, content, state, outline(responses)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_a_team_that_is_resumed_at_every_checkpoint_gives_what_run_gives(seed):
    plain, compiled, saver = SteadyWorld(seed), SteadyWorld(seed), InMemorySaver()
    for task in "Task 1.", "@a1 Task 2.", "Task 3.":
        expected = await outcome_of(through_run(plain, task))
        assert await outcome_of(through_compile(compiled, saver, task, seed % 2)) == expected
        if expected[0] != "completed":
            break
        assert sorted(compiled.payments) == sorted(plain.payments)
        assert len(compiled.requests) == len(plain.requests)
    assert set(compiled.calls.values()) <= {1}
