"""An iterator that a tool returns is read as a part of its call."""

import sqlite3
import threading

import pytest
from support.tool_calls import told

from teamgraph import tool


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("place", [iter, lambda rows: {"rows": [rows]}], ids=["bare", "nested"])
def test_a_slow_one_keeps_to_the_timeout(is_async, place):
    released = threading.Event()

    def rows():
        yield released.wait(5)

    def look():
        return place(rows())

    async def look_async():
        return look()

    result = told(tool(look_async if is_async else look, timeout=0.05))
    released.set()
    assert "0.05" in result


def test_a_cursor_is_read_on_the_thread_that_made_it():
    def look():
        return sqlite3.connect(":memory:").execute("select 1, 2")

    assert told(look) == "[[1,2]]"
