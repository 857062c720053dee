"""LangGraph's how-tos on interrupts, with a team in place of their graph."""

import contextlib

import pytest
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from support.graph_calls import CONFIG, answer, ask, parent_of, waiting
from support.teams import echo, first, restarted

from teamgraph import Hooks, InvalidInput, RunContext, StaleDecision, tool
from teamgraph.testing import assert_replays, call


def confirm(item: str = "it") -> str:
    return f"{item}: {interrupt({'confirm': item})!r}"


async def confirm_async(item: str = "it") -> str:
    return confirm(item)


def using(stage, function, mode="route", **options):
    """A team whose member calls this tool, and answers with its result."""
    name = getattr(function, "name", None) or function.__name__
    return stage.around(mode, stage.agent("a", first(call(name)), tools=[function]), **options)


def payloads(state):
    return [asked["arguments"]["value"] for asked in waiting(state)]


@pytest.mark.parametrize("mode", ["route", "coordinate"])
@pytest.mark.parametrize(
    "function",
    [confirm, confirm_async, langchain_tool(confirm, description="Confirm.")],
    ids=["sync", "async", "langchain"],
)
def test_a_tool_pauses_and_gets_the_resume_value(stage, placed, function, mode):
    graph = placed(using(stage, function, mode))
    paused = graph.invoke(ask())
    assert payloads(paused) == [{"confirm": "it"}] and waiting(paused)[0]["kind"] == "input"
    assert list(graph.get_state().interrupts) == paused["__interrupt__"]
    assert answer(graph.invoke(Command(resume="Yes"))) == "it: 'Yes'" and stage.asked("a") == 2


@pytest.mark.parametrize(
    "value",
    [True, False, 0, "", [], {}, [1, "b"], {"action": "approve", "subject": "New"}],
    ids=repr,
)
def test_any_json_is_a_resume_value(stage, value):
    graph = using(stage, confirm).compile(InMemorySaver())
    graph.invoke(ask(), CONFIG)
    assert answer(graph.invoke(Command(resume=value), CONFIG)) == f"it: {value!r}"


def test_version_2_gives_the_interrupts_beside_the_value(stage, placed):
    graph = placed(using(stage, confirm))
    paused = graph.invoke(ask(), version="v2")
    assert len(paused.interrupts) == len(paused.value["messages"]) == 1
    done = graph.invoke(Command(resume=1), version="v2")
    assert (done.interrupts, answer(done.value)) == ((), "it: 1")


def test_going_on_with_no_answer_asks_the_same_again(stage, placed):
    graph = placed(using(stage, confirm))
    assert waiting(graph.invoke(ask())) == waiting(graph.invoke(None))
    assert answer(graph.invoke(Command(resume=1))) == "it: 1"


def test_a_pause_is_resumed_by_the_id_of_its_interrupt(stage, placed):
    graph = placed(using(stage, confirm))
    (pause,) = graph.invoke(ask())["__interrupt__"]
    assert answer(graph.invoke(Command(resume={pause.id: 1}))) == "it: 1"


def test_the_id_of_an_old_interrupt_is_never_taken_for_an_answer(stage, alone):
    graph = alone(using(stage, confirm))
    (old,) = graph.invoke(ask())["__interrupt__"]
    graph.invoke(ask("Again"))
    with pytest.raises(StaleDecision, match=old.id):
        graph.invoke(Command(resume={old.id: True}))
    assert answer(graph.invoke(Command(resume=False))) == "it: False"


def test_a_resume_value_that_nothing_waits_for_raises(stage, alone):
    graph = alone(using(stage, confirm), interrupt_before=["a.model"])
    for given in ask(), None:
        with pytest.raises(StaleDecision):
            graph.invoke(Command(resume="Early"))
        state = graph.invoke(given)
    assert payloads(state) == [{"confirm": "it"}]


def two_at_once(stage, where):
    if where == "one reply":
        both = first(call("confirm", item="x"), call("confirm", item="y"))
        return stage.around("route", stage.agent("a", both, tools=[confirm]))
    members = [stage.agent(n, first(call("confirm", item=n)), tools=[confirm]) for n in "xy"]
    return stage.team("team", members, echo, mode="broadcast")


@pytest.mark.parametrize("where", ["one reply", "two members"])
def test_two_at_once_are_answered_by_their_ids(stage, placed, where):
    graph = placed(two_at_once(stage, where))
    asked = waiting(graph.invoke(ask()))
    with pytest.raises(InvalidInput, match=asked[0]["id"]):
        graph.invoke(Command(resume="Which?"))
    answers = {one["id"]: one["arguments"]["value"]["confirm"].upper() for one in asked}
    said = answer(graph.invoke(Command(resume=answers)))
    assert "x: 'X'" in said and "y: 'Y'" in said


def test_two_at_once_are_answered_one_by_one(stage, placed):
    graph = placed(two_at_once(stage, "one reply"))
    x, y = sorted(waiting(graph.invoke(ask())), key=lambda asked: asked["message"])
    assert waiting(graph.invoke(Command(resume={y["id"]: 2}))) == [x]
    with contextlib.suppress(StaleDecision):  # a node cannot tell it from a parent's retry
        graph.invoke(Command(resume={y["id"]: 3}))
    assert answer(graph.invoke(Command(resume=1))) == "x: 1 | y: 2"


