"""Sums of runs, failures, time and cost."""

import asyncio
import contextlib
import tarfile
import time
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from support.evaluating import desk, in_turn, recorded

from teamgraph import Agent, Assignment, RunContext, RunFailed, Team, Thread, tool
from teamgraph.checkpoints.store import Store
from teamgraph.testing import ScriptedModel, call
from teamgraph.views.stats import Selection, read_stats, threads_behind

VARIED = Path(__file__).parents[1] / "fixtures" / "format1" / "varied.tar.xz"


def find(order: int) -> str:
    if order < 0:
        raise LookupError("No such order.")
    return "Found."


def stats(team, by=None, **selection):
    return asyncio.run(read_stats(team.storage, Selection(team.name, **selection), by))


def behind(team, *figure, selection=(), **options):
    wanted = Selection(team.name, **dict(selection))
    found = asyncio.run(threads_behind(team.storage, wanted, *figure, limit=50, **options))
    return [thread.id for thread in found]


def sql(team, statement, *values):
    return asyncio.run(team.storage.db.rows(statement, *values))


def shop(store):
    """The task says which order `finder` looks for, or who fails."""

    def reply(request):
        task, member = request.messages[1]["content"].split()[-1], request.path[-1]
        if task == member:
            return RuntimeError("Down.")
        if request.messages[-1]["role"] == "tool":
            return "Done."
        if member == "lead":
            return call("delegate", member="finder", task=task)
        return call("find", order=int(task))

    model = ScriptedModel(reply, price=(1, 2))
    return Team("shop", [Agent("finder", tools=[find])], model=model, store=store)


@pytest.fixture
def team(any_store):
    team = shop(any_store)
    team.run("1", thread_id="good", user_id="u1", metadata={"plan": "pro", "seats": 3})
    team.run("-1", thread_id="lost", user_id="u2", metadata={"plan": "pro"})
    team.run("finder", thread_id="ill", metadata={"plan": "free"})
    with pytest.raises(RunFailed):
        team.run("lead", thread_id="down", user_id="u2")
    return team


def counts(groups):
    return {name: (figures.runs, figures.failures) for name, figures in groups.items()}


def test_the_figures_add_up_to_the_threads_own(team):
    summed, usage = stats(team), sum(thread.usage for thread in team.threads())
    assert counts(summed.statuses) == {"completed": (3, 0), "failed": (1, 1)}
    assert counts(summed.members) == {"shop/lead": (4, 1), "shop/finder": (3, 1)}
    assert counts(summed.tools) == {"find": (2, 1)}
    assert counts(summed.metadata["plan"]) == {'"pro"': (2, 0), '"free"': (1, 0)}
    assert (summed.total.tokens, summed.total.cost) == (
        usage.total_tokens,
        pytest.approx(usage.cost),
    )
    assert summed.members["shop/finder"].tokens == usage.by_member["shop/finder"].total_tokens
    seconds = team.thread("good").result.duration
    assert stats(team, user_id="u1").total.seconds == pytest.approx(seconds)


def test_each_figure_leads_to_its_threads(team):
    assert behind(team) == ["down", "ill", "lost", "good"]
    assert behind(team, failed=True) == behind(team, "run", "failed") == ["down"]
    assert behind(team, "member", "shop/finder", failed=True) == ["ill"]
    assert behind(team, "tool", "find") == ["lost", "good"]
    assert behind(team, "tool", "find", failed=True) == ["lost"]
    assert behind(team, selection={"metadata": {"plan": "pro", "seats": 3}}) == ["good"]
    assert behind(team, order="cost")[-2:] == ["ill", "down"]


def test_a_user_and_a_team_see_only_their_own(team):
    recorded(desk(in_turn("Hi."), store=team.storage), user_id="u2", metadata={"other": 1})
    summed = stats(team, user_id="u2")
    assert (summed.total.runs, summed.metadata_names) == (2, ["plan"])
    assert behind(team, selection={"user_id": "u2"}) == ["down", "lost"]
    assert stats(team, "seats", user_id="u2").metadata == {"seats": {}}


