"""LangGraph's how-tos on streaming, with a team in place of their graph."""

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.types import Command, interrupt
from support.graph_calls import CONFIG, answer, ask, parent_of, texts
from support.teams import MODES, first

from teamgraph import Agent, Blocked, Hooks, Team
from teamgraph.testing import call

ANSWER = "It is on its way."
EVERY_MODE = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug", "tools"]


@pytest.fixture(params=["v1", "v2"])
def parts(request):
    """Streams a graph, and gives `(namespace, mode, data)` from either version's format."""

    def stream(graph, *modes, given=None, subgraphs=False):
        options = {"stream_mode": list(modes), "subgraphs": subgraphs, "version": request.param}
        chunks = graph.stream(given or ask(), **options)
        if request.param == "v2":
            return [(chunk["ns"], chunk["type"], chunk["data"]) for chunk in chunks]
        return chunks if subgraphs else [((), *chunk) for chunk in chunks]

    return stream


def data(parts, mode=None):
    return [part[2] for part in parts if mode in (None, part[1])]


def text_by_node(parts):
    said = {}
    for message, metadata in data(parts, "messages"):
        if message.text:
            node = metadata["langgraph_node"]
            said[node] = said.get(node, "") + message.text
    return said


def steps_by_node(parts):
    updates = [pair for update in data(parts, "updates") for pair in update.items()]
    return [(node, step) for node, update in updates for step in (update or {}).get("steps", ())]


def looker(stage, **options):
    script = first(call("look", item="17"), then=ANSWER)
    return stage.agent("a", script, tools=[stage.tool("look")], **options)


class Fake(FakeListChatModel):
    def bind_tools(self, tools, **_):
        return self


def fake(*replies, **options):
    return Fake(responses=list(replies), **options)


def solo(model, **options):
    return Team("team", [Agent("a")], mode="swarm", model=model, **options)


def test_values_gives_the_state_after_each_superstep(stage, alone, parts):
    graph = alone(stage.around("route", looker(stage)))
    states = data(parts(graph, "values"))
    assert [state["usage"]["requests"] for state in states[1:]] == [0, 1, 2, 2, 3, 3]
    assert texts(states[0]) == ["Go"] and states[-1] == graph.get_state().values


def test_updates_is_the_default_and_names_each_node(stage, alone):
    updates = alone(stage.around("route", looker(stage))).stream(ask())
    nodes = ["open", "lead.model", "a.model", "a.tools", "a.model", "close"]
    assert [node for update in updates for node in update] == nodes
    assert all(all(update.values()) for update in updates)
    assert texts(updates[-1]["close"]) == [ANSWER]


@pytest.mark.parametrize("mode", ["route", "coordinate"])
def test_each_update_says_what_its_node_did(stage, placed, parts, mode):
    streamed = parts(placed(stage.around(mode, looker(stage))), "updates", subgraphs=True)
    steps = steps_by_node(streamed)
    asked, replied = [step for node, step in steps if (node, step["kind"]) == ("a.model", "model")]
    (result,) = [step for node, step in steps if node == "a.tools"]
    assert asked["calls"] == [{"name": "look", "arguments": {"item": "17"}}]
    assert (result["result"], replied["text"]) == ("look 17 done", ANSWER)


def test_a_members_subgraph_is_one_update_without_subgraphs(stage, alone, parts):
    steps = steps_by_node(parts(alone(stage.around("coordinate", looker(stage))), "updates"))
    kinds = [step["kind"] for node, step in steps if node == "a"]
    assert kinds == ["model", "tool", "model", "result"]


def test_a_parents_update_has_only_messages(stage, calls, parts):
    graph = calls(parent_of(stage.around("route", looker(stage)).compile()))
    (update,) = data(parts(graph, "updates"))
    assert list(update["team"]) == ["messages"] and answer(update["team"]) == ANSWER


def test_subgraphs_are_named_by_their_namespace(stage, calls, parts):
    graph = calls(parent_of(stage.around("coordinate", looker(stage)).compile()))
    streamed = parts(graph, "updates", subgraphs=True)
    names = {tuple(task.partition(":")[0] for task in part[0]) for part in streamed}
    assert names == {(), ("team",), ("team", "a")}


@pytest.mark.parametrize("mode", MODES)
def test_messages_gives_the_answer_once_in_every_mode(stage, mode):
    graph = stage.around(mode, looker(stage)).compile(InMemorySaver())
    pieces = [piece for piece, _ in graph.stream(ask(), CONFIG, stream_mode="messages")]
    final = graph.get_state(CONFIG).values["messages"][-1]
    of_the_answer = [piece for piece in pieces if piece.id == final.id]
    assert "".join(piece.text for piece in of_the_answer) == final.text
    assert "".join(piece.text for piece in pieces).count(ANSWER) == 1


