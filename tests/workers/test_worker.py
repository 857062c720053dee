import asyncio
import logging
import socket
import threading
import time
from datetime import timedelta

import pytest
from support.workers import PATIENCE, results_in, solo, sql, until, working

from teamgraph import (
    Agent,
    DefinitionError,
    Limits,
    Rules,
    RunContext,
    RunFailed,
    StoreError,
    Team,
    tool,
)
from teamgraph.testing import ScriptedModel, call
from teamgraph.workers import Worker
from teamgraph.workers.job_runs import JobRun


@tool(approval=True)
def refund() -> str:
    """Give the money back."""
    return "Refunded."


def refunder(store, **options):
    def reply(request):
        return (results_in(request) or [call("refund")])[0]

    return solo(store, reply, tools=[refund], **options)


def test_a_paused_thread_holds_no_worker_and_goes_on_after_a_decision(shop):
    paused = shop.submit("refund1")
    assert paused.status == "queued"
    with working(shop.team, concurrency=1):
        [requirement] = paused.wait(PATIENCE).requirements
        assert shop.submit("order2").wait(PATIENCE).content == "Order order2 is done."
        resumed = shop.team.submit(requirement.approve(), thread_id=paused.id)
        assert resumed.wait(PATIENCE).content == "Order refund1 is done."
    assert shop.noted("refund") == ["refund1"]


def test_workers_share_the_jobs_and_keep_to_their_concurrency(shop):
    orders = [f"order{n}" for n in range(8)]
    releases = [shop.hold("tool", order) for order in orders]
    threads = [shop.submit(order) for order in orders]
    with working(shop.team, concurrency=2), working(shop.team, concurrency=3):
        until(lambda: len(shop.noted("held")) == 5)
        time.sleep(0.3)
        assert len(shop.noted("held")) == 5
        for release in releases:
            release()
        assert {thread.wait(PATIENCE).status for thread in threads} == {"completed"}
    assert sorted(shop.noted("charge")) == sorted(shop.noted("ship")) == orders


def test_a_job_waits_for_a_worker_that_has_its_team(any_store):
    ours, theirs = solo(any_store, name="ours"), solo(any_store, name="théirs" * 10)
    waiting, teams = theirs.submit("Hello"), [ours]
    with working(lambda: list(teams), store=any_store):
        assert ours.submit("Hello").wait(PATIENCE).status == "completed"
        assert waiting.status == "queued"
        teams.append(theirs)
        assert waiting.wait(PATIENCE).status == "completed"


def test_a_thread_that_was_cancelled_or_deleted_in_the_queue_stays_so(shop):
    with working(shop.team):
        shop.submit("first").wait(PATIENCE)
    cancelled, deleted, last = map(shop.submit, ["cancelled", "deleted", "last"])
    shop.team.cancel(cancelled.id)
    deleted.delete()
    with working(shop.team, concurrency=1):
        last.wait(PATIENCE)
    assert cancelled.status == "cancelled" and shop.noted("charge") == ["first", "last"]


def test_runs_get_the_workers_store_and_deps(any_store):
    def whoami(ctx: RunContext) -> str:
        """Say who is there."""
        return f"{ctx.user_id} {ctx.deps} {ctx.state['n']}"

    team = solo(None, lambda r: (results_in(r) or [call("whoami")])[0], tools=[whoami])
    thread = team.replace(store=any_store).submit("Who?", user_id="ann", state={"n": 1})
    with working(team, store=any_store, deps="pool"):
        assert thread.wait(PATIENCE).content == "ann pool 1"


def test_a_thread_can_have_its_own_variant_of_the_team():
    team = solo(None)
    threads = [team.submit("Hello", thread_id=name) for name in ("one", "two")]
    with working(team, team_for=lambda team, id: team.replace(model=ScriptedModel([id]))):
        assert [thread.wait(PATIENCE).content for thread in threads] == ["one", "two"]


def test_approvals_expire_except_in_a_users_own_graph(any_store):
    from langgraph.checkpoint.memory import InMemorySaver

    team = refunder(any_store, rules=Rules(approval_timeout=timedelta(seconds=0.3)))
    patient = refunder(any_store, name="patient")
    graph = team.compile(InMemorySaver())
    graph.invoke({"messages": [("user", "Refund it")]}, {"configurable": {"thread_id": "g"}})
    [in_graph] = team.threads()
    waiting = patient.thread(patient.run("Refund it").thread_id)
    expiring = team.thread(team.run("Refund it").thread_id)
    with working([team, patient]):
        until(lambda: expiring.status == "completed")
    assert [decision["action"] for decision in expiring.decisions] == ["expire"]
    assert "Refunded" not in expiring.result.content
    assert (in_graph.status, waiting.status) == ("paused", "paused")


def test_a_failed_run_is_not_tried_again_and_blocks_nothing(any_store):
    team = solo(any_store, [RuntimeError("The model is down."), "Done."])
    failing, fine = team.submit("One"), team.submit("Two")
    with working(team, concurrency=1):
        assert fine.wait(PATIENCE).content == "Done."
    with pytest.raises(RunFailed, match="The model is down"):
        failing.wait(PATIENCE)


