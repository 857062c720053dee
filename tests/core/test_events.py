"""What a stream gives, at each level."""

import asyncio
import contextlib
import json
import threading

import pytest
from support.model_server import Raw
from support.teams import approve_all, delegate, first, handoff, shown, solo

from teamgraph import (
    InvalidInput,
    ModelError,
    RunFailed,
    Stop,
)
from teamgraph.testing import call


def types(events):
    return [event.type for event in events if event.type != "content"]


def worker(stage, **guards):
    script = first("Let me look. ", call("look"), then="It is here.")
    return stage.agent("a", script, tools=[stage.tool("look", **guards)])


def test_the_text_less_what_is_discarded_is_the_answer(stage, setting):
    team = setting.around(worker(stage, approval=True))
    before = list(team.stream("Go", thread_id="t"))
    assert shown(before) == "" and before[-1].type == "run_paused"
    after = list(team.stream(approve_all(before[-1].result), thread_id="t"))
    assert shown(after) == after[-1].result.content != ""
    events = before + after
    assert set(types(events)) <= {"discarded", "run_paused", "run_completed"}
    assert [event.seq for event in events] == sorted({event.seq for event in events})
    assert {(e.thread_id, e.run_id, e.path[0]) for e in events} == {
        ("t", after[-1].result.run_id, "team")
    }


def test_each_level_adds_to_the_one_before(stage):
    team = stage.team("team", [worker(stage)], first(delegate("a"), then="Found."))
    content, whole, inside = (list(team.stream("Go", events=e)) for e in ("content", "team", "all"))
    assert types(content) == ["run_completed"]
    assert types(whole) == [
        "run_started", "handoff", "member_started", "member_completed", "content_completed",
        "run_completed",
    ]  # fmt: skip
    assert shown(content) == shown(whole) == "Found." and whole[0].task == "Go"
    assert types(e for e in inside if e.path == ("team", "a") and e.type != "discarded") == [
        "member_started", "content_completed", "tool_started", "tool_completed",
        "content_completed", "member_completed",
    ]  # fmt: skip
    assert all(event.type == "content" for event in inside if event.content)
    assert json.loads(json.dumps([event.to_dict() for event in inside]))


def test_stored_events_are_the_streamed_ones_without_the_pieces(stage, sample):
    team = sample.around(worker(stage, approval=True))
    live = list(team.stream("Go", thread_id="t", events="all"))
    live += team.stream(approve_all(live[-1].result), thread_id="t", events="all")
    kept = [event for event in live if event.type not in ("content", "discarded")]
    assert list(team.thread("t").events()) == kept
    assert list(team.thread("t").events(after=kept[3].seq)) == kept[4:]
    assert [t for t in types(kept) if t.startswith(("run_", "req"))] == [
        "run_started", "requirement", "run_paused", "run_continued", "run_completed",
    ]  # fmt: skip
    assert types(kept).count("member_started") == types(kept).count("member_completed")
    assert types(kept).count("tool_started") == 1


def test_words_before_a_handoff_are_discarded(stage):
    members = [stage.agent("a", ["One moment.", handoff("b", "Yours")]), stage.agent("b", "Here.")]
    events = list(stage.team("team", members, mode="swarm").stream("Go", events="team"))
    (passed,) = (event for event in events if event.type == "handoff")
    assert shown(events) == "Here." and (passed.sender, passed.to, passed.task) == (
        "a",
        "b",
        "Yours",
    )


def broken_stream():
    return Raw([{"choices": [{"index": 0, "delta": {"content": "Wrong "}}]}], cut=True)


def test_text_that_was_retried_is_discarded(stage):
    stage.compares_usage = False
    model = stage.model("a", broken_stream(), "Right.", max_retries=1)
    events = list(stage.around("route", stage.agent("a", model=model)).stream("Go"))
    assert events[0].content == "Wrong " and shown(events) == "Right."


def test_a_failed_stream_ends_with_run_failed_and_then_raises(stage):
    stage.compares_usage = False
    events = []
    with pytest.raises(RunFailed):
        for event in stage.around("route", stage.agent("a", broken_stream())).stream("Go"):
            events.append(event)
    assert events[-1].type == "run_failed" and shown(events) == ""


