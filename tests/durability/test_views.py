"""The SQL views, as a person queries them with sqlite-utils."""

import json

import pytest
from click.testing import CliRunner
from sqlite_utils.cli import cli
from support.teams import approve_all, delegate, first

from teamgraph import RunFailed
from teamgraph.testing import call


@pytest.fixture
def query(stage):
    def run(sql):
        done = CliRunner().invoke(cli, ["query", stage.store, sql], catch_exceptions=False)
        return json.loads(done.output)

    return run


@pytest.fixture
def team(stage):
    model = stage.model("a", first(call("pay", item="rent")), price=(1, 2))
    member = stage.agent("a", model=model, tools=[stage.tool("pay", approval=True)])
    team = stage.team("team", [member], first(delegate("a")))
    team.resume("t", *approve_all(team.run("Pay.", thread_id="t", user_id="u", run_id="r1")))
    team.run("Again.", thread_id="t", user_id="u", run_id="r2")
    return team


def test_runs(stage, team, query):
    broken = stage.team("broken", [stage.agent("b", RuntimeError("down"))], mode="swarm")
    with pytest.raises(RunFailed):
        broken.run("Try.", thread_id="x", run_id="r3")
    rows = query("select * from runs order by thread_id, run")
    names = ("thread_id", "run", "run_id", "team", "user_id", "task", "status")
    assert [tuple(row[name] for name in names) for row in rows] == [
        ("t", 1, "r1", "team", "u", "Pay.", "completed"),
        ("t", 2, "r2", "team", "u", "Again.", "paused"),
        ("x", 1, "r3", "broken", None, "Try.", "failed"),
    ]
    assert "down" in rows[2]["reason"] and rows[0]["started_at"] <= rows[0]["ended_at"]


def test_steps(team, query):
    rows, steps = query("select * from steps order by step"), team.thread("t").steps()
    assert [(r["step"], r["kind"], r["name"], r["member"], r["input_tokens"]) for r in rows] == [
        (s.index, s.kind, s.name, "/".join(s.path), s.usage.input_tokens) for s in steps
    ]
    assert (rows[2]["arguments"], rows[2]["output"]) == ('{"item":"rent"}', "pay rent done")
    assert [row["run"] for row in rows] == [1] * 5 + [2] * 2


def test_usage_adds_up_to_the_providers_and_counts_no_copied_step(stage, team, query):
    team.run(None, thread_id=team.thread("t").fork(3).id)
    (total,) = query("select sum(requests) requests, sum(total_tokens) tokens from usage")
    usage = stage.server.usage
    assert total == {"requests": usage.requests, "tokens": usage.total_tokens}
    costs = query("select sum(cost) cost from usage where thread_id = 't' group by member")
    own = team.thread("t").usage.by_member["team/a"].cost
    assert costs == [{"cost": pytest.approx(own)}, {"cost": None}]
