"""Runs that start at a time, and outside waits that end at one."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
from support.notices import types_of
from support.workers import results_in, solo, until, working

from teamgraph import Hooks, InvalidInput, StaleDecision, tool
from teamgraph.testing import assert_replays, call

HOUR = timedelta(hours=1)


def test_a_run_starts_at_its_time_and_outlasts_a_worker(any_store):
    began = []
    team = solo(any_store, lambda request: began.append(datetime.now(UTC)) or "Done.")
    later = team.submit("Later", at=HOUR)
    with working(team):
        assert team.submit("Overdue", at=datetime.now(UTC) - HOUR).wait(60).content == "Done."
    at = datetime.now(timezone(timedelta(hours=-7))) + timedelta(seconds=1)
    soon = team.submit("Soon", at=at)
    with working(team):
        assert soon.wait(60).content == "Done."
    assert len(began) == 2 and began[1] >= at
    assert (later.status, soon.starts_at) == ("queued", None)


def test_it_can_be_moved_started_now_or_cancelled(any_store):
    team = solo(any_store)
    at = datetime.now(UTC).replace(microsecond=0) + HOUR
    thread = team.submit("Later", at=at)
    assert thread.starts_at == at
    assert team.submit(None, thread_id=thread.id, at=at + HOUR).starts_at == at + HOUR
    cancelled = team.submit("Never", at=timedelta(milliseconds=300))
    assert team.cancel(cancelled.id)
    time.sleep(0.3)
    with working(team):
        assert team.submit(None, thread_id=thread.id).wait(60).status == "completed"
    assert (cancelled.status, cancelled.steps()) == ("cancelled", [])


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_a_naive_time_is_this_machines(in_tokyo):
    thread = solo(None).submit("Later", at=datetime(2100, 1, 1, 9))
    assert thread.starts_at == datetime(2100, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("task", "at"),
    [("Hi", "noon"), ("Hi", 60), ("Hi", timedelta.max), ({"id": "1", "action": "approve"}, HOUR)],
)
def test_a_bad_time_is_refused(task, at):
    with pytest.raises(InvalidInput, match="`at`"):
        solo(None).submit(task, thread_id="t", at=at)


def courier(store, timeout, *notify):
    deliver = tool(lambda: "", name="deliver", external=True, timeout=timeout)

    def reply(request):
        return " ".join(results_in(request)) or call("deliver")

    return solo(store, reply, tools=[deliver], hooks=Hooks(notify=notify))


def test_an_outside_wait_is_given_up_at_its_deadline(any_store):
    told = []
    team = courier(any_store, timedelta(milliseconds=200), told.append)
    [asked] = team.run("Send it", thread_id="t").requirements
    with working(team):
        until(lambda: len(told) == 3)
    assert sorted(types_of(told)) == ["requirement", "requirement_expired", "run_completed"]
    assert "timed out after 0.2 s" in team.thread("t").result.content
    with pytest.raises(StaleDecision, match="expired"):
        team.resume("t", asked.answer("Delivered."))
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("timeout", [None, 3600, float("inf")])
def test_a_result_in_time_counts(timeout):
    team = courier(None, timeout)
    [asked] = team.run("Send it", thread_id="t").requirements
    assert (asked.expires_at is not None) == (timeout == 3600)
    assert team.resume("t", asked.answer("Delivered.")).content == "Delivered."
