"""What runs ask of PostgreSQL."""

import asyncio
import contextvars

import pytest
from support.workers import PATIENCE, results_in, solo, sql, working

from teamgraph import StoreError
from teamgraph.checkpoints.backends import postgres as driver
from teamgraph.testing import call


def look() -> str:
    """Look again."""
    return "Nothing."


def looker(store, times):
    return solo(
        store, lambda r: call("look") if len(results_in(r)) < times else "Done.", tools=[look]
    )


def test_a_model_call_and_its_tool_call_take_three_round_trips(postgres_url, monkeypatch):
    execute, sent = driver._execute, []
    (is_ours := contextvars.ContextVar("is_ours")).set(True)

    def counting(connection, statements, *arguments):
        if is_ours.get(False):  # leases are kept by the clock, in a context of their own
            sent.append(statements)
        return execute(connection, statements, *arguments)

    def trips(times):
        sent.clear()
        looker(postgres_url, times).run("Look")
        return len(sent)

    monkeypatch.setattr(driver, "_execute", counting)
    trips(0)
    assert 0 < trips(12) - trips(2) <= 3 * 10


@pytest.mark.parametrize("query", ["pool_size=2", "sslmode=disable&pool_size=2&connect_timeout=9"])
async def test_the_url_can_limit_the_connections(postgres_url, query):
    team = looker(f"{postgres_url}?{query}", 1)
    await asyncio.gather(*(team.arun("Look") for _ in range(6)))
    [(open_now,)] = sql(
        team,
        "select count(*) from pg_stat_activity where datname = current_database()"
        " and backend_type = 'client backend'",
    )
    assert open_now <= 2


@pytest.mark.parametrize("size", ["1", "many", ""])
def test_a_wrong_pool_size_is_refused(size):
    with pytest.raises(StoreError, match="pool_size"):
        solo(f"postgresql://127.0.0.1/db?pool_size={size}")


def test_a_worker_makes_do_when_the_server_takes_no_more_connections(postgres, postgres_url):
    database = postgres_url.rpartition("/")[2]
    postgres.execute(f"create role {database} login password 'secret' connection limit 5")
    postgres.execute(f"alter database {database} owner to {database}")
    team = looker(postgres_url.replace(f"teamgraph:{postgres.password}", f"{database}:secret"), 1)
    with working(team):
        team.submit("Look").wait(PATIENCE)
        threads = [team.submit("Look") for _ in range(12)]
        assert {thread.wait(PATIENCE).status for thread in threads} == {"completed"}
