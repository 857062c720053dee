"""Live text from another process. A store opened anew shares nothing but the database."""

import asyncio
import contextlib
import threading

import psycopg
import pytest
from support.workers import PATIENCE, solo, until, working

from teamgraph import Agent, Team
from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.store import Store
from teamgraph.models import Reply
from teamgraph.testing import ScriptedModel


class Dictated(ScriptedModel):
    """Streams what the test tells it to, until `None`."""

    def __init__(self):
        super().__init__()
        self.pieces, self.spoken = [], 0

    async def complete(self, request, listener=None):
        listener.reasoning("Hm.")
        while True:
            if self.spoken == len(self.pieces):
                await asyncio.sleep(0.005)
            elif (piece := self.pieces[self.spoken]) is None:
                return Reply("".join(self.pieces[:-1]))
            else:
                listener.text(piece)
                self.spoken += 1


class Follower(threading.Thread):
    def __init__(self, store, thread_id):
        super().__init__(daemon=True)
        self.thread, self.events = solo(store).thread(thread_id), []
        self.start()

    def run(self):
        for event in self.thread.events(follow=True):
            self.events.append(event)

    def hears(self, text):
        until(lambda: "".join(event.content for event in self.events).endswith(text))


def elsewhere(url):
    return Store(driver_for(url))


@contextlib.contextmanager
def speaking(store):
    model = Dictated()
    team = Team("solo", [Agent("clerk", model=model)], mode="pipeline", store=store)
    team.submit("Speak", thread_id="t")
    with working(team):
        try:
            yield model
        finally:
            model.pieces.append(None)


def test_replicas_get_all_the_text_in_order_whatever_its_size(postgres_url):
    pieces = ["a" * 30_000, "é😀\0'%\\" * 4000, *["same "] * 500, "End."]
    with speaking(postgres_url) as model:
        followers = [Follower(elsewhere(postgres_url), "t") for _ in range(2)]
        model.pieces.append("First. ")
        for follower in followers:
            follower.hears("First. ")
        model.pieces += pieces
        for follower in followers:
            follower.hears("End.")
    for follower in followers:
        follower.join(PATIENCE)
        events = follower.events
        assert [event.content for event in events if event.content] == ["First. ", *pieces]
        assert [event.seq for event in events] == sorted({event.seq for event in events})
        assert {e.path for e in events if e.content} == {("solo", "clerk")}
        assert events[-1].result.content == "First. " + "".join(pieces)
    assert any("Hm." in [getattr(e, "text", "") for e in f.events] for f in followers)


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_one_who_comes_in_mid_reply_gets_its_start(postgres_url, is_elsewhere):
    with speaking(postgres_url) as model:
        model.pieces += ["One ", "two "]
        until(lambda: model.spoken == 2)
        follower = Follower(elsewhere(postgres_url) if is_elsewhere else postgres_url, "t")
        model.pieces.append("three")
        follower.hears("One two three")
    follower.join(PATIENCE)


def test_text_goes_on_after_a_database_restart(postgres, postgres_url):
    with speaking(postgres_url) as model:
        follower = Follower(elsewhere(postgres_url), "t")
        model.pieces.append("Before, ")
        follower.hears("Before, ")
        postgres.stop()
        model.pieces.append("during, ")
        postgres.start()
        model.pieces.append("after.")
        follower.hears("Before, during, after.")
    follower.join(PATIENCE)


def test_no_text_is_sent_while_nobody_follows(postgres, postgres_url):
    team = solo(postgres_url, lambda request: "Secret words")
    with working(team), psycopg.connect(postgres_url, autocommit=True) as spy:
        team.threads()
        [(channel,)] = spy.execute("select channel from teamgraph_store.teamgraph_format")
        spy.execute(f'listen "{channel} 1"; listen "{channel} 0"')
        assert team.submit("Speak").wait(PATIENCE).content == "Secret words"
        heard = [notification.payload for notification in spy.notifies(timeout=0.2)]
        assert set(heard) <= {'0 {"hello": true}'}
