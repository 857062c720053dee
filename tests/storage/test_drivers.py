"""The `Driver` contract, on each database."""

import asyncio
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import ContextVar

import pytest

from teamgraph.checkpoints.backends import sqlite
from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.errors import StoreError

PUT = "insert into blobs (hash, data) values (?, ?)"


@pytest.fixture(params=["sqlite", "sqlite off the loop", "postgres"])
def db(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        driver = driver_for(request.getfixturevalue("postgres_url"))
    else:
        driver = driver_for(tmp_path / "store.db")
    if request.param == "sqlite off the loop":  # in every thread and task that the test starts
        monkeypatch.setattr(sqlite, "must_leave_loop", ContextVar("always", default=True))
    yield driver
    driver.close()


async def test_values_come_back_as_they_went(db):
    text = "it's 100% %s ? \\ $1 ; -- \n 東京 🙂"
    values = (text, bytes(range(256)), -(2**62), 0.1, None)
    assert await db.rows("select ?, ?, ?, ?, ?", *values) == [values]
    assert await db.rows("select '?%', 7 % 4, ? -- why?", "x") == [("?%", 3, "x")]
    [(now, total, flag)] = await db.rows(f"select {db.now}, sum(?), ? + 1", 2**40, True)
    assert (type(now), type(total), flag) == (float, int, 2)
    assert now == pytest.approx(time.time(), abs=60)


async def test_a_batch_is_all_or_nothing_and_gives_the_rows_of_its_first_statement(db):
    statements = [(f"{PUT} returning hash, data", ("a", b"\0")), (PUT, ("b", b""))]
    assert await db.batch(statements, sync=True) == [("a", b"\0")]
    with pytest.raises(StoreError, match=r"(?i)unique"):
        await db.batch([(PUT, ("c", b"")), (PUT, ("a", b""))])
    assert await db.rows("select hash from blobs order by hash") == [("a",), ("b",)]


async def test_a_transaction_that_raises_is_undone(db):
    with pytest.raises(KeyError):
        async with db.transaction() as queries:
            await queries.rows(PUT, "a", b"")
            assert await queries.rows("select hash from blobs") == [("a",)]
            raise KeyError
    assert await db.rows("select hash from blobs") == []


def test_locked_rows_lose_no_update_across_threads_and_loops(db):
    async def append():
        async with db.transaction() as queries:
            [(data,)] = await queries.rows(f"select data from blobs{db.for_update}")
            await queries.rows("update blobs set data = ?", data + b"x")

    async def several():
        await asyncio.gather(*(append() for _ in range(5)))

    asyncio.run(db.rows(PUT, "a", b""))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: asyncio.run(several()), range(12)))
    db.close()
    assert asyncio.run(db.rows("select data from blobs")) == [(b"x" * 60,)]


async def test_a_cancel_lets_a_begun_transaction_finish(db):
    reached = []

    async def write():
        async with db.transaction() as queries:
            await queries.rows(PUT, "a", b"")
            asyncio.current_task().cancel()
            await queries.rows(PUT, "b", b"")
        reached.append("committed")
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(write())
    assert reached == ["committed"]
    assert await db.rows("select count(*) from blobs") == [(2,)]


@pytest.mark.parametrize("name", [None, "store.db"])
async def test_calls_on_and_off_the_loop_never_join_each_others_transactions(name, tmp_path):
    db = driver_for(name and tmp_path / name)

    async def append(number):
        with off_the_loop() if number % 2 else nullcontext(), suppress(KeyError):
            await db.batch([(PUT, (f"own {number}", b""))])
            async with db.transaction() as queries:
                [(data,)] = await queries.rows("select data from blobs where hash = 'a'")
                await queries.rows("update blobs set data = ? where hash = 'a'", data + b"x")
                if number % 3 == 0:
                    raise KeyError

    async def soon(number):
        await asyncio.sleep(number / 2000)
        await append(number)

    await db.rows(PUT, "a", b"")
    await asyncio.gather(*map(soon, range(60)))
    assert await db.rows("select count(*), max(length(data)) from blobs") == [(61, 40)]


async def test_a_fork_waits_for_a_transaction_that_is_off_the_loop(tmp_path):
    db = driver_for(tmp_path / "store.db")
    child = multiprocessing.get_context("fork").Process(target=int)
    with off_the_loop():
        async with db.transaction() as queries:
            await queries.rows(PUT, "a", b"")
            forking = asyncio.create_task(asyncio.to_thread(child.start))
            await asyncio.sleep(0.05)
            await queries.rows(PUT, "b", b"")
    await forking
    child.join()
    assert await db.rows("select count(*) from blobs") == [(2,)]


async def test_a_transaction_whose_store_is_closed_under_it_writes_nothing(tmp_path):
    db = driver_for(tmp_path / "store.db")
    with off_the_loop(), pytest.raises(StoreError, match="closed"):
        async with db.transaction() as queries:
            await queries.rows(PUT, "a", b"")
            db.close()
            await queries.rows(PUT, "b", b"")
    assert await db.rows("select count(*) from blobs") == [(0,)]


def test_processes_create_the_schema_at_once_and_exit_without_closing(any_store):
    program = f"""
import asyncio, sys
from teamgraph.checkpoints.backends import sqlite
from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.worker_threads import off_the_loop
db = driver_for(sys.argv[1])
print(flush=True), sys.stdin.read()
asyncio.run(db.rows({PUT!r}, sys.argv[2], b""))
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", program, any_store]
    processes = [subprocess.Popen([*command, name], **pipes) for name in "abc"]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(subprocess.Popen.communicate, processes)) == [(b"", b"")] * 3
    assert asyncio.run(driver_for(any_store).rows("select count(*) from blobs")) == [(3,)]


async def test_both_databases_have_the_same_tables_and_columns(postgres_url):
    sqlite = await driver_for(None).rows(
        "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c"
        " where t.name not like 'sqlite%' and t.name not like 'knowledge_search%' order by 1, cid"
    )
    postgres = await driver_for(postgres_url).rows(
        "select table_name, column_name from information_schema.columns where table_schema ="
        " 'teamgraph_store' and table_name not like 'teamgraph%'"
        " order by 1, ordinal_position"
    )
    assert ("journal", "body") in sqlite
    assert postgres == sqlite
