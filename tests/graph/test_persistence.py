"""LangGraph's how-tos on persistence and memory, with a team in place of their graph."""

import operator
import uuid
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, trim_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite
from pydantic import BaseModel
from support.graph_calls import CONFIG, answer, ask, parent_of, texts, waiting
from support.teams import echo, first

from teamgraph import Agent, InvalidInput, ModelError, RunContext, RunFailed, Team
from teamgraph.testing import ScriptedModel, call

OTHER = {"configurable": {"thread_id": "two"}}


def chat(stage):
    """Its answers are numbered."""
    agent = stage.agent("a", lambda _: f"Answer-{stage.asked('a')}")
    return stage.team("team", [agent], mode="swarm")


def talk(graph, *questions):
    for question in questions:
        state = graph.invoke(ask(question))
    return state


def seen(stage):
    """The questions and answers in the model's last request."""
    words = stage.told("a").split()
    return [word for word in words if word.startswith(("Question-", "Answer-", "Summary-"))]


def count(ctx: RunContext) -> int:
    ctx.state["count"] = ctx.state.get("count", 0) + 1
    return ctx.state["count"]


def counter(stage, mode="route"):
    return stage.around(mode, stage.agent("a", first(call("count")), tools=[count]))


def test_a_thread_remembers_and_another_does_not(stage, placed):
    graph = placed(chat(stage))
    talk(graph, "Question-1", "Question-2")
    assert seen(stage) == ["Question-1", "Answer-1", "Question-2"]
    assert texts(graph.invoke(ask("Question-3"), OTHER)) == ["Question-3", "Answer-3"]
    assert seen(stage) == ["Question-3"]


def test_a_thread_id_may_be_a_uuid(stage, placed):
    graph, config = placed(chat(stage)), {"configurable": {"thread_id": uuid.uuid4()}}
    graph.invoke(ask("Question-1"), config)
    graph.update_state(config, {"messages": [("user", "Question-2")]})
    graph.invoke(ask("Question-3"), config)
    assert seen(stage) == ["Question-1", "Answer-1", "Question-2", "Question-3"]


def test_a_checkpointer_needs_a_thread_id(stage, alone):
    with pytest.raises(ValueError, match="thread_id"):
        alone(chat(stage)).invoke(ask(), None)


def test_get_state_gives_what_invoke_gave(stage, alone):
    graph = alone(counter(stage, "coordinate"))
    assert graph.get_state().values == {}
    state, snapshot = graph.invoke(ask(state={"count": 4})), graph.get_state()
    assert list(state) == ["messages", "state", "output", "member_responses", "usage"]
    assert {key: snapshot.values[key] for key in state} == state
    assert (snapshot.next, snapshot.tasks, state["state"]) == ((), (), {"count": 5})
    assert [response["content"] for response in state["member_responses"]] == ["5"]
    assert state["usage"]["total_tokens"] == stage.server.usage.total_tokens


def test_output_is_the_typed_answer(stage, alone):
    class Total(BaseModel):
        amount: int

    team = stage.around("route", stage.agent("a", '{"amount": 3}'))
    graph = alone(team, output_schema=Total)
    assert graph.invoke(ask())["output"] == graph.get_state().values["output"] == Total(amount=3)
    assert graph.before("a.model").values["output"] is None


def test_history_has_each_superstep_as_it_stood(stage, alone):
    graph = alone(counter(stage))
    graph.invoke(ask())
    history = graph.history()[::-1]
    nodes = [START, "open", "lead.model", "a.model", "a.tools", "a.model", "close"]
    assert [snapshot.next for snapshot in history] == [*zip(nodes), ()]
    assert [snapshot.metadata["step"] for snapshot in history] == list(range(-1, 7))
    assert [one.parent_config for one in history[1:]] == [one.config for one in history[:-1]]
    assert [one.values["usage"]["requests"] for one in history[2:]] == [0, 1, 2, 2, 3, 3]
    assert [one.values["state"].get("count") for one in history[4:6]] == [None, 1]
    for snapshot in history:
        assert graph.get_state(snapshot.config).values == snapshot.values


def test_a_checkpoint_is_found_by_its_source_or_its_interrupt(stage, alone):
    payer = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    graph = alone(stage.around("route", payer))
    (wanted,) = waiting(graph.invoke(ask()))
    graph.invoke(Command(resume={"id": wanted["id"], "action": "approve"}))
    updated = graph.update_state(CONFIG, {"state": {"seen": True}})
    assert [one.config for one in graph.history(filter={"source": "update"})] == [updated]
    (paused,) = [one for one in graph.history() if any(task.interrupts for task in one.tasks)]
    assert paused.next == ("approval",) and len(graph.history(limit=2)) == 2


