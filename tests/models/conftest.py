import os

import pytest
from support.model_requests import Heard

from teamgraph.models import OpenAIChat, OpenAIResponses


@pytest.fixture(autouse=True)
def no_provider_variables(monkeypatch):
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "OLLAMA_HOST")) or name.startswith("OPENAI_"):
            monkeypatch.delenv(name)


@pytest.fixture(params=[OpenAIChat, OpenAIResponses])
def api(request):
    return request.param


@pytest.fixture(params=["plain", "streamed"])
def listener(request):
    return Heard() if request.param == "streamed" else None
