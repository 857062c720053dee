"""Claude through the real langchain-aws and boto3, against Bedrock's two APIs on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import BaseModel
from support.model_requests import LOOKUP, after, ask

from teamgraph import Agent, Team
from teamgraph.errors import ContextOverflow, ModelError, RateLimited, RequestRefused
from teamgraph.models import LangChainModel, resolve_model

SONNET = "us.anthropic.claude-sonnet-4-6"
APIS = ["bedrock", "bedrock_converse"]
ANSWER = {"total": 3}


class Total(BaseModel):
    total: int


def invoke_reply(body, stop_reason):
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "signed"}]
    blocks.append({"type": "text", "text": json.dumps(ANSWER)})
    forced = body.get("tool_choice", {}).get("name")
    if forced:
        blocks = [{"type": "tool_use", "id": "t1", "name": forced, "input": ANSWER}]
    usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 1000}
    return {"content": blocks, "stop_reason": "tool_use" if forced else stop_reason, "usage": usage}


def converse_reply(stop_reason):
    blocks = [{"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "signed"}}}]
    blocks.append({"text": json.dumps(ANSWER)})
    usage = {"inputTokens": 100, "outputTokens": 20, "cacheReadInputTokens": 1000}
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": stop_reason,
        "usage": usage | {"totalTokens": 1120},
        "metrics": {"latencyMs": 1},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        status, reply = 200, invoke_reply(body, self.server.stop_reason)
        if self.path.endswith("/converse"):
            reply = converse_reply(self.server.stop_reason)
        headers = {
            "x-amzn-bedrock-input-token-count": "100",
            "x-amzn-bedrock-output-token-count": "20",
            "x-amzn-bedrock-cache-read-input-token-count": "1000",
        }
        if self.server.errors:
            status, code, message = self.server.errors.pop(0)
            reply, headers = {"message": message}, {"x-amzn-ErrorType": code}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def bedrock(monkeypatch):
    """Answers after it has used up `errors`, and keeps each request's body in `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.errors, server.stop_reason = [], [], "end_turn"
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "dummy-id",
            "AWS_SECRET_ACCESS_KEY": f"dummy-key-{server.server_port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("id", [SONNET, "us.anthropic.claude-sonnet-5-5"])
@pytest.mark.parametrize("api", APIS)
def test_a_typed_answer_takes_one_request(bedrock, api, id):
    team = Team("t", [Agent("a")], mode="pipeline", model=f"{api}:{id}")

    assert team.run("Add up", output_schema=Total).output == Total(total=3)
    assert len(bedrock.requests) == 1


@pytest.mark.parametrize("api", APIS)
async def test_the_schema_is_sent_and_the_answer_is_never_a_call(bedrock, api):
    request = ask(schema={"name": "Total", "schema": Total.model_json_schema()})
    reply = await resolve_model(f"{api}:{SONNET}").complete(request)

    assert (json.loads(reply.text), reply.calls) == (ANSWER, [])
    assert "total" in json.dumps(bedrock.requests[0])


@pytest.mark.parametrize(
    ("api", "mark"), [("bedrock", "cache_control"), ("bedrock_converse", "cachePoint")]
)
async def test_caching_and_thinking_work_as_they_do_at_anthropic(bedrock, api, mark):
    model, request = resolve_model(f"{api}:{SONNET}"), ask(tools=[LOOKUP])
    reply = await model.complete(request)
    request = after(request, reply)
    await model.complete(request)
    request.messages[0] = {"role": "system", "content": "Be thorough."}
    await model.complete(request)

    sent = [json.dumps(body) for body in bedrock.requests]
    assert all(mark in body and "32000" in body for body in sent)
    assert ["signed" in body for body in sent] == [False, True, False]
    assert (reply.usage.input_tokens, reply.usage.cached_tokens) == (1100, 1000)
    assert 0 < reply.usage.cost < 0.001


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ((429, "ThrottlingException", "Too many requests"), RateLimited),
        ((400, "ValidationException", "Input is too long for requested model."), ContextOverflow),
        ((400, "ValidationException", "Could not process image"), RequestRefused),
        ((400, "ValidationException", "The provided model identifier is invalid."), ModelError),
        ((400, "ExpiredTokenException", "The security token is expired"), ModelError),
        ((503, "ServiceUnavailableException", "Try later"), ModelError),
    ],
)
async def test_each_failure_has_its_kind(bedrock, api, error, kind):
    bedrock.errors.append(error)
    with pytest.raises(ModelError) as caught:
        await LangChainModel(f"{api}:{SONNET}", max_retries=0).complete(ask())

    assert (type(caught.value), len(bedrock.requests)) == (kind, 1)


async def test_anthropics_own_client_for_bedrock_is_cached_too(bedrock, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", os.environ["AWS_ENDPOINT_URL"])
    reply = await resolve_model(f"anthropic_bedrock:{SONNET}").complete(ask(tools=[LOOKUP]))

    assert (reply.reasoning, reply.usage.cached_tokens) == ("Hm", 1000)
    assert "cache_control" in bedrock.requests[0]["system"][0]


@pytest.mark.parametrize("api", APIS)
async def test_a_guardrail_is_a_refusal(bedrock, api):
    bedrock.stop_reason = "guardrail_intervened"
    with pytest.raises(RequestRefused, match="guardrail"):
        await resolve_model(f"{api}:{SONNET}").complete(ask())


@pytest.mark.parametrize(
    "error",
    [
        (429, "ThrottlingException", "Too many requests"),
        (503, "ServiceUnavailableException", "Try later"),
        (403, "AccessDeniedException", "Your request did not allow prompt caching."),
    ],
)
async def test_a_failure_that_can_be_mended_is(bedrock, error):
    bedrock.errors.append(error)
    assert (await resolve_model(f"bedrock_converse:{SONNET}").complete(ask())).text
