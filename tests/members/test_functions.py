"""A function as a member: what it is given, what it gives, and the promises that hold for it."""

import asyncio
import dataclasses
import functools
import socket
import threading
from types import SimpleNamespace

import pytest
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from support.teams import MODES, Gate, delegate, restarted

from teamgraph import (
    Agent,
    Assignment,
    Blocked,
    DefinitionError,
    File,
    Hooks,
    Limits,
    Map,
    Member,
    MemberResult,
    RunContext,
    RunFailed,
    Team,
    Usage,
    tool,
)
from teamgraph.testing import ScriptedModel, assert_replays


class Topic(BaseModel):
    title: str


@dataclasses.dataclass
class Point:
    x: int


def shout(given: Assignment) -> str:
    """Makes it louder.

    More than a lead needs to know.
    """
    return given.input.upper()


def line(*members, **options):
    return Team("line", list(members), mode="pipeline", **options)


def test_a_function_takes_its_name_and_role_from_itself():
    member = line(shout).members[0]
    assert (member.name, member.role) == ("shout", "Makes it louder.")
    renamed = line(Member(functools.partial(shout), name="louder", role="Shouts")).members[0]
    assert (renamed.name, renamed.role) == ("louder", "Shouts")
    assert line(Member(Agent("a"), name="b", role="c")).members[0].as_agent.name == "b"


def test_a_function_gets_the_request_the_results_and_the_last_output():
    seen = []

    async def look(ctx: RunContext, given: Assignment):
        seen.append((given, ctx.deps, ctx.path))
        return len(given.input)

    planner = Agent("planner", output_schema=list[Topic], model=ScriptedModel(['[{"title":"a"}]']))
    team = line(planner, look)
    result = team.run("Plan", deps="pool")
    [(given, deps, path)] = seen
    assert (given.request, given.task, given.input) == ("Plan", "Plan", [Topic(title="a")])
    assert [(one.member, one.output) for one in given.results] == [("planner", given.input)]
    assert given.text == 'Request: Plan\n\n[planner] [{"title":"a"}]'
    assert (deps, path) == ("pool", ("line", "look"))
    assert (result.content, result.output, result.member_responses[1].output) == ("1", 1, 1)
    step = team.thread(result.thread_id).steps()[-1]
    assert (step.kind, step.output, step.input["input"]) == ("function", "1", [{"title": "a"}])


@pytest.mark.parametrize(
    "value",
    [
        Topic(title="a"),
        [Topic(title="a"), Topic(title="b")],
        Point(1),
        [Point(1)],
        {"a": [1, 2.5, None]},
        [],
        0,
        False,
        9400111899223197428490,
        "text",
    ],
    ids=repr,
)
def test_an_output_reaches_the_next_member_as_it_was_returned(value, tmp_path):
    seen = []

    def ask(given):
        interrupt("Go on?")
        seen.append(given.input)

    team = line(Member(lambda given: value, name="give"), ask, store=tmp_path / "s.db")
    paused = team.run("Go")
    restarted(team).resume(paused.thread_id, paused.requirements[0].answer("yes"))
    assert seen == [value] and type(seen[0]) is type(value)


def test_an_iterator_is_read_once():
    assert line(Member(lambda given: map(str, range(2)), name="f")).run("Go").output == ["0", "1"]
    assert line(Member(lambda given: {"a": iter([1])}, name="f")).run("Go").output == {"a": [1]}


def test_an_output_that_a_post_hook_has_not_seen_is_withheld_if_it_changed_the_text():
    hooks = Hooks(post=[lambda ctx, text: text.replace("4111", "****")])
    card = Member(lambda given: MemberResult("4111", output=["4111"]), name="card")
    for team in (
        line(card, hooks=hooks),
        line(card).replace(mode=Map(lambda work: [1]), hooks=hooks),
    ):
        result = team.run("Go")
        assert result.content.endswith("****") and result.output is None


def test_an_answer_that_a_function_fails_on_is_asked_for_again():
    team = line(Member(lambda given: int(interrupt("How many?")), name="f"))
    team.run("Go", thread_id="t")
    with pytest.raises(RunFailed, match="ValueError"):
        team.run("two", thread_id="t")
    assert team.run(None, thread_id="t").content == "How many?"
    assert team.run("2", thread_id="t").output == 2
    assert_replays(team, team.thread("t"))


def test_a_function_that_waits_for_an_answer_has_not_failed():
    team = line(Member(lambda given: interrupt("How many?"), name="f"))
    team.run("Go", thread_id="t")
    [step] = team.thread("t").steps()
    assert (step.error, step.is_running, step.marks) == (None, False, ["waiting"])

    team.run("2", thread_id="t")
    [step] = team.thread("t").steps()
    assert (step.output, step.marks) == ("2", [])


def test_a_return_annotation_gives_the_output_its_type():
    def pair(given) -> tuple[int, set[str]]:
        return 1, {"a"}

    assert line(pair).run("Go").output == (1, {"a"})


def test_a_result_can_have_text_for_people_beside_its_output():
    def count(given):
        return MemberResult("There are two.", output=2)

    result = line(count).run("Count")
    assert (result.content, result.output) == ("There are two.", 2)