def test_what_happens_later_is_counted_once(any_store):
    pay = tool(lambda: "Paid.", name="pay", approval=True)
    team = desk(in_turn(call("pay")), pay, store=any_store)
    for done in range(3):
        paused = team.run("Pay.", thread_id="t")
        assert stats(team).statuses["paused"].runs == 1
        team.resume("t", paused.requirements[0].approve())
        assert counts(stats(team).statuses) == {"completed": (done + 1, 0)}
    assert stats(team).total.tokens == team.thread("t").usage.total_tokens
    assert stats(team).tools["pay"].calls == 3
    team.thread("t").delete()
    assert (stats(team).total.runs, sql(team, "select * from counts")) == (0, [])


def test_a_fork_counts_only_what_it_did_itself(any_store):
    team = desk(in_turn(call("find", order=1)), find, store=any_store)
    team.run("One.", thread_id="t")
    team.run("Two.", thread_id="t")
    before = stats(team).total
    fork = team.thread("t").fork(3)
    assert stats(team).total == before
    team.run(None, thread_id=fork.id)
    again = fork.fork(4, output="Edited.")
    team.run(None, thread_id=again.id)
    summed = stats(team)
    assert summed.total.tokens == sum(thread.usage.total_tokens for thread in team.threads())
    assert (summed.total.runs, summed.tools["find"].calls) == (4, 2)


def test_days_are_local_and_a_request_with_no_price_is_told(any_store, monkeypatch):
    team = desk(ScriptedModel(["Hi."] * 2), store=any_store)
    for hour in (18, 19):  # 23:45 and 00:45 in Kathmandu
        row = recorded(team, thread_id=str(hour)).row
        moved = datetime(2026, 3, 1, hour, tzinfo=UTC).timestamp() - row.created_at + 1
        sql(team, "update journal set at = at + ? where thread = ?", moved, row.number)
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "NPT-5:45")
            time.tzset()
            summed, second = stats(team), Selection().on(date(2026, 3, 2))
    finally:
        time.tzset()
    assert counts(summed.days) == {date(2026, 3, 1): (1, 0), date(2026, 3, 2): (1, 0)}
    assert behind(team, selection={"since": second.since, "until": second.until}) == ["19"]
    assert (summed.total.cost, summed.total.unpriced_requests) == (0, 2)


def test_threads_are_counted_as_runs_end_so_few_are_left(any_store):
    team = desk(in_turn("Hi."), store=any_store)
    for _ in range(53):
        team.run("Go.")
    assert sql(team, "select count(*) from counted_threads") == [(50,)]
    assert stats(team).total.runs == 53


def test_readers_that_count_at_once_agree(team):
    async def at_once():
        return await asyncio.gather(*(read_stats(team.storage, Selection()) for _ in range(4)))

    assert [summed.total.runs for summed in asyncio.run(at_once())] == [4] * 4


def test_a_damaged_record_hides_no_other_thread(team):
    sql(team, "update journal set body = '[' where thread = 1")
    assert stats(team).total.runs == 3


def test_what_a_function_member_reports_is_counted_and_an_absurd_figure_does_no_harm(any_store):
    def outside(assignment: Assignment, ctx: RunContext) -> str:
        ctx.add_usage(input_tokens=int(assignment.task), cost=0.5)
        return "Done."

    team = Team("t", [outside], mode="pipeline", store=any_store)
    team.run("7")
    team.run(str(2**63))
    [(member, figures)] = stats(team).members.items()
    assert (member, figures.runs, figures.tokens, figures.cost) == ("t/outside", 2, 7, 1)


def test_varied_threads_of_format_1_count_as_they_read(tmp_path):
    with tarfile.open(VARIED) as archive:
        archive.extractall(tmp_path, filter="data")
    [path] = tmp_path.glob("*.sqlite")
    store = Store.at(path)
    with contextlib.closing(store.db):
        found = asyncio.run(threads_behind(store, Selection(), limit=10_000))
        counted = {thread.id: thread.figures for thread in found}
        threads = [Thread(store, row) for row in asyncio.run(store.rows())]
        assert len(threads) > 20 and any(thread.parent for thread in threads)
        for thread in threads:
            tokens = counted[thread.id].tokens if thread.id in counted else 0
            assert tokens == thread.usage.total_tokens, thread.id
            if not thread.parent:
                runs = thread.read().thread.runs
                assert counted[thread.id].runs == len(runs)
                assert counted[thread.id].seconds == pytest.approx(
                    sum(run.duration for run in runs)
                )
