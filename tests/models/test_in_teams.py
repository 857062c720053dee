"""Each kind of model, at work in a team."""

import logging

import pytest
from langchain_core.language_models import (
    FakeListChatModel,
    FakeMessagesListChatModel,
    GenericFakeChatModel,
    ParrotFakeChatModel,
)
from langchain_core.messages import AIMessage
from pydantic import BaseModel
from support.model_server import Raw

from teamgraph import Agent, Rules, RunFailed, Team
from teamgraph.models import Reply
from teamgraph.testing import AutoModel, ScriptedModel, UnscriptedCall, call

DELEGATE = call("delegate", member="a", task="Look it up")


class Verdict(BaseModel):
    score: int


def lookup(key: str) -> str:
    """Look a record up."""
    return f"found {key}"


@pytest.mark.parametrize(
    ("mode", "workers"),
    [
        *((mode, "a") for mode in ("coordinate", "route")),
        *((mode, "abc") for mode in ("broadcast", "tasks", "pipeline", "swarm", "open_table")),
    ],
)
def test_auto_model_ends_in_every_mode(mode, workers):
    model = AutoModel()
    members = [Agent(name, tools=[lookup]) for name in "abc"]
    team = Team("team", members, mode=mode, model=model)

    result = team.run("Go", thread_id="t")
    used = {r.path[-1] for r in model.requests if r.messages[-1]["content"] == "found sample"}

    assert (result.status, used) == ("completed", set(workers))
    assert team.run("Again", thread_id="t", output_schema=Verdict).output == Verdict(score=1)


def test_an_unscripted_member_fails_the_test_and_not_the_member():
    team = Team("team", [Agent("a", model=ScriptedModel())], model=ScriptedModel([DELEGATE, "Hi"]))
    with pytest.raises(UnscriptedCall):
        team.run("Go")


def test_reasoning_survives_the_store_and_stays_with_its_agent(server, api, tmp_path):
    thought = Reply(calls=[call("lookup", key="k")], reasoning="Private thought")
    model = server.model("m", [DELEGATE, thought, "Found", "Done"], api=api)
    member = Agent("a", tools=[lookup], rules=Rules(ask=["lookup"]))

    def team():
        return Team("team", [member], model=model, store=tmp_path / "team.db")

    paused = team().run("Go")
    result = team().resume(paused.thread_id, paused.requirements[0].approve())

    assert ["Private thought" in str(r.body) for r in server.requests] == [
        False,
        False,
        True,
        False,
    ]
    assert (result.content, result.usage.total_tokens) == ("Done", server.usage.total_tokens)


def test_native_reasoning_arrives_as_events_and_not_as_the_answer(server, api):
    model = server.model("m", [Reply("Yes", reasoning="Let me see")], api=api)
    events = list(
        Team("team", [Agent("a")], mode="pipeline", model=model).stream("Go", events="all")
    )

    assert [e.text for e in events if e.type == "reasoning_completed"] == ["Let me see"]
    assert "".join(event.content for event in events) == "Yes"


def test_a_fallback_learns_a_window_from_an_overflow(server):
    small = server.model("small", lambda _: "Short", window=500)
    down = server.model("down", lambda _: OSError("Down"))
    team = Team("team", [Agent("a")], mode="pipeline", model=[down, small])

    for _ in range(4):
        assert team.run("word " * 150, thread_id="t").content == "Short"
    assert team.bound.model.context_window == 500


def test_langchain_fakes_as_lead_and_member():
    lead = FakeListChatModel(
        responses=['{"tool": "delegate", "arguments": {"member": "a", "task": "Go"}}']
    )
    member = Agent("a", model=FakeListChatModel(responses=["From a"]))
    events = list(Team("team", [member], mode="route", model=lead).stream("Go"))

    assert "".join(event.content for event in events) == events[-1].result.content == "From a"


class WithTools(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self.bind(tools=tools, **options)


FAKES = {
    "list": lambda replies: FakeMessagesListChatModel(responses=replies),
    "generic": lambda replies: GenericFakeChatModel(messages=iter(replies)),
    "bind_tools": lambda replies: WithTools(messages=iter(replies)),
    "with_retry": lambda replies: WithTools(messages=iter(replies)).with_retry(),
    "with_fallbacks": lambda replies: WithTools(messages=iter([])).with_fallbacks(
        [WithTools(messages=iter(replies))]
    ),
}


def routed_to(member, streamed):
    team = Team("team", [member], mode="route", model=ScriptedModel([DELEGATE]))
    return list(team.stream("Go"))[-1].result if streamed else team.run("Go")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("fake", FAKES)
def test_a_langchain_member_uses_its_tools(fake, streamed):
    keys = []

    def note(key: str) -> None:
        keys.append(key)

    asks = AIMessage("Looking", tool_calls=[{"id": "1", "name": "note", "args": {"key": "k"}}])
    member = Agent("a", tools=[note], memory=True, model=FAKES[fake]([asks, AIMessage("Noted")]))

    assert (routed_to(member, streamed).content, keys) == ("Noted", ["k"])


@pytest.mark.parametrize("streamed", [False, True])
def test_a_langchain_member_that_replies_with_another_kind_of_message(streamed):
    assert "Look it up" in routed_to(Agent("a", model=ParrotFakeChatModel()), streamed).content


@pytest.mark.parametrize(
    ("provider", "wanted"),
    [
        ("gemini", "'thought_signature': 'skip_thought_signature_validator'"),
        ("deepseek", "'reasoning_content': ''"),
    ],
)
def test_a_server_that_insists_on_its_reasoning_can_take_over(server, provider, wanted):
    first = server.model("first", [call("lookup", key="k"), OSError("Down")])
    second = server.model("second", ["Found"], provider=provider)
    team = Team("team", [Agent("a", tools=[lookup])], mode="pipeline", model=[first, second])

    assert team.run("Go").content == "Found"
    assert [wanted in str(request.body) for request in server.requests] == [False, False, True]


def test_a_refused_key_is_one_error_and_is_kept_nowhere(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    refusal = Raw({"error": {"message": "Bad: sesame-1, sesame-2"}}, 401)
    address = f"{server.url}?key=sesame-2"
    model = server.model("m", [refusal], api_key="sesame-1", base_url=address, max_retries=2)
    team = Team("team", [Agent("a")], model=model, store=tmp_path / "team.db")

    with pytest.raises(RunFailed, match=r"openai:m: HTTP 401.*Check the API key") as caught:
        team.run("Go")

    stored = [file.read_bytes() for file in tmp_path.iterdir()]
    assert (len(server.requests), "HTTP Response: POST 401" in caplog.text) == (1, True)
    assert "sesame" not in str([caught.value, caught.value.__cause__, team, caplog.text, stored])
