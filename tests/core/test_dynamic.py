"""Members, tools and instructions that are functions of the `RunContext`."""

import pytest
from support.teams import approve_all, delegate, first, restarted

from teamgraph import DefinitionChanged, Rules, TeamGraphError
from teamgraph.testing import ScriptedModel, call


def test_each_is_resolved_from_saved_state_and_survives_a_pause(stage, way):
    async def tools(ctx):
        return [stage.tool("pay", approval=True)] if ctx.state["tier"] == "gold" else []

    async def instructions(ctx):
        return [f"Serve {ctx.user_id}", ctx.state["tier"]]

    gold = stage.agent("gold", first(call("pay")), tools=tools, instructions=instructions)
    cast = {"gold": [gold], "free": [stage.agent("free", "No.")]}
    team = stage.team("team", lambda ctx: cast[ctx.state["tier"]], mode="swarm")
    assert way(team, "Go", state={"tier": "free"}).content == "No."
    paused = way(team, "Go", thread_id="t", user_id="ann", state={"tier": "gold"})
    assert way(restarted(team), approve_all(paused), thread_id="t").content == "pay is done"
    assert "Serve ann\ngold" in stage.told("gold") and team.replay("t").matches


def test_an_inner_teams_members_are_chosen_too_under_the_outer_rules(stage):
    worker = stage.agent("a", first(call("pay")), tools=[stage.tool("pay")])
    inner = stage.team("inner", lambda ctx: [worker], first(delegate("a")))
    result = stage.around("route", inner, rules=Rules(never=["pay"])).run("Go")
    assert "never" in result.content and stage.ran == []


def test_the_map_holds_for_chosen_members(stage):
    members = [stage.agent("a", "A."), stage.agent("b")]
    handoffs = {"lead": ["a"], "a": ["b"]}
    stage.team("team", lambda ctx: members, first(delegate("b")), handoffs=handoffs).run("Go")
    assert stage.asked("b") == 0


def test_a_tool_that_is_no_longer_chosen_does_not_run(stage):
    worker = stage.agent("a", first(call("pay")), tools=lambda ctx: ctx.deps)
    team = stage.around("route", worker)
    paused = team.run("Go", thread_id="t", deps=[stage.tool("pay", approval=True)])
    with pytest.raises(DefinitionChanged, match="pay"):
        team.resume("t", *approve_all(paused), deps=[])
    assert team.thread("t").requirements == paused.requirements


def test_tools_chosen_for_one_user_are_not_offered_to_the_next(stage):
    worker = stage.agent("a", "A.", "A.", tools=lambda ctx: [stage.tool(f"for_{ctx.user_id}")])
    team = stage.around("route", worker)
    for user in "ann", "bob":
        team.run("Go", user_id=user)
        assert stage.offered("a").keys() == {f"for_{user}", "report"}


@pytest.mark.parametrize("option", ["members", "tools", "instructions"])
@pytest.mark.parametrize(
    "function", [lambda ctx: ctx.deps.missing, lambda ctx: 3], ids=["raises", "nonsense"]
)
def test_a_function_that_breaks_gives_one_of_our_errors(stage, option, function):
    options = {"members": [stage.agent("a")]} | {option: function}
    with pytest.raises(TeamGraphError, match=f"(?i){option[:-1]}"):
        stage.team("team", **options).run("Go")
    assert not stage.server.requests


def test_replace_reaches_chosen_members(stage):
    team = stage.team("team", lambda ctx: [stage.agent("a")], mode="pipeline")
    assert team.replace(model=ScriptedModel(["Scripted."])).run("Go").content == "Scripted."
