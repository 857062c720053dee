"""OpenTelemetry spans under the GenAI conventions, whenever the application has a provider."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Any

from teamgraph.prompts.inputs import input_of
from teamgraph.state.records import Record
from teamgraph.state.reducer import MODEL_KINDS
from teamgraph.state.tree import RecordedStep, Turn
from teamgraph.state.values import Json, to_json

if TYPE_CHECKING:
    from teamgraph.nodes.runtime import Runtime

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


def trace(attempt: Runtime) -> None:
    """Trace an attempt. An application that has not imported OpenTelemetry pays nothing."""
    api: Any = sys.modules.get("opentelemetry.trace")
    unset = api and (api.ProxyTracerProvider, api.NoOpTracerProvider)
    if api and not isinstance(api.get_tracer_provider(), unset):
        attempt.tracer = Tracer(attempt, api)
        attempt.journal.observers.append(attempt.tracer)


class Tracer:
    """Opens and closes spans as the journal's records say."""

    def __init__(self, attempt: Runtime, api: Any) -> None:
        self._attempt, self._api = attempt, api
        self._tracer = api.get_tracer("teamgraph")
        self._spans: dict[str, Any] = {}
        self._with_text = os.environ.get(CAPTURE_TEXT, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        )
        self._turn_span(attempt.run.root)

    def inside(self, key: str) -> contextlib.AbstractContextManager[Any]:
        """Make a step's span current, so that the spans of a tool or an SDK nest under it."""
        current: contextlib.AbstractContextManager[Any] = self._api.use_span(
            self._spans[key], record_exception=False, set_status_on_exception=False
        )
        return current

    def folded(self, record: Record) -> None:
        effects, body = self._attempt.thread.effects, record.body
        if record.kind == "started":
            self._start_step(effects[record.key])
        elif record.kind == "finished" and (span := self._spans.get(record.key)):
            span.set_attributes(self._results(effects[record.key], body))
            if body.get("model"):  # the one of a fallback list that answered
                answered = _model_attributes(body["model"])
                span.set_attributes(answered)
                span.update_name(f"chat {answered['gen_ai.request.model']}")
            self._end(record.key, failed="error" in body or body.get("failed", False))
        elif record.kind == "outcome" and record.key != self._attempt.run.key:
            self._end(record.key, failed=body["status"] == "failed")
        elif record.kind == "ended" and (span := self._spans.get(record.key)):
            span.set_attribute("teamgraph.status", body["status"])
            self.close(failed=body["status"] == "failed")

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
                "gen_ai.conversation.id": self._attempt.thread.id,
            },
        )
        return self._spans[key]

    def _turn_span(self, turn: Turn) -> Any:
        if turn.key in self._spans:
            return self._spans[turn.key]
        kind = "agent" if turn.team else "workflow"
        attributes = {f"gen_ai.{kind}.name": turn.member, "teamgraph.run_id": turn.run.id}
        return self._start(turn.key, f"invoke_{kind}", turn.member, turn.team, attributes)

    def _start_step(self, effect: RecordedStep) -> None:
        name, operation = effect.input["name"], effect.kind
        attributes: Json = {}
        if effect.kind in MODEL_KINDS:
            first_choice = name.partition(" or ")[0]
            attributes = _model_attributes(first_choice)
            operation, name = "chat", attributes["gen_ai.request.model"]
        elif effect.kind == "tool":
            operation, call = "execute_tool", self._attempt.thread.calls[effect.key]
            attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id}
            if self._with_text:
                attributes["gen_ai.tool.call.arguments"] = to_json(effect.input["arguments"])
        self._start(effect.key, operation, name, effect.turn, attributes)

    def _results(self, effect: RecordedStep, body: Json) -> Json:
        usage = body.get("usage", {})
        names = {"input_tokens": "input_tokens", "output_tokens": "output_tokens"}
        names["cached_tokens"] = "cache_read.input_tokens"
        results = {
            f"gen_ai.usage.{name}": usage[ours] for ours, name in names.items() if ours in usage
        }
        if self._with_text and effect.kind == "tool" and "result" in body:
            results["gen_ai.tool.call.result"] = body["result"]
        elif self._with_text and effect.kind in MODEL_KINDS:
            sent = input_of(self._attempt.journal, effect.turn, effect.key, effect.input)[
                "messages"
            ]
            results["gen_ai.input.messages"] = to_json([_as_parts(message) for message in sent])
            parts = [{"type": "text", "content": body["text"]}] if "text" in body else []
            parts += ({"type": "tool_call", **call} for call in body.get("calls", ()))
            reason = "tool_call" if "calls" in body else "error" if "error" in body else "stop"
            reply = {"role": "assistant", "parts": parts, "finish_reason": reason}
            results["gen_ai.output.messages"] = to_json([reply])
        return results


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