def test_the_function_runs_again_from_its_top_for_each_answer(stage, placed):
    def form() -> str:
        stage.ran.append("top")
        return f"{interrupt('Name?')} is {interrupt('Age?')}"

    graph = placed(using(stage, form))
    assert payloads(graph.invoke(ask())) == ["Name?"]
    assert payloads(graph.invoke(Command(resume="Ann"))) == ["Age?"]
    assert answer(graph.invoke(Command(resume=30))) == "Ann is 30" and stage.ran == ["top"] * 3


def age() -> int:
    given = interrupt("Age?")
    while not isinstance(given, int):
        given = interrupt(f"{given} is no number.")
    return given


def test_a_loop_asks_until_the_answer_is_valid(stage, placed):
    graph = placed(using(stage, age))
    graph.invoke(ask())
    for wrong in "thirty", "thirty", "old":
        assert payloads(graph.invoke(Command(resume=wrong))) == [f"{wrong} is no number."]
    assert answer(graph.invoke(Command(resume=30))) == "30"


class Seat(BaseModel):
    row: int


def book() -> str:
    seat = interrupt("Where?", response_schema=Seat)
    return f"Row {seat.row}, {interrupt('Meal?')}"


def test_a_response_schema_is_shown_and_a_misfit_is_asked_again(stage, placed):
    graph = placed(using(stage, book))
    (pause,) = graph.invoke(ask())["__interrupt__"]
    assert pause.response_schema == Seat.model_json_schema()
    (again,) = waiting(graph.invoke(Command(resume={"row": "front"})))
    assert again["arguments"]["value"] == "Where?" and "valid integer" in again["message"]
    assert payloads(graph.invoke(Command(resume={"row": 4}))) == ["Meal?"]
    assert answer(graph.invoke(Command(resume="fish"))) == "Row 4, fish"


def test_state_changes_made_before_an_interrupt_count_once(stage, alone):
    def tally(ctx: RunContext) -> str:
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        return interrupt("Sure?")

    graph = alone(using(stage, tally))
    graph.invoke(ask())
    resume = Command(resume="Yes", update={"state": {"count": 10}})
    assert graph.invoke(resume)["state"] == {"count": 11}


def test_a_post_hook_lets_a_person_edit_the_answer(stage, placed):
    hooks = Hooks(post=[lambda ctx, text: interrupt({"review": text})])
    graph = placed(stage.around("route", stage.agent("a", "Draft."), hooks=hooks))
    assert payloads(graph.invoke(ask())) == [{"review": "Draft."}]
    assert answer(graph.invoke(Command(resume="Final."))) == "Final." and stage.asked("a") == 1


def test_a_pre_hook_pauses_before_any_model(stage, placed):
    async def clarify(ctx, task):
        return f"{task} to {interrupt('Where?')}"

    graph = placed(
        stage.team("team", [stage.agent("a", echo)], mode="swarm", hooks=Hooks(pre=[clarify]))
    )
    assert payloads(graph.invoke(ask())) == ["Where?"] and stage.speakers == []
    assert "Go to Rome" in answer(graph.invoke(Command(resume="Rome")))


@pytest.mark.parametrize(("allowed", "ran"), [(True, ["send"]), (False, [])])
def test_a_tool_hook_approves_or_rejects_a_call(stage, placed, allowed, ran):
    def review(ctx, call, proceed):
        return proceed() if interrupt(call.name) else "Cancelled."

    graph = placed(using(stage, stage.tool("send"), hooks=Hooks(tool=[review])))
    assert payloads(graph.invoke(ask())) == ["send"]
    assert answer(graph.invoke(Command(resume=allowed))) and stage.ran == ran


def test_a_rejected_interrupt_is_told_to_the_model(stage, placed):
    graph = placed(using(stage, confirm))
    (asked,) = waiting(graph.invoke(ask()))
    rejection = {"id": asked["id"], "action": "reject", "value": "Not today"}
    assert "Not today" in answer(graph.invoke(Command(resume=rejection)))


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_guarded_tool_may_interrupt_only_if_it_is_idempotent(stage, placed, idempotent):
    @tool(approval=True, idempotent=idempotent)
    def pay() -> str:
        stage.ran.append("pay")
        return interrupt("Receipt?")

    graph = placed(using(stage, pay))
    (wanted,) = waiting(graph.invoke(ask()))
    state = graph.invoke(Command(resume={"id": wanted["id"], "action": "approve"}))
    if idempotent:
        assert answer(graph.invoke(Command(resume="Yes"))) == "Yes"
    else:
        assert "idempotent=True" in answer(state) and stage.ran == ["pay"]


