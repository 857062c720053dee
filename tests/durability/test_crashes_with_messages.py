"""`kill -9` at the commits of a conversation, and in the middle of a large fan-out."""

import itertools
import os
import random
import signal

import pytest
from support.processes import Log, at_each_commit, die
from support.teams import text_of

from teamgraph import Agent, Limits, Map, Team, tool
from teamgraph.testing import ScriptedModel, call

ALL = os.environ.get("TEAMGRAPH_ALL_CRASHES") == "1"
MESSAGES = [("Pay", "refuse"), ("Any news?", "steer"), ("Thanks", "queue")]


def desk(store, log):
    @tool(approval=True)
    def pay():
        """Pay."""
        log.add("pay")

    def reply(request):
        told = " ".join(map(text_of, request.messages[1:]))
        if not request.tools:
            return "Soon."
        if not any(message["role"] == "tool" for message in request.messages):
            return call("pay")
        return "Heard: " + ", ".join(text for text, _ in MESSAGES if text in told)

    return Agent("desk", tools=[pay], model=ScriptedModel(reply), store=store)


def converse(fatal, store, log):
    """As a client would, who repeats each request that got no answer, under its `run_id`."""
    agent, points = desk(store, log), itertools.count()
    at_each_commit(agent.storage.db, lambda: next(points) == fatal and die())
    for text, how in MESSAGES:
        if text not in log.lines:
            agent.run(text, thread_id="t", run_id=text, if_busy=how)
            log.add(text)
    while (result := agent.run(None, thread_id="t")).status == "paused":
        [asked] = result.requirements
        has_paid = asked.kind == "uncertain" and "pay" in log.lines
        agent.resume("t", asked.answer("paid") if has_paid else asked.approve())
    if fatal is not None:
        die()
    thread = agent.thread("t")
    return [m.content for m in thread.messages], agent.replay(thread).divergence, next(points)


@pytest.mark.timeout(1800 if ALL else 180)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_no_message_is_lost_or_doubled(spawn, tmp_path, postgres, database):
    def new_store(name):
        return tmp_path / f"{name}.db" if database == "sqlite" else postgres.new_database()

    expected, _, points = spawn(converse, None, new_store("all"), Log(tmp_path / "all")).result()
    assert expected[-1] == "Heard: Pay, Any news?, Thanks" and expected[2] == "Soon."
    for point in range(points) if ALL else random.Random(database).sample(range(points), 4):
        print(f"Killed at point {point}.")
        store, log = new_store(point), Log(tmp_path / str(point))
        assert spawn(converse, point, store, log).result() == signal.SIGKILL
        messages, divergence, _ = spawn(converse, None, store, log).result()
        assert (messages, divergence, log.lines.count("pay")) == (expected, None, 1)


def fan_out(store, log, fatal):
    def work(given):
        log.add(str(given.input))
        if given.input == fatal:
            die()
        return given.input

    mode = Map(lambda work: range(500))
    team = Team("each", [work], mode=mode, store=store, limits=Limits(parallel=4))
    result = team.run(None if fatal is None else "Go", thread_id="t")
    doubted = [int(asked.message.split("(")[1].split(")")[0]) for asked in result.requirements]
    decisions = [
        asked.answer(item) if str(item) in log.lines else asked.approve()
        for asked, item in zip(result.requirements, doubted, strict=True)
    ]
    return doubted, team.resume("t", decisions).output


def test_a_fan_out_of_500_does_no_item_twice(spawn, tmp_path):
    store, log = tmp_path / "s.db", Log(tmp_path / "log")
    assert spawn(fan_out, store, log, 237).result() == signal.SIGKILL
    doubted, output = spawn(fan_out, store, log, None).result()
    assert 237 in doubted and len(doubted) <= 4
    assert output == list(range(500))
    assert sorted(map(int, log.lines)) == output
