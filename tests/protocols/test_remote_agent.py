"""`RemoteAgent`, against a server that is built on the A2A SDK alone, and against our own."""

import json
import logging
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from a2a.helpers import get_data_parts, get_message_text
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from starlette.responses import PlainTextResponse
from support.a2a_server import Clerk, clerk_app
from support.processes import Child
from support.web import TOKEN, until

from teamgraph import (
    Agent,
    Assignment,
    DefinitionError,
    File,
    Map,
    RemoteAgent,
    RunFailed,
    Team,
)
from teamgraph.testing import AutoModel, ScriptedModel, call
from teamgraph.tools import a2a_connection

KEY = "a-key-that-must-not-be-kept"
SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}
every_server = pytest.mark.parametrize(
    "kind",
    [{}, {"streaming": False}, {"binding": "HTTP+JSON"}, {"version": "0.3"}],
    ids=["streaming", "polled", "rest", "0.3"],
)


@pytest.fixture
def remote(host):
    """Starts a clerk, which then has the `url` and the `server`."""

    def start(names=None, **kind):
        clerk = Clerk()
        clerk.server = host(clerk_app(clerk, lambda: names or clerk.url, **kind))
        clerk.url = clerk.server.url
        return clerk

    return start


def team_of(url, store=None, **options):
    return Team("desk", [RemoteAgent(url, **options)], mode="pipeline", store=store)


def answer_there(url, store, thread_id, text):
    return team_of(url, store).run(text, thread_id=thread_id).content


@every_server
@pytest.mark.parametrize(
    ("task", "answer"),
    [("hello", "You said hello."), ("chat", "Just a message."), ("sign", "Signed.")],
)
def test_its_answer_is_the_members(remote, kind, task, answer):
    assert team_of(remote(**kind).url).run(task).content == answer


def test_it_is_sent_the_task_the_results_the_files_and_the_history(remote):
    def count(assignment: Assignment) -> dict:
        return {"orders": 3}

    clerk = remote()
    team = Team("desk", [count, RemoteAgent(clerk.url)], mode="pipeline")
    team.run("Sum them up", thread_id="t", files=[File(b"x,y\n", "in.csv")])
    team.run("Once more", thread_id="t")

    first, second = clerk.messages
    assert "Sum them up" in get_message_text(first) and '{"orders":3}' in get_message_text(first)
    assert get_data_parts(first.parts) == [{"orders": 3}]
    assert (first.parts[-1].filename, first.parts[-1].raw) == ("in.csv", b"x,y\n")
    assert "user: Sum them up" in get_message_text(second)


@every_server
def test_data_is_its_output_and_files_are_the_runs(remote, kind):
    result = team_of(remote(**kind).url).run("report")
    (response,) = result.member_responses
    assert response.content.startswith("Two rows.") and repr(response.output) == "{'rows': 2}"
    assert [(file.name, file.data) for file in result.files] == [("t.csv", b"a,b\n")]


def test_its_progress_is_an_event(remote):
    events = team_of(remote().url).stream("hello", events="all")
    assert [event.text for event in events if event.type == "tool_progress"] == ["Looking it up."]


@every_server
def test_its_questions_are_requirements_and_answers_go_to_the_same_task(remote, kind):
    clerk = remote(**kind)
    team = team_of(clerk.url)
    (first,) = team.run("ask", thread_id="t").requirements
    (second,) = team.resume("t", first.answer("ask")).requirements
    done = team.resume("t", second.answer("blue"))

    assert (first.kind, first.message) == ("input", "Which colour, after 1?")
    assert (second.message, done.content) == ("Which colour, after 2?", "You said blue.")
    assert len(clerk.messages) == 3 and len({message.task_id for message in clerk.messages}) == 1


def test_another_process_can_answer_and_a_replay_sends_nothing(remote, tmp_path):
    clerk, store = remote(), tmp_path / "desk.db"
    team = team_of(clerk.url, store)
    team.run("ask", thread_id="t")
    assert Child(answer_there, clerk.url, store, "t", "red").result() == "You said red."
    team.replay("t")
    asked, answered = clerk.messages
    assert asked.task_id == answered.task_id


