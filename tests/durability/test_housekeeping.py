"""Deleting, pruning, and how a store grows."""

import gc
from datetime import timedelta

import pytest
from support.desk import desk, run_desk, sql

from teamgraph import Agent, File, Limits, Team, ThreadBusy, ThreadNotFound
from teamgraph.checkpoints import batches
from teamgraph.checkpoints import store as stores
from teamgraph.state.tree import ThreadState
from teamgraph.testing import ScriptedModel

TABLES = ("threads", "journal", "blobs", "thread_blobs", "checkpoints", "writes")


def counts(team):
    return {table: sql(team, f"select count(*) from {table}")[0][0] for table in TABLES}


def test_delete_leaves_nothing_but_what_others_use(any_store, log):
    team = desk(any_store, log, approval=True)
    shared, own = (File(text, "note.txt") for text in (b"Shared.", b"Its own."))
    (kept,) = team.run("Go.", thread_id="kept", files=[shared]).requirements
    before = counts(team)
    team.run("Go.", thread_id="t", files=[shared, own])
    assert counts(team)["blobs"] == before["blobs"] + 1

    (thread := team.thread("t")).delete()
    assert counts(team) == before
    for use in thread.steps, lambda: team.run(None, thread_id="t"):
        with pytest.raises(ThreadNotFound):
            use()
    assert team.resume("kept", kept.approve()).status == "completed"
    team.thread("kept").delete()
    assert set(counts(team).values()) == {0}
    assert team.run("Anew.", thread_id="t").messages == [{"role": "user", "content": "Anew."}]


def test_a_running_thread_cannot_be_deleted(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["first"])
    log.wait_for("first")
    thread = desk(any_store, log).thread("t")
    with pytest.raises(ThreadBusy, match="Cancel it first"):
        thread.delete()
    log.add("go")
    assert runner.result().status == "completed"


def test_pruning_drops_only_old_completed_threads_of_this_team(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["first"])
    log.wait_for("first")
    runner.kill()
    team, guarded = desk(any_store, log), desk(any_store, log, approval=True)
    for name in "old", "talked to since", "paused since":
        team.run("Go.", thread_id=name)
    for name in "paused", "cancelled":
        guarded.run("Go.", thread_id=name)
    team.cancel("cancelled")
    team.submit("Go.", thread_id="queued")
    team.run("Go.", thread_id="stopped", limits=Limits(steps=1, on_limit="stop"))
    team.run("Go.", thread_id="paused since", limits=Limits(steps=0))
    (other := team.replace(name="other")).run("Go.")
    sql(team, "update threads set updated_at = updated_at - 7200")
    team.run("More.", thread_id="talked to since")
    everything = {thread.id for thread in team.threads()}

    assert team.prune(timedelta(hours=3)) == 0
    assert team.prune(timedelta(hours=1)) == 1
    assert everything - {thread.id for thread in team.threads()} == {"old"}
    assert len(other.threads()) == 1


@pytest.mark.parametrize("limit", ["MOST_THREADS", "MOST_RECORDS"])
def test_pruning_in_batches_keeps_only_the_files_that_are_still_used(any_store, monkeypatch, limit):
    monkeypatch.setattr(batches, limit, 2)
    team = Team(
        "team",
        [Agent("a", model=ScriptedModel(lambda request: "Hi."))],
        store=any_store,
        mode="swarm",
    )
    kept, dropped = File(b"Kept.", "a.txt"), File(b"Dropped.", "b.txt")
    (other := team.replace(name="other")).run("Go.", files=[kept])
    before = counts(team)
    for _ in range(5):
        team.run("Go.", files=[kept, dropped])
    assert team.prune(timedelta(0)) == 5
    assert counts(team) == before and len(other.threads()) == 1


async def test_a_store_in_memory_stays_bounded_and_keeps_what_is_wanted(monkeypatch):
    monkeypatch.setattr(stores, "UNNAMED_IN_MEMORY", 20)
    team = Team("team", [Agent("a", model=ScriptedModel(lambda request: "Hi."))], mode="swarm")
    await team.arun("Go.", thread_id="named")
    paused = await team.arun("Go.", limits=Limits(steps=0))

    async def size_after(runs):
        for number in range(runs):
            await team.arun("Go.", files=[File(b"%d of %d" % (number, runs), "note.txt")])
        gc.collect()
        folds = sum(type(thing) is ThreadState for thing in gc.get_objects())
        rows = [await team.storage.db.rows(f"select count(*) from {table}") for table in TABLES]
        return rows, folds

    (rows, folds), (later_rows, later_folds) = await size_after(38), await size_after(60)
    assert later_rows == rows and later_folds < folds + 10
    assert team.thread("named").status == "completed"
    assert (await team.aresume(paused.thread_id, paused.requirements[0].extend())).content == "Hi."
