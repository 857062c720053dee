"""Teams on llama.cpp's real server, with SmolLM2-135M. `run.sh` sets both up and runs this file."""

import os
import re
import socket
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

import pytest

from teamgraph import Agent, Team
from teamgraph.errors import ContextOverflow
from teamgraph.models import OpenAIChat, OpenAIResponses, Request
from teamgraph.testing import ScriptedModel

WINDOW = 1024
both_apis = pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses])


class Llama:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def model(self, api=OpenAIChat, **settings):
        defaults = {"base_url": self.url, "temperature": 0, "max_tokens": 60}
        return api("smollm2", provider="llamacpp", **defaults | settings)

    def totals(self):
        """The tokens that the server has read, apart from those in its cache, and written."""
        with urlopen(f"{self.url}/metrics") as response:
            counters = dict(re.findall(r"^llamacpp:(\w+) (\d+)$", response.read().decode(), re.M))
        return int(counters["prompt_tokens_total"]), int(counters["tokens_predicted_total"])

    def is_ready(self):
        try:
            return bool(self.totals())
        except OSError:
            return False


@pytest.fixture(scope="module")
def llama(request, tmp_path_factory):
    window = getattr(request, "param", WINDOW)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [
        *(os.environ["LLAMA_SERVER"], "--model", os.environ["SMALL_MODEL"], "--metrics"),
        *("--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(window), "--parallel", "1"),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("small_model.jinja")),
    ]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            server = Llama(port)
            while not server.is_ready():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


@both_apis
@pytest.mark.parametrize("streamed", [False, True])
def test_a_team_answers_and_its_usage_is_the_servers(llama, api, streamed):
    team = Team(
        "desk", [Agent("geographer"), Agent("editor")], mode="pipeline", model=llama.model(api)
    )
    read, written = llama.totals()

    if streamed:
        events = list(team.stream("What is the capital of France?"))
        result = events[-1].result
        assert len(events) > 3
        assert "".join(event.content for event in events) == result.content
    else:
        result = team.run("What is the capital of France?")

    usage = result.usage
    assert "Paris" in result.content
    assert (usage.requests, usage.estimated, usage.cost) == (2, False, 0)
    read += usage.input_tokens - usage.cached_tokens
    assert llama.totals() == (read, written + usage.output_tokens)


@pytest.mark.parametrize(
    ("question", "member"),
    [("I want a refund of my payment.", "billing"), ("What is the weather forecast?", "weather")],
)
def test_a_model_that_cannot_call_tools_routes_through_a_schema(llama, question, member):
    members = [
        Agent("billing", role="Refunds and payments", model=llama.model()),
        Agent("weather", role="Weather forecasts", model=llama.model()),
    ]
    team = Team(
        "desk", members, mode="route", model=llama.model(tool_calls="schema", max_tokens=120)
    )

    result = team.run(question)

    assert [response.member for response in result.member_responses] == [member]
    assert result.content == result.member_responses[0].content


@both_apis
async def test_a_real_overflow_states_the_window(llama, api):
    with pytest.raises(ContextOverflow) as caught:
        await llama.model(api).complete(Request([{"role": "user", "content": "word " * 2000}]))
    assert caught.value.window == WINDOW


def test_a_team_recovers_from_a_real_overflow(llama, tmp_path):
    scripted, model = ScriptedModel(lambda request: "Noted."), llama.model()
    team = Team("desk", [Agent("reader")], mode="pipeline", model=scripted, store=tmp_path / "db")
    for _ in range(8):
        team.run("The sea is wide. " * 30, thread_id="t")

    result = team.replace(model=model).run("What is the capital of France?", thread_id="t")

    assert (result.status, model.context_window) == ("completed", WINDOW)
    assert result.content
