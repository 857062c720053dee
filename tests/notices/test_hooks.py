"""`Hooks(notify=)`: who is told what, and when."""

import asyncio
import os
import signal
import threading
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support.desk import ANSWER, desk, run_desk
from support.notices import refund, refunding, shop, types_of
from support.workers import solo, sql, until, working

from teamgraph import Agent, Blocked, DefinitionError, Hooks, ModelError, Rules, RunFailed, Team
from teamgraph.checkpoints.backends.sqlite import SqliteDriver
from teamgraph.runs import delivery, notices
from teamgraph.testing import ScriptedModel, assert_replays

SOON = Rules(approval_timeout=timedelta(milliseconds=200))


def test_sync_and_async_hooks_are_told_before_the_run_returns(any_store):
    told, also_told = [], []

    async def slowly(event):
        await asyncio.sleep(0.02)
        also_told.append(event)

    team = shop(any_store, told.append, slowly)
    [asked] = team.run("Refund", thread_id="t", user_id="ada").requirements
    assert [event.requirement for event in told] == [asked] and asked.user_id == "ada"
    result = team.resume("t", asked.approve())

    assert types_of(told) == ["requirement", "run_completed"] and also_told == told
    assert told[1].result == result
    stored = {event.id: event for event in team.thread("t").events() if hasattr(event, "id")}
    assert [stored[event.id] for event in told] == told
    assert told[0].to_dict()["id"] == told[0].id != told[1].id
    assert sql(team, "select * from notices") == []


def test_each_kind_of_end_is_told():
    told = []
    team = shop(None, told.append)
    team.run("Refund", thread_id="t")
    team.cancel("t")
    list(solo(None, hooks=Hooks(pre=block, notify=told.append)).stream("Hi"))
    with pytest.raises(RunFailed):
        solo(None, [ModelError("Down.")], hooks=Hooks(notify=told.append)).run("Hi")
    assert types_of(told) == ["requirement", "run_cancelled", "run_stopped", "run_failed"]


def block(ctx, task):
    raise Blocked("No.")


def test_a_requirement_is_told_while_another_member_works_and_the_hook_may_decide_it(any_store):
    told = asyncio.Event()

    async def approve(event):
        if event.type == "requirement":
            told.set()
            await team.aresume(event.thread_id, event.requirement.approve())

    async def work(request):
        await told.wait()
        while await team.arequirements():
            await asyncio.sleep(0.01)
        return "Worked."

    members = [
        Agent("clerk", tools=[refund], model=ScriptedModel(refunding)),
        Agent("other", model=ScriptedModel(work)),
    ]
    options = {"model": ScriptedModel(["Both."]), "hooks": Hooks(notify=approve)}
    team = Team("t", members, mode="broadcast", store=any_store, **options)
    assert team.run("Refund").content == "Both."


def test_a_member_hears_of_its_own_requirements_and_of_the_end():
    outer, first, second = [], [], []

    def inner(name, *notify):
        clerk = Agent("clerk", tools=[refund], model=ScriptedModel(refunding))
        return Team(name, [clerk], mode="pipeline", hooks=Hooks(notify=notify))

    members = [inner("a", first.append, outer.append), inner("b", second.append)]
    team = Team("t", members, mode="pipeline", hooks=Hooks(notify=outer.append))
    result = team.run("Refund", thread_id="t")
    while result.requirements:
        result = team.resume("t", result.requirements[0].approve())

    assert [event.path for event in outer] == [("t", "a", "clerk"), ("t", "b", "clerk"), ("t",)]
    assert (first, second) == ([outer[0], outer[2]], outer[1:])


def test_an_agent_on_its_own_is_told():
    told = []
    clerk = Agent(
        "clerk", tools=[refund], model=ScriptedModel(refunding), hooks=Hooks(notify=told.append)
    )
    [asked] = clerk.run("Refund").requirements
    clerk.resume(asked.thread_id, asked.approve())
    assert types_of(told) == ["requirement", "run_completed"]


