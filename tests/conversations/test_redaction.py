"""`Hooks(redact=...)`: what a hook hides is never written, or sent to a model."""

import re
import sqlite3

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt
from support.teams import MODES, first, handoff

from teamgraph import Agent, File, Hooks, Map, RunContext, Team, TeamGraphError, tool
from teamgraph.testing import ScriptedModel, assert_replays, call

CARD = "4111111111111111"


def hide(text):
    return re.sub(r"\b\d{16}\b", "[card]", text)


async def hide_later(text):
    return hide(text)


HOOKS = Hooks(redact=[hide])


def check_clean(folder, *seen):
    stored = b"".join(path.read_bytes() for path in folder.iterdir() if path.is_file())
    assert b"[card]" in stored and CARD.encode() not in stored
    assert CARD not in repr(seen)


@pytest.mark.parametrize("mode", MODES)
def test_it_covers_tasks_arguments_results_and_answers(stage, tmp_path, mode):
    look_up = stage.tool("look_up", {"note": f"line\n{CARD}", "number": int(CARD), CARD: 1})
    script = first(call("look_up", item=f"card {CARD}"), then=f"It is {CARD}.")
    team = stage.around(mode, stage.agent("worker", script, tools=[look_up]), hooks=HOOKS)
    attached = File(f"Card: {CARD}".encode(), "note.txt")
    events = list(team.stream(f"My card is {CARD}", events="all", thread_id="t", files=[attached]))
    assert "It is [card]." in events[-1].result.content and stage.ran == ["look_up:card [card]"]
    check_clean(tmp_path, events, [request.messages for request in stage.server.requests])
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("hook", [hide, hide_later])
def test_it_covers_every_way_that_a_person_writes(tmp_path, hook):
    @tool(approval=True)
    def pay(note: str):
        """Pay."""
        raise ValueError(f"Declined: {CARD}")

    model = ScriptedModel(
        [handoff("user", "Card?"), call("pay", note="-"), "Soon.", "No.", "Ok.", "Ok."]
    )
    agent = Agent("a", tools=[pay], hooks=Hooks(redact=[hook]))
    team = Team("t", [agent], mode="swarm", model=model, store=tmp_path / "s.db")
    earlier = [{"role": "user", "content": CARD}, {"role": "assistant", "content": CARD}]
    team.run([*earlier, {"role": "user", "content": "Pay"}], thread_id="t")
    [asked] = team.run(CARD, thread_id="t").requirements
    team.run(f"It was {CARD}", thread_id="t", if_busy="steer")
    team.run(f"Next, {CARD}", thread_id="t", if_busy="queue")
    team.resume("t", asked.approve({"note": CARD}))
    team.thread("t").edit(-2, f"Or {CARD}")
    assert not model.remaining
    check_clean(tmp_path, model.requests)


def test_it_covers_function_members_and_keeps_their_outputs_json(tmp_path):
    def read(given, ctx: RunContext):
        ctx.progress(CARD)
        interrupt(f"Use {CARD}?")
        return [given.input, {"card": int(CARD)}, "done"]

    team = Team(
        "t", [read], mode=Map(lambda work: [CARD, int(CARD)]), hooks=HOOKS, store=tmp_path / "s.db"
    )
    events = list(team.stream("Go", events="all", thread_id="t"))
    result = team.resume("t", [asked.answer(CARD) for asked in events[-1].result.requirements])
    assert result.output == [["[card]", {"card": "[card]"}, "done"]] * 2
    check_clean(tmp_path, events)


def test_it_covers_files_that_tools_return(tmp_path):
    def report():
        """Report."""
        return File(f"a,{CARD}".encode(), "report.csv")

    agent = Agent(
        "a",
        tools=[report],
        hooks=HOOKS,
        model=ScriptedModel([call("report"), "Here."]),
        store=tmp_path / "s.db",
    )
    assert agent.run("Go").files[0].data == b"a,[card]"
    check_clean(tmp_path)


def test_it_covers_a_compiled_graphs_checkpoints(tmp_path):
    agent = Agent("a", hooks=HOOKS, model=ScriptedModel(["Noted.", "Again."]))
    with sqlite3.connect(tmp_path / "saver.db", check_same_thread=False) as connection:
        graph = agent.compile(SqliteSaver(connection))
        for _ in range(2):
            state = graph.invoke({"messages": f"Card {CARD}"}, {"configurable": {"thread_id": "t"}})
    check_clean(tmp_path, state, agent.model.requests)


def test_a_repeated_request_is_still_known():
    agent = Agent("a", hooks=HOOKS, model=ScriptedModel(["Noted."]))
    assert agent.run(CARD, run_id="r") == agent.run(CARD, run_id="r")


@pytest.mark.parametrize("reply", [None, CARD])
def test_a_hook_that_fails_lets_nothing_through(tmp_path, reply):
    def broken(text):
        if CARD in text or "broken" in text:
            raise ValueError(text)

    agent = Agent(
        "a", hooks=Hooks(redact=[broken]), model=ScriptedModel([reply]), store=tmp_path / "s.db"
    )
    with pytest.raises(TeamGraphError, match="redact hook broken raised ValueError") as failure:
        agent.run("Go" if reply else CARD)
    assert [thread.status for thread in agent.threads()] == (["failed"] if reply else [])
    assert CARD not in repr(failure.value) and failure.value.__cause__ is None
    assert not any(CARD.encode() in path.read_bytes() for path in tmp_path.iterdir())
