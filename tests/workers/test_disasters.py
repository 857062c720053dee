"""Workers in processes of their own, to which bad things happen."""

import os
import signal
import time
from collections import Counter

import pytest
from support.workers import PATIENCE, run_directly, sql, until, working

from teamgraph import RunFailed

ACTS = ("charge", "ship", "refund")


def at_rest(shop):
    return sql(shop.team, "select count(*) from threads where tries is null")[0][0]


def drain(worker, number=signal.SIGTERM):
    os.kill(worker.pid, number)
    worker.join(PATIENCE)
    assert worker.exitcode == 0


def test_200_threads_outlast_a_kill_a_freeze_and_a_database_crash(postgres_shop, postgres):
    shop = postgres_shop
    orders = [f"{'refund' if n % 10 == 0 else 'order'}{n}" for n in range(200)]
    killed, frozen, steady = [shop.start_worker(concurrency=5) for _ in range(3)]
    threads = [shop.submit(order) for order in orders[:20]]
    until(lambda: at_rest(shop) >= 10)

    shop.hold("model", killed.pid)
    let_frozen_go = shop.hold("tool", frozen.pid)
    let_steady_go = shop.hold("model", steady.pid)  # so that it leaves the others some work
    threads += [shop.submit(order) for order in orders[20:40]]
    until(lambda: shop.noted("held", by=killed) and shop.noted("held", by=frozen))
    killed.kill()
    os.kill(frozen.pid, signal.SIGSTOP)

    threads += [shop.submit(order) for order in orders[40:]]
    let_steady_go()
    until(lambda: at_rest(shop) >= 60)
    postgres.restart("immediate")
    until(lambda: at_rest(shop) == 200, patience=2 * PATIENCE)
    drain(steady)

    def all_that_was_done():
        records = sql(shop.team, "select count(*) from journal where thread <= 200")
        return records, [(act, o) for act in ACTS for o in shop.noted(act) if o != "late"]

    before = all_that_was_done()
    let_frozen_go()
    os.kill(frozen.pid, signal.SIGCONT)
    assert shop.submit("late").wait(PATIENCE).status == "completed"
    drain(frozen)
    assert all_that_was_done() == before

    done = Counter(before[1])
    assert set(done.values()) == {1} and not shop.noted("refund")
    in_doubt = set()
    for thread in threads:
        result = thread.wait(PATIENCE)
        asks = [(ask.kind, ask.tool) for ask in result.requirements]
        if asks in ([("uncertain", "charge")], [("uncertain", "ship")]):
            in_doubt.add(thread.id)
        elif thread.id.startswith("refund"):
            assert asks == [("approval", "refund")] and done["charge", thread.id]
        else:
            assert result.content == f"Order {thread.id} is done."
            assert done["charge", thread.id] and done["ship", thread.id]
    assert in_doubt >= set(shop.noted("held", by=frozen))
    assert len(in_doubt) <= 15  # no more than were in flight
    finishes = "select 1 from journal where kind = 'finished' and body not like '{\"error\"%'"
    assert sql(shop.team, f"{finishes} group by thread, key having count(*) > 1") == []


def test_a_worker_that_froze_just_after_recording_a_start_does_not_start(shop, monkeypatch):
    db = shop.team.storage.db
    batch, clock = db.batch, time.time

    async def freezing(statements, **options):
        rows = await batch(statements, **options)
        if '"kind":"tool"' in str(statements):
            monkeypatch.undo()
            await db.rows("update threads set status = 'queued', fence = fence + 1, owner = null,"
                          " lease_until = 0")  # fmt: skip
            monkeypatch.setattr(time, "time", lambda: clock() + 20)
        return rows

    thread = shop.submit("order")
    monkeypatch.setattr(db, "batch", freezing)
    with working(shop.team):
        assert [ask.kind for ask in thread.wait(PATIENCE).requirements] == ["uncertain"]
    assert shop.noted("charge") == []


def test_a_follower_stays_with_a_thread_whose_worker_dies(postgres_shop):
    shop = postgres_shop
    release = shop.hold("model", "order")
    thread, worker = shop.submit("order"), shop.start_worker()
    until(lambda: shop.noted("held"))
    worker.kill()
    worker.join()
    release()
    events = iter(thread.events(follow=True))
    next(events)
    with working(shop.team):
        assert list(events)[-1].type == "run_completed"


