"""`team.requirements`: what waits, over all threads."""

import asyncio
import random
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from fixtures.archive import archive
from support.desk import ANSWER, desk, run_desk
from support.workers import results_in, solo, sql, until

from teamgraph import (
    Agent,
    Assignment,
    InvalidInput,
    Rules,
    RunContext,
    StaleDecision,
    Team,
    TeamGraphError,
    tool,
)
from teamgraph.background import wait
from teamgraph.checkpoints.journal import Journal
from teamgraph.testing import ScriptedModel, assert_replays, call
from teamgraph.views.finding import find_waiting


@tool(approval=True)
def refund(order: str) -> str:
    return "Refunded."


@tool(external=True)
def inspect(order: str) -> str: ...


def calls_named_in_the_task(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return "Done."
    names = [word for word in last["content"].split() if word in ("refund", "inspect")]
    return [call(name, order=str(place)) for place, name in enumerate(names)] or "Hello."


def shop(store, **options):
    return solo(store, calls_named_in_the_task, tools=[refund, inspect], **options)


def test_they_are_listed_oldest_first_by_user_and_kind(any_store):
    team = shop(any_store)
    [first] = team.run("refund", thread_id="a", user_id="ada").requirements
    second, third = team.run("inspect refund", thread_id="b", user_id="bob").requirements
    team.run("Hello", user_id="ada")
    shop(any_store, name="other").run("refund", user_id="ada")

    assert team.requirements() == [first, second, third]
    assert (first.thread_id, first.user_id, first.arguments) == ("a", "ada", {"order": "0"})
    assert team.requirements(user_id="bob", kind="external") == [
        one for one in (second, third) if one.tool == "inspect"
    ]
    team.resume(first.thread_id, first.approve())
    team.cancel("b")
    assert team.requirements() == []


def test_no_journal_is_read(any_store, monkeypatch):
    team = shop(any_store)
    team.run("refund")
    monkeypatch.delattr(Journal, "read")
    assert len(team.requirements()) == 1


def test_an_expired_one_is_left_out():
    team = shop(None, rules=Rules(approval_timeout=timedelta(milliseconds=1)))
    team.run("refund")
    time.sleep(0.01)
    assert team.requirements() == []


def test_one_is_listed_while_another_member_works(any_store):
    async def watch(request):
        while not await team.arequirements():
            await asyncio.sleep(0.01)
        return "It waits."

    clerk = Agent("clerk", tools=[refund], model=ScriptedModel(calls_named_in_the_task))
    watcher = Agent("watcher", model=ScriptedModel(watch))
    team = Team("t", [clerk, watcher], mode="broadcast", model=ScriptedModel([]), store=any_store)
    assert team.run("refund").member_responses[0].content == "It waits."


@pytest.mark.parametrize("action", ["approve", "answer", "reject"])
def test_a_call_that_a_crash_cut_off_is_listed_and_decided(any_store, spawn, log, action):
    child = spawn(run_desk, any_store, log, ["first"])
    log.wait_for("first")
    team = desk(any_store, log)
    assert team.requirements() == []
    child.kill()

    [doubt] = team.requirements()
    assert (doubt.kind, doubt.tool, doubt.thread_id) == ("uncertain", "first", "t")
    assert team.thread("t").requirements == [doubt] and team.thread("t").status == "interrupted"
    assert team.requirements(kind="approval") == []
    decision = doubt.answer("<first>") if action == "answer" else getattr(doubt, action)()
    result = team.resume("t", decision)

    assert result.status == "completed" and (result.content == ANSWER) == (action != "reject")
    assert log.lines.count("first") == 1 + (action == "approve")
    assert team.requirements() == []
    assert_replays(team, team.thread("t"))


def resume_desk(store, log, decision):
    desk(store, log, ["first"]).resume("t", decision)


def test_one_decision_does_not_cover_a_second_crash(tmp_path, spawn, log):
    store = tmp_path / "store.db"
    child = spawn(run_desk, store, log, ["first"])
    log.wait_for("first")
    child.kill()
    team = desk(store, log)
    [doubt] = team.requirements()
    child = spawn(resume_desk, store, log, dict(doubt.approve()))
    until(lambda: log.lines.count("first") == 2)
    child.kill()

    with pytest.raises(StaleDecision):
        team.resume("t", doubt.approve())
    assert [one.kind for one in team.requirements()] == ["uncertain"]


def looking_team(store, log):
    @tool(idempotent=True)
    def look() -> str:
        log.add("looking")
        log.wait_for("never")

    return solo(store, lambda request: results_in(request) or call("look"), tools=[look])


def run_looking(store, log):
    looking_team(store, log).run("Look", thread_id="t")


def test_an_idempotent_call_that_was_cut_off_needs_nobody(tmp_path, spawn, log):
    child = spawn(run_looking, tmp_path / "store.db", log)
    log.wait_for("looking")
    child.kill()
    team = looking_team(tmp_path / "store.db", log)
    assert team.thread("t").status == "interrupted" and team.requirements() == []


def paying_team(store, log):
    def pay(assignment: Assignment, ctx: RunContext) -> str:
        ctx.add_usage(input_tokens=7)
        log.add("paying")
        log.wait_for("go")
        return "Paid."

    return Team("t", [pay], mode="pipeline", store=store)


def run_paying(store, log):
    paying_team(store, log).run("Pay", thread_id="t")


def test_a_function_member_that_was_cut_off(any_store, spawn, log):
    child = spawn(run_paying, any_store, log)
    log.wait_for("paying")
    child.kill()
    log.add("go")
    team = paying_team(any_store, log)
    [doubt] = team.requirements()
    assert (doubt.kind, doubt.member) == ("uncertain", "pay") and "pay was cut off" in doubt.message
    with pytest.raises(InvalidInput, match="no arguments"):
        team.resume("t", doubt.approve({"amount": 1}))
    result = team.resume("t", doubt.approve())
    assert result.content == "Paid." and result.usage.input_tokens >= 7
    assert sql(team, "select output, input_tokens from steps") == [
        ("Paid.", result.usage.input_tokens)
    ]


def test_those_of_a_format_1_store(tmp_path):
    stored = Path(__file__).parent.parent / "fixtures/format1/threads.sqlite"
    team = archive(shutil.copy(stored, tmp_path), print)
    listed = team.requirements(user_id="ada")
    assert {(one.thread_id, one.kind) for one in listed} == {
        ("paused", "approval"),
        ("interrupted", "uncertain"),
    }
    for one in listed:
        team.resume(one.thread_id, one.reject())
    assert team.requirements() == [] and sql(team, "select * from waiting") == []


def test_pages_over_teams_and_stores_miss_none_while_some_are_decided(any_store):
    teams = [shop(any_store, name="a"), shop(any_store, name="b"), shop(None, name="c")]
    asked = [one.id for team in teams * 3 for one in team.run("refund refund").requirements]
    scope = {teams[0].storage: ["a", "b"], teams[2].storage: None}
    seen, after = [], None
    while page := wait(find_waiting(scope, after=after, limit=4)):
        seen += [waiting.requirement.id for waiting in page]
        last, after = page[-1], page[-1].cursor
        teams["abc".index(last.row.team)].resume(last.row.id, last.requirement.reject())
    assert sorted(seen) == sorted(asked)


def test_the_list_always_agrees_with_the_threads(any_store, tmp_path):
    chance, team = random.Random(3), shop(any_store)

    def decide(thread):
        for one in thread.requirements[:1]:
            chance.choice([team.resume, lambda id, d: team.submit(d, thread_id=id)])(
                thread.id, one.reject()
            )

    actions = [
        decide,
        decide,
        lambda thread: team.run(" ".join(chance.choices(["refund", "inspect"], k=2))),
        lambda thread: team.run("refund", thread_id=thread.id),
        lambda thread: team.run(None, thread_id=thread.id),
        lambda thread: team.cancel(thread.id),
        lambda thread: thread.fork(-1),
        lambda thread: thread.delete(),
        lambda thread: team.import_thread(thread.export(tmp_path / "t"), thread_id=thread.id + "x"),
    ]
    most = 0
    for _ in range(60):
        threads = team.threads() or [team.thread(team.run("refund").thread_id)]
        with suppress(TeamGraphError):
            chance.choice(actions)(chance.choice(threads))
        expected = {(t.id, one.id) for t in team.threads() for one in t.requirements}
        assert {(one.thread_id, one.id) for one in team.requirements()} == expected
        most = max(most, len(expected))
    assert most > 3


def test_an_unknown_kind_is_refused():
    with pytest.raises(InvalidInput, match="Did you mean 'approval'"):
        shop(None).requirements(kind="approvals")
