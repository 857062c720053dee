"""Nothing is lost or repeated, whoever reads a SQLite store's files."""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from support.desk import ANSWER, EVERYTHING, desk
from support.processes import until

from teamgraph import Agent, File, Knowledge, StaleDecision, StoreError
from teamgraph.checkpoints.backends import sqlite
from teamgraph.checkpoints.connect import driver_for
from teamgraph.errors import InvalidInput
from teamgraph.testing import ScriptedModel
from teamgraph.tools import Files

ENDINGS = ("", "-wal", "-shm")
PUT = "insert into blobs values (?, '')"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def read_files(path):
    for ending in ENDINGS:
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").read_bytes()


def plain(path, sql="select count(*) from threads"):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def plain_elsewhere(path):
    program = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute(sys.argv[2])"
    command = [sys.executable, "-c", f"{program}; db.close()", path, "select * from threads"]
    subprocess.run(command, check=True)


def list_and_close(path, log):
    (team := desk(path, log)).threads()
    team.storage.db.close()


def decide(path, log, decision):
    return desk(path, log, approval=True).resume("t", decision).content


@pytest.mark.parametrize("visitor", ["teamgraph", "sqlite3"])
def test_an_approval_is_spent_once_after_a_copy(spawn, path, log, visitor):
    team = desk(path, log, approval=True)
    decision = team.run("Go.", thread_id="t").requirements[0].approve()
    shutil.copytree(path.parent, path.parent / "backup", ignore=lambda *_: ["backup"])
    if visitor == "teamgraph":
        spawn(list_and_close, path, log).result()
    else:
        plain_elsewhere(path)

    assert team.resume("t", decision).content == ANSWER
    outcome = spawn(decide, path, log, decision).outcome()
    assert outcome == ANSWER or isinstance(outcome, StaleDecision)
    assert log.lines == EVERYTHING


def chat(path, *texts):
    agent = Agent("a", model=ScriptedModel(lambda _: "Answer."), store=path)
    for text in texts:
        agent.run(text, thread_id="t")
    sent = agent.model.requests[-1].messages
    stored = agent.thread("t").messages
    return [[one["content"] for one in each if one["role"] == "user"] for each in (sent, stored)]


@pytest.mark.parametrize("elsewhere", [[], ["Three."], ["Three.", "Four."]])
def test_a_process_that_outlives_a_restore_goes_on_from_the_backup(spawn, path, elsewhere):
    chat(path, "One.", "Two.")
    with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        chat(path, "Lost.")
        backup.backup(live)
    if elsewhere:
        spawn(chat, path, *elsewhere).result()

    assert chat(path, "Last.") == [["One.", "Two.", *elsewhere, "Last."]] * 2


def write_read_and_die(path):
    db = driver_for(path)
    for number in range(6):
        asyncio.run(db.rows(PUT, str(number)))
        read_files(path)
        plain_elsewhere(path)
    os.kill(os.getpid(), signal.SIGKILL)


def test_every_commit_outlives_kill_9(spawn, path):
    assert spawn(write_read_and_die, path).outcome() == signal.SIGKILL
    assert plain(path, "select count(*) from blobs") == [(6,)]


def put(path, name):
    sqlite.LOCK_TIMEOUT = 0.05
    asyncio.run(driver_for(path).rows(PUT, name))


def count(path):
    return asyncio.run(driver_for(path).rows("select count(*) from blobs"))


async def test_a_transaction_keeps_writers_out_and_lets_readers_in(spawn, path):
    async with driver_for(path).transaction() as tx:
        await tx.rows(PUT, "mine")
        read_files(path)
        with pytest.raises(StoreError, match="locked"):
            spawn(put, path, "theirs").result()
        assert spawn(count, path).result() == [(0,)]
    spawn(put, path, "theirs").result()
    assert plain(path, "select hash from blobs order by 1") == [("mine",), ("theirs",)]


async def test_a_read_sees_one_moment(spawn, path):
    db = driver_for(path)
    await db.batch([("insert into blobs values (?, zeroblob(2000))", (n,)) for n in range(50)])
    db.close()
    await db.rows("select 1")
    seen = []

    def meanwhile(size):
        seen.append(size)
        if len(seen) == 1:
            read_files(path)
            spawn(plain, path, "update blobs set data = zeroblob(3000)").result()
            spawn(plain, path, "pragma wal_checkpoint(passive)").result()
        return size

    db._connection.create_function("meanwhile", 1, meanwhile)
    assert await db.rows("select meanwhile(length(data)) from blobs") == [(2000,)] * 50


def count_up(path, log, name):
    """Add one to a counter, again and again, while another thread reads the files."""

    def keep_reading():
        while True:
            read_files(path)

    async def work():
        db = driver_for(path)
        for turn in range(10**9):
            async with db.transaction() as tx:
                [(total,)] = await tx.rows("select count(*) from blobs")
                await tx.rows("insert into blobs values (?, zeroblob(9000))", str(total))
            log.add(f"{name} {total}")
            if turn % 7 == 0:
                db.close()
            await asyncio.sleep(0.001)

    threading.Thread(target=keep_reading, daemon=True).start()
    asyncio.run(work())