def test_a_finished_run_streams_its_stored_answer(stage):
    team = stage.around("route", stage.agent("a", "Once."))
    team.run("Go", thread_id="t", run_id="r")
    for task, options in (None, {}), ("Go", {"run_id": "r"}):
        events = list(team.stream(task, thread_id="t", **options))
        assert events[-1].result.content == shown(events) == "Once."


def test_an_answer_written_before_a_pause_is_streamed_after_it(stage):
    team = stage.around("route", stage.agent("a", "The answer."), stop=Stop.on_member("a"))
    team.run("Go", thread_id="t")
    events = list(team.stream(None, thread_id="t"))
    assert events[-1].result.content == shown(events) == "The answer."


def test_only_a_stream_asks_the_provider_to_stream(stage):
    team = stage.around("coordinate", worker(stage))
    team.run("Go")
    assert not any(request.body.get("stream") for request in stage.server.requests)
    list(team.stream("Go"))
    assert stage.server.requests[-1].body["stream"]


def test_a_failed_tool_and_member_say_so(stage):
    member = stage.agent(
        "a", call("look"), ModelError("Down"), tools=[stage.tool("look", lambda: 1 / 0)]
    )
    events = {e.type: e for e in stage.around("coordinate", member).stream("Go", events="all")}
    assert events["tool_completed"].failed and "division" in events["tool_completed"].output
    assert events["member_completed"].response.status == "failed"


def test_closing_a_stream_early_cancels_gracefully(stage, sample):
    gate = stage.gate()
    team = sample.around(worker(stage, does=lambda: gate.hold("Finished anyway.")))
    with contextlib.closing(team.stream("Go", thread_id="t", events="all")) as events:
        next(event for event in events if event.type == "tool_started")
        threading.Timer(0.2, gate.open).start()  # closing waits for the call
    assert team.thread("t").status == "cancelled" and stage.asked("a") == 1
    assert sample.run(team, None).status == "completed"
    assert stage.results("a") == ["Finished anyway."] and stage.ran == ["look"]


def test_an_unknown_level_is_named(stage):
    with pytest.raises(InvalidInput, match="mean 'team'"):
        list(stage.around("route", stage.agent("a")).stream("Go", events="teams"))


async def test_an_async_caller_that_is_cancelled_leaves_a_thread_that_goes_on(stage):
    stage.compares_usage = False
    gate = stage.gate()
    team = stage.around("coordinate", stage.agent("a", lambda _: gate.hold("A.")))
    running = asyncio.create_task(team.arun("Go", thread_id="t"))
    await asyncio.to_thread(gate.reached)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    gate.open()
    assert team.thread("t").status == "cancelled"
    assert (await team.arun(None, thread_id="t")).content == "A."


def test_parallel_members_text_is_told_apart_by_its_path(stage):
    members = [stage.agent(name, f"{name} " * 20) for name in "ab"]
    events = list(
        stage.team("team", members, "Merged.", mode="broadcast").stream("Go", events="all")
    )
    for name in "ab":
        assert "".join(e.content for e in events if e.path == ("team", name)) == f"{name} " * 20


def test_an_open_tables_stream_ends_with_its_answer(stage):
    members = [stage.agent("a", "Ask @b"), stage.agent("b", "Here.")]
    events = list(stage.team("team", members, mode="open_table").stream("@a go", events="team"))
    said = [(e.path[-1], e.text) for e in events if e.type == "content_completed"]
    assert said == [("a", "Ask @b"), ("b", "Here.")] and shown(events) == "Here."


@pytest.mark.parametrize("level", ["content", "team", "all"])
def test_a_routed_answer_arrives_once_with_its_author(stage, level):
    inner = stage.around("route", stage.agent("a", "One two three."), name="inner")
    events = list(stage.around("route", inner).stream("Go", events=level))
    pieces = [event for event in events if event.content]
    assert [piece.content for piece in pieces] == ["One ", "two ", "three."]
    assert {piece.path for piece in pieces} == {("team", "inner", "a")}
    assert shown(events) == events[-1].result.content


def test_changing_an_event_does_not_change_the_next_request():
    async def slow(value: str):
        await asyncio.sleep(0.05)

    team = solo([call("slow", value="kept"), "Done."], slow)
    for event in team.stream("Go", events="all"):
        if event.type == "tool_started":
            event.arguments["value"] = "masked"
    assert "masked" not in str(team.model.requests)
