"""Retries, cancels and decisions that come at the worst time."""

import asyncio
import contextlib
import gc
import threading

import anyio
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool
from pydantic import create_model, field_validator

from teamgraph import (
    Agent,
    Blocked,
    File,
    Hooks,
    Limits,
    Resource,
    Rules,
    RunContext,
    RunFailed,
    Stop,
    Team,
    TeamGraphError,
    tool,
)
from teamgraph.checkpoints import store
from teamgraph.testing import AutoModel, ScriptedModel, call


def solo(replies, *tools, **options):
    return Team(
        "t", [Agent("a", tools=tools)], mode="swarm", model=ScriptedModel(replies), **options
    )


def put(ctx: RunContext, value: str):
    ctx.state["k"] = value


@tool(approval=True)
def pay(ctx: RunContext):
    return ctx.state.get("k")


def test_a_call_that_waited_for_approval_sees_what_its_sibling_wrote():
    team = solo(
        [call("put", value="old"), [call("put", value="new"), call("pay")], "Done."], put, pay
    )
    result = team.resume("1", team.run("Go", thread_id="1").requirements[0].approve())
    assert (team.thread("1").steps()[-2].output, result.state) == ("new", {"k": "new"})


def test_a_retried_request_leaves_state_and_requirements_alone():
    team = solo([call("put", value="mine"), "Done."], put)
    request = {"run_id": "r", "state": {"k": "given"}, "limits": Limits(steps=1)}
    first, second = team.run("Go", **request), team.run("Go", **request)
    assert (second.state, second.requirements) == ({"k": "mine"}, first.requirements)


def test_a_retried_request_undoes_no_stop_and_no_cancel():
    team = solo([call("put", value="x"), call("pay")], put, pay, stop=Stop.on_tool("put"))
    assert [team.run("Go", run_id="r").status for _ in range(2)] == ["stopped"] * 2
    team.cancel(team.run(None, run_id="r").thread_id)
    assert team.run("Go", run_id="r").status == "cancelled"


async def test_a_retried_request_goes_on_with_a_run_whose_caller_left():
    asked = asyncio.Event()

    async def reply(request):
        if not asked.is_set():
            asked.set()
            await asyncio.Event().wait()
        return "Done."

    team = solo(reply)
    first = asyncio.create_task(team.arun("Go", run_id="r"))
    await asked.wait()
    first.cancel()
    await asyncio.wait([first])
    assert (await team.arun("Go", run_id="r")).content == "Done."


async def test_repeated_cancels_leave_no_tool_running():
    began, cancelled = [], asyncio.Semaphore(0)

    async def work():
        began.append(1)
        if len(began) == 2:
            scope.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.release()

    members = [Agent(name, tools=[work]) for name in "ab"]
    team = Team("t", members, mode="broadcast", model=AutoModel())
    with anyio.CancelScope() as scope:
        await team.arun("Go", thread_id="1")
    await asyncio.wait_for(asyncio.gather(cancelled.acquire(), cancelled.acquire()), 30)
    assert (await team.thread("1").await_result(30)).status == "cancelled"


def test_a_sync_tool_hook_cannot_start_its_tool_after_a_cancel():
    ran, over, refused = [], threading.Event(), threading.Event()

    def throttle(ctx, hooked, proceed):
        team.cancel("1")
        over.wait()
        with pytest.raises(TeamGraphError, match="did not run"):
            proceed()
        refused.set()

    team = solo(
        [call("act")], tool(lambda: ran.append(1), name="act"), hooks=Hooks(tool=[throttle])
    )
    assert team.run("Go", thread_id="1").status == "cancelled"
    over.set()
    assert refused.wait(30) and not ran


async def test_closing_a_finished_stream_does_not_cancel_the_next_run():
    next_began = asyncio.Event()

    @contextlib.asynccontextmanager
    async def browser():
        yield
        await next_began.wait()

    async def browse(ctx: RunContext):
        await resource.get(ctx)

    async def reply(request):
        if request.messages[-1]["content"] == "Next":
            next_began.set()
            await asyncio.sleep(0.05)
        return call("browse") if request.messages[-1]["content"] == "Go" else "Done."

    resource, team = Resource(browser), solo(reply, browse)
    async with contextlib.aclosing(team.astream("Go", thread_id="1")) as events:
        async for event in events:
            if event.type == "run_completed":
                following = asyncio.create_task(team.arun("Next", thread_id="1"))
                await next_began.wait()
                break
    assert (await following).status == "completed"


