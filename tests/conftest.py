import gc
import os

import pytest
from support.model_server import ModelServer

pytest_plugins = ["support.fast", "support.postgres"]


def pytest_collection_finish():
    # Otherwise each full collection walks every library and test, which stalls for seconds.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _no_real_models(monkeypatch):
    """A developer's own key and endpoint must never be reached from a test."""
    providers = [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]
    for name in (*providers, "LANGSMITH_TRACING", "TEAMGRAPH_MODEL", "TEAMGRAPH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    """A strict model server on loopback. An invalid or unscripted request fails the test."""
    with ModelServer() as running:
        yield running