def test_update_state_merges_state_for_the_next_run(stage, alone):
    graph = alone(counter(stage))
    graph.invoke(ask(state={"name": "Kept"}))
    graph.update_state(CONFIG, {"state": {"count": 10}})
    assert graph.get_state().next == ()
    assert graph.invoke(ask())["state"] == {"name": "Kept", "count": 11}


def test_overwrite_replaces_state_and_messages(stage, alone):
    graph = alone(chat(stage))
    graph.invoke(ask("Question-1", state={"old": 1}))
    messages = Overwrite([HumanMessage("Question-0"), AIMessage("Answer-0")])
    graph.update_state(CONFIG, {"state": Overwrite({"new": 2}), "messages": messages})
    assert graph.invoke(ask("Question-2"))["state"] == {"new": 2}
    assert seen(stage) == ["Question-0", "Answer-0", "Question-2"]


def test_update_state_seeds_an_empty_thread(stage, placed):
    graph = placed(chat(stage))
    graph.update_state(CONFIG, {"messages": [("user", "Question-0"), ("ai", "Answer-0")]})
    graph.invoke(ask("Question-1"))
    assert seen(stage) == ["Question-0", "Answer-0", "Question-1"]


@pytest.mark.parametrize("values", [{"usage": {}}, {"output": 1}, {"records": []}, {"typo": 1}])
def test_an_update_that_cannot_be_honoured_raises(stage, alone, values):
    graph = alone(chat(stage))
    graph.invoke(ask())
    before = graph.get_state()
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.update_state(CONFIG, values)
    assert graph.get_state() == before


@pytest.mark.parametrize("key", ["typo", "records"])
def test_an_input_key_that_the_graph_does_not_take_raises(stage, alone, key):
    with pytest.raises(InvalidInput, match=key):
        alone(chat(stage)).invoke(ask(**{key: 1}))


def test_an_output_may_be_given_back_as_the_next_input(stage, calls):
    graph = calls(counter(stage).compile())
    state = graph.invoke(ask())
    state["messages"].append(HumanMessage("Again"))
    assert texts(graph.invoke(state)) == ["Go", "1", "Again", "2"]


def test_finished_members_are_not_repeated_after_a_failure(stage, placed):
    members = [stage.agent("a", "From a."), stage.agent("b", "From b.")]
    graph = placed(stage.team("team", members, ModelError("Down"), "Both.", mode="broadcast"))
    with pytest.raises(RunFailed):
        graph.invoke(ask())
    assert "Down" in str(graph.get_state().tasks[0].error)
    assert answer(graph.invoke(None)) == "Both." and stage.asked("a") == stage.asked("b") == 1


@pytest.mark.parametrize("durability", ["exit", "async", "sync"])
def test_each_durability_mode_keeps_a_pause_and_the_conversation(stage, placed, durability):
    stage.compares_usage = False
    payer = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    graph = placed(stage.around("coordinate", payer, store=None))
    for question in "Question-1", "Question-2":
        (wanted,) = waiting(graph.invoke(ask(question), durability=durability))
        approval = Command(resume={"id": wanted["id"], "action": "approve"})
        state = graph.invoke(approval, durability=durability)
    assert texts(state) == ["Question-1", "pay is done", "Question-2", "pay is done"]
    assert texts(graph.get_state().values) == texts(state)
    assert stage.ran == ["pay", "pay"] and stage.asked("a") == 4


def test_durability_exit_saves_only_the_last_checkpoint(stage, alone):
    graph = alone(counter(stage))
    graph.invoke(ask(), durability="exit")
    (last, *others) = graph.history()
    assert last.values["state"] == {"count": 1} and len(others) <= 1
    assert answer(graph.invoke(ask(), durability="exit")) == "2"


@pytest.mark.parametrize("is_node", [False, True])
def test_a_sync_database_saver_keeps_a_thread(stage, tmp_path, is_node):
    team = chat(stage)
    for question in "Question-1", "Question-2":
        with SqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as saver:
            graph = parent_of(team.compile(), saver) if is_node else team.compile(saver)
            graph.update_state(CONFIG, graph.invoke(ask(question), CONFIG))
    assert seen(stage) == ["Question-1", "Answer-1", "Question-2"]


async def test_an_async_database_saver_keeps_a_thread(stage, tmp_path):
    team = chat(stage)
    for question in "Question-1", "Question-2":
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as saver:
            await team.compile(saver).ainvoke(ask(question), CONFIG)
    assert seen(stage) == ["Question-1", "Answer-1", "Question-2"]