@pytest.mark.parametrize("mode", MODES)
def test_a_function_works_in_every_mode_and_replays_without_running(stage, mode):
    ran = []

    def worker(given):
        ran.append(given.task)
        return "worked"

    team = stage.around(mode, Member(worker))
    result = team.run("Go")
    assert result.status == "completed" and len(ran) == 1
    assert ("worker", "worked") in [(one.member, one.content) for one in result.member_responses]
    assert_replays(team, team.thread(result.thread_id))
    assert len(ran) == 1


def test_a_replay_finds_that_a_live_function_has_changed():
    team = line(shout)
    thread = team.thread(team.run("Go").thread_id)
    changed = line(Member(lambda given: "other", name="shout"))
    assert changed.replay(thread).matches
    assert changed.replay(thread, live="shout").divergence.actual == "other"


def test_a_function_can_return_files():
    chart = File(b"a,b\n1,2\n", "table.csv")
    make = Member(lambda given: ["Here.", chart], name="make")
    both = Member(lambda given, ctx: MemberResult("Again.", 1, ctx.files), name="both")
    result = line(make, both).run("Go")
    assert {(file.name, file.data) for file in result.files} == {("table.csv", chart.data)}
    assert result.output == 1 and result.content.startswith("Again.\n[File: table.csv")


def test_a_function_that_raises_fails_the_run_and_alone_is_tried_again():
    ran = []

    def first(given):
        ran.append("first")

    def flaky(given):
        ran.append("flaky")
        if ran.count("flaky") == 1:
            raise KeyError("sku")
        return "ok"

    team = line(first, flaky)
    with pytest.raises(RunFailed, match="line/flaky failed: KeyError") as failure:
        team.run("Go", thread_id="t")
    assert isinstance(failure.value.__cause__, KeyError)
    assert team.run(None, thread_id="t").content == "ok"
    assert ran == ["first", "flaky", "flaky"]
    assert_replays(team, team.thread("t"))


def test_a_lead_is_told_of_a_function_that_raised():
    def broken(given):
        raise SystemExit("no")

    model = ScriptedModel([delegate("broken"), "Sorry."])
    team = Team("t", [broken], model=model)
    result = team.run("Go")
    assert result.member_responses[0].status == "failed"
    assert "SystemExit: no" in model.requests[1].messages[-1]["content"]
    assert_replays(team, team.thread(result.thread_id))


def test_a_value_that_cannot_be_dumped_fails_its_member():
    with socket.socket() as opened, pytest.raises(RunFailed, match="neither text nor data"):
        line(Member(lambda given: opened, name="f")).run("Go")


def test_a_function_can_stop_the_run():
    def guard(given):
        raise Blocked("Not allowed.")

    result = line(guard, shout).run("Go")
    assert (result.status, result.stop_reason) == ("stopped", "Not allowed.")


def test_a_function_changes_state():
    def note(given, ctx):
        ctx.state["notes"] = [*ctx.state.get("notes", []), given.input]

    team = line(note)
    team.run("a", thread_id="t")
    assert team.run("b", thread_id="t").state == {"notes": ["a", "b"]}


def test_a_function_is_shown_the_earlier_messages():
    team = line(Member(lambda given: "|".join(m.content for m in given.history) or "-", name="f"))
    team.run("one", thread_id="t")
    assert team.run("two", thread_id="t").content == "one|-"


def cancelled_during(team, gate):
    running = threading.Thread(target=team.run, args=("Go",), kwargs={"thread_id": "t"})
    running.start()
    gate.reached()
    team.cancel("t")
    running.join()


@pytest.mark.parametrize(
    ("decide", "content", "runs"),
    [
        (lambda asked: asked.approve(), "paid", 2),
        (lambda asked: asked.answer("paid by hand"), "paid by hand", 1),
    ],
)
def test_a_function_that_was_cut_off_asks(decide, content, runs):
    gate, ran = Gate(), []

    async def pay(given):
        ran.append(1)
        if len(ran) == 1:
            await asyncio.to_thread(gate.hold)
        return "paid"

    team = line(pay)
    cancelled_during(team, gate)
    gate.open()
    [asked] = team.run(None, thread_id="t").requirements
    assert (asked.kind, asked.member, len(ran)) == ("uncertain", "pay", 1)
    assert team.resume("t", asked.reject()).status == "stopped"
    [asked] = team.run(None, thread_id="t").requirements
    assert (team.resume("t", decide(asked)).content, len(ran)) == (content, runs)
    assert_replays(team, team.thread("t"))


def test_an_idempotent_function_that_was_cut_off_runs_again():
    gate, ran = Gate(), []

    async def look(given):
        ran.append(1)
        return await asyncio.to_thread(gate.hold)

    team = line(Member(look, idempotent=True))
    cancelled_during(team, gate)
    gate.open()
    assert (team.run(None, thread_id="t").content, len(ran)) == ("ok", 2)


