"""Whole threads against servers that refuse what the real ones refuse."""

import contextlib
import os
from dataclasses import replace

import pytest
from pydantic import BaseModel, Field
from support.anthropic_server import AnthropicServer
from support.ollama_server import OllamaServer
from support.provider_servers import GeminiServer, GroqServer, OpenAIChatServer, OpenAIServer
from support.random_teams import WINDOW, World

from teamgraph import Agent, RunFailed, Team
from teamgraph.testing import AutoModel, assert_replays

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "6"))
SERVERS = {
    "openai": OpenAIServer,
    "openai-chat": OpenAIChatServer,
    "anthropic": AnthropicServer,
    "gemini": GeminiServer,
    "groq": GroqServer,
    "ollama": OllamaServer,
}
MODES = ["coordinate", "route", "broadcast", "tasks", "pipeline", "swarm", "open_table"]


@pytest.fixture(params=SERVERS)
def provider(request):
    with SERVERS[request.param]() as server:
        yield server


class Verdict(BaseModel):
    score: int = Field(ge=1)


def thoughtful(provider, name):
    """A model that uses each tool it is offered, and reasons before each reply."""
    auto = AutoModel()

    async def reply(request):
        said = await auto.complete(replace(request, path=(name,)))
        return replace(said, reasoning="Let me think.", text=said.text or "One moment.")

    return provider.model(name, reply)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_holds_a_thread_of_three_messages(provider, mode):
    places = []

    def locate(point: tuple[float, float]) -> str:
        """Name the place at a point."""
        places.append(point)
        return "Lisbon"

    members = [
        Agent("a", tools=[locate], memory=True, model=thoughtful(provider, "a")),
        Agent("b", tools=[locate], reasoning=True, model=thoughtful(provider, "b")),
    ]
    team = Team("team", members, mode=mode, model=thoughtful(provider, "lead"))

    first = team.run("Where is it?", thread_id="t", user_id="u")
    second = list(team.stream("And now?", thread_id="t", user_id="u"))[-1].result
    third = team.run("Score it.", thread_id="t", user_id="u", output_schema=Verdict)

    assert [result.status for result in (first, second, third)] == ["completed"] * 3
    assert "Done by" in first.content
    assert "Let me think" not in first.content + second.content
    assert isinstance(third.output, Verdict)
    assert len(places) >= 3
    thread = team.thread("t")
    assert not [step for step in thread.steps() if step.kind == "model" and step.error]
    assert thread.usage.requests == len(provider.requests)


class WorldOnAServer(World):
    def __init__(self, seed, server):
        self.server = server
        super().__init__(seed)

    def _team(self, depth, **options):
        if not depth:
            self.model = self.server.model("m", self.reply, window=WINDOW, context_window=WINDOW)
        return super()._team(depth, **options)

    async def reply(self, request):
        reply = await super().reply(request)
        if not isinstance(reply, Exception):
            reply.reasoning = self.random.choice(["", "Let me think."])
            for call in reply.calls:
                call.id = ""  # the server gives its own
        return reply


def go_on(requirement):
    if requirement.kind == "limit":
        return requirement.extend()
    return requirement.answer("So.") if requirement.kind == "input" else requirement.approve()


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_a_random_team_sends_nothing_that_is_refused(provider, seed):
    world = WorldOnAServer(seed, provider)
    for number in range(3):
        with contextlib.suppress(RunFailed):  # its model misbehaves, and is sometimes down
            result = await world.team.arun(f"Task {number}.", thread_id="t")
            if result.requirements:
                await world.team.arun(list(map(go_on, result.requirements)), thread_id="t")
        await world.team.acancel("t")

    assert len(provider.requests) >= 3
    assert not provider.violations
    assert_replays(world.team, world.team.thread("t"))
