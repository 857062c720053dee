"""Cancels from another process, and Ctrl-C."""

import signal
import time

import pytest
from support.desk import ANSWER, EVERYTHING, desk, run_desk
from support.processes import until

from teamgraph import StaleDecision
from teamgraph.background import in_thread


def test_a_cancel_cuts_a_call_off_and_going_on_asks_about_it(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["first"])
    log.wait_for("first")
    team = desk(any_store, log)
    assert team.cancel("t")
    result = runner.result()
    assert (result.status, result.usage.requests) == ("cancelled", 1)
    assert log.lines == ["model 0", "first"]
    assert team.thread("t").steps()[-1].error == "It was cut off."
    assert not team.cancel("t")

    (requirement,) = team.run(None, thread_id="t").requirements
    assert (requirement.kind, requirement.tool) == ("uncertain", "first")
    assert team.resume("t", requirement.approve()).content == ANSWER
    assert log.lines == ["model 0", "first", *EVERYTHING[1:]]


@pytest.mark.parametrize("held", ["first", "model 1"])
def test_a_graceful_cancel_lets_the_started_call_finish(spawn, any_store, log, held):
    runner = spawn(run_desk, any_store, log, [held])
    log.wait_for(held)
    team = desk(any_store, log)
    assert team.cancel("t", graceful=True)
    log.add("go")
    assert runner.result().status == "cancelled"
    assert log.lines[log.lines.index("go") + 1 :] == (["first done"] if held == "first" else [])

    assert team.run(None, thread_id="t").content == ANSWER
    assert [line for line in log.lines if line != "go"] == EVERYTHING


def test_a_graceful_cancel_can_be_made_a_hard_one(spawn, tmp_path, log):
    runner = spawn(run_desk, store := tmp_path / "store.db", log, ["first"])
    log.wait_for("first")
    for graceful in True, False, True:
        desk(store, log).cancel("t", graceful=graceful)
    assert runner.result().status == "cancelled"


def test_a_cancel_marks_only_the_current_run(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["model 0"])
    log.wait_for("model 0")
    team = desk(any_store, log)
    team.cancel("t")
    assert team.run("Start again.", thread_id="t").content == ANSWER
    assert runner.result().status == "cancelled"


def test_a_cancel_that_its_runner_died_on_does_not_mark_the_next_run(spawn, any_store, log):
    runner = spawn(run_desk, any_store, log, ["first"])
    log.wait_for("first")
    team = desk(any_store, log)
    assert team.cancel("t", graceful=True)
    runner.kill()
    assert team.thread("t").status == "interrupted"
    assert team.run("Start again.", thread_id="t").requirements[0].kind == "uncertain"


def test_cancelling_a_paused_thread_voids_its_requirements(spawn, any_store, log):
    (old,) = spawn(run_desk, any_store, log, (), "Go.", {"approval": True}).result().requirements
    team = desk(any_store, log, approval=True)
    assert team.cancel("t")
    thread = team.thread("t")
    assert (thread.status, thread.requirements) == ("cancelled", [])
    with pytest.raises(StaleDecision):
        team.resume("t", old.approve())
    assert thread.status == "cancelled"

    (new,) = team.run(None, thread_id="t").requirements
    assert new.id != old.id and log.lines == ["model 0"]


@pytest.mark.parametrize("sync", [False, True])
def test_ctrl_c_cancels_the_run_and_keeps_what_was_done(spawn, any_store, log, sync):
    runner = spawn(run_desk, any_store, log, ["second"], "Go.", {"sync": sync})
    log.wait_for("second")
    runner.signal(signal.SIGINT)
    assert isinstance(runner.outcome(), KeyboardInterrupt)

    team = desk(any_store, log)
    assert team.thread("t").status == "cancelled"
    (requirement,) = team.run(None, thread_id="t").requirements
    assert team.resume("t", requirement.answer("<second>")).content == ANSWER
    assert log.lines == [line for line in EVERYTHING if line != "second done"]


def cancelled_in_a_sync_tool(team, log):
    running = in_thread(team.run, "Go.", thread_id="t")
    log.wait_for("first")
    team.cancel("t")
    assert running.result().status == "cancelled"
    return team.thread("t")


@pytest.mark.parametrize("is_asked_about", [False, True])
def test_the_late_result_of_a_cancelled_sync_tool_is_kept(spawn, any_store, log, is_asked_about):
    team = desk(any_store, log, ["first"], sync=True)
    thread = cancelled_in_a_sync_tool(team, log)
    if is_asked_about:
        (asked,) = spawn(run_desk, any_store, log, (), None).result().requirements
        assert asked.kind == "uncertain" and "still be running" in asked.message
    log.add("go")
    until(lambda: thread.steps()[1].output)
    assert not thread.requirements
    assert team.run(None, thread_id="t").content == ANSWER
    assert log.lines.count("first") == 1
    assert team.replay(thread).matches


def test_approving_a_call_that_still_runs_here_waits_for_it(spawn, any_store, log):
    team = desk(any_store, log, ["first"], sync=True)
    thread = cancelled_in_a_sync_tool(team, log)
    (asked,) = spawn(run_desk, any_store, log, (), None).result().requirements
    resumed = in_thread(team.resume, "t", asked.approve())
    until(lambda: [event.type for event in thread.events()].count("tool_started") == 2)
    log.add("go")
    assert resumed.result().content == ANSWER and log.lines.count("first") == 1


@pytest.mark.parametrize("task", [None, "Again."])
def test_a_late_result_does_not_rewrite_what_the_model_was_told(spawn, tmp_path, log, task):
    team = desk(store := tmp_path / "store.db", log, ["first"], sync=True)
    thread = cancelled_in_a_sync_tool(team, log)
    (asked,) = spawn(run_desk, store, log, (), task).result().requirements
    assert team.resume("t", asked.reject()).status == "completed"
    steps = [step.to_dict() for step in thread.steps()]
    log.add("go")
    log.wait_for("first done")
    time.sleep(0.2)  # for a write that must not come
    assert [step.to_dict() for step in team.thread("t").steps()] == steps
