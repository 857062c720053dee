"""`team.erase`: all of one user goes, from the disk too, and nothing of anyone else."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest
from support.desk import desk
from support.notices import refund, refunding
from support.workers import solo, sql, until, working

from teamgraph import Checkpointer, File, Hooks, InvalidInput, RunContext, StoreError, ThreadBusy
from teamgraph.checkpoints import tables
from teamgraph.checkpoints.backends import sqlite
from teamgraph.checkpoints.connect import driver_for
from teamgraph.runs import erasure
from teamgraph.state.values import digest
from teamgraph.testing import call
from teamgraph.workers import Routines, copy_store

ADA, BOB = "zqxjkvbw", "vwkqjzxp"
SHARED = File(b"The price list.", "prices.txt")


def table_names():
    listed = "select name from pragma_table_list where type = 'table' and name not like 'sqlite%'"
    return [name for (name,) in asyncio.run(driver_for(None).rows(listed))]


def everything(team):
    """Each table's rows, as text."""
    return {name: sorted(map(repr, sql(team, f"select * from {name}"))) for name in table_names()}


def shop(store, **options):
    return solo(store, refunding, tools=[refund], memory=True, **options)


def use_everything(store, user):
    """The user's id is also the word that they write everywhere."""
    team, files = shop(store), [File(user.encode(), "note.txt"), SHARED]
    team.run(user, thread_id=f"{user}-1", user_id=user, files=files, metadata={"note": user})
    team.thread(f"{user}-1").fork(-1)
    team.submit(user, thread_id=f"{user}-2", user_id=user, at=timedelta(days=1))
    shop(store, name="other").run(user, user_id=user)
    graph = team.compile(Checkpointer(store))
    graph.invoke({"messages": user}, {"configurable": {"thread_id": user, "user_id": user}})
    team.memories(user_id=user).add(f"Likes {user}.")
    Routines(team).add("@yearly", user, user_id=user)
    sql(team, "insert into web_teams (owner, name, version, body) values (?, ?, 1, ?)", *[user] * 3)
    undelivered = "select number, seq, 1, 1e12 from threads where user_id = ?"
    sql(team, f"insert into notices (thread, seq, receiver, due_at) {undelivered}", user)
    assert team.threads(search=user)


def files_with(folder, word):
    return [file.name for file in Path(folder).iterdir() if word.encode() in file.read_bytes()]


def test_the_store_is_left_as_it_was_before_they_came(any_store):
    use_everything(any_store, BOB)
    team = shop(any_store)
    before = everything(team)
    use_everything(any_store, ADA)

    erased = team.erase(ADA)

    assert erased.to_dict() == {"threads": 5, "memories": 1, "routines": 1, "teams": 1}
    assert everything(team) == before
    assert team.erase(ADA).threads == 0
    [asked] = team.thread(f"{BOB}-1").requirements
    assert team.resume(asked.thread_id, asked.approve()).content == "Refunded."


def stay_open(path, log):
    db = driver_for(path)
    asyncio.run(db.rows("select count(*) from threads"))
    log.add("open")
    log.wait_for("never")


def test_no_file_of_a_large_store_holds_their_words(tmp_path, monkeypatch, spawn, log):
    monkeypatch.setattr(sqlite, "REWRITTEN_UP_TO", 0)
    store = tmp_path / "store" / "store.db"
    spawn(stay_open, store, log)
    log.wait_for("open")
    use_everything(store, ADA)
    use_everything(store, BOB)
    with closing(sqlite3.connect(store)) as db:  # copies in free space, as moved rows can leave
        db.executescript(
            "pragma secure_delete = off; create table scrap as select * from journal;"
            " drop table scrap"
        )
    shop(store).erase(ADA)
    assert files_with(store.parent, ADA) == [] and files_with(store.parent, BOB)


