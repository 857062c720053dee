"""What an evaluation takes from a recorded thread, and that nothing else happens."""

import asyncio
import collections
import itertools
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from fixtures.archive import archive
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr
from support.evaluating import desk, in_turn, recorded, results_since_the_task, same
from support.web import TOKEN, Served

from teamgraph import (
    Agent,
    Assignment,
    Case,
    File,
    Hooks,
    Knowledge,
    Limits,
    Map,
    RemoteAgent,
    Rules,
    RunContext,
    RunFailed,
    Stop,
    Team,
    Toolbox,
    evaluate,
    tool,
)
from teamgraph.testing import AutoModel, ScriptedModel, call
from teamgraph.tools import MCPTools
from teamgraph.web import create_app

TESTS = Path(__file__).parents[1]
MODES = ["coordinate", "route", "broadcast", "tasks", "pipeline", "swarm", "open_table"]


class Shop:
    def __init__(self):
        self.ran = ran = []

        def find(order: int, full: bool = False) -> str:
            ran.append(f"find {order}")
            return f"found {order}"

        @tool(approval=True)
        def refund(order: int, amount: float = 5) -> str:
            ran.append(f"refund {order}")
            return f"refunded {amount:g}"

        self.tools = find, refund

    def team(self, *replies, **options):
        return desk(in_turn(*replies), *self.tools, **options)

    def today(self, thread, *replies, **options):
        """The one case's result, from a team that makes these replies."""
        self.ran.clear()
        return evaluate(self.team(*replies), [thread], [same], **options).cases[0]


@pytest.fixture
def shop():
    return Shop()


def approve(requirement):
    return requirement.approve()


def test_calls_are_found_in_another_order_and_spelling(shop):
    thread = recorded(shop.team(call("find", order=1), call("find", order=2)))
    case = shop.today(thread, [call("find", order="2", full=False), call("find", order=1)])
    assert (case.answer, case.error, shop.ran) == ("found 2 found 1", None, [])
    assert (case.name, case.expected, case.scores) == (thread.id, "found 1 found 2", {"same": 0})


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.randoms())
def test_recorded_calls_in_any_order_get_their_own_results(orders, random):
    counts = collections.Counter()

    async def find(order: int) -> str:
        counts[order] += 1
        return f"{order}#{counts[order]}"

    thread = recorded(desk(in_turn([call("find", order=order) for order in orders]), find))
    random.shuffle(orders)
    today = desk(in_turn([call("find", order=order) for order in orders]), find)
    results = evaluate(today, thread, same).cases[0].answer.split()
    assert [int(result[0]) for result in results] == orders
    assert sorted(results) == sorted(thread.result.content.split())
    assert counts.total() == len(orders)


def test_a_call_is_found_though_another_member_makes_it(shop):
    thread = recorded(shop.team(call("refund", order=1)), "Go.", approve)
    payer = Agent("payer", tools=shop.tools, model=in_turn(call("refund", order=1, amount=5.0)))
    team = Team("renamed", [Team("inner", [payer], mode="pipeline")], mode="pipeline")
    assert evaluate(team, [thread], [same]).scores == {"same": 1}
    assert shop.ran == ["refund 1"]


def test_like_calls_take_their_results_in_order_and_the_last_stands():
    numbers = itertools.count(1)
    poll = tool(lambda: next(numbers), name="poll")
    thread = recorded(desk(in_turn(call("poll"), call("poll")), poll))
    today = desk(in_turn(call("poll"), [call("poll"), call("poll")]), poll)
    assert evaluate(today, [thread], [same]).cases[0].answer == "1 2 2"
    assert next(numbers) == 3


def test_a_call_with_no_record_does_not_run_and_the_case_says_so(shop):
    thread = recorded(shop.team(call("find", order=1)))
    shop.ran.clear()
    report = evaluate(shop.team(call("find", order=9)), [thread], [lambda case, result: True])
    assert "clerk needs find(order=9), which has no recorded result" in report.cases[0].error
    assert (shop.ran, report.scores) == ([], {"<lambda>": 0})
    assert "find(order=9)" in str(report)


@pytest.mark.parametrize("live", ["find", ["clerk"]])
def test_only_the_calls_with_no_record_run_when_they_are_live(shop, live):
    thread = recorded(shop.team(call("find", order=1)))
    case = shop.today(thread, call("find", order=1), call("find", order=9), live=live)
    assert (case.answer, shop.ran) == ("found 1 found 9", ["find 9"])


def test_a_plain_case_runs_no_tool_unless_it_is_live(shop):
    assert "no recorded result" in shop.today(Case("Go."), call("find", order=1)).error
    assert shop.ran == []
    assert shop.today(Case("Go."), call("find", order=1), live="find").answer == "found 1"


