"""What can go wrong with a database that is another process."""

import asyncio
import contextlib
import gc
import logging
import os
import socket
import threading
import time
import traceback

import psycopg
import pytest

from teamgraph.checkpoints.backends import postgres_pool
from teamgraph.checkpoints.connect import driver_for
from teamgraph.errors import StoreError

PUT = "insert into blobs (hash, data) values (?, '')"
SLOW_PUT = "insert into blobs (hash, data) select ?, '' from pg_sleep(0.2)"


def connections(postgres, url, *, settling_at=0):
    """How many clients the database has. A closed one takes a moment to leave the list."""
    sql = f"select count(*) from pg_stat_activity where datname = '{url.rpartition('/')[2]}'"
    for _ in range(200):
        if (count := postgres.execute(sql)[0][0]) <= settling_at:
            break
        time.sleep(0.01)
    return count


def test_short_lived_loops_share_a_connection_that_goes_with_its_driver(postgres, postgres_url):
    db = driver_for(postgres_url)
    assert len({asyncio.run(db.rows("select pg_backend_pid()"))[0] for _ in range(50)}) == 1
    del db
    gc.collect()
    assert connections(postgres, postgres_url) == 0


async def test_a_burst_shares_a_bounded_pool(postgres, postgres_url):
    db = driver_for(postgres_url)
    await asyncio.gather(*(db.rows(PUT, str(n)) for n in range(200)))
    assert await db.rows("select count(*) from blobs") == [(200,)]
    assert connections(postgres, postgres_url, settling_at=10) <= 10
    db.close()
    assert connections(postgres, postgres_url) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connections_alone(postgres_url):
    db = driver_for(postgres_url)
    mine = asyncio.run(db.rows("select pg_backend_pid()"))
    if not (child := os.fork()):
        try:
            os._exit(asyncio.run(db.rows("select pg_backend_pid()")) == mine or db.close() or 0)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert asyncio.run(db.rows("select pg_backend_pid()")) == mine


async def test_a_call_is_one_round_trip(postgres, postgres_url):
    speakers = []

    async def copy(speaker, reader, writer):
        while data := await reader.read(2**16):
            speakers.append(speaker)
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        replies, requests = await asyncio.open_connection("127.0.0.1", postgres.port)
        await asyncio.gather(copy("client ", reader, requests), copy("server ", replies, writer))

    async with await asyncio.start_server(relay, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        db = driver_for(postgres_url.replace(f":{postgres.port}/", f":{port}/"))
        await db.rows("select 1")
        speakers.clear()
        await db.batch([(PUT, (str(n),)) for n in range(20)], sync=True)
        assert await db.rows("select count(*) from blobs") == [(20,)]
        assert "".join(speakers).count("client server") == 2
        db.close()


async def test_a_cancelled_write_ends_and_the_next_one_does_not_begin(postgres_url):
    db, results = driver_for(postgres_url), []

    async def write():
        results.append(await db.rows(f"{SLOW_PUT} returning hash", "first"))
        await db.rows(PUT, "second")

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05):
            await write()
    assert results == [[("first",)]] == [await db.rows("select hash from blobs")]


async def test_a_timeout_that_passes_during_a_last_write_leaves_no_stray_cancel(postgres_url):
    db = driver_for(postgres_url)
    async with asyncio.timeout(0.05):
        await db.rows(SLOW_PUT, "a")
    await asyncio.sleep(0.01)
    assert await db.rows("select hash from blobs") == [("a",)]


async def test_a_failed_statement_is_never_followed_by_a_silent_rollback(postgres_url):
    with pytest.raises(StoreError, match="undone"):
        async with driver_for(postgres_url).transaction() as queries:
            await queries.rows(PUT, "a")
            with contextlib.suppress(StoreError):
                await queries.rows(PUT, "a")


