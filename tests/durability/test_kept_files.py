"""Files, large results and found tools outlive the process that made them."""

import os
import re
import signal

from support.teams import results_in

from teamgraph import Agent, File, Team, Toolbox
from teamgraph.testing import ScriptedModel, call

CHART = File(b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "chart.png")
LOG = "all is well\n" * 10_000 + "the pump\x00 failed\n"


def survey() -> list:
    return [LOG, CHART]


def team_on(store, *, dies):
    def reply(request):
        results = results_in(request)
        if len(results) < 2:
            return [call("find_tools", query="survey"), call("survey")][len(results)]
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)
        assert "survey" in str(request.tools) and "chart.png" in str(request.messages[-3:])
        if len(results) == 2:
            return call("read_result", id=re.search('id "(.+)"', results[1])[1], search="pump")
        return results[2]

    members = [Agent("a", tools=[Toolbox([survey])])]
    return Team("t", members, mode="pipeline", model=ScriptedModel(reply), store=store)


def run_and_die(store):
    team_on(store, dies=True).run("Go", thread_id="t")


def test_they_are_there_after_a_kill(spawn, any_store):
    team = team_on(any_store, dies=False)
    spawn(run_and_die, any_store).outcome()
    result = team.run(None, thread_id="t")

    assert result.content.endswith("the pump\x00 failed") and result.files == [CHART]
    assert team.thread("t").files[0].data == CHART.data
    assert [step.name for step in team.thread("t").steps()].count("survey") == 1
