"""What is deleted leaves the disk, though another process has the store open."""

import asyncio
import random
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest
from langgraph.checkpoint.base import empty_checkpoint

from teamgraph import Agent, Checkpointer, File, Knowledge, Team
from teamgraph.checkpoints.backends import sqlite
from teamgraph.checkpoints.connect import driver_for
from teamgraph.testing import ScriptedModel
from teamgraph.workers import Routines

SECRET = "zqxjkvbw"


def stay_open(path, log):
    db = driver_for(path)
    asyncio.run(db.rows("select count(*) from threads"))
    log.add("open")
    log.wait_for("never")


@pytest.fixture
def path(tmp_path, spawn, log):
    path = tmp_path / "store" / "store.db"
    spawn(stay_open, path, log)
    log.wait_for("open")
    return path


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(sqlite, "REWRITTEN_UP_TO", 0)


@pytest.fixture
def team(path):
    echo = ScriptedModel(lambda request: str(request.messages[-1]["content"]))
    return Team("team", [Agent("a", model=echo)], mode="pipeline", memory=True, store=path)


def is_on_disk(path, text=SECRET):
    return any(text.encode() in file.read_bytes() for file in path.parent.iterdir())


@pytest.mark.parametrize("how", ["delete", "prune"])
def test_a_thread(team, path, any_size, how):
    team.run(f"{SECRET} " * 999, thread_id="t", files=[File(SECRET.encode(), "note.txt")])
    assert is_on_disk(path)
    if how == "delete":
        team.thread("t").delete()
    else:
        team.prune(timedelta(0))
    assert not is_on_disk(path)


def test_threads_whose_rows_were_moved_between_pages(team, path):
    chance = random.Random(1)
    names = [f"{SECRET}{number:03}" for number in range(150)]
    for name in chance.choices(names, k=400) + names:
        team.run(f"{name} " * chance.choice([1, 5, 30, 100, 300]), thread_id=name)
    for name in chance.sample(names, len(names)):
        team.thread(name).delete()
        assert not is_on_disk(path, name)


def test_a_threads_options(team, path):
    team.run("Go.", thread_id="t")
    sql = "insert into web_threads select team, id, created_at, ? from threads"
    asyncio.run(team.storage.db.rows(sql, SECRET))
    assert is_on_disk(path)
    team.thread("t").delete()
    assert not is_on_disk(path)


def test_a_routine(team, path, any_size):
    routine = Routines(team).add("@daily", f"Send the code {SECRET}.")
    assert is_on_disk(path)
    Routines(team).remove(routine.id)
    assert not is_on_disk(path)


def test_a_fact(team, path, any_size):
    fact = team.memories().add(f"The code is {SECRET}.")
    assert is_on_disk(path)
    team.memories().delete(fact)
    assert not is_on_disk(path)


@pytest.mark.parametrize("how", ["removed", "changed"])
def test_a_document(path, tmp_path, any_size, how):
    (folder := tmp_path / "documents").mkdir()
    for number in range(30):
        words = " ".join(f"word{number}x{place}" for place in range(3000))
        (folder / f"{number}.txt").write_text(words)
    (folder / "1-private.txt").write_text(f"The code is {SECRET}.")
    knowledge = Knowledge(folder)
    knowledge.index(path)
    assert is_on_disk(path)
    if how == "removed":
        (folder / "1-private.txt").unlink()
    else:
        (folder / "1-private.txt").write_text("There is no code.")
    knowledge.index(path)
    assert not is_on_disk(path, SECRET[1:5])  # the index leaves out a word's shared beginning
    assert knowledge.search(path, "word7x7")[0].source.endswith("7.txt")


def test_a_graphs_checkpoints(path, any_size):
    saver = Checkpointer(path)
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    saver.put(config, empty_checkpoint() | {"channel_values": {"code": SECRET}}, {}, {})
    assert is_on_disk(path)
    saver.delete_thread("t")
    assert not is_on_disk(path)


def test_text_that_a_reader_holds_back_is_reported_and_goes_later(team, path, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "PURGE_TIMEOUT", 0.05)
    team.run(SECRET, thread_id="t")
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("begin")
        reader.execute("select * from journal").fetchall()
        team.thread("t").delete()
    assert "stays on the disk" in caplog.text and is_on_disk(path)
    team.run("Something else.")
    assert not is_on_disk(path)


async def test_a_run_waits_for_a_purge_of_any_length_and_leaves_its_loop_free(team, monkeypatch):
    began, may_end = threading.Event(), threading.Event()

    def slow_rewrite(db):
        began.set()
        assert may_end.wait(10), "The loop was blocked."

    await team.arun("Go.")
    monkeypatch.setattr(sqlite, "_rewrite_if_small", slow_rewrite)
    pruning = asyncio.create_task(asyncio.to_thread(team.prune, timedelta(0)))
    await asyncio.to_thread(began.wait)
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.1)
    run = asyncio.create_task(team.arun("More."))
    await asyncio.sleep(0.2)
    assert not run.done()
    monkeypatch.undo()
    may_end.set()
    assert await pruning == 1 and (await run).content == "More."
