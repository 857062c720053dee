"""What a tool may be, what the model sees of it, and what comes back."""

import asyncio
import contextvars
import enum
import functools
import json
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from langchain_core.tools import StructuredTool, ToolException
from pydantic import BaseModel, Field
from support.teams import PATIENCE, approve_all, first

from teamgraph import Agent, DefinitionError, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call


def use(stage, source, /, **arguments):
    """What the model is told when it calls this tool."""
    name = Agent("a", tools=[source]).tools[0].name
    worker = stage.agent("a", call(name, **arguments), "Done.", tools=[source])
    assert stage.around("route", worker).run("Go").content == "Done."
    return stage.results("a")[0]


def double(n: int) -> int:
    return n * 2


async def double_later(n: int) -> int:
    return n * 2


def times(factor: int, n: int) -> int:
    return n * factor


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Calculator:
    factor = 2

    def plain(self, n: int) -> int:
        return n * self.factor

    @tool(idempotent=True)
    async def decorated(self, n: int) -> int:
        return n * self.factor

    async def __call__(self, n: int) -> int:
        return n * self.factor


class Kit:
    def tools(self):
        return [double]


KINDS = {
    "sync": double,
    "async": double_later,
    "method": Calculator().plain,
    "decorated method": Calculator().decorated,
    "callable object": Calculator(),
    "partial": functools.partial(times, 2),
    "wrapped async": logged(double_later),
    "langchain": StructuredTool.from_function(double, description="Double it"),
    "toolkit": Kit(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_tool_runs_with_checked_arguments(stage, kind):
    assert use(stage, KINDS[kind], n="21") == "42"
    assert next(iter(stage.offered("a").values()))["properties"].keys() == {"n"}


class Size(enum.Enum):
    SMALL = "small"


class Line(BaseModel):
    title: str
    size: Size


def order(
    ctx: RunContext[dict],
    lines: list[Line],
    due: date,
    count: Annotated[int, Field(gt=0, description="How many")] = 1,
    speed: Literal["slow", "fast"] | None = None,
) -> str:
    """Place an order.

    Args:
        due: When it must come.
    """
    return f"{lines[0].size.name} {lines[0].title} {due.year} {count} {speed} {ctx.path}"


def test_the_schema_comes_from_the_signature_and_docstring(stage):
    said = use(stage, order, lines=[{"title": "Hat", "size": "small"}], due="2030-01-02")
    assert said == "SMALL Hat 2030 1 None ('team', 'a')"
    schema = stage.offered("a")["order"]
    assert stage.requests("a")[0].tools[0]["function"]["description"] == "Place an order."
    assert list(schema["properties"]) == ["lines", "due", "count", "speed"]
    assert schema["required"] == ["lines", "due"]
    assert schema["properties"]["due"]["description"] == "When it must come."
    assert schema["properties"]["count"]["description"] == "How many"
    assert "title" in schema["$defs"]["Line"]["properties"]


def test_every_invalid_argument_is_named(stage):
    said = use(stage, order, lines=[{"title": "Hat", "size": "huge"}], count=0)
    assert all(name in said for name in ("size", "due", "count"))


def test_the_model_cannot_fill_in_the_context(stage):
    def who(ctx: RunContext) -> str:
        return f"I am {ctx.user_id}"

    assert "admin" not in use(stage, who, ctx={"user_id": "admin"})


def test_parameters_may_have_any_name(stage):
    def odd(json: str, _id: int, model_config: str, name: str, function: str, *, schema: str):
        return json + str(_id) + model_config + name + function + schema

    arguments = {"json": "a", "_id": 1, "model_config": "b", "name": "c", "function": "d"}
    assert use(stage, odd, **arguments, schema="e") == "a1bcde"


def test_a_parameter_with_no_schema_is_named():
    def query(connection: threading.Event) -> str: ...

    with pytest.raises(DefinitionError, match="query") as refusal:
        tool(query)
    assert "connection" in str(refusal.value)


def test_a_tool_is_still_a_function():
    assert tool(double, approval=True)(4) == 8


@pytest.mark.parametrize(
    "error",
    [
        ValueError("No stock"),
        TimeoutError("No stock"),
        StopIteration("No stock"),
        SystemExit("No stock"),
    ],
    ids=repr,
)
def test_an_exception_goes_back_to_the_model(stage, error):
    def broken() -> str:
        raise error

    said = use(stage, broken)
    assert said.startswith("Error") and ("No stock" in said or "StopIteration" in said)


def test_a_cancelled_task_inside_a_tool_is_an_error_of_that_tool(stage):
    async def broken() -> str:
        (inner := asyncio.create_task(asyncio.sleep(9))).cancel()
        return await inner

    assert use(stage, broken).startswith("Error")


def test_the_calls_of_one_reply_run_at_once_and_answer_in_order(stage, way):
    meeting = threading.Barrier(4, timeout=PATIENCE)

    def meet(name: str) -> str:
        meeting.wait()
        return name

    worker = stage.agent("a", first(*(call("meet", name=n) for n in "wxyz")), tools=[meet])
    assert way(stage.around("route", worker), "Go").content == "w | x | y | z"


def test_an_idempotent_tool_that_timed_out_just_runs_again(stage):
    gate = stage.gate()
    read = stage.tool(
        "read", lambda: "Read." if stage.ran[1:] else gate.hold(), timeout=0.3, idempotent=True
    )
    team = stage.around(
        "route", stage.agent("a", call("read"), call("read"), "Done.", tools=[read])
    )
    assert team.run("Go").content == "Done."
    assert "timed out" in stage.results("a")[0] and stage.results("a")[1] == "Read."


def test_each_call_has_its_own_id_which_a_retry_keeps(stage):
    ids = []

    async def pay(ctx: RunContext) -> str:
        ids.append(ctx.call_id)
        if len(ids) == 1:
            await team.acancel(ctx.thread_id)
            await asyncio.sleep(PATIENCE)
        return "Paid."

    team = stage.around("route", stage.agent("a", first(call("pay")), tools=[pay]))
    assert team.run("Go", thread_id="t").status == "cancelled"
    team.resume("t", *approve_all(team.run(None, thread_id="t")))
    team.run("Go", thread_id="t")
    team.run("Go", thread_id="other")
    assert ids[0] == ids[1] and len(set(ids)) == 3


def test_tools_see_the_callers_context_variables(stage, way):
    tenant = contextvars.ContextVar("tenant", default="nobody")

    def plain() -> str:
        return tenant.get()

    async def later() -> str:
        return tenant.get()

    worker = stage.agent("a", first(call("plain"), call("later")), tools=[plain, later])
    team = stage.around("route", worker)
    for name in "acme", "zenith":
        tenant.set(name)
        assert way(team, "Go").content == f"{name} | {name}"


async def test_async_tools_run_on_the_callers_loop(stage):
    async def same_loop(ctx: RunContext) -> bool:
        return asyncio.get_running_loop() is ctx.deps

    team = stage.around("route", stage.agent("a", first(call("same_loop")), tools=[same_loop]))
    assert (await team.arun("Go", deps=asyncio.get_running_loop())).content == "true"


def test_calls_that_the_provider_gives_one_id_are_told_apart(stage):
    calls = [call("look", item=item) for item in "abc"]
    for made in calls:
        made.id = "call_0"
    worker = stage.agent("a", calls[:2], calls[2], "Done.", tools=[stage.tool("look")])
    stage.around("route", worker).run("Go")
    assert stage.results("a") == ["look a done", "look b done", "look c done"]


def test_an_unscripted_call_fails_the_test_and_is_no_failed_member():
    member = Agent("a", model=ScriptedModel([]))
    lead = ScriptedModel([call("delegate", member="a", task="Go"), "Done."])
    with pytest.raises(AssertionError, match="no reply left"):
        Team("team", [member], model=lead).run("Go")


def test_a_langchain_tools_own_error_and_async_side_are_used(stage):
    async def fetch(n: int) -> str:
        raise ToolException(f"No page {n}")

    assert "No page 3" in use(
        stage, StructuredTool.from_function(coroutine=fetch, description="Get"), n=3
    )


def test_a_tool_that_changes_its_arguments_does_not_change_the_record(stage):
    def drain(items: list, extra: dict) -> int:
        items.clear()
        extra["inner"].clear()
        return 0

    use(stage, drain, items=[1], extra={"inner": [2]})
    (made,) = stage.requests("a")[-1].messages[-2]["tool_calls"]
    assert json.loads(made["function"]["arguments"]) == {"items": [1], "extra": {"inner": [2]}}
