"""A request that is sent again repeats no tool."""

import pytest
from support.model_server import Raw

from teamgraph import ModelError, RunFailed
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