def test_an_encrypting_serializer_covers_all_that_is_saved(stage, tmp_path):
    class Reversing:
        def encrypt(self, plaintext):
            return "reversed", plaintext[::-1]

        def decrypt(self, name, ciphertext):
            return ciphertext[::-1]

    with SqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as saver:
        saver.serde = EncryptedSerializer(Reversing())
        graph = chat(stage).compile(saver)
        for question in "Question-1", "Question-2":
            graph.invoke(ask(question), CONFIG)
    assert seen(stage) == ["Question-1", "Answer-1", "Question-2"]
    assert b"Question-" not in (tmp_path / "graph.db").read_bytes()


@pytest.mark.parametrize("mode", ["route", "coordinate"])
def test_tools_share_a_store_across_threads(stage, placed, mode):
    def save(text: str, ctx: RunContext) -> str:
        get_store().put((ctx.user_id, "notes"), "food", {"text": text})
        return "Saved."

    async def recall(ctx: RunContext) -> list[str]:
        found = await get_runtime().store.asearch((ctx.user_id, "notes"))
        return [item.value["text"] for item in found]

    replies = call("save", text="Pizza"), echo, call("recall"), echo, call("recall"), echo
    script = iter(replies)

    def reply(request):
        line = next(script)
        return line(request) if callable(line) else line

    agent = stage.agent("a", reply, tools=[save, recall])
    graph = placed(stage.around(mode, agent), store=InMemoryStore())

    def said(thread, user):
        return answer(graph.invoke(ask(), {"configurable": {"thread_id": thread, "user_id": user}}))

    assert [said("1", "x"), said("2", "x"), said("3", "y")] == ["Saved.", '["Pizza"]', "[]"]


def test_a_tool_searches_the_store_by_meaning(stage, placed):
    def embed(lines):
        return [[float("eat" in line), float("eat" not in line)] for line in lines]

    def recall(query: str) -> str:
        return get_store().search(("notes",), query=query, limit=1)[0].value["text"]

    store = InMemoryStore(index={"embed": embed, "dims": 2})
    for text in "I fix pipes", "I eat pizza":
        store.put(("notes",), text, {"text": text})
    agent = stage.agent("a", first(call("recall", query="What to eat?")), tools=[recall])
    assert answer(placed(stage.around("route", agent), store=store).invoke(ask())) == "I eat pizza"


def test_a_node_before_the_team_trims_its_messages(stage, calls):
    def trim(state):
        kept = trim_messages(state["messages"], token_counter=len, max_tokens=3, start_on="human")
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}

    builder = StateGraph(MessagesState).add_sequence([trim, ("team", chat(stage).compile())])
    graph = calls(builder.add_edge(START, "trim").compile(InMemorySaver()))
    talk(graph, "Question-1", "Question-2", "Question-3")
    assert seen(stage) == ["Question-2", "Answer-2", "Question-3"]


def test_deleted_messages_are_not_shown_to_the_model(stage, placed):
    graph = placed(chat(stage))
    oldest = talk(graph, "Question-1", "Question-2")["messages"][:2]
    graph.update_state(CONFIG, {"messages": [RemoveMessage(message.id) for message in oldest]})
    state = talk(graph, "Question-3")
    assert seen(stage) == texts(state)[:-1] == ["Question-2", "Answer-2", "Question-3"]


@pytest.mark.parametrize("with_the_input", [False, True])
def test_all_messages_are_deleted(stage, placed, with_the_input):
    graph = placed(chat(stage))
    talk(graph, "Question-1", "Question-2")
    removal = [RemoveMessage(REMOVE_ALL_MESSAGES)]
    if not with_the_input:
        graph.update_state(CONFIG, {"messages": [removal.pop()]})
    state = graph.invoke({"messages": [*removal, ("user", "Question-3")]})
    assert seen(stage) == texts(state)[:-1] == ["Question-3"]


def test_deleting_a_message_that_is_not_there_raises(stage, placed):
    graph = placed(chat(stage))
    talk(graph, "Question-1")
    with pytest.raises(ValueError, match="nonesuch"):
        graph.update_state(CONFIG, {"messages": [RemoveMessage("nonesuch")]})
    with pytest.raises(ValueError, match="nonesuch"):
        graph.invoke({"messages": [RemoveMessage("nonesuch"), ("user", "Question-2")]})


@pytest.mark.parametrize("role", ["system", "user", "ai"])
def test_a_summary_takes_the_place_of_old_messages(stage, placed, role):
    graph = placed(chat(stage))
    latest = talk(graph, "Question-1", "Question-2")["messages"][2:]
    summarised = [RemoveMessage(REMOVE_ALL_MESSAGES), (role, "Summary-1"), *latest]
    graph.update_state(CONFIG, {"messages": summarised})
    talk(graph, "Question-3")
    assert seen(stage) == ["Summary-1", "Question-2", "Answer-2", "Question-3"]


