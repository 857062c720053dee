"""Steps that failed, or gave nothing, in each place that shows them."""

import pytest
from click.testing import CliRunner
from support.teams import first

from teamgraph import Blocked, Hooks
from teamgraph.cli import app
from teamgraph.testing import assert_replays, call


def raises(error):
    def does():
        raise error

    return does


@pytest.mark.parametrize("how", ["ValueError: boom", "Blocked: No.", "0.01"])
def test_a_tool_that_failed_has_its_error_and_what_the_model_got(stage, how):
    failing = {
        "ValueError: boom": stage.tool("work", raises(ValueError("boom"))),
        "Blocked: No.": stage.tool("work", raises(Blocked("No."))),
        "0.01": stage.tool("work", stage.gate().hold, timeout=0.01),
    }[how]
    member = stage.agent("a", first(call("work")), tools=[failing])
    team = stage.team("team", [member], mode="swarm")
    thread = team.thread(team.run("Go.").thread_id)
    step = thread.steps()[1]
    assert how in step.error and step.output == step.error
    assert f"-  {step.output}" in thread.diff(thread.fork(1, output="Fine."))
    assert_replays(team, thread)


def test_a_hook_that_returned_none_has_no_output(stage):
    def note(ctx, text):
        ctx.state["seen"] = True

    hooks = Hooks(pre=[lambda ctx, text: None, note], post=[lambda ctx, text: None])
    team = stage.team("team", [stage.agent("a", lambda _: "Hi.")], mode="swarm", hooks=hooks)
    team.run("Go.", thread_id="t")
    thread = team.thread("t")
    steps = [step for step in thread.steps() if step.kind == "hook"]
    assert [(step.output, step.error) for step in steps] == [(None, None)] * 3
    fork = thread.fork(0, output=steps[0].output, thread_id="f")
    assert team.run(None, thread_id="f").content == "Hi." and thread.diff(fork) == ""
    for words in ["show", "t"], ["show", "t", "--step", "0"], ["diff", "t", "f"]:
        shown = CliRunner().invoke(app, [*words, "--store", stage.store], catch_exceptions=False)
        assert shown.exit_code == 0, shown.output
    assert_replays(team, thread)