@pytest.mark.parametrize(
    "decide",
    [approve, lambda asked: asked.approve({"order": 1, "amount": 2}), lambda r: r.reject("No.")],
)
def test_people_decide_as_they_did(shop, decide):
    thread = recorded(shop.team(call("refund", order=1)), "Go.", decide)
    case = shop.today(thread, call("refund", order=1), live="refund")
    assert (case.scores, shop.ran) == ({"same": 1}, [])


def test_an_approval_that_expired_expires_again(shop):
    team = shop.team(
        call("refund", order=1), rules=Rules(approval_timeout=timedelta(microseconds=1))
    )
    thread = recorded(team)
    team.run(None, thread_id=thread.id)
    assert shop.today(thread, call("refund", order=1)).scores == {"same": 1}


@pytest.mark.parametrize("orders", [[2], [1, 1]])
def test_an_approval_covers_its_own_call_once(shop, orders):
    thread = recorded(shop.team(call("refund", order=1)), "Go.", approve)
    case = shop.today(thread, *(call("refund", order=order) for order in orders), live="refund")
    assert (
        f"No decision is recorded for this: clerk wants to run refund(order={orders[-1]}"
        in case.error
    )
    assert shop.ran == []


def test_an_approval_that_was_never_used_is_not_spent_here(shop):
    team = shop.team(call("refund", order=1))
    thread = recorded(team)
    team.submit(thread.requirements[0].approve(), thread_id=thread.id)
    team.cancel(thread.id)
    case = shop.today(thread, call("refund", order=1), live="refund")
    assert "cannot run here" in case.error
    assert shop.ran == []


def test_a_thread_that_still_waits_is_scored_where_it_waits(shop):
    thread = recorded(shop.team(call("refund", order=1)))
    case = shop.today(thread, call("refund", order=1))
    assert (case.error, case.result.status) == (None, "paused")


def test_a_question_in_other_words_gets_the_recorded_answer():
    def asking(question):
        def reply(request):
            if "Blue" in str(request.messages):
                return "Blue it is."
            return call("report", status="needs_user", result=question)

        return desk(ScriptedModel(reply))

    thread = recorded(asking("Which colour?"), "Paint.", lambda asked: asked.answer("Blue"))
    assert evaluate(asking("What shade?"), [thread], [same]).cases[0].answer == "Blue it is."
    assert (
        evaluate(asking("What shade?"), [Case("Paint.")], [same]).cases[0].answer == "What shade?"
    )


def test_input_secrets_and_outside_results_are_as_recorded():
    ran = []

    @tool(user_input=["city"])
    def ship(city: str) -> str:
        ran.append(city)
        return f"to {city}"

    @tool(user_input=["pin"], approval=True)
    def unlock(pin: SecretStr) -> str:
        ran.append("unlock")
        return "open"

    @tool(external=True)
    def locate() -> str: ...

    team = desk(in_turn(call("ship"), call("unlock"), call("locate")), ship, unlock, locate)
    answers = [lambda r: r.answer("Oslo"), lambda r: r.answer("1234"), approve]
    thread = recorded(team, "Go.", *answers, lambda r: r.answer("here"))
    [case] = evaluate(team, [thread], [same]).cases
    assert (case.answer, ran) == ("to Oslo open here", ["Oslo", "unlock"])


def test_limits_are_extended_and_stops_passed_as_they_were(shop):
    replies = call("find", order=1), call("find", order=2)
    tight = shop.team(*replies, limits=Limits(steps=1))
    thread = recorded(tight, "Go.", lambda asked: asked.extend(steps=5))
    assert evaluate(tight, [thread], [same]).cases[0].answer == "found 1 found 2"

    stopping = shop.team(call("find", order=1), stop=Stop.on_tool("find"))
    thread = recorded(stopping)
    assert stopping.run(None, thread_id=thread.id).content == "found 1"
    assert evaluate(stopping, [thread], [same]).cases[0].answer == "found 1"


class Total(BaseModel):
    total: int