def test_writers_that_read_the_files_and_are_killed_lose_nothing(spawn, path, log):
    count(path)
    for _ in range(3):
        goal = len(log.lines) + 60
        writers = [spawn(count_up, path, log, name) for name in "abc"]
        until(lambda goal=goal: plain(path) and len(log.lines) > goal)
        for writer in writers:
            writer.kill()
            assert writer.outcome() == signal.SIGKILL
    told = [line.split()[1] for line in log.lines]
    assert len(set(told)) == len(told)
    assert set(told) <= {name for (name,) in plain(path, "select hash from blobs")}
    assert plain(path, "pragma integrity_check") == [("ok",)]


def fork_and_go_on(path):
    db, other = driver_for(path), driver_for(path)
    asyncio.run(other.rows("select 1"))
    asyncio.run(db.rows(PUT, "before"))
    if not (child := os.fork()):
        asyncio.run(db.rows(PUT, "child"))
        db.close()
        os._exit(0)
    asyncio.run(db.rows(PUT, "meanwhile"))
    os.waitpid(child, 0)
    read_files(path)
    plain_elsewhere(path)
    asyncio.run(db.rows(PUT, "after"))
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_forked_child_does_not_take_its_parents_locks_with_it(spawn, path):
    assert spawn(fork_and_go_on, path).outcome() == signal.SIGKILL
    assert plain(path, "select count(*) from blobs") == [(4,)]


def test_closing_leaves_the_applications_own_connection_its_locks(spawn, path):
    db = driver_for(path)
    asyncio.run(db.rows("select 1"))
    with closing(sqlite3.connect(path, isolation_level=None)) as own:
        own.execute(PUT, ["before"])
        for _ in range(20):
            asyncio.run(db.rows("select 1"))
            db.close()
        assert len([f for f in psutil.Process().open_files() if f.path == f"{path}-shm"]) == 2
        plain_elsewhere(path)
        own.execute(PUT, ["after"])
        assert spawn(count, path).result() == [(2,)]


def test_the_last_close_leaves_one_whole_file(path):
    db = driver_for(path)
    asyncio.run(db.rows(PUT, "a"))
    read_files(path)
    db.close()
    assert list(path.parent.iterdir()) == [path]
    assert not [f for f in psutil.Process().open_files() if f.path.startswith(str(path))]
    assert plain(path, "select hash from blobs") == [("a",)]


def test_a_copy_of_the_main_file_alone_has_each_run_that_has_ended(path, log):
    team = desk(path, log, approval=True)
    decision = team.run("Go.", thread_id="t").requirements[0].approve()
    assert desk(shutil.copy(path, f"{path}.1"), log).thread("t").status == "paused"
    team.resume("t", decision)
    assert desk(shutil.copy(path, f"{path}.2"), log).thread("t").result.content == ANSWER


def approve_and_hang(path, log):
    team = desk(path, log, ["first"], approval=True)
    team.resume("t", team.run("Go.", thread_id="t").requirements[0].approve())


def test_a_copy_made_during_an_approved_call_knows_that_it_began(spawn, path, log):
    runner = spawn(approve_and_hang, path, log)
    log.wait_for("first")
    copy = shutil.copy(path, f"{path}.1")
    runner.kill()
    (asked,) = desk(copy, log, approval=True).run(None, thread_id="t").requirements
    assert asked.kind == "uncertain"


def use_our_readers(path, log):
    """What each says of the store's files, and those of them that were opened."""
    desk(path, log).run("Go.")
    folder, opened, errors = path.parent, [], []
    (folder / "link.txt").symlink_to(path)
    sys.addaudithook(lambda event, values: event == "open" and opened.append(str(values[0])))
    files = Files(folder)
    for name in "link.txt", *(f"{path.name}{ending}" for ending in ENDINGS):
        for use in (
            lambda name: File.of(folder / name),
            lambda name: Knowledge(folder / name).index(None),
            files.read_file.function,
            files.delete_file.function,
            lambda name: files.write_file.function(name, "text"),
        ):
            with pytest.raises(InvalidInput) as refusal:
                use(name)
            errors.append(str(refusal.value))
    indexed = Knowledge(folder / "**/*").index(None)
    touched = [name for name in opened if path.name in name or "link" in name]
    return errors, indexed.files, files.list_files.function(), touched


def test_our_readers_never_open_them(spawn, path, log):
    errors, indexed, listing, touched = spawn(use_our_readers, path, log).result()
    assert len(errors) == 20 and all("SQLite database that is in use" in e for e in errors)
    assert (indexed, listing.split()[::2], touched) == (1, ["log"], [])
