import sqlite3

import pytest
from support.workers import PATIENCE, Shop, results_in, solo, sql, until, working

from teamgraph import Checkpointer, File, InvalidInput, Knowledge, StoreError
from teamgraph.testing import call
from teamgraph.workers import Routines, copy_store


@pytest.fixture
def source(tmp_path):
    return Shop(str(tmp_path / "source.db"), tmp_path)


def librarian(store, folder):
    def reply(request):
        return (results_in(request) or [call("search_knowledge", query="wombat")])[0]

    return solo(store, reply, name="librarian", knowledge=Knowledge([folder / "animals.txt"]))


def test_all_that_a_store_holds_goes_on_in_the_copy(source, any_store, tmp_path):
    old = source.team
    [requirement] = old.run("refund1", thread_id="paused").requirements
    source.submit("queued")
    graph = solo(source.store).compile(Checkpointer(source.store))
    graph.invoke({"messages": ["Hello"]}, {"configurable": {"thread_id": "graph"}})
    big = File(bytes(range(256)) * 20_000, name="big.png", media_type="image/png")
    solo(source.store).run("Naïve \0 100% 'quoted'?", files=[big], thread_id="odd")
    old.memories(user_id="ann").add("Likes tea")
    routine = Routines(old).add("@yearly", "Plan")
    (tmp_path / "animals.txt").write_text("The wombat digs.")
    librarian(source.store, tmp_path).run("Look it up")
    for version in range(501):  # more than one batch
        sql(old, "insert into web_teams values ('', 'made', ?, '{}')", version)

    reports = []
    copied = copy_store(source.store, any_store, progress=lambda *report: reports.append(report))
    assert [done for _, done, _ in reports] == sorted({done for _, done, _ in reports})
    assert reports[-1][1:] == (sum(copied.values()),) * 2
    assert all(copied[t] for t in ("checkpoints", "memories", "knowledge_passages", "web_teams"))
    new = old.replace(store=any_store)
    for table in copied:
        everything = f"select * from {table}"
        assert set(sql(new, everything)) == set(sql(old, everything)), table

    assert new.resume("paused", requirement.approve()).content == "Order refund1 is done."
    assert source.noted("charge") == source.noted("refund") == ["refund1"]
    with working(new):
        assert new.thread("queued").wait(PATIENCE).status == "completed"
    assert Routines(new).list() == [routine]
    assert "The wombat digs." in librarian(any_store, tmp_path).run("Look it up").content
    (tmp_path / "animals.txt").write_text("The wombat sleeps all day.")
    assert "sleeps" in librarian(any_store, tmp_path).run("Look it up").content

    assert copy_store(source.store, any_store) == {}
    assert (new.thread("paused").status, old.thread("paused").status) == ("completed", "paused")


def test_a_target_with_other_data_is_refused(source, any_store):
    source.team.run("order1")
    new = source.team.replace(store=any_store)
    new.memories().add("Likes tea")
    with pytest.raises(InvalidInput, match="other data, in: memories"):
        copy_store(source.store, any_store)
    assert new.threads() == []


def test_a_source_that_has_changed_since_its_copy_is_not_called_copied(source, any_store):
    source.team.run("order1")
    copy_store(source.store, any_store)
    source.team.run("order2")
    with pytest.raises(InvalidInput, match="other data"):
        copy_store(source.store, any_store)


def test_a_copy_that_is_cut_off_leaves_nothing_and_can_be_repeated(source, any_store):
    def fail_late(table, done, total):
        if done == total:
            raise OSError("Cut off")

    source.team.run("order1")
    with pytest.raises((OSError, StoreError), match="Cut off"):
        copy_store(source.store, any_store, progress=fail_late)
    assert source.team.replace(store=any_store).threads() == []
    assert copy_store(source.store, any_store)["threads"] == 1


def test_a_source_in_use_is_refused(source, tmp_path):
    release = source.hold("tool", "order1")
    source.submit("order1")
    with working(source.team):
        until(lambda: source.noted("held"))
        with pytest.raises(InvalidInput, match="'order1' is running"):
            copy_store(source.store, tmp_path / "new.db")
        release()


def test_wrong_places_are_refused_and_left_untouched(source, tmp_path):
    source.team.run("order1")
    (tmp_path / "text.db").write_text("Not a database. " * 100)
    with sqlite3.connect(tmp_path / "other.db") as other:
        other.execute("create table theirs (n)")
    new = tmp_path / "new.db"
    for old, target, message in [
        (tmp_path / "missing.db", new, "missing.db is not"),
        ("postgresql://ann:hunter2@127.0.0.1/db", new, "ann@127.0.0.1/db is not"),
        (tmp_path / "text.db", new, "not a database"),
        (tmp_path / "other.db", new, "another program's"),
        (source.store, tmp_path / "other.db", "another program's"),
        (source.store, source.store, "another file"),
        (source.store, None, "another file"),
    ]:
        with pytest.raises((InvalidInput, StoreError), match=message):
            copy_store(old, target)
    assert not new.exists() and not (tmp_path / "missing.db").exists()
