"""Notices, labels and erasure, where messages come to a thread that is busy."""

import asyncio

from support.notices import refund, types_of
from support.workers import results_in, solo, sql

from teamgraph import Hooks, ThreadBusy, ThreadNotFound
from teamgraph.testing import call


def shop(store, told):
    def reply(request):
        asks = "refund" in request.messages[-1]["content"].lower().split()
        if asks and request.tools and not results_in(request):
            return call("refund", order="17")
        return "Noted."

    return solo(store, reply, tools=[refund], hooks=Hooks(notify=told.append))


def test_a_requirement_is_told_once_and_each_queued_run_ends_once(any_store):
    told = []
    team = shop(any_store, told)
    [asked] = team.run("refund it", thread_id="t", run_id="1").requirements
    team.run("Any news?", thread_id="t", if_busy="steer")
    team.run("Then this", thread_id="t", run_id="2", if_busy="queue", metadata={"ticket": 2})
    assert types_of(told) == ["requirement"] and team.requirements() == [asked]

    team.resume("t", asked.approve())
    ends = [(event.run_id, event.type) for event in told[1:]]
    assert ends == [("1", "run_completed"), ("2", "run_completed")]
    assert told[2].result.metadata == {"ticket": 2} and team.threads(metadata={"ticket": 2})
    assert sql(team, "select * from notices") == []


def test_an_edit_withdraws_what_waited_and_its_old_words(any_store):
    told = []
    team = shop(any_store, told)
    team.run("refund the marmalade", thread_id="t", metadata={"plan": "pro"})
    assert team.threads(search="marmalade")
    result = team.thread("t").edit(0, "Keep the jam")
    assert types_of(told) == ["requirement", "run_cancelled", "run_completed"]
    assert team.requirements() == [] and result.metadata == {"plan": "pro"}
    assert team.threads(search="jam") and not team.threads(search="marmalade")


def test_a_steering_message_adds_its_labels_to_the_run(any_store):
    team = shop(any_store, [])
    team.run("refund it", thread_id="t", metadata={"plan": "pro"})
    result = team.run("Any news?", thread_id="t", if_busy="steer", metadata={"via": "sms"})
    assert result.metadata == {"plan": "pro", "via": "sms"}
    assert team.threads(metadata={"via": "sms"}, search="news")


async def test_erasing_ends_the_callers_whose_messages_wait(any_store):
    began = asyncio.Event()

    async def reply(request):
        began.set()
        await asyncio.Event().wait()

    team, ada = solo(any_store, reply), {"thread_id": "t", "user_id": "ada"}
    callers = [asyncio.create_task(team.arun("First", **ada))]
    await began.wait()
    for how in ("queue", "steer"):
        callers.append(asyncio.create_task(team.arun("More", if_busy=how, **ada)))
    db = team.storage.db
    while len(await db.rows("select 1 from journal where kind = 'message'")) < 2:
        await asyncio.sleep(0.01)

    await team.aerase("ada")

    for outcome in await asyncio.gather(*callers, return_exceptions=True):
        assert isinstance(outcome, ThreadNotFound | ThreadBusy) or outcome.status == "cancelled"
    assert await db.rows("select 1 from threads union select 1 from journal") == []
