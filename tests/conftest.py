import gc

import pytest
from support.model_server import ModelServer

pytest_plugins = ["support.postgres"]


def pytest_collection_finish():
    # Otherwise each full collection walks every library and test, which stalls for seconds.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _no_real_models(monkeypatch):
    """A developer's own key and endpoint must never be reached from a test."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "LANGSMITH_TRACING", "TEAMGRAPH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    """A strict model server on loopback. An invalid or unscripted request fails the test."""
    with ModelServer() as running:
        yield running
