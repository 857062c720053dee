"""Retries, edits, context and files, across a pause."""

import base64

import pytest
from support.model_requests import PNG
from support.model_server import Raw
from support.teams import approve_all, first

from teamgraph import Hooks, ModelError, RunContext, RunFailed, tool
from teamgraph.testing import call


def test_a_retried_request_does_not_repeat_the_tool(stage, way):
    busy = Raw({"error": {"message": "Busy"}}, 503, {"retry-after-ms": "1"})
    model = stage.model("a", call("look"), busy, "Done.", max_retries=1)
    team = stage.around("route", stage.agent("a", model=model, tools=[stage.tool("look")]))
    result = way(team, "Go")
    assert result.content == "Done." and stage.ran == ["look"]
    assert stage.requests("a")[1].messages == stage.requests("a")[2].messages
    stage.check_usage(result.usage)


def test_after_a_failure_only_the_request_is_repeated(stage, setting):
    replies = call("look"), ModelError("Overheated"), "Done."
    team = setting.around(stage.agent("a", *replies, tools=[stage.tool("look")]))
    if setting.lead_reads:
        assert "Overheated" in setting.run(team, "Go").content
        return
    with pytest.raises(RunFailed, match="Overheated") as failure:
        setting.run(team, "Go")
    assert failure.value.thread_id == "t" and isinstance(failure.value.__cause__, ModelError)
    assert team.thread("t").status == "failed"
    stage.check_usage(failure.value.usage)
    before = len(stage.server.requests)
    assert setting.run(team, None).content == "Done."
    assert len(stage.server.requests) == before + 1 and stage.ran == ["look"]


def test_only_the_edited_call_runs_and_the_model_is_told(stage, sample):
    refund = stage.tool("refund", "Sent.", approval=True)
    team = sample.around(stage.agent("a", first(call("refund", item="900")), tools=[refund]))
    (wanted,) = sample.run(team, "Go").requirements
    sample.run(team, wanted.approve({"item": "90"}))
    assert stage.ran == ["refund:90"]
    assert all(word in stage.results("a")[0] for word in ("edited", '"90"', "Sent."))


def test_a_resumed_call_has_the_same_context_and_hooks(stage, sample):
    seen = []

    @tool(approval=True)
    def refund(ctx: RunContext) -> str:
        seen.append((dict(ctx.state), ctx.user_id, ctx.deps, ctx.thread_id, ctx.run_id))
        return "refunded"

    hooks = Hooks(tool=[lambda ctx, call, proceed: proceed().upper()], post=[lambda _, t: t + "!"])
    team = sample.around(stage.agent("a", first(call("refund")), tools=[refund]), hooks=hooks)
    paused = sample.run(team, "Go", user_id="u1", state={"cart": [1]}, deps="old pool")
    result = sample.run(team, approve_all(paused), deps="new pool")
    assert seen == [({"cart": [1]}, "u1", "new pool", "t", paused.run_id)]
    assert "REFUNDED" in result.content and result.content.count("!") == 1


def test_a_file_reaches_members_and_tools(stage, setting):
    @tool(approval=True)
    def measure(ctx: RunContext) -> str:
        return f"{ctx.files[0].data == PNG} {ctx.files[0].media_type}"

    team = setting.around(stage.agent("a", first(call("measure"), then="Seen."), tools=[measure]))
    setting.run(team, approve_all(setting.run(team, "Look", files=[PNG])))
    assert stage.results("a") == ["True image/png"]
    for request in stage.requests("a"):
        assert str(request.body).count(base64.b64encode(PNG).decode()) == 1
