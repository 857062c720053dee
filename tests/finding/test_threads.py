"""Finding threads by their labels and words, and paging through them."""

import random
import shutil
from datetime import date
from pathlib import Path

import pytest
from fixtures.archive import archive
from starlette.testclient import TestClient
from support.workers import results_in, solo, sql, until, working

from teamgraph import Hooks, InvalidInput, ThreadNotFound, tool
from teamgraph.testing import call
from teamgraph.web import create_app
from teamgraph.workers import copy_store


def ids(threads):
    return [thread.id for thread in threads]


def test_labels_are_on_results_and_threads_and_find_them(any_store):
    team = solo(any_store)
    first = {"plan": "pro", "ticket": 1, "where": {"city": "Leeds", "zone": None}}
    assert team.run("Hi", thread_id="a", metadata=first).metadata == first
    assert team.run("Hi", thread_id="a", metadata={"ticket": 2}).metadata == {"ticket": 2}
    team.run("Hi", thread_id="b", metadata={"plan": "pro", "ticket": "1", "new": True})
    assert team.run("Hi", thread_id="c").metadata == {}

    assert team.thread("a").metadata == first | {"ticket": 2}
    for wanted, found in [
        ({"plan": "pro"}, "ba"),
        ({"plan": "pro", "ticket": 1}, "a"),
        ({"ticket": 2.0}, "a"),
        ({"ticket": "1"}, "b"),
        ({"new": 1}, ""),
        ({"where": {"zone": None, "city": "Leeds"}}, "a"),
        ({"plan": "%"}, ""),
        ({}, "cba"),
    ]:
        assert ids(team.threads(metadata=wanted)) == list(found)


def test_labels_last_through_a_pause_and_can_be_added_to():
    ask = tool(lambda: "Paid.", name="pay", approval=True)
    team = solo(None, lambda request: "Done." if results_in(request) else call("pay"), tools=[ask])
    [asked] = team.run("Pay", thread_id="t", metadata={"a": 1, "b": 1}).requirements
    assert team.resume("t", asked.approve(), metadata={"b": 2}).metadata == {"a": 1, "b": 2}
    assert (ids(team.threads(metadata={"b": 2})), team.threads(metadata={"b": 1})) == (["t"], [])


def test_labels_and_words_go_with_exports_forks_and_copies(tmp_path, postgres_url):
    team, labels = solo(tmp_path / "old.db"), {"note": "é\0" * 3000}
    team.run("Marmalade", thread_id="t", metadata=labels)
    team.threads(search="marmalade")
    team.import_thread(team.thread("t").export(tmp_path / "t.json"), thread_id="imported")
    team.thread("t").fork(0, thread_id="fork")
    copy_store(tmp_path / "old.db", postgres_url)
    found = solo(postgres_url).threads(metadata=labels, search="marmalade")
    assert ids(found) == ["fork", "imported", "t"]


@pytest.mark.parametrize(
    ("metadata", "complaint"),
    [
        ("pro", "JSON object"),
        ({1: "a"}, "printable text"),
        ({"day": date(2027, 1, 2)}, "plain JSON"),
        ({"n": float("nan")}, "plain JSON"),
        ({"text": "x" * 70_000}, "64,000 bytes"),
        (dict.fromkeys(map(str, range(101))), "100 labels"),
    ],
)
def test_bad_labels_are_refused_before_anything_is_stored(metadata, complaint):
    team = solo(None)
    with pytest.raises(InvalidInput, match=complaint):
        team.run("Hi", metadata=metadata)
    assert team.threads() == []


def test_search_finds_the_words_of_tasks_and_answers(any_store):
    team = solo(any_store, ["Try the Café Müller.", "50% off 🎉", "好的", "Gone."])
    team.run("Where are my refunds?", thread_id="a", user_id="ada")
    team.run("Order A-17, O'Brien", thread_id="b")
    team.run("我想退款", thread_id="c")
    for search, found in [
        ("REFUND", "a"),
        ("muller cafe where", "a"),
        ("cafe order", ""),
        ("fund", ""),
        ("o'brien a-17", "b"),
        ("50%", "b"),
        ("%", "b"),
        ("🎉", "b"),
        ("_", ""),
        ("退款", "c"),
        ('"order" OR (NEAR* \\ \0 \ud800', ""),
        ("  ", "cba"),
    ]:
        assert ids(team.threads(search=search)) == list(found), search
    assert team.threads(search="refund", user_id="bob") == []
    team.run("The parcel too", thread_id="a", user_id="ada")
    assert ids(team.threads(search="parcel refund gone")) == ["a"]


