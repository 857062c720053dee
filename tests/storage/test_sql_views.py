import asyncio
import json

import pytest

from teamgraph import Agent, Team, tool
from teamgraph.checkpoints.connect import driver_for
from teamgraph.testing import ScriptedModel, call

QUERIES = [
    "select thread_id, run, step, kind, name, member, output, error, requests, input_tokens,"
    " output_tokens, cached_tokens, copied from steps order by 1, 3",
    "select thread_id, run, team, user_id, task, status, reason from runs order by 1, 2",
    "select thread_id, run, member, model, requests, total_tokens from usage order by 1, 2, 3",
]


def work(store, text):
    @tool(approval=True)
    def read() -> str:
        return text

    model = ScriptedModel([call("read"), "Done.", call("read")], price=(1, 2))
    team = Team("t", [Agent("a", tools=[read], model=model)], mode="pipeline", store=store)
    paused = team.run("One", thread_id="t1", user_id="u")
    team.resume("t1", paused.requirements[0].approve())
    team.run("Two", thread_id="t1", user_id="u")
    return team, lambda sql: asyncio.run(driver_for(store).rows(sql))


def test_both_databases_show_the_same(tmp_path, postgres_url):
    team, postgres = work(postgres_url, "a \\u0000 b")
    _, sqlite = work(tmp_path / "store.db", "a \\u0000 b")
    assert [*map(postgres, QUERIES)] == [*map(sqlite, QUERIES)]
    assert [row[4:6] for row in postgres(QUERIES[1])] == [("One", "completed"), ("Two", "paused")]
    usage = team.thread("t1").usage
    [(tokens, cost)] = postgres("select sum(total_tokens), sum(cost) from usage")
    assert (tokens, cost) == (usage.total_tokens, pytest.approx(usage.cost))

    fork = team.thread("t1").fork(2)
    assert postgres(f"select distinct copied from steps where thread_id = '{fork.id}'") == [(1,)]


def test_a_nul_does_not_break_the_views_of_postgres(postgres_url):
    _, rows = work(postgres_url, "a\0b\\\0")
    assert rows("select output from steps where kind = 'tool'") == [("a\ufffdb\\\ufffd",)]


def look_up(store, edits):
    """A thread with one tool call that raises. `edits` are made to its stored records."""

    def find(parcel: int) -> str:
        raise LookupError("No such parcel.")

    model = ScriptedModel([call("find", parcel=17), "Sorry."])
    team = Team("t", [Agent("a", tools=[find], model=model)], mode="pipeline", store=store)
    team.run("Find it.", thread_id="t")

    def rows(sql, *values):
        return asyncio.run(team.storage.db.rows(sql, *values))

    for old, new in edits.items():
        rows("update journal set body = replace(body, ?, ?)", old, new)
    return team, rows


def test_a_tool_that_raised_has_its_error(any_store):
    _, rows = look_up(any_store, {})
    errors = rows("select error from steps order by step")
    assert errors == [(None,), ("Error: LookupError: No such parcel.",), (None,)]


def test_a_step_is_named_for_the_model_that_answered(any_store):
    team, rows = look_up(any_store, {'"text":"Sorry."': '"text":"Sorry.","model":"spare"'})
    first = team.thread("t").steps()[0].name
    assert rows("select name from steps order by step") == [(first,), ("find",), ("spare",)]
    assert sorted(rows("select model, requests from usage")) == sorted([(first, 1), ("spare", 1)])


def test_a_big_integer_is_read_exactly(any_store):
    parcel = 9400111899223197428490
    team, rows = look_up(any_store, {'"parcel":17': f'"parcel":{parcel}'})
    [(arguments,)] = rows("select arguments from steps where kind = 'tool'")
    assert json.loads(arguments) == {"parcel": parcel}
    assert str(parcel) in json.dumps(team.thread("t").steps()[0].output)
    assert rows("select status from runs") == [("completed",)]