def test_postgres_keeps_them_in_no_table_and_no_queued_job(postgres, postgres_url):
    team = shop(postgres_url)
    with working(team):  # the first worker installs the queue
        team.submit("Hi", user_id=BOB).wait(60)
    use_everything(postgres_url, ADA)
    assert ADA in str(sql(team, "select * from procrastinate_jobs"))
    [(folder,)] = postgres.execute(
        "select current_setting('data_directory') || '/base/' || oid from pg_database"
        " where datname = current_database()",
        postgres_url,
    )
    postgres.execute("checkpoint")
    assert files_with(folder, ADA)
    team.erase(ADA)
    postgres.execute("checkpoint")
    assert files_with(folder, ADA) == []


async def test_a_file_that_another_user_is_just_attaching_stays(postgres_url):
    team = solo(postgres_url)
    await team.arun("Hi", user_id=ADA, files=[SHARED])
    await team.arun("Hi", user_id=BOB, thread_id="t")
    db, name = team.storage.db, digest(SHARED.data)
    async with db.transaction() as tx:  # as a commit of Bob's run would, but slowly
        await tx.rows("insert into blobs values (?, ?) on conflict do nothing", name, SHARED.data)
        await tx.rows("insert into thread_blobs select ?, number from threads where id = 't'", name)
        erasing = asyncio.create_task(team.aerase(ADA))
        while not (erasing.done() or await db.rows("select 1 from pg_locks where not granted")):
            await asyncio.sleep(0.01)
    await erasing
    assert await db.rows("select data from blobs where hash = ?", name) == [(SHARED.data,)]


def run_as_ada(store, log):
    with suppress(ThreadBusy):
        return desk(store, log, ["first"]).run(ADA, thread_id="t", user_id=ADA).status


def test_a_running_thread_is_stopped_first(any_store, spawn, log):
    child = spawn(run_as_ada, any_store, log)
    log.wait_for("first")
    team = desk(any_store, log)
    assert team.erase(ADA).threads == 1
    log.add("go")
    assert child.result() == "cancelled" and "first done" not in log.lines
    assert ADA not in str(everything(team))


async def test_nobody_is_notified_of_an_erased_run():
    told, began = [], asyncio.Event()

    async def reply(request):
        began.set()
        await asyncio.Event().wait()

    team = solo(None, reply, hooks=Hooks(notify=told.append))
    running = asyncio.create_task(team.arun(ADA, user_id=ADA))
    await began.wait()
    await team.aerase(ADA)
    assert (await running).status == "cancelled" and told == []


def test_a_tool_can_erase_the_user_whose_run_it_is_in(any_store):
    async def close_account(ctx: RunContext) -> str:
        await team.aerase(ctx.user_id)
        return "Closed."

    team = solo(any_store, [call("close_account")], tools=[close_account], memory=True)
    team.memories(user_id=ADA).add("Likes tea.")
    assert team.run("Forget me", user_id=ADA).status == "cancelled"
    until(lambda: ADA not in str(everything(team)) and not erasure._working)


def test_it_raises_if_a_reader_keeps_the_words_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.1)
    team = solo(tmp_path / "store.db")
    team.run(ADA, user_id=ADA)
    with closing(sqlite3.connect(tmp_path / "store.db")) as reader:
        reader.execute("begin")
        reader.execute("select * from journal").fetchall()
        with pytest.raises(StoreError, match="Erase again"):
            team.erase(ADA)
    team.erase(ADA)
    assert files_with(tmp_path, ADA) == []


@pytest.mark.parametrize("user", [None, ""])
def test_it_needs_a_user(user):
    team = solo(None)
    team.run("Hi")
    with pytest.raises(InvalidInput):
        team.erase(user)
    assert len(team.threads()) == 1


def test_each_table_is_erased_or_is_known_to_hold_nobodys_data():
    of_users = [rows.table for rows in tables.OF_USERS]
    listed = {*tables.OF_THREADS, *tables.DELETED_WITH_THREADS, *of_users, *tables.OF_NOBODY}
    assert listed == set(table_names()), "List each table in checkpoints/tables.py."


def test_each_table_is_copied(tmp_path, postgres_url):
    use_everything(tmp_path / "store.db", ADA)
    copied = copy_store(tmp_path / "store.db", postgres_url)
    assert {*copied, "copies"} == set(table_names())
    old, new = everything(shop(tmp_path / "store.db")), everything(shop(postgres_url))
    assert old | {"copies": []} == new | {"copies": []}
