"""Numbers keep all of their digits, wherever they go."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool
from pydantic import BaseModel
from support.tool_calls import told

from teamgraph import Agent, Team, Tool, tool
from teamgraph.models.wire import parse_json
from teamgraph.state.values import from_json, to_json
from teamgraph.testing import ScriptedModel, call

PARCEL = 9400111899223197428490
AMOUNT = "1234567890.123456789012345678"
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(10**40), 10**40)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=50)


@QUICK
@given(VALUES)
def test_json_comes_back_as_it_was_written(value):
    assert repr(from_json(to_json(value))) == repr(value)
    assert repr(parse_json(json.dumps(value).encode())) == repr(value)


@QUICK
@given(st.decimals(-(10**20), 10**20, places=20) | st.decimals(-1000, 1000, places=13))
def test_a_decimal_is_written_with_the_digits_that_it_was_read_with(number):
    assert json.loads(to_json(from_json(f"[{number}]")), parse_float=Decimal) == [number]


@pytest.mark.parametrize(
    "text",
    ["NaN", "[-Infinity]", "1e999", "[" * 300 + "]" * 300, "[" * 9000 + "]" * 9000, "9" * 5000],
    ids=lambda text: f"{text[:5]} {len(text)}",
)
def test_what_could_not_be_written_back_is_refused(text):
    with pytest.raises(ValueError):
        from_json(text)


def test_a_long_integer_survives_a_pause_a_restart_and_an_export(tmp_path):
    @tool(approval=True)
    def track(parcel: int) -> dict:
        return {"next": parcel + 1}

    def team(store, *replies):
        agent = Agent("a", tools=[track], model=ScriptedModel(replies))
        return Team("post", [agent], mode="pipeline", store=tmp_path / store)

    first = team("first.db", call("track", parcel=PARCEL))
    assert first.run("Go", thread_id="t").requirements[0].arguments == {"parcel": PARCEL}
    second = team("second.db", "Done.")
    [requirement] = second.import_thread(first.thread("t").export(tmp_path / "t.json")).requirements
    assert requirement.arguments == {"parcel": PARCEL}
    second.resume("t", requirement.approve())
    asked, answered = second.members[0].model.requests[-1].messages[-2:]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"parcel": PARCEL}
    assert json.loads(answered["content"]) == {"next": PARCEL + 1}
    assert second.replay("t").matches


class Payment(BaseModel):
    parcel: int
    amounts: list[Decimal]


def pay(payment: Payment, share: float | str) -> str:
    """Pay."""
    return f"{payment.parcel} {payment.amounts[0]} {share!r}"


@pytest.mark.parametrize(
    "source", [pay, StructuredTool.from_function(pay)], ids=["own", "langchain"]
)
def test_a_decimal_parameter_gets_every_digit_and_a_float_stays_a_float(source):
    sent = f'{{"payment": {{"parcel": {PARCEL}, "amounts": [{AMOUNT}]}}, "share": {AMOUNT}}}'
    assert told(source, **parse_json(sent)) == f"{PARCEL} {AMOUNT} {float(AMOUNT)}"


def test_a_tool_with_a_bare_schema_gets_a_long_integer():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert told(Tool.from_schema("f", "", schema, lambda n: n), n=PARCEL) == str(PARCEL)


def answer(output_schema):
    model = ScriptedModel([f'{{"parcel": {PARCEL}, "amounts": [{AMOUNT}]}}'])
    team = Team("team", [Agent("a")], mode="pipeline", model=model)
    return team.run("Go", output_schema=output_schema)


def test_typed_answers_are_exact():
    typed, bare = answer(Payment), answer({"type": "object"})
    assert typed.output == Payment(parcel=PARCEL, amounts=[AMOUNT])
    assert typed.to_dict()["output"] == {"parcel": PARCEL, "amounts": [AMOUNT]}
    assert bare.output["parcel"] == bare.to_dict()["output"]["parcel"] == PARCEL
