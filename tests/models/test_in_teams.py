"""Each kind of model, at work in a team."""

import pytest
from langchain_core.language_models import FakeListChatModel
from pydantic import BaseModel

from teamgraph import Agent, Rules, Team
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


def test_a_fallback_learns_a_window_from_an_overflow(server):
    small = server.model("small", lambda _: "Short", window=500)
    down = server.model("down", lambda _: OSError("Down"))
    team = Team("team", [Agent("a")], mode="pipeline", model=[down, small])

    assert team.run("word " * 2000).content == "Short"


def test_langchain_fakes_as_lead_and_member():
    lead = FakeListChatModel(
        responses=['{"tool": "delegate", "arguments": {"member": "a", "task": "Go"}}']
    )
    member = Agent("a", model=FakeListChatModel(responses=["From a"]))
    events = list(Team("team", [member], mode="route", model=lead).stream("Go"))

    assert "".join(event.content for event in events) == events[-1].result.content == "From a"
