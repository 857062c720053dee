"""Teams under the real `langgraph dev`, with its check for blocking calls on."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from graph import served_teams
from langgraph_sdk import get_sync_client
from support.anthropic_server import AnthropicServer
from support.langgraph_server import ROOT, langgraph_dev
from support.model_server import ModelServer
from support.processes import Log, until

from teamgraph import Agent, Team
from teamgraph.testing import AutoModel

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]  # the first use installs the server

SHOPS = ["scripted_memory", "scripted_sqlite", "http_memory", "http_sqlite", "http_postgres"]
SHOPS += ["claude"]
OTHERS = ["equipped", "slow", "blocking", "typed"]
GO = {"messages": [{"role": "user", "content": "Go"}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The example, with more graphs in its langgraph.json."""
    folder = tmp_path_factory.mktemp("served")
    shutil.copytree(ROOT / "examples/langgraph_server", folder, dirs_exist_ok=True)
    shutil.copy(Path(served_teams.__file__), folder)
    (folder / "handbook").mkdir()
    (folder / "handbook/refunds.html").write_text("<p>A refund takes five days.</p>")
    settings = json.loads((folder / "langgraph.json").read_text())
    settings["graphs"] |= {name: f"./served_teams.py:{name}" for name in SHOPS + OTHERS}
    (folder / "langgraph.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="module")
def url(folder, postgres):
    with ModelServer() as models, AnthropicServer() as claude:
        models.model("shop", served_teams.reply)
        claude.model("claude-sonnet-5-5", served_teams.reply)
        variables = models.environment | claude.environment
        store = postgres.new_database()
        with langgraph_dev(folder, POSTGRES_STORE=store, **variables) as url:
            yield url


@pytest.fixture
def client(url, folder):
    with (folder / "server.log").open() as output, get_sync_client(url=url, api_key=None) as client:
        output.read()
        yield client
        logged = output.read()
    print(logged)
    assert "Blocking call" not in logged


class Chat:
    """A new thread on the server."""

    def __init__(self, client, graph):
        self.client, self.graph = client, graph
        self.id = client.threads.create()["thread_id"]

    def run(self, **options):
        return self.client.runs.wait(self.id, self.graph, **options)

    def stream(self, **options):
        parts = list(self.client.runs.stream(self.id, self.graph, **options))
        assert [part.data for part in parts if part.event == "error"] == []
        return parts

    def state(self, **options):
        return self.client.threads.get_state(self.id, **options)

    def history(self):
        return self.client.threads.get_history(self.id, limit=100)


@pytest.fixture(params=["scripted_memory", "http_sqlite"])
def chat(request, client):
    return Chat(client, request.param)


@pytest.fixture
def ask(tmp_path):
    def given(order=17):
        message = {"role": "user", "content": f"Refund order {order}"}
        return {"messages": [message], "state": {"ledger": str(tmp_path / "ledger")}}

    return given


@pytest.fixture
def refunds(tmp_path):
    ledger = Log(tmp_path / "ledger")
    return lambda: list(map(int, ledger.lines))


def waiting(values):
    (pause,) = values["__interrupt__"]
    (requirement,) = pause["value"]
    return requirement


def decide(values, action="approve"):
    return {"resume": {"id": waiting(values)["id"], "action": action}}


def answer(values):
    assert "__interrupt__" not in values
    return values["messages"][-1]["content"]


def test_the_example_pauses_for_its_refund(client):
    chat = Chat(client, "support")
    paused = chat.run(input=GO)
    assert waiting(paused)["tool"] == "refund"
    assert answer(chat.run(command=decide(paused))) == "Done by lead."


def test_the_schemas_and_the_drawn_graph(client):
    (assistant,) = client.assistants.search(graph_id="support")
    name = assistant["assistant_id"]
    schemas = client.assistants.get_schemas(name)
    assert set(schemas["input_schema"]["properties"]) == {"messages", "state"}
    assert schemas["input_schema"]["required"] == ["messages"]
    outputs = {"messages", "state", "output", "member_responses", "usage"}
    assert set(schemas["output_schema"]["properties"]) == outputs
    assert outputs <= set(schemas["state_schema"]["properties"])

    drawn = client.assistants.get_graph(name)
    edges = {(edge["source"], edge["target"]) for edge in drawn["edges"]}
    assert {("lead.model", "billing"), ("billing", "lead.model")} <= edges
    assert ("billing", "shipping") not in edges
    assert set(client.assistants.get_subgraphs(name)) == {"billing", "shipping"}
    inside = client.assistants.get_graph(name, xray=True)
    assert "billing:billing.tools" in [node["id"] for node in inside["nodes"]]


@pytest.mark.parametrize("chat", SHOPS, indirect=True)
def test_an_approval_and_a_next_message(chat, ask, refunds):
    paused = chat.run(input=ask())
    assert (waiting(paused)["arguments"], refunds()) == ({"order": 17}, [])
    assert chat.client.threads.get(chat.id)["status"] == "interrupted"
    done = chat.run(command=decide(paused))
    assert (answer(done), refunds()) == ("Order 17 is refunded in euros.", [17])
    assert (done["state"]["refunded"], done["usage"]["requests"]) == (17, 4)
    assert [response["member"] for response in done["member_responses"]] == ["billing"]

    done = chat.run(command=decide(chat.run(input=ask(18))))
    assert [message["type"] for message in done["messages"]] == ["human", "ai"] * 2
    assert chat.state()["values"]["messages"] == done["messages"]
    assert refunds() == [17, 18]


def test_a_streamed_run(chat, ask):
    modes = ["messages-tuple", "updates"]
    parts = chat.stream(input=ask(), stream_mode=modes)
    updates = [part.data for part in parts if part.event == "updates"]
    assert updates[1]["lead.model"]["steps"][0]["calls"][0]["name"] == "delegate"

    parts = chat.stream(command=decide(updates[-1]), stream_mode=modes, stream_subgraphs=True)
    pieces = [part.data for part in parts if part.event == "messages"]
    assert len(pieces) > 1 and {about["langgraph_node"] for _, about in pieces} == {"lead.model"}
    assert "".join(piece["content"] for piece, _ in pieces) == "Order 17 is refunded in euros."
    inner = [part.data for part in parts if part.event.startswith("updates|billing")]
    (step,) = next(update["billing.tools"] for update in inner if "billing.tools" in update)[
        "steps"
    ]
    assert (step["name"], step["result"]) == ("refund", "Order 17 is refunded in euros.")


def test_the_messages_mode_builds_up_one_answer(chat, ask):
    parts = chat.stream(command=decide(chat.run(input=ask())), stream_mode="messages")
    partial = [part.data[0] for part in parts if part.event == "messages/partial"]
    final = chat.state()["values"]["messages"][-1]
    assert {message["id"] for message in partial} == {final["id"]}
    assert partial[0]["content"] != partial[-1]["content"] == final["content"]


def test_the_history(chat, ask):
    chat.run(command=decide(chat.run(input=ask())))
    history = chat.history()[::-1]
    nodes = [node for state in history for node in state["next"]]
    assert nodes[:3] == ["__start__", "open", "lead.model"] and nodes[-2:] == [
        "lead.model",
        "close",
    ]
    assert "approval" in nodes
    assert [len(state["values"]["messages"]) for state in history[-2:]] == [1, 2]
    refunded = [state["values"]["state"].get("refunded") for state in history[1:]]
    assert (refunded[0], refunded[-1]) == (None, 17)


def test_an_update_of_the_state_reaches_the_tool(chat, ask):
    paused = chat.run(input=ask())
    chat.client.threads.update_state(chat.id, {"state": {"currency": "yen"}})
    assert answer(chat.run(command=decide(paused))) == "Order 17 is refunded in yen."


def test_an_edited_message_at_an_old_checkpoint_makes_a_branch(chat, ask, refunds):
    chat.run(command=decide(chat.run(input=ask())))
    last = chat.state()
    (old,) = [state for state in chat.history() if state["next"] == ["open"]]
    edited = old["values"]["messages"][0] | {"content": "Refund order 99"}
    branch = chat.client.threads.update_state(
        chat.id, {"messages": [edited]}, checkpoint=old["checkpoint"]
    )
    done = chat.run(command=decide(chat.run(checkpoint=branch["checkpoint"])))
    assert (answer(done), refunds()) == ("Order 99 is refunded in euros.", [17, 99])
    assert chat.state(checkpoint=last["checkpoint"])["values"] == last["values"]


def test_a_run_from_an_old_pause_asks_again(chat, ask, refunds):
    paused = chat.run(input=ask())
    old = chat.state()["checkpoint"]
    chat.run(command=decide(paused))
    again = chat.run(checkpoint=old)
    assert waiting(again)["id"] != waiting(paused)["id"] and refunds() == [17]
    rejected = chat.run(command=decide(again, "reject"))
    assert "is refunded" not in answer(rejected) and refunds() == [17]


def test_an_old_approval_is_not_spent_twice(chat, ask, refunds):
    paused = chat.run(input=ask())
    old = chat.state()["checkpoint"]
    chat.run(command=decide(paused))
    again = chat.run(command=decide(paused), checkpoint=old)
    assert waiting(again)["tool"] == "refund" and refunds() == [17]


def test_an_update_that_cannot_be_honoured_says_why(client, ask):
    chat = Chat(client, "scripted_memory")
    chat.run(input=ask())
    with pytest.raises(Exception, match="Only `messages` and `state` can be updated"):
        client.threads.update_state(chat.id, {"usage": {}})


def test_a_nested_team_gives_a_typed_output(client):
    done = Chat(client, "typed").run(input=GO)
    assert set(done["output"]) == {"order", "is_refunded"}
    assert [response["member"] for response in done["member_responses"]] == ["a", "inner"]


def test_knowledge_memory_and_files_are_set_up_without_blocking(client, folder):
    config = {"configurable": {"user_id": "ada"}}
    chat = Chat(client, "equipped")
    parts = chat.stream(input=GO, config=config, stream_mode="updates")
    updates = [part.data["a.tools"] for part in parts if "a.tools" in part.data]
    steps = [step for update in updates for step in update["steps"]]
    assert [step["result"] for step in steps if step["failed"]] == []
    assert len(steps) == 4 and "five days" in steps[0]["result"]
    assert chat.state()["values"]["output"] == {"is_done": True}


def test_a_run_with_no_thread(client):
    assert client.runs.wait(None, "typed", input=GO)["output"]


def test_the_teams_store_has_the_run_and_can_cancel_it(client, folder):
    team = Team("solo", [Agent("a")], model=AutoModel(), store=folder / "solo.db")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(Chat(client, "slow").run, input=GO)
        (thread,) = until(lambda: team.threads(status="running"))
        team.cancel(thread.id)
        (folder / f"{thread.id}.released").touch()  # a call that has started finishes first
        assert running.result()["messages"][-1]["response_metadata"]["status"] == "cancelled"


def test_a_run_that_the_server_cancels_lets_go_of_its_thread(client, folder):
    team = Team("solo", [Agent("a")], model=AutoModel(), store=folder / "solo.db")
    chat = Chat(client, "slow")
    run = client.runs.create(chat.id, chat.graph, input=GO)
    (thread,) = until(lambda: team.threads(status="running"))
    client.runs.cancel(chat.id, run["run_id"], wait=True)
    until(lambda: team.thread(thread.id).status == "interrupted")


def test_the_events_mode_has_each_model_and_tool_call(chat, ask):
    parts = chat.stream(command=decide(chat.run(input=ask())), stream_mode="events")
    events = [part.data["event"] for part in parts if part.event == "events"]
    assert (events.count("on_tool_end"), events.count("on_chat_model_end")) == (1, 2)


def test_the_server_does_forbid_blocking_calls(url):
    with get_sync_client(url=url, api_key=None) as client:
        assert "Blocking call to os.getcwd" in answer(Chat(client, "blocking").run(input=GO))
