"""`Map`, `Branch` and `Loop`."""

import re
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from support.teams import approve_all, delegate, first, report, restarted, text_of

from teamgraph import (
    Agent,
    Branch,
    DefinitionError,
    Limits,
    Loop,
    Map,
    Member,
    RunFailed,
    Team,
    tool,
)
from teamgraph.testing import ScriptedModel, assert_replays, call


class Topic(BaseModel):
    title: str


def task_in(request):
    return text_of(request.messages[1]).rpartition("Task: ")[2]


def mapping(member, items, **options):
    return Team("each", [member], mode=Map(over=lambda work: items), **options)


def about():
    return Agent("a", model=ScriptedModel(lambda request: f"About {task_in(request)}"))


def test_a_map_gives_each_items_result_in_order_with_its_label():
    team = mapping(about(), ["x", "y", "x"])
    events = list(team.stream("Research", events="team"))
    result = events[-1].result
    assert result.output == ["About x", "About y", "About x"]
    assert result.content == "[x]\nAbout x\n\n[y]\nAbout y\n\n[x]\nAbout x"
    assert [one.item for one in result.member_responses] == ["x", "y", "x"]
    progress = [(event.done, event.total) for event in events if event.type == "map_progress"]
    assert progress == [(1, 3), (2, 3), (3, 3)]
    assert_replays(team, team.thread(result.thread_id))


def test_items_and_outputs_keep_their_types_through_a_pipeline():
    plan = Member(lambda given: [Topic(title="a"), Topic(title="b")], name="plan")
    upper = Member(lambda given: Topic(title=given.input.title.upper()), name="upper")
    titles = Member(lambda given: [topic.title for topic in given.input], name="titles")
    each = Team("each", [upper], mode=Map(over=lambda work: work.input))
    team = Team("t", [plan, each, titles], mode="pipeline")
    result = team.run("Go")
    assert result.output == ["A", "B"]
    assert result.member_responses[1].member_responses[0].item == Topic(title="a")
    assert each.replace(mode=Map(lambda work: [Topic(title="c")])).compile().invoke(
        {"messages": "Go"}
    )["output"] == [Topic(title="C")]


@pytest.mark.parametrize("items", [[], [""], [None, 0, False], [[1], {"a": 1}]])
def test_any_list_can_be_mapped(items):
    assert mapping(Member(lambda given: [given.input], name="f"), items).run("Go").output == [
        [item] for item in items
    ]


@pytest.mark.parametrize("items", ["text", {"a": 1}, None, iter(int, 1), [threading.Lock()]])
def test_what_is_no_list_of_items_fails_the_run_before_any_work(items):
    with pytest.raises(RunFailed, match=r"list of items|at most 100,000|cannot be stored"):
        mapping(Agent("a", model=ScriptedModel()), items).run("Go")


def test_a_runs_output_schema_applies_to_the_list():
    double = Member(lambda given: given.input * 2, name="double")
    assert mapping(double, [1, 2]).run("Go", output_schema=set[int]).output == {2, 4}


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_item_sees_no_other_item_in_this_run_or_an_earlier_one(is_nested):
    agent = about()
    member = Team("inner", [agent], mode="pipeline") if is_nested else agent
    plan = Member(lambda given: [f"{given.input}-{n}" for n in range(3)], name="plan")
    each = Team("each", [member], mode=Map(over=lambda work: work.input))
    team = Team("t", [plan, each], mode="pipeline")
    team.run("one", thread_id="t")
    team.run("two", thread_id="t")
    sent = [[text_of(m) for m in request.messages[1:]] for request in agent.model.requests]
    runs = ["one", "two"]
    assert sent == [[f"Request: {run}\n\nTask: {run}-{n}"] for run in runs for n in range(3)]
    assert_replays(team, team.thread("t"))


def test_items_run_at_once_within_parallel():
    lock, together, running, most = threading.Lock(), threading.Barrier(3), [], []

    def work(given):
        with lock:
            running.append(1)
            most.append(len(running))
        together.wait(10)
        running.pop()

    mapping(work, range(9), limits=Limits(parallel=3)).run("Go")
    assert max(most) == 3


