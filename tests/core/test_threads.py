"""Threads: going on, owners, repeated requests, lists and guests."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support.teams import approve_all, delegate, first, handoff, restarted, solo

from teamgraph import (
    Coordinate,
    DefinitionError,
    Limits,
    ModelError,
    RunFailed,
    StaleDecision,
    TeamGraphError,
    ThreadNotFound,
    ThreadPaused,
)
from teamgraph.checkpoints import store
from teamgraph.testing import call


@pytest.fixture
def team(stage):
    worker = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    return stage.around("route", worker)


@pytest.fixture
def greeter(stage):
    return stage.team("greeter", [stage.agent("g")], lambda _: "Hi.")


def test_a_threads_life_on_each_store(any_store, stage, team):
    stage.compares_usage = False
    team = team.replace(store=any_store)
    paused = team.run("Pay 税\x00", thread_id="t", user_id="ann", state={"n": 1}, run_id="r")
    team = restarted(team)
    assert team.run(None, thread_id="t") == paused == team.thread("t").result
    assert [thread.id for thread in team.threads(user_id="ann", status="paused")] == ["t"]
    with pytest.raises(ThreadPaused):
        team.run("Other", thread_id="t", user_id="ann")
    done = team.resume("t", *approve_all(paused))
    assert team.run("Pay 税\x00", thread_id="t", user_id="ann", run_id="r") == done
    with pytest.raises(ThreadNotFound):
        team.run("Go", thread_id="t", user_id="bob")
    team.run("Again", thread_id="t", user_id="ann")
    assert team.cancel("t") and not team.cancel("t")

    thread = team.thread("t")
    assert (thread.status, thread.state, stage.ran) == ("cancelled", {"n": 1}, ["pay"])
    assert [m.content for m in thread.messages] == ["Pay 税\x00", "pay is done", "Again"]
    stage.check_usage(thread.usage)
    thread.delete()
    assert team.threads() == []
    with pytest.raises(ThreadNotFound):
        team.run(None, thread_id="t")


def test_a_team_with_no_store_keeps_its_threads_in_memory(stage, team):
    stage.compares_usage = False
    team = team.replace(store=None)
    paused = team.run("Go")
    assert team.resume(paused.thread_id, *approve_all(paused)).content == "pay is done"
    assert restarted(team).threads() == []


def test_a_nested_team_uses_the_outer_store(stage, team, tmp_path):
    inner = team.replace(name="inner", store=tmp_path / "inner.db")
    assert stage.around("pipeline", inner, name="outer").run("Go").status == "paused"
    assert not (tmp_path / "inner.db").exists()


def test_going_on_with_a_paused_or_completed_run_returns_the_stored_result(stage, team, way):
    paused = way(team, "Go", thread_id="t")
    assert way(team, None, thread_id="t") == paused
    done = way(team, approve_all(paused), thread_id="t")
    assert way(team, None, thread_id="t") == done and len(stage.server.requests) == 3
    assert done.duration > paused.duration > 0


def test_steps_hold_what_was_really_sent(stage, team):
    result = team.resume("t", *approve_all(team.run("Go", thread_id="t")))
    steps = team.thread("t").steps()
    assert [(s.index, s.kind, s.path[-1]) for s in steps] == [
        (0, "model", "lead"), (1, "model", "a"), (2, "tool", "a"), (3, "model", "a"),
    ]  # fmt: skip
    sent = [
        {"messages": r.body["messages"], "tools": r.body["tools"]} for r in stage.server.requests
    ]
    assert [step.input for step in steps if step.kind == "model"] == sent
    assert steps[2].output == "pay is done" and {s.run_id for s in steps} == {result.run_id}


@pytest.mark.parametrize(
    ("owner", "caller"), [("ann", "bob"), ("ann", None), (None, "bob"), ("ann", "Ann")]
)
def test_a_new_task_from_another_user_finds_no_thread(stage, greeter, owner, caller):
    greeter.run("Go", thread_id="t", user_id=owner, run_id="r")
    for run_id in None, "r":
        with pytest.raises(ThreadNotFound):
            greeter.run("Go", thread_id="t", user_id=caller, run_id=run_id)
    assert stage.asked("greeter") == 1 and greeter.thread("t").user_id == owner


def test_another_user_cannot_answer_a_question_or_learn_of_a_pause(stage):
    team = stage.team("team", [stage.agent("a", handoff("user"))], mode="swarm")
    team.run("Go", thread_id="t", user_id="ann")
    with pytest.raises(ThreadNotFound):
        team.run("Yes", thread_id="t", user_id="bob")


def test_another_team_finds_no_thread(team, greeter):
    decisions = approve_all(team.run("Go", thread_id="t"))
    for task in "Go", None, decisions:
        with pytest.raises(ThreadNotFound):
            greeter.run(task, thread_id="t")
    for method in greeter.thread, greeter.cancel:
        with pytest.raises(ThreadNotFound):
            method("t")
    assert greeter.threads() == [] and team.thread("t").status == "paused"


@pytest.mark.parametrize("thread_id", ["t", None])
def test_a_repeated_run_id_pays_once(stage, team, thread_id):
    paused = team.run("Go", thread_id=thread_id, run_id="r")
    assert restarted(team).run("Go", thread_id=thread_id, run_id="r") == paused
    done = team.resume(paused.thread_id, *approve_all(paused))
    team.run("Next", thread_id=paused.thread_id)
    asked = len(stage.server.requests)
    assert restarted(team).run("Go", thread_id=thread_id, run_id="r") == done
    assert len(stage.server.requests) == asked and done.run_id == "r"


def test_a_repeated_run_id_continues_a_failed_run(stage):
    team = stage.around("route", stage.agent("a", ModelError("Down"), "Up."))
    with pytest.raises(RunFailed):
        team.run("Go", run_id="r")
    assert team.run("Go", run_id="r").content == "Up." and stage.asked("team") == 1


def test_a_repeated_run_id_does_not_answer_that_runs_own_question(stage):
    team = stage.team("team", [stage.agent("a", handoff("user"))], mode="swarm")
    assert team.run("Go", thread_id="t", run_id="r") == team.run("Go", thread_id="t", run_id="r")


def test_a_repeated_answer_to_a_question_pays_once(stage):
    a = stage.agent("a", handoff("user"), "Done.", "Done again.")
    team = stage.team("team", [a], mode="swarm")
    team.run("Go", thread_id="t", run_id="r1")
    assert [team.run("Yes", thread_id="t", run_id="r2").content for _ in "12"] == ["Done."] * 2


def test_requests_with_one_run_id_at_once_pay_once(stage, greeter):
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(restarted(greeter).run, "Go", run_id="r") for _ in range(4)]
    assert [done.result().content for done in tries] == ["Hi."] * 4 and stage.asked("greeter") == 1


def test_two_users_with_one_run_id_do_not_meet(greeter):
    assert len({greeter.run("Go", run_id="r", user_id=u).thread_id for u in ("ann", "bob")}) == 2


def test_threads_are_listed_newest_first_and_filtered(team):
    for name, user in ("1", "ann"), ("2", "bob"), ("3", "ann"):
        team.run("Go", thread_id=name, user_id=user)
    team.cancel("3")

    def listed(**filters):
        return "".join(thread.id for thread in team.threads(**filters))

    assert (listed(), listed(user_id="ann"), listed(status="paused"), listed(limit=1)) == (
        "321",
        "31",
        "21",
        "3",
    )
    assert (listed(since=timedelta(hours=1)), listed(since=timedelta(hours=-1))) == ("321", "")


@pytest.mark.parametrize("mode", ["coordinate", "route", "swarm", "open_table"])
def test_a_guest_joins_one_thread_under_the_teams_limits(stage, mode):
    team = stage.team(
        "team",
        [stage.agent("a", lambda _: "Hi.")],
        lambda _: "Hi.",
        mode=mode,
        limits=Limits(steps=3),
    )
    team.run("Go", thread_id="t")
    guest = stage.agent("guest", lambda _: call("look"), tools=[stage.tool("look")], role="Visits")
    team.thread("t").invite(guest)
    host = "a" if mode == "swarm" else "team"
    team.run("Go")
    assert "guest" not in str(stage.requests(host)[-1].body)
    stage.model(
        host, {"swarm": handoff("guest"), "open_table": "@guest"}.get(mode, delegate("guest"))
    )
    assert [r.kind for r in team.run("Go", thread_id="t").requirements] == ["limit"]
    assert stage.asked("guest") == 2


def test_a_guest_survives_a_restart(stage, greeter):
    greeter.run("Go", thread_id="t")
    greeter.thread("t").invite(stage.agent("guest", "Here.", instructions="Be a guest"))
    assert restarted(greeter).run("@guest hello", thread_id="t").content == "Here."
    assert "Be a guest" in stage.told("guest")


def test_a_guest_may_be_refused(stage, greeter):
    greeter.run("Go", thread_id="t")
    with pytest.raises(DefinitionError, match="clash"):
        greeter.thread("t").invite(stage.agent("G"))
    with pytest.raises(DefinitionError, match="guest"):
        greeter.replace(mode=Coordinate(guests=False)).thread("t").invite(stage.agent("b"))
    assert greeter.thread("t").guests == []


def test_a_guests_own_guards_hold_after_a_restart(stage, greeter):
    greeter.run("Go", thread_id="t")
    guest = stage.agent("guest", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    greeter.thread("t").invite(guest)
    decisions = approve_all(greeter.run("@guest pay", thread_id="t"))
    again = restarted(greeter)
    again.thread("t").invite(guest)
    assert again.resume("t", *decisions).content == "pay is done" and stage.ran == ["pay"]


def test_a_deleted_threads_id_starts_afresh(stage, team):
    old = approve_all(team.run("Old task", thread_id="t", user_id="ann", state={"n": 1}))
    stage.compares_usage = False
    team.thread("t").delete()
    assert team.run("New task", thread_id="t", user_id="bob").state == {}
    with pytest.raises(StaleDecision):
        team.resume("t", *old)
    assert "Old task" not in stage.told("team") + stage.told("a")


def test_a_store_in_memory_keeps_a_chat_whose_id_it_made_up(monkeypatch):
    monkeypatch.setattr(store, "UNNAMED_IN_MEMORY", 5)
    team = solo(lambda request: "Done.")
    chat, passing = (team.run("Hello").thread_id for _ in range(2))
    team.run("Again", thread_id=chat)
    for _ in range(20):
        team.run("Hello")
    kept = [thread.id for thread in team.threads()]
    assert chat in kept and passing not in kept


def test_waiting_for_a_thread_that_nothing_runs_is_an_error():
    team = solo(["Done."])
    with pytest.raises(TeamGraphError, match=r"run\(None\)"):
        team.thread(team.run("Go").thread_id).fork(0).wait()
