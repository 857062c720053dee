"""A model is given all the data that a tool returns."""

import array
import collections
import dataclasses
import datetime
import itertools
import json
import math
import sqlite3
import types
from contextlib import closing
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel, Field, SecretStr
from support.teams import echo, solo
from support.tool_calls import told

from teamgraph.testing import call

MANY = list(range(1200))
TABLE = {"columns": ["n"], "rows": [[n] for n in MANY]}


def shown(value):
    def look():
        return value

    return json.loads(told(look))


@dataclasses.dataclass
class Box:
    inside: Any


class Report(BaseModel):
    inside: Any
    ratio: float = math.inf
    key: SecretStr = SecretStr("hidden")
    private: str = Field("hidden", exclude=True)


class Plain:
    def __init__(self):
        self.inside, self.api_key, self._cache = MANY, "hidden", "hidden"


class Shortened:
    __slots__ = ("inside",)

    def __init__(self):
        self.inside = MANY

    def __repr__(self):
        return "Shortened([0, 1, ...])"


def holding_itself():
    box = Box([MANY])
    box.inside.append(box)
    return box


CASES = {
    "DataFrame": (pd.DataFrame({"n": MANY}), TABLE),
    "labelled rows": (
        pd.DataFrame([[1, 2.5], [pd.NA, math.nan]], index=["x", "x"], columns=["a", "a"]),
        {"columns": ["index", "a", "a"], "rows": [["x", 1, 2.5], ["x", None, "NaN"]]},
    ),
    "times": (
        pd.DataFrame({"at": pd.to_datetime(["2030-01-02", None])}),
        {"columns": ["at"], "rows": [["2030-01-02T00:00:00"], [None]]},
    ),
    "Series": (pd.Series(MANY, name="n"), TABLE),
    "GroupBy": (pd.DataFrame({"n": MANY}).groupby(lambda _: "all"), [["all", TABLE]]),
    "GroupBy of a column": (
        pd.DataFrame({"k": ["a"], "n": [1]}).groupby("k")["n"],
        [["a", {"columns": ["n"], "rows": [[1]]}]],
    ),
    "Index": (pd.Index(MANY), MANY),
    "numpy": (np.arange(1200).reshape(2, 600), [MANY[:600], MANY[600:]]),
    "numpy scalars": ([np.int64(1), np.float64(0.5), np.True_], [1, 0.5, True]),
    "numpy times": (np.array(["2030-01-02"], "M8[ns]"), ["2030-01-02T00:00:00.000000000"]),
    "polars": (pl.DataFrame({"n": MANY}), TABLE),
    "polars Series": (pl.Series(MANY), MANY),
    "arrow": (pa.table({"n": MANY}), [{"n": n} for n in MANY]),
    "array": (array.array("i", MANY), MANY),
    "generator": (({"n": n} for n in MANY), [{"n": n} for n in MANY]),
    "deque": (collections.deque(MANY), MANY),
    "range": (range(1200), MANY),
    "mapping": (types.MappingProxyType({"a": np.arange(1200)}), {"a": MANY}),
    "named tuple": (collections.namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
    "dataclass": (Box(pd.DataFrame({"n": MANY})), {"inside": TABLE}),
    "pydantic": (
        Report(inside=np.arange(1200)),
        {"inside": MANY, "ratio": "Infinity", "key": "**********"},
    ),
    "namespace": (types.SimpleNamespace(inside=np.arange(1200)), {"inside": MANY}),
    "plain object": (Plain(), {"inside": MANY, "api_key": "**********"}),
    "shortened repr": (Shortened(), {"inside": MANY}),
    "cycle": (holding_itself(), {"inside": [MANY, "[a reference to what holds it]"]}),
    "not finite": ([math.inf, -math.inf, math.nan], ["Infinity", "-Infinity", "NaN"]),
    "keys that collide": ({1: "a", "1": "b"}, {"1 (int)": "a", "1": "b"}),
    "bytes": (Box([b"text", b"\xff\x00"]), {"inside": ["text", r"b'\xff\x00'"]}),
    "scalars": ([date(2030, 1, 2), Decimal("0.10")], ["2030-01-02", "0.10"]),
    "huge integer": ([10**5000], ["1" + "0" * 5000]),
}


@pytest.mark.parametrize("name", CASES)
def test_all_the_data_is_shown(name):
    value, expected = CASES[name]
    assert shown(value) == expected


def test_database_rows_have_their_columns():
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        assert shown(db.execute("select 1 as a, 'x' as b").fetchall()) == [{"a": 1, "b": "x"}]


def test_an_object_with_its_own_text_is_shown_as_that():
    class Account(Plain):
        def __str__(self):
            return "Account 17"

    assert shown([Account()]) == ["Account 17"]


@pytest.mark.parametrize("make", [itertools.count, lambda: np.zeros((10**5, 100), "b")])
def test_what_cannot_fit_says_that_it_was_cut(make):
    def look():
        return make()

    team = solo([call("look"), "Seen."], look)
    assert "left out" in team.thread(team.run("Go").thread_id).steps()[1].output[-80:]


def circular():
    (loop := []).append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (lambda: {"on": datetime.date(2030, 1, 2), 3: {4}}, "2030-01-02"),
        (object, "object"),
        (lambda: b"\xff\x00bytes", "bytes"),
        (lambda: "nul\x00 lone\ud800", "lone"),
        (lambda: [float("nan"), 10**30], str(10**30)),
        (circular, "["),
        (lambda: None, ""),
        (lambda: "0123456789" * 1_000_000, "Cut here"),
    ],
    ids=["date", "object", "bytes", "bad text", "numbers", "circular", "none", "10 MB"],
)
def test_whatever_a_tool_returns_is_converted_or_cut(stage, value, text):
    model = stage.model("a", call("get"), "Got it.", window=128_000)
    team = stage.around("route", stage.agent("a", model=model, tools=[stage.tool("get", value)]))
    assert team.run("Go", thread_id="t").content == "Got it." and stage.asked("a") == 2
    assert text in stage.results("a")[0] and not stage.results("a")[0].startswith("Error")
    stage.model("a", echo)
    assert team.replace().run("Again", thread_id="t").status == "completed"
    assert "tool" in [step.kind for step in team.thread("t").steps()]