def test_a_dead_workers_thread_is_finished_by_another_but_a_users_own_run_is_left(shop):
    releases = [shop.hold("model", order) for order in ("submitted", "own")]
    thread = shop.submit("submitted")
    doomed = [shop.start_worker(), shop.start(run_directly, "own")]
    until(lambda: len(shop.noted("held")) == 2)
    for process, release in zip(doomed, releases, strict=True):
        process.kill()
        process.join()
        release()
    with working(shop.team):
        assert thread.wait(PATIENCE).content == "Order submitted is done."
    assert shop.noted("charge") == ["submitted"]
    assert shop.team.thread("own").status == "interrupted"


def test_a_cancel_that_a_dead_worker_never_saw_still_holds(shop):
    shop.hold("model", "order")
    thread = shop.submit("order")
    worker = shop.start_worker()
    until(lambda: shop.noted("held"))
    assert shop.team.cancel("order", graceful=True)
    worker.kill()
    with working(shop.team):
        assert thread.wait(PATIENCE).status == "cancelled"
    assert not shop.noted("charge")


def test_a_run_that_kills_three_workers_fails_and_its_neighbours_do_not(shop):
    orders = ["before", "poison", "after"]
    threads = {order: shop.submit(order) for order in orders}
    for crashes in range(2):
        releases = [shop.hold("model", order) for order in orders]
        worker = shop.start_worker()
        until(lambda: len(shop.noted("held", by=worker)) == 3)  # noqa: B023
        releases[1]()
        worker.join(PATIENCE)
        assert shop.noted("crash") == ["poison"] * (crashes + 1)
    releases[0]()
    releases[2]()
    shop.start_worker().join(PATIENCE)
    shop.start_worker()

    with pytest.raises(RunFailed, match="crashed its worker 3 times"):
        threads["poison"].wait(PATIENCE)
    assert {threads[order].wait(PATIENCE).status for order in ("before", "after")} == {"completed"}
    assert shop.noted("crash") == ["poison"] * 3
    assert sorted(shop.noted("ship")) == ["after", "before"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_runs_finish_and_takes_no_more(postgres_shop, number):
    shop = postgres_shop
    release = shop.hold("tool", "first")
    first, second = shop.submit("first"), shop.submit("second")
    worker = shop.start_worker(concurrency=1)
    until(lambda: shop.noted("held"))
    os.kill(worker.pid, number)
    until(lambda: shop.noted("stop"))
    release()
    worker.join(PATIENCE)
    assert (worker.exitcode, first.status, second.status) == (0, "completed", "queued")


def test_a_third_signal_ends_a_worker_whose_call_never_returns(postgres_shop):
    postgres_shop.hold("tool", "order")
    postgres_shop.submit("order")
    worker = postgres_shop.start_worker()
    until(lambda: postgres_shop.noted("held"))
    for heard in (1, 2):
        worker.terminate()
        until(lambda: len(postgres_shop.noted("stop")) == heard)  # noqa: B023
    worker.terminate()
    worker.join(PATIENCE)
    assert worker.exitcode == -signal.SIGTERM


def test_a_job_that_a_worker_fetched_and_died_with_comes_back(postgres_shop):
    team = postgres_shop.team
    with working(team, concurrency=0):
        until(lambda: sql(team, "select to_regclass('procrastinate_jobs')")[0][0])
    thread = postgres_shop.submit("order")
    [(dead,)] = sql(team, "insert into procrastinate_workers (last_heartbeat)"
                    " values (now() - interval '16 s') returning id")  # fmt: skip
    assert sql(team, "select id from procrastinate_fetch_job_v2(null, ?)", dead) != [(None,)]
    with working(team):
        assert thread.wait(PATIENCE).status == "completed"
    assert sql(team, "select * from procrastinate_jobs") == []


def test_a_reservation_that_a_worker_died_with_lapses(shop):
    thread = shop.submit("order")
    sql(shop.team, "update threads set tries = 1, lease_until = 1")
    with working(shop.team):
        assert thread.wait(PATIENCE).status == "completed"
