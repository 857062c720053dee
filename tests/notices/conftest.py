import pytest
from support.processes import log, spawn  # noqa: F401


@pytest.fixture(autouse=True)
def _brisk_worker(monkeypatch):
    monkeypatch.setattr("teamgraph.workers.worker._MAINTAIN_EVERY", 0.05)
