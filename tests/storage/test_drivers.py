"""The `Driver` contract, on each database."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from teamgraph.checkpoints.connect import driver_for
from teamgraph.errors import StoreError

PUT = "insert into blobs (hash, data) values (?, ?)"


@pytest.fixture
def db(any_store):
    driver = driver_for(any_store)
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


def test_processes_create_the_schema_at_once_and_exit_without_closing(any_store):
    program = f"""
import asyncio, sys
from teamgraph.checkpoints.connect import driver_for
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