@pytest.mark.parametrize("has_checkpointer", [False, True])
def test_a_graph_that_a_tool_calls_may_interrupt(stage, calls, has_checkpointer):
    inner = parent_of(lambda state: {"messages": [("ai", f"Got {interrupt('Inner?')}")]})

    def consult() -> str:
        return answer(inner.invoke(ask()))

    team = using(stage, consult)
    if has_checkpointer:
        graph = calls(team.compile(InMemorySaver()))
        assert payloads(graph.invoke(ask())) == ["Inner?"]
        assert answer(graph.invoke(Command(resume="it"))) == "Got it"
    else:
        (asked,) = team.run("Go", thread_id="t").requirements
        assert team.resume("t", asked.answer("it")).content == "Got it"


def test_a_parents_own_interrupt_does_not_answer_the_teams(stage, calls):
    team = using(stage, confirm).compile()

    def node(state):
        before = interrupt("Start?")
        return {"messages": [("ai", f"{before} {answer(team.invoke(state))} {interrupt('End?')}")]}

    graph = calls(parent_of(node, InMemorySaver()))
    graph.invoke(ask())
    assert payloads(graph.invoke(Command(resume="A"))) == [{"confirm": "it"}]
    assert waiting(graph.invoke(Command(resume="B"))) == "End?"
    assert answer(graph.invoke(Command(resume="C"))) == "A it: 'B' C" and stage.asked("a") == 2


def test_a_team_and_another_node_pause_side_by_side(stage, calls):
    builder = StateGraph(MessagesState).add_node("team", using(stage, confirm).compile())
    builder.add_node("other", lambda state: {"messages": [("ai", interrupt("Other?"))]})
    graph = calls(builder.add_edge(START, "team").add_edge(START, "other").compile(InMemorySaver()))
    pauses = graph.invoke(ask())["__interrupt__"]
    other, team = sorted(pauses, key=lambda pause: pause.value != "Other?")
    assert waiting(graph.invoke(Command(resume={other.id: "A"}))) == team.value
    messages = graph.invoke(Command(resume={team.id: "B"}))["messages"]
    assert sorted(message.text for message in messages) == ["A", "Go", "it: 'B'"]


@pytest.mark.parametrize(
    ("function", "answers", "result"),
    [
        (confirm, [False], "it: False"),
        (confirm_async, ["Yes"], "it: 'Yes'"),
        (age, ["thirty", 30], "30"),
        (book, [{"row": "front"}, {"row": 4}, "fish"], "Row 4, fish"),
    ],
)
def test_an_interrupt_pauses_a_plain_run_and_replays(stage, tmp_path, function, answers, result):
    hooks = Hooks(post=[lambda ctx, text: f"{text} {interrupt('Sign?')}"])
    team = using(stage, function, "coordinate", hooks=hooks)
    run = team.run("Go", thread_id="t")
    for value in *answers, "Signed":
        (asked,) = run.requirements
        assert (run.status, asked.kind) == ("paused", "input")
        run = restarted(team).resume("t", asked.answer(value))
    assert run.content == f"{result} Signed"
    assert_replays(team, team.thread("t").export(tmp_path / "thread.json"))
    assert stage.asked("a") == 2


@pytest.mark.parametrize(
    ("option", "due", "ran"),
    [("interrupt_before", "a.tools", []), ("interrupt_after", "a.model", ["look"])],
)
@pytest.mark.parametrize("when", ["compile", "invoke"])
def test_a_static_interrupt_stops_at_its_node(stage, alone, option, due, ran, when):
    options = {"compile": {}, "invoke": {}, when: {option: ["a.tools"]}}
    graph = alone(using(stage, stage.tool("look")), **options["compile"])
    graph.invoke(ask(), **options["invoke"])
    assert (graph.get_state().next, stage.ran) == ((due,), ran)
    assert answer(graph.invoke(None, **options["invoke"])) == "look is done"
    assert stage.ran == ["look"] and stage.asked("a") == 2


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
@pytest.mark.parametrize("mode", ["route", "coordinate"])
def test_a_run_is_stepped_through_node_by_node(stage, placed, option, mode):
    graph = placed(using(stage, stage.tool("look"), mode), **{option: "*"})
    graph.invoke(ask())
    stops = 0
    while graph.get_state().next:
        stops += 1
        assert stops < 10
        graph.invoke(None)
    assert stops >= 4 and answer(graph.get_state().values) == "look is done"
    assert stage.ran == ["look"] and stage.asked("a") == 2


@pytest.mark.parametrize("node", ["nonesuch", "a.tools"])
def test_a_static_interrupt_at_no_node_of_the_graph_raises(stage, alone, node):
    team = using(stage, stage.tool("look"), "coordinate")
    with pytest.raises(ValueError, match=node):
        alone(team, interrupt_before=[node])
    with pytest.raises(ValueError, match=node):
        alone(team).invoke(ask(), interrupt_before=[node])


def test_a_long_integer_is_asked_and_answered(stage, alone):
    graph = alone(using(stage, tool(lambda: interrupt(2**70), name="big")))
    (pause,) = graph.invoke(ask())["__interrupt__"]
    assert pause.response_schema is None and pause.value[0]["message"] == str(2**70)
    assert answer(graph.invoke(Command(resume=2**71))) == str(2**71)
