import contextlib

import pytest
from support.workers import Shop


@pytest.fixture
def shop(any_store, tmp_path):
    with contextlib.closing(Shop(any_store, tmp_path)) as made:
        yield made


@pytest.fixture
def postgres_shop(postgres_url, tmp_path):
    with contextlib.closing(Shop(postgres_url, tmp_path)) as made:
        yield made
