"""Ollama would cut a long prompt without a word."""

import pytest
from support.model_requests import LOOKUP, PNG, after, ask, with_files
from support.ollama_server import OllamaServer

from teamgraph import Agent, Team
from teamgraph.errors import ContextOverflow
from teamgraph.models import Reply
from teamgraph.state.files import File
from teamgraph.state.usage import Usage
from teamgraph.testing import call


@pytest.fixture
def ollama():
    with OllamaServer(window=2048) as server:
        yield server


@pytest.mark.parametrize(("given", "window"), [(None, 2048), (1000, 1000), (32_000, 2048)])
async def test_the_window_is_the_one_that_the_server_runs_with(ollama, given, window):
    model = ollama.model("m", [], context_window=given)
    await model.prepare()

    assert model.context_window == window
    assert model.settings().get("context_window") == given


async def test_a_short_request_is_sent_once(ollama):
    await ollama.model("m", ["Hi"]).complete(ask())
    assert (len(ollama.requests), ollama.trials) == (1, [])


async def test_a_request_that_only_looks_small_enough_is_not_sent(ollama, listener):
    request = after(ask("7" * 2100, tools=[LOOKUP]), Reply(calls=[call("lookup", key="a")]))
    with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH") as caught:
        await ollama.model("m", []).complete(request, listener)
    assert (caught.value.window, ollama.requests) == (2048, [])


async def test_an_image_is_counted_by_the_server(ollama):
    await ollama.model("m", ["Hi"]).complete(with_files(File(PNG, "a.png")))
    assert len(ollama.trials[0]["messages"][-1]["images"]) == 1


async def test_behind_a_proxy_a_cut_is_noticed_from_the_count(ollama, listener):
    ollama.paths.clear()
    with pytest.raises(ContextOverflow):
        await ollama.model("m", ["Hi"]).complete(after(ask("word " * 2000), Reply("So")), listener)
    assert not listener or not listener.pieces


async def test_a_reply_that_pushed_the_prompt_out_is_not_whole(ollama):
    model = ollama.model("m", [Reply("So", usage=Usage(1, 1, n)) for n in (500, 3000)])
    with pytest.raises(ContextOverflow):
        await model.complete(ask("7" * 1800))
    assert (await model.complete(ask())).truncated


@pytest.mark.parametrize("text", ["word " * 500, "7" * 900], ids=["words", "digits"])
def test_a_history_longer_than_the_window_is_never_cut(ollama, text):
    team = Team("t", [Agent("a")], mode="pipeline", model=ollama.model("m", lambda _: "Yes"))

    assert [team.run(text, thread_id="t").content for _ in range(6)] == ["Yes"] * 6
    assert not ollama.cut