def test_a_sync_function_that_still_runs_is_waited_for():
    gate, ran = Gate(), []

    def pay(given, ctx):
        ran.append(1)
        ctx.state["paid"] = gate.hold()
        return "paid"

    team = line(pay)
    cancelled_during(team, gate)
    threading.Timer(0.1, gate.open).start()
    result = team.run(None, thread_id="t")
    assert (result.content, result.state, len(ran)) == ("paid", {"paid": "ok"}, 1)


def test_a_nested_teams_pre_hook_guards_what_a_function_is_shown():
    def hide(ctx, text):
        return text.replace("4111", "****")

    card = Member(lambda given: {"card": "4111"}, name="card")
    repeat = Member(lambda given: f"{given.input} {given.text} {given.results}", name="repeat")
    team = line(card, Team("inner", [repeat], mode="pipeline", hooks=Hooks(pre=[hide])))
    result = team.run("Go")
    assert "****" in result.content and "4111" not in result.content
    assert_replays(team, team.thread(result.thread_id))


@pytest.mark.parametrize(
    "reported",
    [
        Usage(1, 100, 20, 30),
        SimpleNamespace(requests=1, input_tokens=100, output_tokens=20, cache_read_tokens=30),
        {"input_tokens": 100, "output_tokens": 20, "input_token_details": {"cache_read": 30}},
    ],
)
def test_what_a_function_spent_elsewhere_is_counted(reported):
    def outside(given, ctx):
        ctx.add_usage(reported, cost=0.5)

    team = line(outside)
    result = team.run("Go")
    spent = Usage(1, 100, 20, 30, 0.5)
    assert result.usage == dataclasses.replace(spent, by_member={"line/outside": spent})
    assert team.thread(result.thread_id).steps()[0].usage == spent
    assert team.replay(result.thread_id).result.usage == result.usage


def test_reported_usage_counts_toward_the_limits_even_if_the_function_then_fails():
    def outside(given, ctx):
        ctx.add_usage(input_tokens=600)
        raise ValueError

    team = line(outside, limits=Limits(tokens=500))
    with pytest.raises(RunFailed) as failure:
        team.run("Go", thread_id="t")
    assert failure.value.usage.total_tokens == 600
    assert team.run(None, thread_id="t").requirements[0].kind == "limit"


def test_plain_code_goes_on_when_the_models_have_used_up_the_limit():
    agent = Agent("a", model=ScriptedModel(["hi"]))
    assert line(agent, shout, limits=Limits(steps=1)).run("Go").content == "HI"


def test_a_cost_limit_needs_the_price_of_what_was_reported():
    def outside(given, ctx):
        ctx.add_usage(input_tokens=1_000_000, model=ctx.deps)

    team = line(outside, limits=Limits(cost=100, tokens=None))
    assert team.run("Go", deps="openai:gpt-4o").usage.cost == 2.5
    with pytest.raises(RunFailed, match="needs the price"):
        team.run("Go", deps="nobody:knows")


def test_progress_is_a_live_event_and_langgraphs_custom_stream():
    def slow(given, ctx):
        ctx.progress("half")
        return "done"

    events = list(line(slow).stream("Go", events="team"))
    kinds = [event.type for event in events]
    assert kinds[1:4] == ["member_started", "tool_progress", "member_completed"]
    assert (events[2].tool, events[2].text) == ("slow", "half")
    graph = line(slow).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    [data] = graph.stream({"messages": "Go"}, config, stream_mode="custom")
    assert data == {
        "type": "tool_progress",
        "tool": "slow",
        "text": "half",
        "path": ["line", "slow"],
    }


def test_a_function_is_one_node_and_its_output_is_the_graphs():
    graph = line(
        Member(lambda given: [Topic(title=given.input)], name="f"),
    ).compile()
    assert "f" in graph.get_graph().nodes
    assert graph.invoke({"messages": "Go"})["output"] == [Topic(title="Go")]


def refund(order: str, amount: float):
    """A tool."""


def numbers(given):
    yield 1


@pytest.mark.parametrize(
    ("thing", "advice"),
    [
        (refund, "If this is a tool"),
        (tool(refund), "That is a tool"),
        (langchain_tool(refund), "That is a tool"),
        (ScriptedModel(), "That is a model"),
        (StateGraph(MessagesState), r"\.compile\(\)"),
        ("http://127.0.0.1:1", r"RemoteAgent\(url\)"),
        (Agent, "Give an instance"),
        (lambda given: "", r"Member\(function, name="),
        (numbers, "ctx.progress"),
        (object(), "Call it from a function"),
        (None, "A member is an Agent, a Team, a function"),
    ],
)
def test_the_wrong_thing_as_a_member_is_told_what_would_do(thing, advice):
    with pytest.raises(DefinitionError, match=advice):
        line(thing)


def test_a_function_member_outside_a_list_is_refused():
    with pytest.raises(DefinitionError, match="must be a list"):
        Team("t", shout, mode="pipeline")


def test_members_chosen_at_run_time_can_be_functions():
    team = Team("t", lambda ctx: [shout], mode="pipeline").replace(model=ScriptedModel())
    assert team.run("go").content == "GO"
