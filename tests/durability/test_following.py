"""`events(after, follow)` while another process runs the thread."""

import asyncio

import pytest
from support.desk import ANSWER, desk, run_desk
from support.processes import until

from teamgraph import InvalidInput, ThreadNotFound
from teamgraph.background import in_thread


def read(events, each):
    return [(each(event), event)[1] for event in events]


def read_async(events, each):
    async def collect():
        return [(each(event), event)[1] async for event in events]

    return asyncio.run(collect())


def told(events):
    return [event.to_dict() for event in events]


@pytest.fixture
def held(spawn, any_store, log):
    """A thread that another process runs, inside its first tool, and that process."""
    runner = spawn(run_desk, any_store, log, ["first"])
    log.wait_for("first")
    return desk(any_store, log).thread("t"), runner


@pytest.mark.parametrize("reader", [read, read_async])
def test_a_follower_gets_each_event_once_until_the_run_ends(held, log, reader):
    thread, _ = held
    so_far = list(thread.events())
    assert (so_far[0].type, so_far[-1].type) == ("run_started", "tool_started")

    events = reader(thread.events(follow=True), lambda e: e == so_far[-1] and log.add("go"))
    assert events[-1].result.content == ANSWER
    assert [event.text for event in events if event.type == "content_completed"] == [ANSWER]
    assert told(events) == told(thread.events())
    assert [event.seq for event in events] == sorted({event.seq for event in events})
    for place in 0, len(so_far), len(events) - 1:
        rest = reader(thread.events(after=events[place].seq, follow=True), lambda event: None)
        assert told(rest) == told(events[place + 1 :])


def test_following_ends_when_the_runner_dies(held):
    thread, runner = held
    events = read(thread.events(follow=True), lambda e: e.type == "tool_started" and runner.kill())
    assert (events[-1].type, thread.status) == ("tool_started", "interrupted")


def test_following_a_submitted_run_waits_for_whoever_takes_it(spawn, any_store, log):
    thread = desk(any_store, log).submit("Go.", thread_id="t")
    following = in_thread(list, thread.events(follow=True))
    runner = spawn(run_desk, any_store, log, ["model 1"], None)
    log.wait_for("model 1")
    runner.kill()
    until(lambda: thread.status == "interrupted")
    assert spawn(run_desk, any_store, log, (), None).result().content == ANSWER
    assert told(following.result()) == told(thread.events())


@pytest.mark.parametrize("is_made_again", [False, True])
def test_following_a_thread_that_is_deleted_says_so(tmp_path, log, is_made_again):
    team = desk(tmp_path / "store.db", log)
    thread = team.submit("Go.", thread_id="t")
    events = thread.events(follow=True)
    assert next(events).type == "run_started"
    thread.delete()
    if is_made_again:
        team.run("Someone else's task.", thread_id="t")
    with pytest.raises(ThreadNotFound):
        next(events)


def test_after_must_be_a_seq(log):
    thread = desk(None, log).submit("Go.")
    with pytest.raises(InvalidInput, match="`after` is the `seq`"):
        thread.events(after="12")