def test_a_deleted_thread_starts_anew(stage, placed):
    graph = placed(chat(stage))
    talk(graph, "Question-1")
    graph.graph.checkpointer.delete_thread("one")
    assert graph.history() == [] and list(graph.graph.checkpointer.list(None)) == []
    talk(graph, "Question-2")
    assert seen(stage) == ["Question-2"]


@pytest.mark.parametrize(("own", "counts"), [(None, "11"), (False, "11"), (True, "12")])
def test_a_node_keeps_its_state_between_visits_only_if_asked(stage, calls, own, counts):
    graph = calls(parent_of(counter(stage).compile(own), InMemorySaver()))
    assert texts(talk(graph, "One", "Two")) == ["One", counts[0], "Two", counts[1]]


def test_a_node_with_its_own_memory_forgets_what_its_parent_deleted(stage, calls):
    graph = calls(parent_of(chat(stage).compile(True), InMemorySaver()))
    oldest = talk(graph, "Question-1", "Question-2")["messages"][:2]
    graph.update_state(CONFIG, {"messages": [RemoveMessage(message.id) for message in oldest]})
    state = talk(graph, "Question-3")
    assert seen(stage) == texts(state)[:-1] == ["Question-2", "Answer-2", "Question-3"]


class Parent(MessagesState):
    state: dict
    usage: Annotated[list, operator.add]


@pytest.mark.parametrize("way", ["invoke", "events"])
@pytest.mark.parametrize(("shares", "total"), [((), 5), (["state"], 6)])
async def test_a_node_writes_only_messages_unless_more_is_shared(stage, way, shares, total):
    graph = parent_of(counter(stage).compile(shares=shares), InMemorySaver(), Parent)
    given = ask(state={"count": 5}, usage=["Mine"])
    if way == "invoke":
        await graph.ainvoke(given, CONFIG)
    else:
        assert [event async for event in graph.astream_events(given, CONFIG)]
    state = graph.get_state(CONFIG).values
    assert (state["state"], state["usage"]) == ({"count": total}, ["Mine"])
    assert len(state["messages"]) == 2


def test_a_parents_state_may_be_a_pydantic_model(stage, calls):
    class Typed(BaseModel):
        messages: Annotated[list, add_messages]
        state: dict = {"count": 5}

    state = calls(parent_of(counter(stage).compile(), InMemorySaver(), Typed)).invoke(ask())
    assert texts(state) == ["Go", "1"]


def test_a_node_with_its_own_memory_may_be_given_only_the_new_message(stage, calls):
    team = chat(stage).compile(True)

    def node(state):
        return {"messages": team.invoke(ask(texts(state)[-1]))["messages"][-1:]}

    talk(calls(parent_of(node, InMemorySaver())), "Question-1", "Question-2")
    assert seen(stage) == ["Question-1", "Answer-1", "Question-2"]


def test_a_function_node_calls_the_team_and_reads_all_its_output(stage, calls):
    team = counter(stage).compile()

    def node(state):
        done = team.invoke(ask(state={"count": 1}))
        return {"state": done["state"], "usage": [done["usage"]["requests"]]}

    state = calls(parent_of(node, InMemorySaver(), Parent)).invoke(ask())
    assert (state["state"], state["usage"]) == ({"count": 2}, [3])


def test_a_parent_reads_the_state_of_a_paused_team(stage, calls):
    team = counter(stage).compile(interrupt_after=["a.tools"])
    graph = calls(parent_of(team, InMemorySaver()))
    graph.invoke(ask())
    inner = graph.get_state(subgraphs=True).tasks[0].state
    assert (inner.next, inner.values["state"]) == (("a.model",), {"count": 1})


def reciting(store):
    """A team that answers with all the questions that it is shown."""

    def recite(request):
        return " ".join(m["content"] for m in request.messages if m["role"] == "user")

    return Team("team", [Agent("a")], mode="swarm", model=ScriptedModel(recite), store=store)


@pytest.mark.parametrize("other", ["one.db", "two.db"])
def test_graphs_that_take_turns_on_a_thread_each_see_all_of_it(tmp_path, other):
    saver = InMemorySaver()
    one, two = (reciting(tmp_path / name).compile(saver) for name in ("one.db", other))

    for number, graph in enumerate([one, one, one, two, one, two, two], 1):
        state = graph.invoke(ask(str(number)), CONFIG)

    assert answer(state) == "1 2 3 4 5 6 7"


def test_a_thread_of_the_same_length_that_went_another_way_is_not_taken_up():
    saver, here, there = InMemorySaver(), reciting(None), reciting(None)
    state = here.compile(saver).invoke(ask("1"), CONFIG)
    there.compile(saver).invoke(ask("2"), CONFIG)
    here.run("other", thread_id=state["messages"][-1].response_metadata["thread_id"])

    assert answer(here.compile(saver).invoke(ask("3"), CONFIG)) == "1 2 3"
