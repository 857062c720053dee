"""A job that meets a rate limit is put back, and taken again later."""

import random
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from support.model_server import Raw
from support.workers import solo, sql, until, working

from teamgraph import Agent, Limits, Team
from teamgraph.errors import RateLimited, RunFailed
from teamgraph.runs import rate_limits
from teamgraph.testing import ScriptedModel, call

DAY = 24 * 3600


def put_back(team):
    """How many seconds each thread that has been put back has still to wait."""
    waiting = "status = 'queued' and tries = 0 and lease_until > 0"
    now = team.storage.db.now
    return [s for (s,) in sql(team, f"select lease_until - {now} from threads where {waiting}")]


def let_pass(team, seconds):
    earlier = "lease_until = lease_until - ?, expires_at = expires_at - ?"
    sql(team, f"update threads set {earlier} where lease_until > 0", seconds, seconds)


def test_a_rate_limit_with_no_stated_wait_fails_none_of_fifty_jobs(any_store, monkeypatch, caplog):
    monkeypatch.setattr(rate_limits, "SHORTEST_WAIT", 0.01)
    monkeypatch.setattr(rate_limits, "LONGEST_BACKOFF", 0.01)
    tries = Counter()

    def limited(request):
        task = request.messages[1]["content"]
        tries[task] += 1
        if tries[task] <= 4:  # more often than a run may crash
            return RateLimited("Rate limit reached.")
        return "Done."

    team = solo(any_store, limited, limits=Limits(steps=1))
    threads = [team.submit(f"Job {n}") for n in range(50)]
    with working(team):
        assert {thread.wait(120).content for thread in threads} == {"Done."}
    assert set(tries.values()) == {5}
    assert "lost its worker" not in caplog.text


def test_a_providers_429_puts_a_job_back(server):
    refusal = Raw({"error": {"message": "Rate limit reached."}}, 429)
    team = Team("t", [Agent("a")], mode="pipeline", model=server.model("m", [refusal, "Done."]))
    thread = team.submit("Go")
    with working(team):
        assert thread.wait(60).content == "Done."


def test_a_job_waits_for_the_providers_word_while_others_go_on(any_store):
    replies = [RateLimited("Slow down.", retry_after=900), "Second.", "First."]
    team = solo(any_store, replies)
    first = team.submit("One")
    with working(team):
        [seconds] = until(lambda: put_back(team))
        assert 600 < seconds <= 900
        assert team.submit("Two").wait(60).content == "Second."
        assert first.status == "queued"
        let_pass(team, 900)
        assert first.wait(60).content == "First."


def test_a_members_rate_limit_is_not_told_to_its_lead(any_store):
    lead = ScriptedModel([call("delegate", member="a", task="Go"), "All done."])
    member = Agent("a", model=ScriptedModel([RateLimited("Slow.", retry_after=900), "Did it."]))
    team = Team("t", [member], model=lead, store=any_store)
    thread = team.submit("Go")
    with working(team):
        until(lambda: put_back(team) or thread.status == "completed")
        let_pass(team, 900)
        assert thread.wait(60).content == "All done."
    assert "Did it." in lead.requests[-1].messages[-1]["content"]


def test_a_job_fails_after_a_day_and_can_be_submitted_again(any_store):
    refusal = RateLimited("Slow down.", retry_after=900)
    team = solo(any_store, [refusal, refusal, refusal, "Done."])
    thread = team.submit("One", thread_id="t")
    with working(team):
        until(lambda: put_back(team))
        let_pass(team, DAY)
        with pytest.raises(RunFailed, match="Slow down"):
            thread.wait(60)
        team.submit(None, thread_id="t")
        until(lambda: put_back(team))
        assert team.submit(None, thread_id="t").wait(60).content == "Done."


def test_a_job_that_is_put_back_can_be_cancelled_or_run_here(any_store):
    refusal = RateLimited("Slow down.", retry_after=900)
    team = solo(any_store, lambda request: refusal)
    with working(team):
        for id in "ab":
            team.submit("One", thread_id=id)
        until(lambda: len(put_back(team)) == 2)
    assert team.cancel("a") and team.thread("a").status == "cancelled"
    with pytest.raises(RunFailed, match="Slow down"):
        team.run(None, thread_id="b")


@pytest.mark.parametrize("seed", range(20))
def test_waits_grow_and_end_within_a_day(seed):
    chance, start = random.Random(seed), time.time()
    row, times = SimpleNamespace(tries=1, now=start, expires_at=None), []
    while True:
        asked = chance.choice([None, None, None, 0, chance.uniform(0, 100)])
        retry = rate_limits.retry_for(row, RateLimited("Slow.", retry_after=asked))
        if retry is None:
            break
        assert retry.at >= row.now + max(asked or 0, 2)
        row.now, row.expires_at = retry.at, retry.deadline
        times.append(retry.at - start)
    assert sum(at < 60 for at in times) <= 6 and len(times) < 300
    assert DAY - 400 < times[-1] <= DAY
