"""A store that cannot be used gives a clear error before any further tool runs."""

import os
import random
import resource
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support.desk import ANSWER, EVERYTHING, desk, sql
from support.processes import Log

from teamgraph import Agent, StoreError, Team, tool
from teamgraph.checkpoints import leases
from teamgraph.checkpoints.backends import sqlite
from teamgraph.testing import ScriptedModel, call

NOBODY = 65534


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def team_that(breaks_the_store, path, ran):
    """Its first tool breaks the store. Its second must not run until that is mended."""

    def first() -> str:
        ran.append("first")
        breaks_the_store()
        return "A long result. " * 9999

    model = ScriptedModel([call("first"), call("second"), "Done."])
    tools = [first, tool(lambda: ran.append("second"), name="second")]
    return Team("team", [Agent("a", model=model, tools=tools)], mode="swarm", store=path)


def fail_and_go_on(team, ran, mend):
    with pytest.raises(StoreError) as failure:
        team.run("Go.", thread_id="t")
    assert ran == ["first"]
    assert (failure.value.thread_id, failure.value.usage.requests) == ("t", 1)
    mend()
    sql(team, "update threads set lease_until = lease_until - ?", leases.LEASE_SECONDS)
    (asked,) = team.run(None, thread_id="t").requirements
    assert (asked.kind, asked.tool) == ("uncertain", "first")
    assert team.resume("t", asked.answer("It ran.")).content == "Done."
    assert ran == ["first", "second"]
    return str(failure.value)


def fill_the_disk(path):
    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    team = team_that(lambda: limit(0), path, ran := [])
    return fail_and_go_on(team, ran, lambda: limit(resource.RLIM_INFINITY))


def test_a_disk_that_takes_no_more(spawn, path):
    message = spawn(fill_the_disk, path).result()
    assert str(path) in message and "may be full" in message


def test_a_store_that_is_full(path):
    team = team_that(lambda: sql(team, "pragma max_page_count = 1"), path, ran := [])
    message = fail_and_go_on(team, ran, lambda: sql(team, "pragma max_page_count = 99999"))
    assert "disk is full. Make room" in message


def test_a_store_that_stays_locked(path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.05)
    with closing(sqlite3.connect(path, check_same_thread=False)) as other:
        team = team_that(lambda: other.execute("begin immediate"), path, ran := [])
        assert "locked. Another program is holding it" in fail_and_go_on(team, ran, other.rollback)


