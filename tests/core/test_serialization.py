"""Results and events as JSON."""

import json
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from teamgraph import MemberResponse, Message, Requirement, RunResult, Usage
from teamgraph.state import events
from teamgraph.state.values import from_json, to_json

USAGE = Usage(1, 30, 12, 5, 0.5, by_member={"shop/clerk": Usage(1, 30, 12)})


class Verdict(BaseModel):
    day: datetime


def test_usage_has_its_total_at_every_level():
    member = {
        "requests": 1,
        "input_tokens": 30,
        "output_tokens": 12,
        "total_tokens": 42,
        "cached_tokens": 0,
        "cost": None,
        "estimated": False,
        "by_member": {},
    }
    whole = member | {"cached_tokens": 5, "cost": 0.5, "by_member": {"shop/clerk": member}}

    assert USAGE.to_dict() == whole


def test_the_last_event_is_plain_json_all_the_way_down():
    day = datetime(2027, 1, 2, tzinfo=UTC)
    requirement = Requirement("r", "approval", ("shop", "clerk"), "Pay?", "pay", expires_at=day)
    response = MemberResponse("clerk", "Yes", "finished", None, USAGE, Verdict(day=day))
    messages = [Message(role="user", content="Hi")]
    result = RunResult(
        "paused", "", None, [requirement], [response], messages, USAGE, 1, {}, "t", "1", {1}
    )

    plain = events.RunEnded(type="run_paused", path=("shop",), result=result).to_dict()

    assert json.loads(json.dumps(plain)) == plain
    assert (plain["path"], plain["level"], plain["result"]["output"]) == (["shop"], "team", [1])
    assert plain["result"]["messages"] == [{"role": "user", "content": "Hi"}]
    assert plain["result"]["member_responses"][0]["output"] == {"day": "2027-01-02T00:00:00Z"}
    assert plain["result"]["requirements"] == [
        {
            "id": "r",
            "kind": "approval",
            "member": "clerk",
            "path": ["shop", "clerk"],
            "message": "Pay?",
            "tool": "pay",
            "arguments": {},
            "fields": {},
            "expires_at": "2027-01-02T00:00:00+00:00",
            "thread_id": "",
            "user_id": None,
            "earlier_result": None,
        }
    ]


@pytest.mark.parametrize("text", ["0.12345678901234567890123", "9" * 40, "[" * 250 + "]" * 250])
def test_arguments_keep_their_exact_values(text):
    requirement = Requirement("r", "approval", ("a",), "", arguments={"n": from_json(text)})

    plain = events.Required(path=("a",), requirement=requirement).to_dict()

    assert to_json(plain["requirement"]["arguments"]["n"]) == text
