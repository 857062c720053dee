"""Clients are shared within a loop, closed with it, and go where the environment says."""

import asyncio
import contextvars
import gc
import gzip
import os
import socket
import ssl
import subprocess
import sys
import threading
import weakref

import psutil
import pytest
import trustme
from support.model_requests import Heard, ask
from support.model_server import Raw

from teamgraph.errors import ModelError
from teamgraph.models import OpenAIChat, resolve_model
from teamgraph.models.providers import PROVIDERS


def connections_to(server):
    port = int(server.url.split(":")[2].removesuffix("/v1"))
    return [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]


async def test_models_built_for_each_request_share_a_connection(server):
    server.model("m", lambda _: "Hi")
    for n in range(5):
        await OpenAIChat("m", base_url=server.url, api_key=f"key{n}").complete(ask())

    assert len(connections_to(server)) == 1
    assert [r.headers["authorization"] for r in server.requests] == [
        f"Bearer key{n}" for n in range(5)
    ]


def test_nothing_outlives_its_loop(server):
    model, loops = server.model("m", lambda _: "Hi"), weakref.WeakSet()

    async def once():
        loops.add(asyncio.get_running_loop())
        return (await model.complete(ask())).text

    carelessly_closed = asyncio.new_event_loop()
    carelessly_closed.run_until_complete(once())
    carelessly_closed.close()
    del carelessly_closed
    assert [asyncio.run(once()) for _ in range(3)] == ["Hi"] * 3

    gc.collect()
    assert not loops
    assert not connections_to(server)


async def test_requests_do_not_wait_for_each_other(server):
    everyone = threading.Barrier(120, timeout=30)  # over aiohttp's default of 100

    def reply(request):
        everyone.wait()
        return request.messages[-1]["content"]

    model = server.model("m", reply)
    replies = await asyncio.gather(*(model.complete(ask(str(n))) for n in range(120)))

    assert [reply.text for reply in replies] == [str(n) for n in range(120)]


async def test_a_cancelled_stream_drops_its_connection(server):
    over, heard = threading.Event(), Heard()
    model = server.model("m", [Raw([{"choices": [{"delta": {"content": "Hi"}}]}, over.wait])])
    task = asyncio.create_task(model.complete(ask(), heard))
    while not heard.pieces:
        await asyncio.sleep(0.005)

    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.sleep(0)

    assert not connections_to(server)
    over.set()


async def test_the_environment_is_read_at_each_request(server, monkeypatch):
    server.model("m", lambda _: "Hi")
    model = resolve_model("openai:m")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/")
    await model.complete(ask())
    monkeypatch.setenv("OPENAI_API_KEY", " later\n")
    await model.complete(ask())

    assert [r.headers.get("authorization") for r in server.requests] == [None, "Bearer later"]


@pytest.mark.parametrize(("provider", "key"), [("groq", "own"), ("ollama", None)])
async def test_openais_credentials_go_to_no_other_provider(server, monkeypatch, provider, key):
    server.model("m", ["Hi"])
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nAuthorization: private")
    monkeypatch.setenv("GROQ_API_KEY", "own")
    monkeypatch.setenv("GROQ_BASE_URL", server.url)
    monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://").removesuffix("/v1"))

    await resolve_model(f"{provider}:m").complete(ask())

    assert "private" not in str(server.requests[0].headers)
    assert server.requests[0].headers.get("authorization") == (key and f"Bearer {key}")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_base_url_is_sent_no_credentials_of_a_provider(server, monkeypatch, provider):
    server.model("m", [Raw({"error": {"message": "No key."}}, status=401)])
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "private")

    with pytest.raises(ModelError, match=f"No key was sent: {provider.upper()}_API_KEY.*key_env"):
        await resolve_model({"model": f"{provider}:m", "base_url": server.url}).complete(ask())

    assert "private" not in str([request.headers for request in server.requests])


@pytest.mark.parametrize(
    ("base_url", "gets_key"),
    [
        ("https://api.openai.com/v1", True),
        ("https://EU.api.openai.com:443/v1/", True),
        ("https://gateway.test/ours/v1/", True),
        ("https://gateway.test/theirs/v1", False),
        ("https://gateway.test:8443/ours/v1", False),
        ("http://gateway.test/ours/v1", False),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.other.test/v1", False),
        ("https://api.openai.com@other.test/v1", False),
        ("https://other.test?to=.api.openai.com", False),
    ],
)
def test_which_addresses_get_a_providers_key(monkeypatch, base_url, gets_key):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/ours/v1")

    endpoint = OpenAIChat("m", base_url=base_url).endpoint("/models")

    assert (endpoint.key == "private") == gets_key