def test_a_store_that_is_locked_for_a_moment_is_waited_for(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as other:

        def lock():
            other.execute("begin immediate")
            threading.Timer(0.05, other.rollback).start()

        assert team_that(lock, path, ran := []).run("Go.").content == "Done."
    assert ran == ["first", "second"]


@contextmanager
def as_a_normal_user():
    """In a new folder. Root may write to anything, so a test run by root becomes nobody."""
    if os.geteuid() == 0:
        os.setuid(NOBODY)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run_read_only(what, warm_up):
    """The error, what had been done by then, and the answer once it is writable again."""
    desk(warm_up / "warm.db", Log(warm_up / "log"), approval=True).run("Load all that is needed.")
    with as_a_normal_user() as folder:
        log = Log(folder / "log")
        team = desk(folder / "data" / "store.db", log, approval=True)
        decision = team.run("Go.", thread_id="t").requirements[0].approve()
        team.storage.db.close()
        (folder / what).chmod(0o555)
        with pytest.raises(StoreError) as failure:
            team.resume("t", decision)
        done = log.lines
        for path in folder / "data", *(folder / "data").iterdir():
            path.chmod(0o755)
        return str(failure.value), done, team.resume("t", decision).content


@pytest.mark.parametrize("what", ["data/store.db", "data"])
def test_a_read_only_store(spawn, tmp_path, what):
    message, done, answer = spawn(run_read_only, what, tmp_path).result()
    assert "readonly" in message and "must all be writable" in message
    assert (done, answer) == (["model 0"], ANSWER)


def made_by(path, log, script, *, is_ours=False, crashed=False):
    """A database. If its program `crashed`, its last commits are still in the -wal file."""
    source = path.with_name("source.db")
    if is_ours:
        (team := desk(source, log)).threads()
        team.storage.db.close()
    with closing(sqlite3.connect(source)) as db:
        db.executescript("pragma journal_mode = wal;" * crashed + script)
        if crashed:
            shutil.copy(f"{source}-wal", f"{path}-wal")
            shutil.copy(source, path)
    if not crashed:
        shutil.copy(source, path)


@pytest.mark.parametrize("crashed", [False, True])
@pytest.mark.parametrize(
    ("script", "is_ours", "words"),
    [
        ("pragma user_version = 99", True, "has format 99.*Upgrade teamgraph"),
        ("create table threads (id); insert into threads values (1)", False, "another program's"),
        ("pragma application_id = 7", False, "another program's"),
    ],
    ids=["newer", "foreign", "foreign and empty"],
)
def test_a_newer_or_foreign_database_is_left_untouched(path, log, script, is_ours, words, crashed):
    made_by(path, log, script, is_ours=is_ours, crashed=crashed)
    files = [path, Path(f"{path}-wal")][: 1 + crashed]
    before = [file.read_bytes() for file in files]
    team = desk(path, log)
    for use in lambda: team.run("Go."), team.threads:
        with pytest.raises(StoreError, match=words):
            use()
    assert [file.read_bytes() for file in files] == before and log.lines == []


@pytest.mark.parametrize("data", [b"My notes.\n", b"name,age\n" * 999])
def test_another_kind_of_file_is_left_untouched(path, log, data):
    path.write_bytes(data)
    with pytest.raises(StoreError, match="another kind of file"):
        desk(path, log).run("Go.")
    assert path.read_bytes() == data and log.lines == []


def test_a_place_where_no_file_can_be(tmp_path, log):
    for store in tmp_path, tmp_path / "log" / "store.db":
        with pytest.raises(StoreError, match=str(store)):
            desk(store, log).run("Go.")
    assert log.lines == []


def test_a_corrupt_store_is_named_when_the_damage_is_reached(tmp_path, log):
    """Each page in turn is overwritten, or the file is cut there."""
    team = desk(tmp_path / "sound.db", log, approval=True)
    decision = team.run("Go.", thread_id="t").requirements[0].approve()
    team.storage.db.close()
    sound, refused = (tmp_path / "sound.db").read_bytes(), 0
    for at in range(0, len(sound), 4096):
        noise = random.Random(at).randbytes(4096)
        for name, data in ("noise", noise + sound[at + 4096 :]), ("cut", sound[at : at + 99]):
            (path := tmp_path / f"{name}{at}.db").write_bytes(sound[:at] + data)
            log = Log(tmp_path / f"{name}{at}")
            try:
                assert desk(path, log, approval=True).resume("t", decision).content == ANSWER
                assert log.lines == EVERYTHING[1:]
            except StoreError as error:
                assert "corrupt" in str(error) and log.lines == EVERYTHING[1:][: len(log.lines)]
                refused += 1
    assert refused > len(sound) // 4096


@pytest.mark.parametrize(
    "damage",
    [
        "update journal set body = '{\"te' where seq = 3",
        "update journal set kind = 'finisked' where kind = 'finished'",
        "delete from journal where seq = 3",
        "delete from journal where seq = (select max(seq) from journal)",
        "delete from blobs",
    ],
)
def test_damage_that_sqlite_cannot_see_is_named_too(path, log, damage):
    team = desk(path, log, approval=True)
    decision = team.run("Go.", thread_id="t").requirements[0].approve()
    sql(team, damage)
    team.storage.db.close()
    with pytest.raises(StoreError, match=r"corrupt|has lost"):
        desk(shutil.copy(path, path.with_name("copy.db")), log, approval=True).resume("t", decision)
    assert log.lines == ["model 0"]
