"""LangChain's callbacks hear of each model call and tool call, once."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool as langchain_tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.types import Command, interrupt
from support.graph_calls import CONFIG, answer, ask
from support.teams import first

from teamgraph import Agent, Hooks, ModelError, RunFailed, Team, tool
from teamgraph.models import Fallback
from teamgraph.testing import ScriptedModel, call


class Recorder(BaseCallbackHandler):
    raise_error = True

    def __init__(self):
        self.heard = []
        self.config = CONFIG | {"callbacks": [self]}

    def on_chat_model_start(self, serialized, messages, **_):
        self.heard.append("model")

    def on_llm_end(self, response, **_):
        self.heard.append(f"said {response.generations[0][0].text}".strip())

    def on_llm_error(self, error, **_):
        self.heard.append("model failed")

    def on_tool_start(self, serialized, input_str, *, inputs, **_):
        self.heard.append(f"{serialized['name']} {inputs}")

    def on_tool_end(self, output, **_):
        self.heard.append(f"gave {getattr(output, 'content', output)}")

    def on_tool_error(self, error, **_):
        self.heard.append(f"tool raised {type(error).__name__}")


@pytest.fixture
def recorder():
    return Recorder()


def look(item: str) -> str:
    """Look an item up."""
    return f"Found {item}"


async def look_async(item: str) -> str:
    """Look an item up."""
    return look(item)


TOOLS = {
    "sync": look,
    "async": tool(look_async, name="look"),
    "langchain": langchain_tool(look),
    "langchain async": langchain_tool("look")(look_async),
}
LOOKING = ["model", "said", "look {'item': 'x'}", "gave Found x", "model", "said Found x"]


def solo(model, *tools, **options):
    return Team("team", [Agent("a", tools=tools)], mode="swarm", model=model, **options)


def looking(function=look, **options):
    return solo(ScriptedModel(first(call("look", item="x"))), function, **options)


def fake(*replies):
    return GenericFakeChatModel(messages=iter(replies))


class Down(GenericFakeChatModel):
    def _generate(self, *_, **__):
        raise ValueError("Down")


@pytest.mark.parametrize("kind", TOOLS)
def test_each_call_is_heard_once_whatever_the_tools_class(placed, recorder, kind):
    placed(looking(TOOLS[kind])).invoke(ask(), recorder.config)
    assert recorder.heard == LOOKING


@pytest.mark.parametrize("mode", ["updates", "messages"])
@pytest.mark.parametrize("hooks", [Hooks(), Hooks(post=[lambda ctx, text: "Other."])])
@pytest.mark.parametrize("kind", ["scripted", "http", "langchain"])
def test_each_call_is_heard_once_whatever_the_models_class(stage, recorder, kind, hooks, mode):
    stage.compares_usage = False
    models = {
        "scripted": ScriptedModel(["Hi there."]),
        "http": stage.model("a", "Hi there."),
        "langchain": fake("Hi there."),
    }
    list(solo(models[kind], hooks=hooks).compile().stream(ask(), recorder.config, stream_mode=mode))
    assert recorder.heard == ["model", "said Hi there."]


@pytest.mark.parametrize("spare", ["ours", "langchain"])
@pytest.mark.parametrize("failing", ["ours", "langchain"])
def test_each_model_of_a_fallback_is_heard(recorder, failing, spare):
    down = {"ours": ScriptedModel([ModelError("Down")]), "langchain": Down(messages=iter([]))}
    up = {"ours": ScriptedModel(["Hi there."]), "langchain": fake("Hi there.")}
    graph = solo(Fallback(down[failing], up[spare])).compile()
    pieces = graph.stream(ask(), recorder.config, stream_mode="messages")
    assert "".join(piece.text for piece, _ in pieces) == "Hi there."
    assert recorder.heard == ["model", "model failed", "model", "said Hi there."]


def test_failures_are_heard(recorder):
    def look(item: str) -> str:
        raise KeyError(item)

    team = solo(ScriptedModel([call("look", item="x"), ModelError("Down")]), look)
    with pytest.raises(RunFailed):
        team.compile().invoke(ask(), recorder.config)
    assert recorder.heard[3:] == ["tool raised TeamGraphError", "model", "model failed"]


def test_a_resume_does_not_repeat_finished_calls(placed, recorder):
    def look(item: str) -> str:
        return f"{interrupt('Well?')} {item}"

    graph = placed(looking(look))
    graph.invoke(ask(), recorder.config)
    graph.invoke(Command(resume="Found"), recorder.config)
    assert recorder.heard == [*LOOKING[:3], "tool raised GraphInterrupt", *LOOKING[2:]]


def test_runs_are_nested_under_their_nodes_with_the_callers_tags(stage, placed):
    def consult() -> str:
        return fake("Notes.").invoke("Think").text

    def paths(run, above=()):
        path = (*above, run.name)
        if run.run_type != "chain":
            assert "mine" in run.tags and run.metadata["customer"] == 7
            yield path
        for child in run.child_runs:
            yield from paths(child, path)

    collector = RunCollectorCallbackHandler()
    team = stage.around("coordinate", stage.agent("a", first(call("consult")), tools=[consult]))
    config = {"callbacks": [collector], "tags": ["mine"], "metadata": {"customer": 7}}
    placed(team).invoke(ask(), CONFIG | config)
    (root,) = collector.traced_runs
    parents = [path[-2] for path in paths(root)]
    assert parents == ["lead.model", "a.model", "a.tools", "consult", "a.model", "lead.model"]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_handler_from_the_context_counts_all_usage(stage, compiled):
    team = stage.around("coordinate", stage.agent("a", first(call("look", item="x")), tools=[look]))
    with get_usage_metadata_callback() as counted:
        if compiled:
            team.compile().invoke(ask())
        else:
            team.run("Go")
    total = sum(usage["total_tokens"] for usage in counted.usage_metadata.values())
    assert total == stage.server.usage.total_tokens


def test_a_handler_bound_to_the_graph_is_heard(recorder):
    graph = looking().compile(name="desk").with_config(callbacks=[recorder])
    assert answer(graph.invoke(ask())) == "Found x"
    assert recorder.heard == LOOKING and graph.name == "desk"


def test_a_handler_changes_nothing_about_a_malformed_call_or_a_file(stage, recorder):
    stage.compares_usage = False
    broken = call("look")
    broken.arguments = None
    team = solo(ScriptedModel([broken, "Sorry."]), look)
    picture = (
        {"type": "text", "text": "See"},
        {"type": "file", "base64": "aGk=", "mime_type": "text/plain"},
    )
    assert (
        answer(team.compile().invoke({"messages": [("user", list(picture))]}, recorder.config))
        == "Sorry."
    )
    assert recorder.heard == ["model", "said", "model", "said Sorry."]