def test_the_answer_comes_in_pieces_from_its_node_and_members_only_on_request(stage, alone, parts):
    lead = first(call("delegate", member="a", task="Look"), then="All is well.")
    graph = alone(stage.team("team", [looker(stage)], lead))
    streamed = parts(graph, "messages")
    assert text_by_node(streamed) == {"lead.model": "All is well."}
    assert len([one for one, _ in data(streamed) if isinstance(one, AIMessageChunk)]) > 1
    everything = text_by_node(parts(graph, "messages", subgraphs=True))
    assert everything == {"a.model": ANSWER, "lead.model": "All is well."}


def test_a_pipelines_drafts_come_only_with_subgraphs(stage, alone, parts):
    graph = alone(stage.around("pipeline", looker(stage)))
    assert text_by_node(parts(graph, "messages")) == {"a.model": ANSWER}
    everything = text_by_node(parts(graph, "messages", subgraphs=True))
    assert everything == {"team_opener.model": "A draft.", "a.model": ANSWER}


def test_a_nested_teams_answer_comes_in_pieces(stage, alone, parts):
    inner = stage.around("route", looker(stage), name="inner")
    assert text_by_node(parts(alone(stage.around("route", inner)), "messages")) == {
        "a.model": ANSWER
    }


@pytest.mark.parametrize(("subgraphs", "node"), [(False, "team"), (True, "a.model")])
def test_a_parent_gets_the_answer_once(stage, calls, parts, subgraphs, node):
    graph = calls(parent_of(stage.around("route", looker(stage)).compile(), InMemorySaver()))
    for _ in range(2):
        assert text_by_node(parts(graph, "messages", subgraphs=subgraphs)) == {node: ANSWER}


def test_a_langchain_models_pieces_come_once_with_its_tags(placed, parts):
    model = fake(ANSWER, tags=["joke"], metadata={"tone": "dry"})
    streamed = parts(placed(solo(model)), "messages", subgraphs=True)
    assert text_by_node(streamed) == {"a.model": ANSWER} and len(streamed) > 1
    assert all((about["tags"], about["tone"]) == (["joke"], "dry") for _, about in data(streamed))


@pytest.mark.parametrize("option", [{"disable_streaming": True}, {"tags": ["nostream"]}], ids=str)
def test_a_model_that_must_not_stream_gives_its_answer_whole(alone, parts, option):
    streamed = parts(alone(solo(fake(ANSWER, **option))), "messages")
    assert [message.text for message, _ in data(streamed)] == [ANSWER]


def test_a_model_inside_a_tool_is_not_taken_for_the_answer(stage, alone, parts):
    def consult() -> str:
        return fake("Private notes.").invoke("Think").text

    agent = stage.agent("a", first(call("consult"), then=ANSWER), tools=[consult])
    assert text_by_node(parts(alone(stage.around("route", agent)), "messages")) == {
        "a.model": ANSWER
    }


def mask(ctx, text):
    return text.replace("4111", "****")


def block(ctx, text):
    raise Blocked("No cards.")


def with_a_card(stage, mode, hooked, hook=mask):
    hooks = {hooked: {"hooks": Hooks(post=[hook])}}
    agent = stage.agent("a", lambda _: "Card 4111 it is.", **hooks.get("agent", {}))
    if mode == "coordinate" and hooked == "team":  # the member's words are not the answer
        lead = first(call("delegate", member="a", task="Look"), then="Card 4111 it is.")
        return stage.team("team", [stage.agent("a", "Found.")], lead, **hooks["team"])
    if mode == "nested":
        mode, agent = "route", stage.around("route", agent, name="inner")
    return stage.around(mode, agent, **hooks.get("team", {}))


@pytest.mark.parametrize("hook", [mask, block])
@pytest.mark.parametrize("hooked", ["agent", "team"])
@pytest.mark.parametrize("mode", ["route", "coordinate", "pipeline", "swarm", "nested"])
@pytest.mark.parametrize("is_node", [False, True])
def test_no_mode_shows_what_a_post_hook_has_not_passed(stage, mode, hooked, hook, is_node):
    team, saver = with_a_card(stage, mode, hooked, hook), InMemorySaver()
    graph = parent_of(team.compile(), saver) if is_node else team.compile(saver)
    streamed = list(graph.stream(ask(), CONFIG, stream_mode=EVERY_MODE, subgraphs=True))
    assert [part for part in streamed if "Card 4111" in str(part)] == []
    said = "".join(text_by_node(streamed).values())
    assert "4111" not in said and ("Card ****" in said) == (hook is mask)