def test_a_hook_that_no_other_process_could_find_is_refused():
    clerk = Agent("clerk", model=ScriptedModel(["Hi."]), hooks=Hooks(notify=print))
    with pytest.raises(DefinitionError, match="Give it to 't' instead"):
        Team("t", lambda ctx: [clerk], mode="pipeline").run("Hi")


@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError])
def test_a_failing_hook_is_tried_again_and_the_others_are_not(any_store, caplog, error):
    tries, told = [], []

    async def flaky(event):
        tries.append(event)
        if len(tries) < 3:
            raise error("The pager is down.")

    team = solo(any_store, hooks=Hooks(notify=[flaky, told.append]))
    assert team.run("Hi").status == "completed"
    assert tries == told * 3 and "The pager is down." in caplog.text
    assert sql(team, "select * from notices") == []


def test_it_is_tried_again_after_the_run_with_the_same_event():
    tries = []

    def flaky(event):
        tries.append(event.to_dict())
        assert len(tries) > 3

    team = solo(None, hooks=Hooks(notify=flaky))
    team.run("Hi")
    until(lambda: not sql(team, "select * from notices"))
    assert tries == [tries[0]] * 4


def test_the_delays_grow_up_to_five_minutes():
    delays = [delivery.delay_after(tries) for tries in (1, 2, 5, 8, 10**6)]
    assert delays == [0.05, 0.2, 12.8, 300, 300]