async def test_a_key_from_a_named_variable_a_header_or_the_address(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    await server.model("m", ["Hi"], api_key_env="MY_KEY").complete(ask())
    monkeypatch.setenv("OPENAI_API_KEY", "not-this")
    await server.model("m", ["Hi"], headers={"Authorization": "Token t"}).complete(ask())
    await server.model("m", ["Hi"], base_url=server.url.replace("//", "//a:b@")).complete(ask())

    assert [r.headers["authorization"] for r in server.requests] == [
        "Bearer mine",
        "Token t",
        "Basic YTpi",
    ]


def test_a_sync_program_goes_through_its_proxy_and_exits_quietly(server):
    server.model("m", ["Hi"])
    program = """
import sys
from teamgraph import background
from teamgraph.models import Request, resolve_model
model = resolve_model(["openai:m", "anthropic:m"]).models[0]
assert not {"openai", "genai_prices", "langchain_core", "pydantic"} & set(sys.modules)
print(background.wait(model.complete(Request([{"role": "user", "content": "Hello"}]))).text)
"""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {
            "HTTP_PROXY": server.url.removesuffix("/v1"),
            "OPENAI_BASE_URL": f"http://127.0.0.1:{unused.getsockname()[1]}/v1",
        }
        command = [sys.executable, "-W", "error::ResourceWarning", "-c", program]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("Hi\n", "")


def gzipped(body, status=200):
    return Raw(gzip.compress(body.encode()), status, {"Content-Encoding": "gzip"})


async def test_replies_streams_and_errors_may_be_compressed(server):
    whole = '{"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}'
    event = f"data: {whole.replace('message', 'delta')}\n\n"
    refusal = gzipped('{"error": {"message": "Not today."}}', 400)
    model = server.model("m", [gzipped(whole), gzipped(event), refusal])

    assert (await model.complete(ask())).text == "Hi"
    assert (await model.complete(ask(), Heard())).text == "Hi"
    with pytest.raises(ModelError, match=r"HTTP 400.*Not today"):
        await model.complete(ask())


@pytest.mark.parametrize(("host", "key"), [("127.0.0.1", "Bearer mine"), ("localhost", None)])
async def test_a_redirect_is_followed_and_the_key_stays_with_its_host(server, host, key):
    moved = {"Location": f"{server.url.replace('127.0.0.1', host)}/chat/completions"}
    model = server.model("m", [Raw("", 307, moved), "Hi"], api_key="mine")

    assert (await model.complete(ask())).text == "Hi"
    assert [r.headers.get("authorization") for r in server.requests] == ["Bearer mine", key]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # aiohttp's other way skips plain HTTP
@pytest.mark.parametrize(("exempt", "login"), [("", "Basic YTpi"), ("127.0.0.1", None)])
def test_a_proxy_gets_its_login_unless_the_host_is_exempt(server, monkeypatch, exempt, login):
    monkeypatch.setenv("all_proxy", server.url.removesuffix("/v1").replace("//", "//a:b@"))
    monkeypatch.setenv("no_proxy", exempt)

    asyncio.run(server.model("m", ["Hi"]).complete(ask()))

    assert server.requests[0].headers.get("proxy-authorization") == login


async def test_a_finished_request_holds_nothing_of_its_callers_context(server):
    variable, model = contextvars.ContextVar("held"), server.model("m", lambda _: "Hi")
    await model.complete(ask())  # a new connection keeps the context in which it was made
    asyncio.get_running_loop().call_later(60, list)  # cancelled timers now wait behind this one

    async def call():
        variable.set(held := Heard())
        await model.complete(ask())
        return weakref.ref(held)

    reference = await asyncio.create_task(call())
    await asyncio.sleep(0)

    assert reference() is None


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_servers_certificate_must_be_trusted(server, tmp_path, is_trusted):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    server.model("m", ["Hi"])
    program = """
from teamgraph import Agent
print(Agent("a", model={"model": "openai:m", "max_retries": 0}).run("Hello").content)
"""
    environment = os.environ | {
        "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
        "OPENAI_BASE_URL": server.use_tls(context),
    }

    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (done.stdout == "Hi\n") == is_trusted
    assert ("CERTIFICATE_VERIFY_FAILED" in done.stderr) != is_trusted
    assert len(server.requests) == is_trusted