@pytest.mark.parametrize("mode", ["route", "coordinate"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_writes_to_the_custom_stream(stage, placed, parts, mode, is_async):
    def fetch() -> str:
        for done in 0, 100:
            get_stream_writer()({"done": done})
        return "Fetched."

    async def fetch_async() -> str:
        return fetch()

    function = fetch_async if is_async else fetch
    agent = stage.agent("a", first(call(function.__name__)), tools=[function])
    team = stage.around(mode, agent)
    assert data(parts(placed(team), "custom", subgraphs=True)) == [{"done": 0}, {"done": 100}]
    assert team.run("Go").content == "Fetched."


@pytest.mark.parametrize("mode", ["route", "coordinate"])
def test_custom_data_needs_no_subgraphs_wherever_the_member_is(stage, alone, parts, mode):
    def announce(ctx, text):
        get_stream_writer()("Checked")

    agent = stage.agent("a", ANSWER, hooks=Hooks(post=[announce]))
    assert data(parts(alone(stage.around(mode, agent)), "custom")) == ["Checked"]


def test_tasks_checkpoints_and_debug_follow_the_run(stage, alone, parts):
    graph = alone(stage.around("route", looker(stage)))
    streamed = parts(graph, "tasks", "checkpoints", "debug")
    history = graph.history()[::-1]
    assert [tuple(one["next"]) for one in data(streamed, "checkpoints")] == [
        one.next for one in history
    ]
    (ran,) = [
        one for one in data(streamed, "tasks") if one["name"] == "a.tools" and "result" in one
    ]
    assert "look 17 done" in str(ran["result"])
    assert {one["type"] for one in data(streamed, "debug")} == {"checkpoint", "task", "task_result"}


def test_the_tools_mode_follows_each_call(stage, alone, parts):
    streamed = data(parts(alone(stage.around("route", looker(stage))), "tools"))
    assert [one["event"] for one in streamed] == ["tool-started", "tool-finished"]


def test_a_stream_shows_an_interrupt_and_another_goes_on(stage, placed, parts):
    def confirm() -> str:
        return interrupt("Sure?")

    agent = stage.agent("a", first(call("confirm"), then=ANSWER), tools=[confirm])
    graph = placed(stage.around("route", agent))
    (pause,) = data(parts(graph, "messages", "updates"), "updates")[-1]["__interrupt__"]
    resumed = parts(graph, "messages", given=Command(resume={pause.id: "Yes"}), subgraphs=True)
    assert text_by_node(resumed) == {"a.model": ANSWER} and stage.results("a") == ["Yes"]


def test_a_stream_that_is_left_can_be_taken_up(stage):
    graph = stage.around("route", looker(stage)).compile(InMemorySaver())
    stream = graph.stream(ask(), CONFIG)
    next(update for update in stream if "a.tools" in update)
    stream.close()
    assert answer(graph.invoke(None, CONFIG)) == ANSWER and stage.ran == ["look:17"]


async def events_of(team, is_node):
    graph = parent_of(team.compile()) if is_node else team.compile()
    return [event async for event in graph.astream_events(ask())]


def tokens(events):
    return [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]


@pytest.mark.parametrize("is_node", [False, True])
async def test_astream_events_has_each_model_call_token_and_tool(stage, is_node):
    events = await events_of(stage.around("route", looker(stage)), is_node)
    kinds = [event["event"] for event in events]
    assert kinds.count("on_chat_model_start") == kinds.count("on_chat_model_end") == 3
    assert kinds.count("on_tool_start") == kinds.count("on_tool_end") == 1
    assert "".join(tokens(events)) == ANSWER and len(tokens(events)) > 1
    assert answer(events[-1]["data"]["output"]) == ANSWER


@pytest.mark.parametrize("is_node", [False, True])
@pytest.mark.parametrize("kind", ["ours", "langchain"])
async def test_astream_events_shows_nothing_that_a_post_hook_has_not_passed(stage, is_node, kind):
    stage.compares_usage = False
    said = "Card 4111 it is."
    model = fake(said) if kind == "langchain" else stage.model("a", said)
    events = await events_of(solo(model, hooks=Hooks(post=[mask])), is_node)
    assert tokens(events) == []
    assert [(e["event"], e["name"]) for e in events if "Card 4111" in str(e)] == []
    assert answer(events[-1]["data"]["output"]) == "Card **** it is."


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_version_3_gives_the_answer_and_the_output(stage):
    graph = stage.around("route", looker(stage)).compile(InMemorySaver())
    run = graph.stream_events(ask(), CONFIG, version="v3")
    assert "".join(str(message.text) for message in run.messages) == ANSWER
    assert answer(run.output) == ANSWER


def test_a_parent_may_keep_the_team_out_of_the_message_stream(stage, calls, parts):
    team = stage.around("coordinate", looker(stage)).compile().with_config(tags=["nostream"])
    streamed = data(parts(calls(parent_of(team)), "messages", subgraphs=True))
    assert [message.text for message, _ in streamed] == [ANSWER]