def test_a_run_that_cannot_begin_fails_with_the_cause(any_store):
    def members(ctx):
        if ctx.deps:
            raise KeyError("no such tenant")
        return [Agent("clerk")]

    team = Team("t", members, mode="pipeline", model=ScriptedModel(["Done."]), store=any_store)
    thread = team.submit("Hello")
    with working(team, deps="worker"), pytest.raises(RunFailed, match="no such tenant"):
        thread.wait(PATIENCE)
    assert team.run(None, thread_id=thread.id).content == "Done."


@pytest.fixture
def held_until_handed_over(shop, monkeypatch):
    """The tool call of "order" returns only once its worker has begun to let go of the run."""
    release, hand_over = shop.hold("tool", "order"), JobRun.hand_over

    def releasing(shift):
        hand_over(shift)
        release(missing_ok=True)

    monkeypatch.setattr(JobRun, "hand_over", releasing)


def test_a_run_that_outlasts_the_drain_is_left_for_another_worker(shop, held_until_handed_over):
    thread = shop.submit("order")
    with working(shop.team, drain=0.05):
        until(lambda: shop.noted("held"))
    assert (thread.status, shop.noted("ship")) == ("queued", [])
    with working(shop.team):
        assert thread.wait(PATIENCE).status == "completed"
    assert shop.noted("charge") == shop.noted("ship") == ["order"]
    assert "run_cancelled" not in [event.type for event in thread.events()]


async def test_cancelling_an_embedded_worker_hands_its_runs_over(shop, held_until_handed_over):
    thread = await shop.team.asubmit("order", thread_id="order")
    serving = asyncio.create_task(Worker(shop.team).serve())
    await asyncio.to_thread(until, lambda: shop.noted("held"))
    serving.cancel()
    with pytest.raises(asyncio.CancelledError):
        await serving
    assert thread.status == "queued"
    assert [step.kind for step in thread.steps() if step.output is not None] == ["model", "tool"]


def test_a_run_on_its_last_try_gives_way_once_it_has_proved_harmless(any_store, monkeypatch):
    monkeypatch.setattr("teamgraph.workers.worker._LAST_TRY_SECONDS", 0.1)
    other_has_run = threading.Event()

    def look() -> str:
        """Look again."""
        other_has_run.wait(0.02)
        return str(time.monotonic())  # a call that keeps giving the same result ends its turn

    def reply(request):
        if request.messages[1]["content"].endswith("Other"):
            other_has_run.set()
        return "Done." if other_has_run.is_set() else call("look")

    team = solo(any_store, reply, tools=[look], limits=Limits(steps=None, tokens=None))
    other, suspect = team.submit("Other"), team.submit("Suspect")
    sql(team, "update threads set tries = 2, fence = fence + 1 where id = ?", suspect.id)
    with working(team):
        assert other.wait(PATIENCE).content == suspect.wait(PATIENCE).content == "Done."


def test_a_newer_procrastinate_migrates_its_tables(postgres_url, monkeypatch, tmp_path):
    from procrastinate.schema import SchemaManager

    team = solo(postgres_url)
    with working(team):
        team.submit("Hello").wait(PATIENCE)
    (tmp_path / "00.00.00_01_old.sql").write_text("select 1 / 0")
    (tmp_path / "99.00.00_01_new.sql").write_text("create table newer (n integer)")
    monkeypatch.setattr(SchemaManager, "get_migrations_path", lambda: str(tmp_path))
    for _ in range(2):
        with working(team):
            team.submit("Hello").wait(PATIENCE)
    assert sql(team, "select count(*) from newer") == [(0,)]


def test_an_unreachable_database_fails_with_the_cause_and_no_password(caplog):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://ann:hunter2@127.0.0.1:{unused.getsockname()[1]}/db"
        with pytest.raises(StoreError, match="Connection refused") as raised:
            Worker(solo(url)).run()
    assert "hunter2" not in f"{raised.value} {caplog.text}"


def test_an_outage_is_waited_out_and_logs_no_password(postgres, postgres_url, caplog):
    caplog.set_level(logging.DEBUG)
    team = solo(postgres_url)
    with working(team):
        team.submit("Before").wait(PATIENCE)
        postgres.stop()
        try:
            until(lambda: "error connecting" in caplog.text)
        finally:
            postgres.start()
        assert team.submit("After").wait(PATIENCE).status == "completed"
    assert postgres.password not in caplog.text


@pytest.mark.parametrize(
    ("teams", "options", "message"),
    [
        ([], {}, "at least one team"),
        ("support.yaml", {}, "'support.yaml' is not one"),
        ([solo(None), solo(None)], {}, "named 'solo'"),
        ([solo(None), solo(None, name="other")], {}, "one store"),
        (list, {}, "one store"),
        (solo(None), {"concurrency": -1}, "concurrency"),
        (solo(None), {"drain": "soon"}, "drain"),
    ],
)
def test_a_wrong_definition_is_refused(teams, options, message):
    with pytest.raises(DefinitionError, match=message):
        Worker(teams, **options)
