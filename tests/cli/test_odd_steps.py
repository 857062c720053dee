"""`show` and `diff` on steps that failed, or gave nothing."""

import pytest

from teamgraph import Agent, Hooks, Team
from teamgraph.testing import ScriptedModel, call


@pytest.mark.parametrize("hook", [lambda ctx, text: None, lambda ctx, text: "Changed."])
def test_a_tool_that_raised_and_a_hook_with_no_result_are_shown(cli, hook):
    def weigh() -> str:
        """Weigh it."""
        raise ValueError("The scales are broken.")

    model = ScriptedModel([call("weigh"), "No.", "Plain."])
    clerk = Agent("clerk", tools=[weigh], model=model)
    team = Team("t", [clerk], mode="pipeline", store="t.db")
    team.replace(hooks=Hooks(pre=hook, post=hook)).run("Weigh", thread_id="a")
    team.run("Weigh", thread_id="b")
    steps = cli.json("show", "a", "--store", "t.db")["steps"]
    assert [step["kind"] for step in steps] == ["hook", "model", "tool", "model", "hook"]
    assert "failed: " in cli("show", "a", "--store", "t.db").stdout
    shown = [cli("show", "a", "--step", n, "--store", "t.db").stdout for n in range(5)]
    assert "The scales are broken." in shown[2].partition("Error")[2]
    assert "The scales are broken." in cli("diff", "a", "b", "--store", "t.db").stdout