async def test_a_frozen_client_loses_its_locks_and_writes_nothing(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_pool, "IDLE_TIMEOUT", 0.3)
    frozen, other = driver_for(postgres_url), driver_for(postgres_url)
    await other.rows(PUT, "a")
    with pytest.raises(StoreError):
        async with frozen.transaction() as queries:
            await queries.rows("update blobs set data = 'frozen'")
            await other.rows("update blobs set data = 'other'")  # waits for the lock
    assert await frozen.rows("select data from blobs") == [(b"other",)]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_work_goes_on_after_a_restart(postgres, postgres_url, mode):
    db = driver_for(postgres_url)
    await asyncio.gather(*(db.rows(PUT, str(n)) for n in range(3)))
    reading = asyncio.create_task(db.rows("select 1 from pg_sleep(0.3)"))
    await asyncio.sleep(0.05)
    postgres.stop(mode)
    (starting := threading.Thread(target=postgres.start)).start()
    try:
        await db.rows(PUT, "while it was down")
    finally:
        starting.join()
    assert await reading == [(1,)]
    assert await db.rows("select count(*) from blobs") == [(4,)]


async def test_an_applications_tables_are_left_alone(postgres, postgres_url):
    postgres.execute("create table blobs as select 'theirs'", postgres_url)
    await driver_for(postgres_url).rows(PUT, "ours")
    assert postgres.execute("select * from blobs", postgres_url) == [("theirs",)]


async def test_a_foreign_schema_is_refused_untouched(postgres, postgres_url):
    postgres.execute("create schema teamgraph_store create table threads (x int)", postgres_url)
    with pytest.raises(StoreError, match="another program's tables"):
        await driver_for(postgres_url).rows("select 1")
    tables = "select tablename from pg_tables where schemaname = 'teamgraph_store'"
    assert postgres.execute(tables, postgres_url) == [("threads",)]


async def test_a_newer_format_is_refused_untouched(postgres, postgres_url):
    await driver_for(postgres_url).rows("update teamgraph_format set version = 99")
    with pytest.raises(StoreError, match="format 99"):
        await driver_for(postgres_url).rows("select 1")
    version = "select version from teamgraph_store.teamgraph_format"
    assert postgres.execute(version, postgres_url) == [(99,)]


async def test_a_role_that_may_use_only_a_ready_made_schema(postgres, postgres_url):
    postgres.execute(
        "create role modest login password 'x'; create schema teamgraph_store;"
        " grant all on schema teamgraph_store to modest",
        postgres_url,
    )
    db = driver_for(postgres_url.replace(f"teamgraph:{postgres.password}", "modest:x"))
    assert await db.rows(f"{PUT} returning hash", "a") == [("a",)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("teamgraph:hunter2@{server}/postgres", "password authentication failed"),
        ("teamgraph@{server}/postgres?password=hunter2", "password authentication failed"),
        ("teamgraph:{password}@{server}/absent", '"absent" does not exist'),
        ("teamgraph:hunter2@{closed}/db", "Connection refused"),
        ("teamgraph:hunter2@{silent}/db?connect_timeout=2", "timeout expired"),
        ("teamgraph:x@hunter2@{closed}/db", "stray @"),
        ("teamgraph:12/hunter2@{closed}/db", "stray @"),
        ("{closed}?password=hunter2@{closed}", "stray @"),
        ("teamgraph:hunter2/db", "port is not a number"),
        ("teamgraph:hunter2%zz@{closed}/db", "percent-encoded"),
        ("teamgraph:hunter2%ff@{closed}/db", "cannot be read"),
        ("teamgraph:hunter2 x@{closed}/db", "spaces"),
        ("teamgraph:hunter2@[::1/db", "IPv6|matching"),
        ("teamgraph:hunter2@{closed}/db?colour=red", "query parameter"),
        ("teamgraph:hunter2@{closed}/db?sslmode=maybe", "sslmode"),
    ],
)
async def test_a_bad_url_gives_its_cause_and_never_its_password(postgres, caplog, url, cause):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        ports = {"closed": closed.getsockname()[1], "silent": silent.getsockname()[1]}
        hosts = {name: f"127.0.0.1:{n}" for name, n in (ports | {"server": postgres.port}).items()}
        db = None
        with pytest.raises(StoreError, match=cause) as raised:
            db = driver_for("postgresql://" + url.format(password=postgres.password, **hosts))
            await db.rows("select 1")
    shown = "".join([*traceback.format_exception(raised.value), caplog.text, repr(db)])
    assert "hunter2" not in shown
    assert postgres.password not in shown
    assert not isinstance(raised.value.__context__, psycopg.Error)
