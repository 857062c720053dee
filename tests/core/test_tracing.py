"""OpenTelemetry spans, under the GenAI conventions."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions
from support.teams import approve_all, first

from teamgraph import Agent, ModelError, RunFailed, Team
from teamgraph.testing import ScriptedModel, call

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture
def spans(monkeypatch):
    """The spans that have ended. A provider can be set only once, so it is patched in."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.delenv(CAPTURE, raising=False)
    return exporter.get_finished_spans


def tree(spans):
    """Each span as the names from its root down."""
    by_id = {span.context.span_id: span for span in spans}

    def names(span):
        return f"{names(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(names, spans))


def team_with(stage, does="SECRET result", **guards):
    script = first(call("look", item="SECRET item"), then="SECRET answer")
    return stage.around(
        "coordinate", stage.agent("a", script, tools=[stage.tool("look", does, **guards)])
    )


def test_spans_nest_by_run_delegation_and_call_under_the_applications_own(stage, spans, way):
    tracer = trace.get_tracer("application")
    team = team_with(stage, lambda: tracer.start_span("query").end())
    with tracer.start_as_current_span("request"):
        way(team, "Go")
    run = "request > invoke_workflow team"
    lead, member = f"{run} > invoke_agent lead", f"{run} > invoke_agent a"
    tool = f"{member} > execute_tool look"
    chats = [f"{lead} > chat team", f"{member} > chat a"] * 2
    assert tree(spans()) == sorted(["request", run, lead, member, tool, f"{tool} > query", *chats])


@pytest.mark.parametrize("capture", ["false", "true"])
def test_names_follow_the_conventions_and_text_is_sent_only_on_request(
    stage, spans, monkeypatch, capture
):
    monkeypatch.setenv(CAPTURE, capture)
    team_with(stage).run("SECRET task", thread_id="t")
    known = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI_")}
    operations = {known.value for known in conventions.GenAiOperationNameValues}
    for span in spans():
        assert {name for name in span.attributes if name.startswith("gen_ai.")} <= known
        operation = span.attributes["gen_ai.operation.name"]
        assert operation in operations
        assert span.name.startswith(operation) and span.attributes["gen_ai.conversation.id"] == "t"
    assert ("SECRET" in "".join(span.to_json() for span in spans())) == (capture == "true")
    chats = [span for span in spans() if span.name.startswith("chat")]
    assert {(s.kind, s.attributes["gen_ai.provider.name"]) for s in chats} == {
        (trace.SpanKind.CLIENT, "openai")
    }
    for name in "input_tokens", "output_tokens":
        assert sum(s.attributes[f"gen_ai.usage.{name}"] for s in chats) == getattr(
            stage.server.usage, name
        )


def named(name, *replies):
    model = ScriptedModel(replies)
    model.name = name
    return model


def chat_span_of(spans, model):
    Team("t", [Agent("a")], mode="pipeline", model=model).run("Go")
    [span] = [span for span in spans() if span.name.startswith("chat")]
    return (
        span.name,
        span.attributes["gen_ai.provider.name"],
        span.attributes["gen_ai.request.model"],
    )


@pytest.mark.parametrize(
    ("prefix", "provider"),
    [
        ("openai-chat", "OPENAI"),
        ("openai-responses", "OPENAI"),
        ("anthropic", "ANTHROPIC"),
        ("gemini", "GCP_GEMINI"),
        ("google_genai", "GCP_GEMINI"),
        ("google_vertexai", "GCP_VERTEX_AI"),
        ("xai", "X_AI"),
        ("bedrock_converse", "AWS_BEDROCK"),
        ("amazon_bedrock", "AWS_BEDROCK"),
        ("mistralai", "MISTRAL_AI"),
        ("azure_openai", "AZURE_AI_OPENAI"),
        ("azure_ai", "AZURE_AI_INFERENCE"),
        ("ibm", "IBM_WATSONX_AI"),
    ],
)
def test_providers_have_the_names_of_the_conventions(spans, prefix, provider):
    expected = conventions.GenAiProviderNameValues[provider].value
    assert chat_span_of(spans, named(f"{prefix}:m:1", "Hi")) == ("chat m:1", expected, "m:1")


@pytest.mark.parametrize(
    ("first_reply", "expected"),
    [("Hi", ("chat a", "x_ai", "a")), (ModelError("down"), ("chat b", "gcp.gemini", "b"))],
)
def test_a_fallback_list_is_named_after_the_model_that_answered(spans, first_reply, expected):
    models = [named("xai:a", first_reply), named("gemini:b", "Hi")]
    assert chat_span_of(spans, models) == expected


def test_captured_messages_are_what_was_sent(stage, spans, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    team_with(stage).run("Go")
    last = [span for span in spans() if span.name == "chat a"][-1]
    sent = json.loads(last.attributes["gen_ai.input.messages"])
    assert [m["parts"][0]["type"] for m in sent] == [
        "text",
        "text",
        "tool_call",
        "tool_call_response",
    ]
    (reply,) = json.loads(last.attributes["gen_ai.output.messages"])
    assert reply["parts"] == [{"type": "text", "content": "SECRET answer"}]


def test_a_pause_ends_its_spans_and_a_resume_repeats_none(stage, spans):
    team = team_with(stage, approval=True)
    paused = team.run("Go", thread_id="t")
    assert len(tree(spans())) == 5 and all(span.status.is_ok for span in spans())
    team.resume("t", *approve_all(paused))
    team.replay("t")
    names = [span.name for span in spans()]
    assert [names.count(n) for n in ("chat a", "chat team", "execute_tool look")] == [2, 2, 1]


def test_failures_are_marked_without_their_text(stage, spans):
    worker = stage.agent(
        "a", call("look"), ModelError("SECRET"), tools=[stage.tool("look", lambda: 1 / 0)]
    )
    with pytest.raises(RunFailed):
        stage.around("route", worker).run("Go")
    failed = [span for span in spans() if not span.status.is_ok]
    assert [s.name for s in failed] == [
        "execute_tool look",
        "chat a",
        "invoke_agent a",
        "invoke_workflow team",
    ]
    assert all("error.type" in s.attributes and "SECRET" not in s.to_json() for s in failed)


def test_a_compiled_graph_is_traced_too(stage, spans):
    team_with(stage).compile().invoke({"messages": [("user", "Go")]})
    assert "invoke_workflow team > invoke_agent a > execute_tool look" in tree(spans())
