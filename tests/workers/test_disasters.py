"""Workers in processes of their own, to which bad things happen."""

import os
import signal
from collections import Counter

import pytest
from support.workers import PATIENCE, run_directly, sql, until, working

from teamgraph import RunFailed


def at_rest(shop):
    return sql(shop.team, "select count(*) from threads where tries is null")[0][0]


def drain(worker, number=signal.SIGTERM):
    os.kill(worker.pid, number)
    worker.join(PATIENCE)
    assert worker.exitcode == 0


def test_200_threads_outlast_a_kill_a_freeze_and_a_database_crash(postgres_shop, postgres):
    shop = postgres_shop
    orders = [f"{'refund' if n % 10 == 0 else 'order'}{n}" for n in range(200)]
    workers = killed, frozen, steady = [shop.start_worker(concurrency=5) for _ in range(3)]
    threads = [shop.submit(order) for order in orders[:60]]
    until(lambda: sql(shop.team, "select to_regclass('procrastinate_workers')")[0][0])
    until(lambda: len(sql(shop.team, "select id from procrastinate_workers")) == len(workers))

    shop.hold("model", killed.pid)
    let_tools_return = shop.hold("tool", frozen.pid)
    threads += [shop.submit(order) for order in orders[60:120]]
    until(lambda: shop.noted("held", by=killed) and shop.noted("held", by=frozen))
    killed.kill()
    os.kill(frozen.pid, signal.SIGSTOP)

    let_models_return = shop.hold("model", steady.pid)
    threads += [shop.submit(order) for order in orders[120:]]
    let_models_return()
    ended = at_rest(shop)
    until(lambda: at_rest(shop) > ended + 5)
    postgres.restart("immediate")
    until(lambda: at_rest(shop) == 200, patience=2 * PATIENCE)

    def everything():
        return sql(shop.team, "select count(*) from journal"), (shop.folder / "notes").read_text()

    before = everything()
    drain(steady)
    let_tools_return()
    os.kill(frozen.pid, signal.SIGCONT)
    until(lambda: sql(shop.team, "select 1 from procrastinate_workers where "
                      "last_heartbeat > now() - interval '3 s'"))  # fmt: skip
    assert everything() == before
    assert shop.submit("late").wait(PATIENCE).status == "completed"
    drain(frozen)

    done = Counter((act, o) for act in ("charge", "ship", "refund") for o in shop.noted(act))
    assert set(done.values()) == {1} and not shop.noted("refund")
    assert set(shop.noted("charge", by=frozen) + shop.noted("ship", by=frozen)) >= {"late"}
    asks = {}
    for thread in threads:
        result = thread.wait(0.1 + PATIENCE)
        if result.status == "completed":
            assert result.content == f"Order {thread.id} is done."
            assert done["charge", thread.id] == done["ship", thread.id] == 1
        else:
            [requirement] = result.requirements
            asks[thread.id] = requirement.kind
            assert requirement.kind == ("approval" if requirement.tool == "refund" else "uncertain")
    in_doubt = {order for order, kind in asks.items() if kind == "uncertain"}
    assert in_doubt >= set(shop.noted("held", by=frozen))
    assert len(in_doubt) <= 15  # no more than were in flight
    assert not in_doubt & set(shop.noted("held", by=killed)) - set(shop.noted("charge", by=frozen))
    assert sql(shop.team, "select count(*) from journal where kind = 'finished'"
               " group by thread, key having sum((body not like '{\"error\"%')::int) > 1") == []  # fmt: skip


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
    releases[0](), releases[2]()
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
    worker.join(0.2)
    release()
    worker.join(PATIENCE)
    assert (worker.exitcode, first.status, second.status) == (0, "completed", "queued")


def test_a_third_signal_ends_a_worker_whose_call_never_returns(postgres_shop):
    postgres_shop.hold("tool", "order")
    postgres_shop.submit("order")
    worker = postgres_shop.start_worker()
    until(lambda: postgres_shop.noted("held"))
    until(lambda: worker.terminate() or worker.join(0.2) or worker.exitcode)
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