def test_several_runs_with_files_state_a_user_and_typed_output(tmp_path):
    ran = []

    def add(ctx: RunContext) -> str:
        ran.append("add")
        ctx.state["total"] += 1
        return f'{{"total": {ctx.state["total"]}}}'

    def instructions(ctx):
        return f"{ctx.user_id} {ctx.deps} {ctx.state['shop']} {[file.data for file in ctx.files]}"

    model = in_turn(call("add"))
    team = desk(model, add, agent={"instructions": instructions})
    options = {"thread_id": "t", "user_id": "u1", "deps": "pool"}
    team.run("One.", state={"total": 10, "shop": 1}, files=[File(b"hello", "a.txt")], **options)
    team.run("Two.", output_schema=Total, **options)
    sent = [request.messages[0] for request in model.requests]
    export = team.thread("t").export(tmp_path / "t.json")

    for source in (team.thread("t"), export, str(export)):
        model.requests.clear()
        [case] = evaluate(team, [source], [same], deps="pool").cases
        assert (case.name, case.task, case.scores) == ("t", "Two.", {"same": 1})
        assert (case.result.output, case.result.state) == (
            Total(total=12),
            {"total": 12, "shop": 1},
        )
        assert [request.messages[0] for request in model.requests] == sent
    assert ran == ["add", "add"]


def test_state_that_came_with_a_decision_comes_again(shop):
    team = shop.team(call("refund", order=1))
    thread = recorded(team)
    team.resume(thread.id, thread.requirements[0].approve(), state={"ticket": 7})
    assert evaluate(team, [thread], [same]).cases[0].result.state == {"ticket": 7}


def test_a_run_that_was_cancelled_does_not_fail_the_next(shop):
    model = ScriptedModel(
        lambda r: "Bye." if "Leave" in str(r.messages) else call("refund", order=1)
    )
    team = desk(model, *shop.tools)
    team.run("Refund.", thread_id="t")
    team.cancel("t")
    team.run("Leave it.", thread_id="t")
    assert evaluate(team, [team.thread("t")], [same]).scores == {"same": 1}


def test_a_thread_that_was_cancelled_expects_no_answer(shop):
    team = desk(ScriptedModel([call("refund", order=1), "We do not refund."]), *shop.tools)
    team.run("Refund.", thread_id="t")
    team.cancel("t")
    [case] = evaluate(team, [team.thread("t")], [same]).cases
    assert (case.expected, case.answer) == (None, "We do not refund.")


def test_a_guest_joins_when_it_did():
    team = Team(
        "desk", [Agent("clerk")], mode="open_table", model=ScriptedModel(lambda r: r.path[-1])
    )
    thread = recorded(team, "@clerk Hello.")
    thread.invite(Agent("lawyer"))
    assert team.run("@lawyer And you?", thread_id=thread.id).content == "lawyer"
    assert evaluate(team, [thread], [same]).scores == {"same": 1}


def test_memories_are_as_they_were_and_no_case_changes_them(any_store):
    def reply(request):
        if request.messages[-1]["role"] == "tool":
            known = [
                f for f in ("tea", "cake", "later") if f"Likes {f}" in str(request.messages[:-2])
            ]
            return " ".join(known) or "nothing"
        return call("remember", fact="Likes cake")

    team = desk(ScriptedModel(reply), memory=True, store=any_store)
    memories = team.memories(user_id="u")
    memories.add("Likes tea")
    thread = recorded(team, user_id="u")
    memories.clear()
    memories.add("Likes later")

    report = evaluate(team, [thread, Case("Go.", user_id="u"), Case("Go.")], [same], repeats=3)
    answers = [[trial.answer for trial in case.trials] for case in report.cases]
    assert answers == [["tea"] * 3, ["later"] * 3, ["nothing"] * 3]
    assert [fact.text for fact in memories] == ["Likes later"]


def test_knowledge_is_searched_for_a_new_query_and_the_store_stays_as_it_was(tmp_path):
    (tmp_path / "terms.md").write_text("Returns take 30 days.")
    knowledge = Knowledge(tmp_path / "terms.md")
    model = in_turn(call("search_knowledge", query="returns"))
    team = desk(model, knowledge=knowledge, store=tmp_path / "store" / "threads.db")
    assert "30 days" in evaluate(team, [Case("How long?")], [same]).cases[0].answer
    assert not (tmp_path / "store").exists()


def test_an_mcp_servers_tool_does_not_run():
    with MCPTools([sys.executable, str(TESTS / "tools" / "shop_server.py")]) as server:
        team = desk(in_turn(call("refund", order=7)), server)
        paid = team.run("Go.", thread_id="t")
        if paid.requirements:
            team.resume("t", paid.requirements[0].approve())
        assert evaluate(team, [team.thread("t")], [same]).cases[0].answer == "Refunded 7."
        assert desk(in_turn(call("refund_count", order=7)), server).run("Go.").content == "1"


