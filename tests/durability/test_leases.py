"""One runner at a time, whatever becomes of the last one."""

import asyncio
import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from support.desk import ANSWER, desk, run_desk, sql
from support.processes import until

from teamgraph import Agent, Member, StaleDecision, StoreError, Team, ThreadBusy, tool
from teamgraph.checkpoints import journal, leases
from teamgraph.testing import ScriptedModel, call


def test_a_live_runner_keeps_its_thread_and_a_dead_one_loses_it_at_once(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["model 1"])
    log.wait_for("model 1")
    team = desk(any_store, log)
    assert team.thread("t").status == "running"
    for task in None, "Something else.":
        with pytest.raises(ThreadBusy):
            team.run(task, thread_id="t")

    runner.kill()
    thread = team.thread("t")
    assert thread.row.lease_until > thread.row.now
    assert (thread.status, thread.result) == ("interrupted", None)
    assert team.threads(status="interrupted") == [thread] and not team.threads(status="running")
    assert team.run(None, thread_id="t").content == ANSWER
    assert log.lines.count("first") == 1


def test_an_owner_on_another_machine_is_waited_out(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["model 1"])
    log.wait_for("model 1")
    runner.kill()
    team = desk(any_store, log)
    sql(team, "update threads set owner = 'elsewhere 1 abcd'")
    with pytest.raises(ThreadBusy):
        team.run(None, thread_id="t")
    sql(team, "update threads set lease_until = lease_until - ?", leases.LEASE_SECONDS)
    assert team.run(None, thread_id="t").content == ANSWER


def run_and_linger(store, log, held):
    """Stay for a moment, as a server would, so that a tool's thread could still write."""
    try:
        return run_desk(store, log, [held], options={"sync": True})
    finally:
        time.sleep(0.3)


@pytest.mark.parametrize("held", ["model 1", "first"])
def test_a_frozen_runner_that_wakes_writes_nothing_and_starts_nothing(spawn, any_store, log, held):
    runner = spawn(run_and_linger, any_store, log, held)
    log.wait_for(held)
    runner.signal(signal.SIGSTOP)
    team = desk(any_store, log)
    sql(team, "update threads set lease_until = lease_until - ?", leases.LEASE_SECONDS)
    result = team.run(None, thread_id="t")
    if result.requirements:
        result = team.resume("t", result.requirements[0].reject())
    assert result.status == "completed"
    done, stored = log.lines, everything_stored(team)

    runner.signal(signal.SIGCONT)
    log.add("go")
    assert isinstance(runner.outcome(), ThreadBusy)
    assert set(log.lines[len(done) :]) <= {"go", "first done"}
    assert everything_stored(team) == stored


@pytest.mark.parametrize("is_down", [False, True])
def test_no_member_starts_after_a_freeze_in_their_shared_commit(any_store, monkeypatch, is_down):
    started = []

    async def work(given):
        started.append(given.task)

    members = [Member(work, name=name) for name in "abc"]
    team = Team("t", members, mode="broadcast", model=ScriptedModel(), store=any_store)
    db, commit = team.storage.db, team.storage.db.batch

    async def out_of_reach(*_):
        raise StoreError("The store cannot be reached.")

    async def commit_and_be_replaced(statements, **options):
        rows = await commit(statements, **options)
        await commit([("update threads set fence = fence + 1 returning 1", ())])
        if is_down:
            monkeypatch.setattr(team.storage, "row", out_of_reach)
        return rows

    monkeypatch.setattr(db, "batch", commit_and_be_replaced)
    monkeypatch.setattr(journal, "LEASE_SECONDS", 0)  # any commit takes as long as a freeze
    with pytest.raises((ThreadBusy, StoreError)):
        team.run("Go.")
    assert started == []


def everything_stored(team):
    return [sql(team, f"select * from {table}") for table in ("threads", "journal", "checkpoints")]


def test_a_blocked_event_loop_keeps_its_lease(any_store, monkeypatch):
    monkeypatch.setattr(leases, "_RENEW_EVERY", 0)

    async def hog() -> str:
        from_then = team.thread("t").row.lease_until
        until(lambda: team.thread("t").row.lease_until > from_then)
        return team.thread("t").status

    model = ScriptedModel([call("hog"), "Done."])
    team = Team("t", [Agent("a", model=model, tools=[hog])], mode="pipeline", store=any_store)
    asyncio.run(team.arun("Go.", thread_id="t"))
    assert team.thread("t").steps()[1].output == "running"


def approve_on_go(store, log, decision):
    team = desk(store, log, approval=True)
    team.thread("t")
    log.add(f"ready {decision['by']}")
    log.wait_for("go")
    return team.resume("t", decision).content


def test_of_two_processes_that_approve_at_once_one_wins(spawn, any_store, log):
    team = desk(any_store, log, approval=True)
    (requirement,) = team.run("Go.", thread_id="t").requirements
    racers = {by: spawn(approve_on_go, any_store, log, requirement.approve(by=by)) for by in "ab"}
    for by in racers:
        log.wait_for(f"ready {by}")
    log.add("go")
    outcomes = {by: racer.outcome() for by, racer in racers.items()}

    (decision,) = team.thread("t").decisions
    assert outcomes.pop(decision["by"]) == ANSWER
    (refusal,) = outcomes.values()
    assert isinstance(refusal, StaleDecision)
    assert f"already decided by {decision['by']}" in str(refusal)
    assert log.lines.count("first") == 1