def test_a_hook_that_hangs_holds_neither_the_run_nor_the_other_hooks(monkeypatch, caplog):
    monkeypatch.setattr(notices, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(delivery, "HOOK_SECONDS", 0.5)
    tries, told, never = [], [], threading.Event()

    def hang(event):
        tries.append(event)
        if len(tries) == 1:
            never.wait()

    team = solo(None, hooks=Hooks(notify=[hang, told.append]))
    assert team.run("Hi").status == "completed"
    until(lambda: not sql(team, "select * from notices"))
    assert tries == told * 2 and "TimeoutError" in caplog.text
    never.set()


def die_in_the_hook(store, log):
    def hook(event):
        log.add(event.id)
        os.kill(os.getpid(), signal.SIGKILL)

    shop(store, hook).run("Refund", thread_id="t")


@pytest.mark.parametrize("by", ["worker", "run", "going on"])
def test_after_a_kill_it_is_delivered_by(any_store, spawn, log, by):
    assert spawn(die_in_the_hook, any_store, log).outcome() == signal.SIGKILL
    told = []
    team = shop(any_store, told.append)
    shop(any_store).run("A process with no hook leaves it alone.")
    if by == "worker":
        with working(team):
            until(lambda: told)
    elif by == "run":
        team.run("Another thread")
    else:
        team.run(None, thread_id="t")
    [event] = [event for event in told if event.thread_id == "t"]
    assert [event.id] == log.lines and event.requirement.arguments == {"order": "17"}


def test_a_worker_tells_of_a_call_that_a_crash_cut_off(any_store, spawn, log):
    child, told = spawn(run_desk, any_store, log, ["first"]), []
    log.wait_for("first")
    child.kill()
    team = desk(any_store, log).replace(hooks=Hooks(notify=told.append))
    [doubt] = team.requirements()
    with working(team):
        until(lambda: told)
    assert team.requirements() == [doubt] == [told[0].requirement]
    assert team.resume("t", doubt.answer("<first>")).content == ANSWER
    assert types_of(told) == ["requirement", "run_completed"]
    assert_replays(team, team.thread("t"))


def test_a_cancel_is_told_though_the_run_began_without_the_hook(tmp_path):
    told = []
    shop(tmp_path / "store.db").run("Refund", thread_id="t")
    shop(tmp_path / "store.db", told.append).cancel("t")
    assert types_of(told) == ["run_cancelled"]


def test_an_end_in_a_process_without_the_hook_is_told_later(any_store):
    told = []
    team = shop(any_store, told.append)
    team.run("Refund", thread_id="t")
    shop(any_store).cancel("t")
    with working(team):
        until(lambda: len(told) == 2)
    assert types_of(told) == ["requirement", "run_cancelled"]


def test_a_worker_that_is_stopped_finishes_the_delivery_in_hand(tmp_path):
    began = threading.Event()

    async def slowly(event):
        if event.type == "run_cancelled":
            began.set()
            await asyncio.sleep(0.3)

    team = shop(tmp_path / "store.db", slowly)
    team.run("Refund", thread_id="t")
    shop(tmp_path / "store.db").cancel("t")
    with working(team):
        until(began.is_set)
    assert sql(team, "select * from notices") == []


def test_a_worker_tells_of_submitted_runs_and_of_one_that_cannot_begin(any_store):
    def team_for(team, thread_id):
        assert thread_id == "good"
        return team

    told = []
    for name in ("good", "bad"):
        shop(any_store).submit("Refund", thread_id=name)
    with working(shop(any_store, told.append), team_for=team_for):
        until(lambda: len(told) == 2)
    assert {(e.thread_id, e.type) for e in told} == {("good", "requirement"), ("bad", "run_failed")}


@pytest.mark.parametrize("deps", [None, "live"])
def test_an_expiry_is_told_with_nobody_looking(any_store, deps):
    told = []
    team = shop(any_store, told.append, rules=SOON)
    [asked] = team.run("Refund", thread_id="t", deps=deps).requirements
    with working(team):
        until(lambda: len(told) == (2 if deps else 3))
    if deps:  # which no worker has
        assert team.thread("t").status == "paused"
        assert "expired" in team.run(None, thread_id="t", deps=deps).content
    assert sorted(types_of(told)) == ["requirement", "requirement_expired", "run_completed"]
    assert [event.requirement for event in told if event.type == "requirement_expired"] == [asked]
    assert_replays(team, team.thread("t"))


def test_replays_forks_imports_and_repeats_tell_nothing_again(tmp_path):
    told = []
    team = shop(None, told.append)
    [asked] = team.run("Refund", thread_id="t", run_id="r").requirements
    team.resume("t", asked.approve())
    thread = team.thread("t")
    assert_replays(team, thread)
    team.import_thread(thread.export(tmp_path / "t.json"), thread_id="copy")
    fork = thread.fork(-1)
    team.run("Refund", thread_id="t", run_id="r")
    assert len(told) == 2
    team.run(None, thread_id=fork.id)
    assert [(event.thread_id, event.type) for event in told[2:]] == [(fork.id, "run_completed")]


def test_under_compile(any_store):
    told, config = [], {"configurable": {"thread_id": "t"}}
    graph = shop(any_store, told.append).compile(InMemorySaver())
    graph.invoke({"messages": "Refund"}, config)
    assert types_of(told) == ["requirement"]
    graph.invoke(Command(resume=told[0].requirement.approve()), config)
    assert types_of(told) == ["requirement", "run_completed"]


def test_an_expiry_under_compile_is_told_and_the_graph_goes_on(tmp_path):
    told, config = [], {"configurable": {"thread_id": "t"}}
    team = shop(tmp_path / "store.db", told.append, rules=SOON)
    graph = team.compile(InMemorySaver())
    graph.invoke({"messages": "Refund"}, config)
    with working(team):
        until(lambda: len(told) == 2)
    assert "expired" in graph.invoke(None, config)["messages"][-1].content
    assert types_of(told) == ["requirement", "requirement_expired", "run_completed"]
    assert len(team.threads()) == 1


def test_a_run_without_hooks_or_labels_touches_none_of_their_tables(monkeypatch):
    statements, connect = [], SqliteDriver._connect

    def traced(self):
        connection = connect(self)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(SqliteDriver, "_connect", traced)
    solo(None).run("Hi")
    said = " ".join(statements)
    assert "journal" in said
    assert not [name for name in ("notices", "waiting", "run_labels", "words") if name in said]