def test_pre_and_post_hooks_are_todays_and_tool_and_notify_hooks_do_not_run(shop):
    thread = recorded(shop.team(call("refund", order=1)), "Go.", approve)
    seen = []
    hooks = Hooks(
        post=[lambda ctx, answer: answer.upper()],
        tool=[lambda ctx, call, proceed: seen.append(call)],
        notify=[seen.append],
    )
    [case] = evaluate(shop.team(call("refund", order=1), hooks=hooks), [thread], [same]).cases
    assert (case.answer, seen) == ("REFUNDED 5", [])


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_its_recorded_answer_and_the_store_gains_nothing(shop, mode, tmp_path):
    inner = Team("inner", [Agent("payer", tools=shop.tools)], mode="pipeline")
    members = [Agent("finder", tools=shop.tools), inner]
    team = Team("shop", members, mode=mode, model=AutoModel(), store=tmp_path / "store.db")
    result = team.run("Refund order 1.", thread_id="t")
    while result.requirements:
        result = team.resume("t", [asked.approve() for asked in result.requirements])
    assert shop.ran
    shop.ran.clear()
    changes = "select total_changes()"
    before = asyncio.run(team.storage.db.rows(changes))
    report = evaluate(team, team.threads(), [same])
    assert (report.scores, shop.ran) == ({"same": 1}, [])
    assert asyncio.run(team.storage.db.rows(changes)) == before


def test_an_export_of_format_1_is_a_case():
    team = archive(None, (ran := []).append)
    [case] = evaluate(team, TESTS / "fixtures" / "format1" / "completed.json", [same]).cases
    assert (case.scores, case.result.state, ran) == ({"same": 1}, {"order": 17}, [])


def line(words, ran):
    """A model's words go to a function, which raises on "boom"."""

    def send(assignment: Assignment) -> Total:
        ran.append(assignment.input)
        if assignment.input == "boom":
            raise OSError("No line.")
        return Total(total=len(assignment.input))

    writer = Agent("writer", model=ScriptedModel(lambda request: words))
    return Team("line", [writer, send], mode="pipeline")


def test_a_function_member_takes_its_recorded_result_or_must_be_live():
    ran = []
    thread = recorded(line("four", ran))
    assert evaluate(line("four", ran), thread, same).cases[0].result.output == Total(total=4)
    assert (
        "send has no recorded result" in evaluate(line("other", ran), thread, same).cases[0].error
    )
    assert ran == ["four"]
    [case] = evaluate(line("other", ran), thread, same, live="send").cases
    assert (case.result.output, ran) == (Total(total=5), ["four", "other"])


def test_a_function_member_that_failed_fails_again_without_running():
    team = line("boom", ran := [])
    with pytest.raises(RunFailed):
        team.run("Go.", thread_id="t")
    assert "OSError: No line." in evaluate(team, team.thread("t"), same).cases[0].error
    assert ran == ["boom"]


def test_each_item_of_a_map_takes_its_own_result():
    ran = []

    def double(assignment: Assignment) -> int:
        ran.append(assignment.input)
        return assignment.input * 2

    thread = recorded(Team("each", [double], mode=Map(over=lambda work: [1, 2, 3])))
    today = Team("each", [double], mode=Map(over=lambda work: [3, 1]))
    assert evaluate(today, thread, same).cases[0].result.output == [6, 2]
    assert sorted(ran) == [1, 2, 3]


def test_a_lone_agent_gets_its_tools_files_and_may_search_its_toolbox():
    def report() -> list:
        return ["Made.", File(b"a,b", "made.csv")]

    def reply(request):
        results = results_since_the_task(request)
        if not results:
            return call("find_tools", query="report")
        return call("report") if len(results) == 1 else "Done."

    agent = Agent("clerk", tools=[Toolbox([report])], model=ScriptedModel(reply))
    thread = recorded(agent)

    def other_query(request):
        wanted = reply(request)
        if getattr(wanted, "name", None) == "find_tools":
            return call("find_tools", query="a report")
        return wanted

    [case] = evaluate(agent.replace(model=ScriptedModel(other_query)), thread, same).cases
    assert (case.error, [file.data for file in case.result.files]) == (None, [b"a,b"])


def test_a_remote_member_is_not_called():
    model = ScriptedModel(["From afar."])
    server = Served(create_app(desk(model), token=TOKEN))
    try:
        remote = RemoteAgent(f"{server.url}/a2a/desk", headers={"Authorization": f"Bearer {TOKEN}"})
        team = Team("near", [remote], mode="pipeline")
        report = evaluate(team, [recorded(team), Case("Something new.")], same)
    finally:
        server.stop()
        server.join()
    assert (report.cases[0].answer, len(model.requests)) == ("From afar.", 1)
    assert "desk has no recorded result" in report.cases[1].error
