"""Naming, pricing, saving and rebuilding models."""

import json
from decimal import Decimal

import pytest
from support.model_requests import ask
from support.model_server import Raw

from teamgraph.errors import DefinitionError
from teamgraph.models import (
    DefaultModel,
    Fallback,
    OpenAIChat,
    OpenAIResponses,
    Reply,
    resolve_model,
)
from teamgraph.state.usage import Usage
from teamgraph.testing import ScriptedModel


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("gpt-5", '"openai:gpt-5"'),
        ("opnai:gpt-5", "Did you mean 'openai'"),
        ("qwen3:8b", '"ollama:qwen3:8b"'),
        ("openai:", "needs an id"),
        ("anthropic: ", "provider:id"),
        (42, "int is not a model"),
        (OpenAIChat, "The class OpenAIChat"),
        ([], "at least one"),
        ({"id": "m"}, "must name it"),
        ({"model": "openai:m", "temprature": 1}, "Did you mean 'temperature'"),
        ({"model": "anthropic:m", "base_url": "x"}, "no setting 'base_url'"),
        ({"model": "openai:m", "api": "response"}, "Did you mean 'responses'"),
        ({"model": "openai:m", "base_url": "localhost:8080"}, "web address"),
        ({"model": "openai:m", "price": 3}, "a million"),
        ({"model": "openai:m", "price": [-1, 2]}, "a million"),
        ({"model": "openai:m", "max_retries": -1}, "max_retries"),
        ({"model": "openai:m", "context_window": "8k"}, "whole number"),
        ({"model": "openai:m", "tool_calls": "json"}, "native, schema"),
        ({"model": "openai:m", "local": "no"}, "local"),
        ({"model": "openai:m", "media": "image"}, "list"),
        ({"model": "openai:m", "extra_body": "x"}, "extra_body"),
        ({"model": "openai:m", "extra_body": {"stream": True}}, "stream"),
        ({"model": "openai:m", "headers": {"A": "b\r\nC: d"}}, "one line"),
    ],
)
def test_nonsense_is_refused_with_a_way_to_mend_it(value, words):
    with pytest.raises(DefinitionError, match=words):
        resolve_model(value)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("api_key", b"private", "api_key must be text, not bytes."),
        ("headers", ["private"], "headers must be a dict, not list."),
        ("echo_reasoning", 1, "echo_reasoning must be true or false, not int."),
        ("max_retries", None, "max_retries must be a whole number of at least 0, not None."),
        ("max_retries", 2.0, "max_retries must be a whole number of at least 0, not 2.0."),
        ("max_tokens", True, "max_tokens must be a whole number of at least 1, not True."),
        ("timeout", float("nan"), "timeout must be a number of at least 0.001, not nan."),
        ("timeout", Decimal(5), "timeout must be a number of at least 0.001, not Decimal('5')."),
        ("temperature", -1, "temperature must be a number of at least 0, not -1."),
        ("temperature", "0", "temperature must be a number of at least 0, not '0'."),
    ],
)
def test_a_bad_setting_is_named_and_a_secret_is_not_shown(setting, value, message):
    with pytest.raises(DefinitionError) as caught:
        OpenAIChat("m", **{setting: value})

    assert str(caught.value) == message


def test_local_comes_from_the_name_and_never_the_address():
    assert resolve_model("ollama:qwen3:8b").id == "qwen3:8b"
    assert resolve_model("ollama:qwen3:8b").local
    assert not OpenAIChat("m", base_url="http://localhost:11434/v1").local


def test_a_providers_address_selects_its_key():
    assert OpenAIChat("m", base_url="https://api.groq.com/openai/v1").name == "groq:m"


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "openai:gpt-5-mini"},
        {"model": "ollama:qwen3:8b", "tool_calls": "schema", "temperature": 0, "media": []},
        {"model": "ollama:big-cloud", "local": False, "max_retries": 0, "echo_reasoning": False},
        {"model": "openai:m", "api": "responses", "price": {"input": 1, "output": 2}},
        {"model": "openai:m", "base_url": "http://h/v1?api-version=1", "api_key_env": "K"},
        {"model": "anthropic:m", "temperature": 0, "context_window": 9000, "timeout": 5},
        {"fallback": [{"model": "groq:m", "extra_body": {"seed": 1}}, {"model": "ollama:m"}]},
    ],
)
def test_settings_rebuild_a_model(settings):
    assert json.loads(json.dumps(resolve_model(settings).settings())) == settings


def test_settings_hold_no_secret():
    url = "https://me:secret@host/v1?api-key=secret&api-version=1"
    model = OpenAIResponses("m", base_url=url, api_key="secret", headers={"X-Key": "secret"})

    assert model.settings() == {
        "model": "openai:m",
        "api": "responses",
        "base_url": "https://host/v1?api-version=1",
    }


def test_a_model_that_is_code_cannot_be_saved():
    with pytest.raises(DefinitionError, match="scripted"):
        Fallback("openai:m", ScriptedModel()).settings()


@pytest.mark.parametrize(
    ("id", "settings", "cost"),
    [
        ("gpt-5-mini", {}, 0.5 * 0.25 + 0.5 * 0.025 + 2),
        ("gpt-5-mini", {"price": (1, 1)}, 2),
        ("gpt-5-mini", {"local": True}, 0),
        ("unheard-of", {}, None),
    ],
)
async def test_cost(server, id, settings, cost):
    usage = Usage(1, input_tokens=10**6, output_tokens=10**6, cached_tokens=500_000)
    model = server.model(id, [Reply("Hi", usage=usage)], **settings)

    assert (await model.complete(ask())).usage.cost == pytest.approx(cost)
    assert model.has_price() == (cost is not None)


async def test_openrouter_states_its_own_cost(server):
    usage = {"prompt_tokens": 5, "completion_tokens": 5, "cost": 0.25}
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": usage}
    model = server.model("m", [Raw(body)], provider="openrouter")

    assert (await model.complete(ask())).usage.cost == 0.25


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("openai:gpt-5-mini", 400_000),
        ("gemini:gemini-2.5-flash", 1_048_576),
        ("openai:unheard-of", 128_000),
        (OpenAIChat("gpt-5-mini", context_window=9000), 9000),
    ],
)
async def test_context_windows(model, window):
    model = resolve_model(model)
    await model.prepare()
    assert model.context_window == window


def test_only_langchains_models_fire_callbacks(monkeypatch):
    monkeypatch.setenv("TEAMGRAPH_MODEL", "anthropic:m")
    firing = ["anthropic:m", ["openai:m", "anthropic:m"], DefaultModel()]
    silent = ["openai:m", ["openai:m", "groq:m"]]

    assert all(resolve_model(model).fires_callbacks for model in firing)
    assert not any(resolve_model(model).fires_callbacks for model in silent)
