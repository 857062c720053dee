"""Typed answers."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel, create_model, field_validator
from support.teams import LEAD_READS, add_task, approve_all, delegate, first, handoff, shown, solo

from teamgraph import (
    Hooks,
    Pipeline,
    RunFailed,
    TeamGraphError,
)
from teamgraph.testing import call


class Invoice(BaseModel):
    total: int

    @field_validator("total")
    @classmethod
    def not_negative(cls, total):
        assert total >= 0, "no credit notes"
        return total


@dataclass
class Point:
    x: int


GOOD = '{"total": 90}'
RESUMER = """
from pydantic import BaseModel
class Invoice(BaseModel):
    total: int
@tool(approval=True)
def pay(item: str = "") -> object: ...
team = Team("team", [Agent("a", model="openai:a", tools=[pay])], mode="pipeline", store=store)
print(repr(team.resume("t", team.thread("t").requirements[0].approve()).output))
"""


def payer(stage, *replies):
    return stage.agent("a", call("pay"), *replies, tools=[stage.tool("pay", approval=True)])


def test_a_runs_schema_lasts_across_a_pause_and_is_repaired(stage, setting):
    team = setting.around(payer(stage, "Ninety.", GOOD))
    names = ["team", "inner"][: len(setting.modes)]
    for name, mode, member in zip(names, setting.modes, [*names[1:], "a"], strict=True):
        if mode in LEAD_READS:
            opening = {"coordinate": [delegate(member)], "tasks": [add_task("1", member)]}
            stage.model(name, *opening.get(mode, []), "Ninety.", GOOD)
    paused = setting.run(team, "Go", output_schema=Invoice)
    with pytest.raises(TeamGraphError, match="paused"):
        _ = paused.output
    result = setting.run(team, approve_all(paused))
    assert result.output == team.thread("t").result.output == Invoice(total=90)


def test_a_runs_schema_lasts_into_another_process(stage):
    team = stage.team("team", [payer(stage, '{"total": "many"}', GOOD)], mode="pipeline")
    team.run("Go", thread_id="t", output_schema=Invoice)
    assert stage.spawn(RESUMER).communicate()[0] == "Invoice(total=90)\n"


@pytest.mark.parametrize(
    ("schema", "text", "output"),
    [
        (Point, '{"x": 1}', Point(1)),
        (list[int], "[1, 2]", [1, 2]),
        ({"type": "object", "required": ["a"]}, '{"a": 1}', {"a": 1}),
        (Invoice, f"Here:\n```json\n{GOOD}\n```", Invoice(total=90)),
    ],
    ids=["dataclass", "list", "JSON Schema", "fenced"],
)
def test_kinds_of_schema(stage, schema, text, output):
    assert (
        stage.around("route", stage.agent("a", text)).run("Go", output_schema=schema).output
        == output
    )


def test_a_validators_complaint_goes_back_to_the_model(stage):
    team = stage.around("route", stage.agent("a", '{"total": -1}', GOOD))
    events = list(team.stream("Go", output_schema=Invoice))
    assert shown(events) == GOOD and "no credit notes" in stage.told("a")
    assert stage.requests("a")[-1].schema["name"] == "Invoice"


def test_repair_is_bounded_and_the_run_can_be_retried(stage):
    team = stage.around("route", stage.agent("a", lambda _: "Ninety."))
    with pytest.raises(RunFailed, match="schema"):
        team.run("Go", thread_id="t", output_schema=Invoice)
    assert 1 < stage.asked("a") <= 4
    stage.model("a", GOOD)
    assert team.run(None, thread_id="t").output == Invoice(total=90)


def test_a_members_own_schema_gives_its_response_an_output(stage):
    members = [stage.agent("a", "Ninety.", GOOD, output_schema=Invoice), stage.agent("b", "Filed.")]
    result = stage.team("team", members, mode="pipeline").run("Go")
    assert [r.output for r in result.member_responses] == [Invoice(total=90), None]
    assert result.output is None and GOOD in stage.told("b")


def test_a_routed_members_output_is_the_runs(stage):
    team = stage.around("route", stage.agent("a", GOOD, output_schema=Invoice))
    assert team.run("Go").output == Invoice(total=90)


def test_a_member_that_cannot_meet_its_schema_fails_to_its_lead(stage):
    member = stage.agent("a", lambda _: "Ninety.", output_schema=Invoice)
    (response,) = stage.around("coordinate", member).run("Go").member_responses
    assert (response.status, response.output) == ("failed", None) and "schema" in response.error


def test_only_the_answer_is_held_to_a_runs_schema(stage):
    team = stage.team("team", [stage.agent("a", "Ninety.")], first(delegate("a"), then=GOOD))
    assert team.run("Go", thread_id="t", output_schema=Invoice).output == Invoice(total=90)
    stage.model("team", "Plain.")
    assert team.run("Thanks", thread_id="t").output is None and "total" not in stage.told("a")


def test_a_schema_does_not_keep_a_swarm_from_handing_off(stage):
    team = stage.team(
        "team", [stage.agent("a", handoff("b")), stage.agent("b", GOOD)], mode="swarm"
    )
    assert team.run("Go", output_schema=Invoice).output == Invoice(total=90)
    assert "handoff" in stage.offered("a")


def test_a_reviewed_answer_is_repaired_too(stage):
    team = stage.team("team", [stage.agent("a", "Ninety.", GOOD)], "OK", mode=Pipeline(review=True))
    assert team.run("Go", output_schema=Invoice).output == Invoice(total=90)


def test_a_post_hook_changes_the_output_but_cannot_break_it(stage):
    team = stage.around(
        "route", stage.agent("a", lambda _: GOOD), hooks=Hooks(post=[lambda ctx, _: ctx.deps])
    )
    assert team.run("Go", output_schema=Invoice, deps=Invoice(total=1)).output == Invoice(total=1)
    with pytest.raises(RunFailed, match="schema"):
        team.run("Go", output_schema=Invoice, deps="Redacted")


def test_an_output_schema_is_the_class_that_was_given_and_not_its_namesake():
    def positive(number):
        assert number > 0
        return number

    checks = {"positive": field_validator("n")(positive)}
    strict, lax = create_model("Count", n=int, __validators__=checks), create_model("Count", n=int)
    team = solo(lambda request: '{"n": -1}')
    for _ in range(2):
        with pytest.raises(RunFailed):
            team.run("Go", output_schema=strict)
        assert type(team.run("Go", output_schema=lax).output) is lax
