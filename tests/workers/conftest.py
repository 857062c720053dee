import contextlib

import pytest
from support.workers import Shop


@pytest.fixture(autouse=True)
def _brisk_chores(monkeypatch):
    """A worker in this process need not wait a second between rounds. Others keep their pace."""
    monkeypatch.setattr("teamgraph.workers.worker._MAINTAIN_EVERY", 0.1)


@pytest.fixture
def shop(any_store, tmp_path):
    with contextlib.closing(Shop(any_store, tmp_path)) as made:
        yield made


@pytest.fixture
def postgres_shop(postgres_url, tmp_path):
    with contextlib.closing(Shop(postgres_url, tmp_path)) as made:
        yield made
