"""OpenTelemetry spans under the GenAI conventions, whenever the application has a provider."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts.inputs import input_of
from teamgraph.state import records
from teamgraph.state.records import Record
from teamgraph.state.step_reducer import MODEL_KINDS
from teamgraph.state.tree import RecordedStep, Turn
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, to_json

CAPTURE_TEXT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# The conventions' name for each provider that we, or LangChain's objects, call something else.
PROVIDER_NAMES = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "anthropic-mantle": "aws.bedrock",
    "anthropic_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google_anthropic_vertex": "gcp.vertex_ai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "mistralai": "mistral_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "xai": "x_ai",
}


def tracer_for(journal: Journal) -> Tracer | None:
    """Trace the journal's run. An application that has not imported OpenTelemetry pays nothing."""
    api: Any = sys.modules.get("opentelemetry.trace")
    if api is None:
        return None
    if isinstance(api.get_tracer_provider(), (api.ProxyTracerProvider, api.NoOpTracerProvider)):
        return None
    tracer = Tracer(journal, api)
    journal.observers.append(tracer)
    return tracer


class Tracer:
    """Opens and closes spans as the journal's records say."""

    def __init__(self, journal: Journal, api: Any) -> None:
        self._journal, self._thread, self._api = journal, journal.thread, api
        self._tracer = api.get_tracer("teamgraph")
        self._spans: dict[str, Any] = {}
        self._with_text = os.environ.get(CAPTURE_TEXT, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        )
        self._turn_span(journal.thread.run.root)

    def inside(self, key: str) -> contextlib.AbstractContextManager[Any]:
        """Make a step's span current, so that the spans of a tool or an SDK nest under it."""
        current: contextlib.AbstractContextManager[Any] = self._api.use_span(
            self._spans[key], record_exception=False, set_status_on_exception=False
        )
        return current

    def added(self, record: Record) -> None:
        key, span = record.key, self._spans.get(record.key)
        match body := record.body:
            case records.TextFinished() | records.ToolFinished() | records.StepFailed() if span:
                self._end_step(self._thread.steps[key], body)
            case records.UsageReported(usage=records.StepUsage()) if span:
                span.set_attributes(_usage_attributes(self._thread.steps[key].usage or Usage()))
            case records.TurnEnded() if key != self._thread.run.key:
                self._end(key, failed=body.status == "failed")
            case records.RunEnded() if span:
                span.set_attribute("teamgraph.status", body.status)
                self.close(failed=body.status == "failed")
            case _ if body.kind == "started":
                self._start_step(self._thread.steps[key])

    def committed(self) -> None:
        pass

    def close(self, *, failed: bool = False) -> None:
        for key in reversed(list(self._spans)):
            self._end(key, failed=failed)

    def _end(self, key: str, *, failed: bool) -> None:
        if span := self._spans.pop(key, None):
            if failed:  # no message: an error can quote what was said
                span.set_attribute("error.type", "_OTHER")
                span.set_status(self._api.StatusCode.ERROR)
            span.end()

    def _start(
        self, key: str, operation: str, subject: str, parent: Turn | None, attributes: Json
    ) -> Any:
        kinds = self._api.SpanKind
        self._spans[key] = self._tracer.start_span(
            f"{operation} {subject}",
            context=parent and self._api.set_span_in_context(self._turn_span(parent)),
            kind=kinds.CLIENT if operation == "chat" else kinds.INTERNAL,
            attributes=attributes
            | {
                "gen_ai.operation.name": operation,
                "gen_ai.conversation.id": self._thread.id,
            },
        )
        return self._spans[key]

    def _turn_span(self, turn: Turn) -> Any:
        if turn.key in self._spans:
            return self._spans[turn.key]
        kind = "agent" if turn.team else "workflow"
        attributes = {f"gen_ai.{kind}.name": turn.member, "teamgraph.run_id": turn.run.id}
        return self._start(turn.key, f"invoke_{kind}", turn.member, turn.team, attributes)

    def _start_step(self, step: RecordedStep) -> None:
        name = step.name
        operation: str = step.kind
        attributes: Json = {}
        if step.kind in MODEL_KINDS:
            first_choice = name.partition(" or ")[0]
            attributes = _model_attributes(first_choice)
            operation, name = "chat", attributes["gen_ai.request.model"]
        elif isinstance(step.started, records.ToolStarted):
            operation, call = "execute_tool", self._thread.calls[step.key]
            attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id}
            if self._with_text:
                attributes["gen_ai.tool.call.arguments"] = to_json(step.started.arguments)
        self._start(step.key, operation, name, step.turn, attributes)

    def _end_step(self, step: RecordedStep, ended: records.StepOutput | records.StepFailed) -> None:
        span = self._spans[step.key]
        if isinstance(ended, records.ToolFinished):
            if self._with_text:
                span.set_attribute("gen_ai.tool.call.result", ended.result)
            self._end(step.key, failed=ended.failed)
            return
        if ended.usage:
            span.set_attributes(_usage_attributes(ended.usage))
        if self._with_text and step.kind in MODEL_KINDS:
            sent = input_of(self._journal, step.turn, step.key, step.started)["messages"]
            span.set_attribute("gen_ai.input.messages", to_json([*map(_as_parts, sent)]))
            span.set_attribute("gen_ai.output.messages", to_json([_as_reply(ended)]))
        if isinstance(ended, records.TextFinished) and ended.model:  # one of a fallback list
            answered = _model_attributes(ended.model)
            span.set_attributes(answered)
            span.update_name(f"chat {answered['gen_ai.request.model']}")
        self._end(step.key, failed=isinstance(ended, records.StepFailed))


def _usage_attributes(usage: records.StepUsage | Usage) -> Json:
    attributes = {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
    }
    if usage.cached_tokens:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached_tokens
    return attributes


def _as_reply(ended: records.TextFinished | records.StepFailed) -> Json:
    if isinstance(ended, records.StepFailed):
        return {"role": "assistant", "parts": [], "finish_reason": "error"}
    parts: list[Json] = [{"type": "text", "content": ended.text}] if ended.text else []
    parts += ({"type": "tool_call", **dataclasses.asdict(call)} for call in ended.calls)
    reason = "tool_call" if ended.calls else "stop"
    return {"role": "assistant", "parts": parts, "finish_reason": reason}


def _model_attributes(name: str) -> Json:
    provider, colon, model = name.partition(":")
    if not colon:
        provider, model = "unknown", name
    provider = PROVIDER_NAMES.get(provider, provider)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model}


def _as_parts(message: Json) -> Json:
    content = message.get("content", "")
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": text}]
    else:
        parts = [{"type": "text", "content": text}] if text else []
    parts += (
        {"type": "tool_call", "id": c["id"], **c["function"]} for c in message.get("tool_calls", ())
    )
    return {"role": message["role"], "parts": parts}