def test_a_failed_item_is_named_after_the_others_are_done_and_alone_is_tried_again():
    ran, broken = [], {3, 70}

    def work(given):
        ran.append(given.input)
        if given.input in broken:
            raise ValueError("no data")
        return given.input

    team = mapping(work, range(120))
    with pytest.raises(RunFailed) as failure:
        team.run("Go", thread_id="t")
    assert re.findall(r"item (\d+) \((\d+)\), failed: ValueError", str(failure.value)) == [
        ("4", "3"),
        ("71", "70"),
    ]
    assert sorted(ran) == list(range(120))
    assert_replays(team, team.thread("t"))
    broken.clear()
    assert team.run(None, thread_id="t").output == list(range(120))
    assert sorted(ran[120:]) == [3, 70]
    assert_replays(team, team.thread("t"))


def test_a_map_whose_every_item_fails_gives_up_early():
    ran = []

    def work(given):
        ran.append(1)
        raise ValueError

    with pytest.raises(RunFailed):
        mapping(work, range(500)).run("Go")
    assert len(ran) < 25


def test_items_that_keep_failing_can_be_skipped():
    divide = Member(lambda given: 6 // max(given.input - 29, 0), name="divide")
    team = mapping(divide, range(32))
    for task in "Go", None:
        with pytest.raises(RunFailed):
            team.run(task, thread_id="t")
    assert len(team.thread("t").steps()) == 32
    skipping = team.replace(mode=Map(team.mode.over, skip_failed=True), store=team.storage)
    result = skipping.run(None, thread_id="t")
    assert result.output == [None] * 30 + [6, 3] and "item 1 (0)" in result.stop_reason
    assert_replays(skipping, skipping.thread("t"))


def test_an_item_that_cannot_finish_can_be_taken_as_it_is():
    double = Member(lambda given: given.input * 2, name="double")
    loop = Team("loop", [double], mode=Loop(lambda work: work.last.output > 10, max_rounds=2))
    assert mapping(loop, [4, 1]).run("Go").content.startswith("[4]\n16\n\n[1, partial]\n4")
    mode = Map(lambda work: [4, 1], skip_failed=True)
    assert Team("each", [loop], mode=mode).run("Go").output == [16, 4]


def test_the_size_of_the_items_counts_toward_the_limits_that_a_map_needs():
    paused = mapping(about(), ["word " * 4000] * 50).run("Go")
    assert "tokens=" in paused.stop_reason and not paused.usage.requests


def test_a_lead_gets_the_items_that_worked_and_the_names_of_the_others():
    each = mapping(Member(lambda given: 6 // given.input, name="f"), [3, 0])
    model = ScriptedModel([delegate("each"), "Done."])
    [response] = Team("t", [each], model=model).run("Go").member_responses
    assert (response.status, response.output) == ("partial", [2, None])
    assert "[0, failed]\nZeroDivisionError" in model.requests[1].messages[-1]["content"]


def test_an_item_that_reports_stops_the_run_once_the_others_are_done():
    def reply(request):
        is_stuck = text_of(request.messages[-1]).endswith("Task: 1")
        return report("blocked", "Locked.") if is_stuck else "ok"

    agent = Agent("a", model=ScriptedModel(reply))
    team = mapping(agent, range(55), limits=Limits(steps=None))
    stopped = team.run("Go")
    assert stopped.stop_reason == "a, on item 2 (1), reported blocked: Locked."
    assert len(agent.model.requests) == 55
    assert team.run(None, thread_id=stopped.thread_id).output == ["ok"] * 55


def test_each_item_can_wait_for_its_own_approval(tmp_path):
    sent = []

    @tool(approval=True)
    def send(to: str):
        """Send."""
        sent.append(to)

    def reply(request):
        return first(call("send", to=task_in(request)), then="Sent.")(request)

    agent = Agent("a", tools=[send], model=ScriptedModel(reply))
    team = mapping(agent, list("abc"), store=tmp_path / "s.db")
    paused = team.run("Go")
    assert sorted(asked.message[-11:] for asked in paused.requirements) == [
        "item 1 (a).",
        "item 2 (b).",
        "item 3 (c).",
    ]
    assert restarted(team).resume(paused.thread_id, approve_all(paused)).output == ["Sent."] * 3
    assert sorted(sent) == list("abc")


def test_a_map_says_what_limits_it_needs_before_it_starts():
    agent = about()
    team = mapping(agent, range(200))
    paused = team.run("Go")
    [asked] = paused.requirements
    assert asked.kind == "limit" and "200 items" in asked.message and not agent.model.requests
    assert_replays(team, team.thread(paused.thread_id))
    needed = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", asked.message)}
    assert len(team.run(None, thread_id=paused.thread_id, limits=Limits(**needed)).output) == 200
    again = team.run("Go")
    assert len(team.resume(again.thread_id, again.requirements[0].extend()).output) == 200
    assert_replays(team, team.thread(again.thread_id))


def test_a_limit_that_is_just_enough_lets_a_map_start():
    assert len(mapping(about(), range(7), limits=Limits(steps=7)).run("Go").output) == 7


def test_a_map_in_a_checkpointed_graph():
    graph = mapping(about(), range(55)).compile(InMemorySaver())
    state = graph.invoke({"messages": "Go"}, {"configurable": {"thread_id": "t"}})
    assert state["output"] == [f"About {n}" for n in range(55)]


def named(name):
    return Member(lambda given: f"{name}: {given.input}", name=name)


def test_a_branch_is_chosen_by_code_from_the_input_and_the_state():
    mode = Branch(choose=lambda work: work.state.get("to", work.input))
    team = Team("t", [named("a"), named("b")], mode=mode, limits=Limits(steps=0, handoffs=0))
    assert team.run("b").content == "b: b"
    assert team.run("@b go", state={"to": "a"}).content == "a: @b go"
    with pytest.raises(RunFailed, match="'c', which names no member"):
        team.run("c")
    edges = {(edge.source, edge.target) for edge in team.compile().get_graph().edges}
    assert {("open", "a"), ("open", "b")} <= edges and ("a", "b") not in edges


def drafting(verdicts, **options):
    writer = Agent("writer", model=ScriptedModel([f"draft {n}" for n in range(1, 9)]))
    critic = Agent("critic", model=ScriptedModel(verdicts))
    mode = Loop(until=lambda work: work.last.content == "good", **options)
    return Team("loop", [writer, critic], mode=mode, limits=Limits(handoffs=0))


def test_a_loop_goes_round_until_it_is_done():
    team = drafting(["too long", "good"])
    result = team.run("Write")
    assert [one.content for one in result.member_responses] == [
        "draft 1",
        "too long",
        "draft 2",
        "good",
    ]
    assert result.content == "good"
    second = text_of(team.members[0].model.requests[1].messages[-1])
    assert second == "Request: Write\n\n[writer] draft 1\n\n[critic] too long"
    assert_replays(team, team.thread(result.thread_id))
    assert drafting(["too long", "good"], answer="writer").run("Write").content == "draft 2"


def test_a_loop_that_runs_out_of_rounds_stops_the_run_and_can_go_on():
    team = drafting(["no", "no", "good"], max_rounds=2, answer="writer")
    stopped = team.run("Write")
    assert (stopped.status, stopped.content) == ("stopped", "draft 2")
    assert "partial" in stopped.stop_reason
    assert_replays(team, team.thread(stopped.thread_id))
    assert team.run(None, thread_id=stopped.thread_id).content == "draft 3"
    assert_replays(team, team.thread(stopped.thread_id))


def test_a_nested_loop_that_runs_out_of_rounds_is_partial():
    lead = ScriptedModel([delegate("loop"), "As it is."])
    result = Team("t", [drafting(["no"], max_rounds=1)], model=lead).run("Write")
    assert result.member_responses[0].status == "partial"
    team = Team("t", [drafting(["no", "good"], max_rounds=1), named("print")], mode="pipeline")
    stopped = team.run("Write")
    assert (stopped.status, stopped.member_responses[0].status) == ("stopped", "partial")
    assert team.run(None, thread_id=stopped.thread_id).content == "print: good"


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_loop_of_one_member(is_nested):
    member = Member(lambda given: int(given.input) * 2, name="double")
    if is_nested:
        member = Team("inner", [member], mode="pipeline")
    assert Team("t", [member], mode=Loop(lambda work: work.last.output > 10)).run("1").output == 16


async def slow(work):
    return []


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Map(over=[1]), "plain function"),
        (lambda: Map(over=slow), "function member"),
        (lambda: Loop(until=bool, max_rounds=0), "at least 1"),
        (lambda: Team("t", [named("a"), named("b")], mode=Map(list)), "one member, not 2"),
        (lambda: Team("t", [named("a")], mode=Loop(bool, answer="b")), "names nobody"),
        (lambda: Team("t", [named("a")], mode="map"), r"Map\(over="),
    ],
)
def test_a_mode_that_cannot_work_is_refused(build, message):
    with pytest.raises(DefinitionError, match=message):
        build()