def side_by_side(store, log):
    guarded, slow = desk(store, log, approval=True), desk(store, log, ["model 0"])
    members = [guarded.members[0], slow.members[0].replace(name="slow")]
    return Team("pair", members, mode="broadcast", model=ScriptedModel(["Both."]), store=store)


def run_side_by_side(store, log, task):
    return side_by_side(store, log).run(task, thread_id="t")


def test_a_decision_that_comes_while_the_thread_runs_is_kept_and_waited_for(spawn, any_store, log):
    runner = spawn(run_side_by_side, any_store, log, "Go.")
    log.wait_for("model 0")
    thread = side_by_side(any_store, log).thread("t")
    (requirement,) = until(lambda: thread.requirements)
    decider = spawn(run_side_by_side, any_store, log, requirement.approve())
    until(lambda: thread.decisions)
    assert (thread.status, thread.requirements) == ("running", [])

    log.add("go")
    assert runner.result().content == decider.result().content == "Both."
    assert log.lines.count("first") == 2  # once for each member


def open_on_go(store, log, name):
    team = desk(store, log)
    log.add("ready")
    log.wait_for("go")
    for _ in range(2):
        team.run("Go.", thread_id=name)
    if name == "0":  # it reads half of a thread, and never comes back
        events = team.thread(name).events()
        next(events)
        log.add("reading")
        log.wait_for("never")
    return team.thread(name).result.content


def test_eight_processes_open_one_new_database_and_a_reader_stops_halfway(spawn, any_store, log):
    _, *others = [spawn(open_on_go, any_store, log, str(number)) for number in range(8)]
    until(lambda: log.lines.count("ready") == 8)
    log.add("go")
    assert [other.result() for other in others] == [ANSWER] * 7
    log.wait_for("reading")
    assert len(desk(any_store, log).threads(status="completed")) == 8


def test_a_query_left_open_by_a_person_holds_up_no_run(tmp_path, log):
    team = desk(tmp_path / "store.db", log)
    team.run("Go.")
    with closing(sqlite3.connect(team.store)) as reader:
        cursor = reader.execute("select * from journal")
        assert cursor.fetchone()
        assert team.run("Go.").content == ANSWER


def fork_and_leave(store, log):
    """As a server does that loads its team, and then leaves the work to forked children."""
    desk(store, log).run("Go.", thread_id="parent")
    if (child := os.fork()) == 0:
        try:
            run_desk(store, log, ["model 1"])
        finally:
            log.add("child ended")
            os._exit(0)
    until(lambda: log.lines.count("model 1") == 2)
    desk(store, log).storage.db.close()
    log.add("go")
    os.waitpid(child, 0)


def test_a_forked_process_keeps_its_work_when_its_parent_closes_the_store(spawn, tmp_path, log):
    spawn(fork_and_leave, store := tmp_path / "store.db", log).result()
    assert desk(store, log).thread("t").status == "completed"


@pytest.fixture
def statements(monkeypatch):
    """All the SQL that SQLite runs."""
    seen, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(seen.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    return seen


def was_synced(statements, name):
    """Whether a commit under `synchronous = full` has come with, or since, this tool's start."""
    synchronous, is_started = "normal", False
    for statement in statements:
        synchronous = statement.partition("pragma synchronous = ")[2] or synchronous
        is_started |= "'started'" in statement and f'"name":"{name}"' in statement
        if is_started and (statement, synchronous) == ("COMMIT", "full"):
            return True
    return False


def test_only_a_guarded_tool_waits_for_its_start_to_be_synced(tmp_path, statements):
    def checker(name, **guards):
        return tool(lambda: was_synced(statements, name), name=name, **guards)

    model = ScriptedModel([call("plain"), call("guarded"), "Done."])
    agent = Agent("a", model=model, tools=[checker("plain"), checker("guarded", approval=True)])
    team = Team("t", [agent], mode="pipeline", store=tmp_path / "store.db")
    team.resume("t", team.run("Go.", thread_id="t").requirements[0].approve())
    outputs = {step.name: step.output for step in team.thread("t").steps()}
    assert (outputs["plain"], outputs["guarded"]) == ("false", "true")


async def test_a_guarded_start_is_synced_when_another_commit_carries_it(tmp_path, statements):
    """While one commit waits for another process, those behind it are written together."""

    @tool(approval=True)
    async def guarded() -> bool:
        return was_synced(statements, "guarded")

    async def lock_for_a_moment(ctx, arguments):
        other.execute("begin immediate")
        asyncio.get_running_loop().call_later(0.05, other.commit)

    async def plain(word: str) -> None:
        await asyncio.sleep(0.02)

    last = tool(plain, name="last", user_input=["word"], approval=lock_for_a_moment)
    tools = [tool(plain, user_input=["word"]), guarded, last]
    calls = [call(name) for name in ("plain", "plain", "guarded", "last")]
    agent = Agent("a", model=ScriptedModel([calls, "Done."]), tools=tools)
    team = Team("t", [agent], mode="pipeline", store=tmp_path / "store.db")
    with closing(sqlite3.connect(team.store)) as other:
        asked = (await team.arun("Go.", thread_id="t")).requirements
        await team.aresume("t", [r.answer("Hi") if r.fields else r.approve() for r in asked])
    assert [step.output for step in team.thread("t").steps() if step.name == "guarded"] == ["true"]