def test_search_does_not_find_what_the_user_was_not_shown():
    look = tool(lambda: "wholesale", name="look")
    hooks = Hooks(post=[lambda ctx, text: "Hidden."])
    team = solo(None, [call("look"), "margin"], tools=[look], hooks=hooks)
    team.run("Price?")
    assert [len(team.threads(search=word)) for word in ("wholesale", "margin", "hidden")] == [
        0,
        0,
        1,
    ]


def test_search_in_a_format_1_store(tmp_path):
    stored = Path(__file__).parent.parent / "fixtures/format1/threads.sqlite"
    team = archive(shutil.copy(stored, tmp_path), print)
    assert ids(team.threads(search="yours shop")) == ["completed"]


def test_a_corrupt_thread_does_not_hide_the_others(caplog):
    team = solo(None)
    team.run("Marmalade", thread_id="a")
    sql(team, "update journal set body = '{' where kind = 'ended'")
    team.run("Marmalade", thread_id="b")
    assert ids(team.threads(search="marmalade")) == ["b", "a"] and "cannot be read" in caplog.text


def test_a_search_reads_no_more_threads_than_its_page_needs():
    team = solo(None)
    for number in range(40):
        team.run("rare" if number < 2 else "common", thread_id=str(number))
    assert ids(team.threads(search="common", limit=2)) == ["39", "38"]
    assert sql(team, "select count(*) from thread_words") == [(2,)]
    assert ids(team.threads(search="rare", limit=1)) == ["1"]


def test_a_worker_keeps_the_index_of_a_store_that_has_been_searched(any_store, monkeypatch):
    monkeypatch.setattr("teamgraph.workers.worker._INDEX_EVERY", 0.02)
    team = solo(any_store)
    with working(team):
        team.submit("Jam").wait(60)
        assert sql(team, "select * from thread_words") == []
        team.threads(search="jam")
        team.run("Marmalade")
        until(lambda: "marmalad" in str(sql(team, "select terms from thread_words")))


def test_a_server_indexes_before_anyone_searches(tmp_path, monkeypatch):
    monkeypatch.setattr("teamgraph.workers.worker._INDEX_EVERY", 0.02)
    team = solo(tmp_path / "store.db")
    team.run("Marmalade")
    with TestClient(create_app(team, token="secret")):
        until(lambda: sql(team, "select terms from thread_words"))


def test_writing_in_the_oldest_thread_puts_it_first_by_change(any_store):
    team = solo(any_store)
    for name in "abca":
        team.run("Hi", thread_id=name)
    assert (ids(team.threads()), ids(team.threads(order="changed"))) == (list("cba"), list("acb"))


@pytest.mark.parametrize("order", ["created", "changed"])
def test_pages_repeat_none_and_miss_none_that_stayed_put(any_store, order):
    chance, team = random.Random(1), solo(any_store)
    unchanged = {team.run("Hi").thread_id for _ in range(20)}
    seen, page = [], team.threads(order=order, limit=3)
    while page:
        seen += ids(page)
        changed = chance.choice([page[-1], *team.threads(limit=5)])
        team.run("Again", thread_id=changed.id)
        if order == "changed":
            unchanged.discard(changed.id)
        assert page[-1].status == "completed"
        page[-1].delete()
        team.run("New")
        page = team.threads(order=order, limit=3, after=chance.choice([page[-1], page[-1].cursor]))
    assert len(seen) == len(set(seen)) and unchanged <= set(seen)


def test_after_takes_an_id_of_the_same_team_and_user():
    team = solo(None)
    for name in "abc":
        team.run("Hi", thread_id=name, user_id="ada")
    assert ids(team.threads(after="c", limit=1)) == ["b"]
    for options in ({"after": "z"}, {"after": "c", "user_id": "bob"}):
        with pytest.raises(ThreadNotFound):
            team.threads(**options)


@pytest.mark.parametrize(
    "options",
    [{"limit": -1}, {"limit": "5"}, {"order": "oldest"}, {"search": 5}, {"since": "monday"}],
)
def test_bad_filters_are_refused(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        solo(None).threads(**options)