@pytest.mark.parametrize("delay", range(0, 30, 2))
async def test_a_decision_may_race_the_stop_of_a_nested_team(delay):
    deciding = []

    async def decide(requirement):
        for _ in range(delay):
            await asyncio.sleep(0)
        with contextlib.suppress(TeamGraphError):
            await team.aresume("1", requirement.approve())

    async def enough(progress):
        if progress.members and not deciding:
            deciding.append(asyncio.create_task(decide(team.thread("1").requirements[0])))
        return bool(progress.members)

    async def slow():
        await asyncio.sleep(0.02)

    members = [Agent("a", tools=[pay]), Agent("b", tools=[slow])]
    inner = Team("in", members, mode="broadcast", model=AutoModel(), stop=Stop.when(enough))
    team = Team("t", [inner], model=AutoModel())
    result = await team.arun("Go", thread_id="1")
    if result.requirements:
        result = await team.aresume("1", result.requirements[0].approve())
    await asyncio.gather(*deciding)
    assert result.status == "completed"


def test_a_stream_that_is_collected_on_our_own_loop_ends_its_run():
    held, began = [], threading.Event()

    async def drop():
        await asyncio.to_thread(began.wait)
        held.clear()
        gc.collect()
        await asyncio.sleep(0.05)

    team = solo([call("drop"), "Never asked for."], drop)
    held.append(team.stream("Go", thread_id="1", events="all"))
    next(held[0])
    began.set()
    assert team.thread("1").wait(30).status == "cancelled"


def test_a_store_in_memory_keeps_a_chat_whose_id_it_made_up(monkeypatch):
    monkeypatch.setattr(store, "UNNAMED_IN_MEMORY", 5)
    team = solo(lambda request: "Done.")
    chat, passing = (team.run("Hello").thread_id for _ in range(2))
    team.run("Again", thread_id=chat)
    for _ in range(20):
        team.run("Hello")
    kept = [thread.id for thread in team.threads()]
    assert chat in kept and passing not in kept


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


def test_a_task_and_files_that_a_pre_hook_did_not_pass_stay_out_of_later_runs():
    def guard(ctx, task):
        if "SECRET" in task:
            raise Blocked("No.")

    def files(ctx: RunContext):
        return [file.name for file in ctx.files]

    model = AutoModel()
    member = Agent("a", tools=[files], hooks=Hooks(pre=[guard]))
    team = Team("t", [member], mode="swarm", model=model)
    team.run("SECRET", thread_id="1", files=[File(b"x", "SECRET.txt")])
    assert team.run("Hello", thread_id="1").status == "completed"
    assert "SECRET" not in str([request.messages for request in model.requests])


def test_langgraphs_message_stream_gives_only_the_answer_that_hooks_have_passed():
    model = GenericFakeChatModel(messages=iter(["card 4111"]))
    hooks = Hooks(post=[lambda ctx, text: text.replace("4111", "****")])
    graph = Team("t", [Agent("a")], mode="swarm", model=model, hooks=hooks).compile()
    chunks = graph.stream({"messages": [("user", "Go")]}, stream_mode="messages")
    assert [message.text for message, _ in chunks] == ["card ****"]


def test_a_compiled_team_runs_inside_a_langchain_tool_of_another():
    @langchain_tool
    async def ask_inner(config: RunnableConfig) -> str:
        """Ask the other team."""
        state = await solo(["Inner."]).compile().ainvoke({"messages": [("user", "Go")]}, config)
        return state["messages"][-1].text

    team = solo([call("ask_inner"), "Outer."], ask_inner)
    assert team.thread(team.run("Go").thread_id).steps()[1].output == "Inner."


def test_changing_an_event_does_not_change_the_next_request():
    async def slow(value: str):
        await asyncio.sleep(0.05)

    team = solo([call("slow", value="kept"), "Done."], slow)
    for event in team.stream("Go", events="all"):
        if event.type == "tool_started":
            event.arguments["value"] = "masked"
    assert "masked" not in str(team.model.requests)


def test_rules_that_name_no_wait_do_not_shorten_the_teams():
    member = Agent("a", tools=[put], rules=Rules(ask=["put"]))
    team = Team("t", [member], mode="swarm", model=AutoModel(), rules=Rules(approval_timeout=None))
    assert team.run("Go").requirements[0].expires_at is None


def test_waiting_for_a_thread_that_nothing_runs_is_an_error():
    team = solo(["Done."])
    with pytest.raises(TeamGraphError, match=r"run\(None\)"):
        team.thread(team.run("Go").thread_id).fork(0).wait()