def test_one_that_never_sends_its_card_fails():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        team = team_of(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        with pytest.raises(RunFailed, match="sent no card within"):
            team.run("hello")


@pytest.mark.parametrize("streaming", [True, False])
def test_one_that_hangs_fails_and_its_task_is_cancelled(remote, streaming):
    clerk = remote(streaming=streaming)
    with pytest.raises(RunFailed, match="its timeout of 3 s"):
        team_of(clerk.url, timeout=3).run("hang")
    until(lambda: clerk.cancelled)


@every_server
def test_a_cancel_cancels_its_task(remote, kind):
    clerk = remote(**kind)
    team = team_of(clerk.url)
    for event in team.stream("hang", events="all", thread_id="t"):
        if event.type == "tool_progress":
            team.cancel("t")
    assert event.type == "run_cancelled"
    assert clerk.cancelled == [clerk.messages[0].task_id]


@pytest.mark.parametrize("rejects", [True, False])
def test_a_question_that_will_get_no_answer_cancels_its_task(remote, rejects):
    clerk = remote()
    team = team_of(clerk.url)
    (question,) = team.run("ask", thread_id="t").requirements
    if rejects:
        team.resume("t", question.reject())
    else:
        team.cancel("t")
    assert clerk.cancelled == [clerk.messages[0].task_id]


def test_an_earlier_answer_is_not_sent_for_a_question_that_was_voided(remote):
    clerk = remote()
    store = team_of(clerk.url).storage
    team = team_of(clerk.url, store)
    team.run("ask", thread_id="t")
    team.run("ask", thread_id="t")
    Team("desk", [Agent("other")], mode="pipeline", store=store).cancel("t")  # the task stays open
    (again,) = team.run(None, thread_id="t").requirements
    assert (again.message, len(clerk.messages)) == ("Which colour, after 2?", 2)
    assert team.run("green", thread_id="t").content == "You said green."


def test_a_cancelled_run_goes_on_with_a_new_task(remote):
    clerk = remote()
    team = team_of(clerk.url)
    team.run("ask", thread_id="t")
    team.cancel("t")
    team.run(None, thread_id="t")
    assert team.run("green", thread_id="t").content == "You said green."
    old, new, answered = (message.task_id for message in clerk.messages)
    assert old != new == answered


def test_a_task_that_its_server_lost_fails_and_is_then_started_again(remote, tmp_path):
    before, restarted = remote(), remote()
    team_of(before.url, tmp_path / "desk.db").run("ask", thread_id="t")
    team = team_of(restarted.url, tmp_path / "desk.db")
    with pytest.raises(RunFailed, match="no longer knows the task"):
        team.run("green", thread_id="t")
    assert team.run(None, thread_id="t").status == "paused"
    assert team.run("blue", thread_id="t").content == "You said blue."


def test_an_answer_that_could_not_be_delivered_is_sent_on_the_next_try(remote, tmp_path):
    clerk, store = remote(), tmp_path / "desk.db"
    team_of(clerk.url, store).run("ask", thread_id="t")
    with pytest.raises(RunFailed, match="404"):
        team_of(f"{clerk.url}/moved", store).run("green", thread_id="t")
    assert team_of(clerk.url, store).run(None, thread_id="t").content == "You said green."
    assert len(clerk.messages) == 2


def test_a_fork_leaves_the_originals_task_alone(remote):
    def note(assignment: Assignment) -> str:
        return "Noted."

    clerk = remote()
    team = Team("desk", [RemoteAgent(clerk.url), note], mode="broadcast", model=AutoModel())
    team.run("ask", thread_id="t")
    fork = team.thread("t").fork(len(team.thread("t").steps()) - 1)
    team.run(None, thread_id=fork.id)
    team.cancel(fork.id)
    assert clerk.messages[0].task_id not in clerk.cancelled
    assert team.run("red", thread_id="t").member_responses[0].content == "You said red."


def test_it_pauses_in_a_compiled_graph_with_a_checkpointer_alone(remote):
    clerk, saver, config = remote(), InMemorySaver(), {"configurable": {"thread_id": "t"}}
    paused = team_of(clerk.url).compile(saver).invoke({"messages": "ask"}, config)
    (asked,) = paused["__interrupt__"][0].value
    answer = Command(resume={"id": asked["id"], "action": "answer", "value": "red"})
    done = team_of(clerk.url).compile(saver).invoke(answer, config)
    assert done["messages"][-1].content == "You said red." and len(clerk.messages) == 2


def test_one_that_dies_is_a_failed_member_that_a_lead_hears_of(remote):
    clerk = remote()
    model = ScriptedModel([call("delegate", member="remote", task="hang"), "It is down."])
    team = Team("desk", [RemoteAgent(clerk.url)], model=model)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(team.run, "Try it")
        until(lambda: clerk.is_hanging)
        clerk.server.stop()
    (response,) = running.result().member_responses
    assert response.status == "failed" and clerk.url in response.error
    assert "gave no result" in model.requests[-1].messages[-1]["content"]


def test_what_goes_wrong_is_named(remote, host, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        causes = {
            (f"http://127.0.0.1:{closed.getsockname()[1]}", "x"): "cannot be reached",
            (f"{remote().url}/nowhere", "x"): "404 Not Found",
            (host(PlainTextResponse("<html>")).url, "x"): "no A2A agent card",
            (host(PlainTextResponse("x" * 200_000)).url, "x"): "sent more than",
            (remote().url, "raise"): "failed|It broke",
            (remote().url + "/${NOT_SET_ANYWHERE}", "x"): "variable NOT_SET_ANYWHERE",
        }
        monkeypatch.setattr(a2a_connection, "MOST_BYTES", 100_000)
        for (url, task), cause in causes.items():
            with pytest.raises(RunFailed, match=cause):
                team_of(url).run(task)


def test_keys_are_sent_but_never_kept(remote, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CLERK_KEY", KEY)
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(logging.getLogger("uvicorn.access"), "disabled", True)  # the clerk's own
    clerk, store = remote(), tmp_path / "desk.db"
    team = team_of(f"{clerk.url}?key={KEY}", store, headers={"X-Key": "${CLERK_KEY}"})
    with pytest.raises(RunFailed, match=r"Bad key \[secret\]"):
        team.run("fail", thread_id="t")
    kept = team.thread("t").export(tmp_path / "t.json").read_text()
    assert clerk.headers[0]["x-key"] == KEY
    assert KEY not in kept + caplog.text + repr(team.members[0].thing)


def test_keys_go_only_to_the_server_that_they_are_for(remote):
    other = remote()
    clerk = remote(names=other.url)
    team_of(clerk.url, headers={"X-Key": KEY}).run("hello")
    assert (len(clerk.messages), other.messages) == (1, [])
    team_of(clerk.url).run("hello")
    assert len(other.messages) == 1


def test_only_from_card_reads_the_card(remote):
    clerk = remote()
    read = RemoteAgent.from_card(f"{clerk.url}/.well-known/agent-card.json")
    assert (read.name, read.role) == ("Remote clerk", "Looks things up")
    assert RemoteAgent.from_card(clerk.url, name="clerk").name == "clerk"
    assert RemoteAgent("https://shop.example/ai/a2a/help%20desk").name == "help desk"


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("shop.example", {}),
        (None, {}),
        ("http://[", {}),
        ("https://shop.example", {"timeout": 0}),
        ("https://shop.example", {"headers": {"X-Key": f"{KEY}\nX-More: 1"}}),
        ("https://shop.example", {"headers": KEY}),
    ],
)
def test_a_wrong_option_is_refused_when_it_is_built(url, options):
    with pytest.raises(DefinitionError) as caught:
        RemoteAgent(url, **options)
    assert KEY not in str(caught.value)


def test_our_own_servers_approval_is_asked_here(web, shop):
    team = team_of(f"{web.url}/a2a/shop", headers=SIGNED_IN)
    (asked,) = team.run("refund", thread_id="t").requirements
    assert asked.member == "shop" and 'refund(order="17", amount=40)' in asked.message
    (again,) = team.run("Hm?", thread_id="t").requirements
    assert "Nothing was decided" in again.message and shop.refunds == []
    assert team.run("yes", thread_id="t").content == "In short: Refunded 40."
    assert len(shop.refunds) == 1


def test_a_question_that_was_settled_there_takes_no_answer(web, shop):
    team = team_of(web.url, headers=SIGNED_IN)
    team.run("refund", thread_id="t")
    (there,) = shop.team.threads()
    shop.team.resume(there.id, there.requirements[0].reject())
    assert team.run("yes", thread_id="t").status == "completed" and shop.refunds == []


def test_a_map_sends_each_item_to_our_own_server(serve):
    def total(assignment: Assignment) -> dict:
        return {"asked": assignment.task.splitlines()[-1]}

    web = serve(Team("sums", [total], mode="pipeline"))
    member = RemoteAgent(web.url, headers=SIGNED_IN)
    result = Team("all", [member], mode=Map(over=lambda work: [[1], [2]])).run("Add")
    assert result.output == [{"asked": "Task: [1]"}, {"asked": "Task: [2]"}]


@pytest.mark.parametrize(
    "value", [{"parcel": 9400111899223197428490, "kg": 2}, json.loads("[" * 60 + "1" + "]" * 60)]
)
def test_an_output_that_a_data_part_would_change_arrives_exact(serve, value):
    def track(assignment: Assignment):
        return value

    web = serve(Team("post", [track], mode="pipeline"))
    assert team_of(web.url, headers=SIGNED_IN).run("Track").output == value
