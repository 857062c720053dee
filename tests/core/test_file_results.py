"""Files that tools return: who sees them, where they are found, and what they outlive."""

import base64
import concurrent.futures
import copy
import json
import pickle
import sqlite3

import pytest
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import SecretStr
from support.anthropic_server import AnthropicServer
from support.processes import until
from support.teams import Stage, approve_all, delegate, first, restarted, results_in, solo, text_of

from teamgraph import Agent, File, Hooks, RunContext, Team, tool
from teamgraph.errors import RequestRefused
from teamgraph.models import OpenAIChat, OpenAIResponses
from teamgraph.testing import ScriptedModel, call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8
CHART = File(PNG, "chart.png")
TABLE = File(b"month,total\nMay,12\n", "totals.csv")


def draw() -> list:
    return ["Drawn.", CHART, TABLE]


@tool(approval=True)
def publish(ctx: RunContext) -> str:
    return ", ".join(f"{file.name} {len(file.data)}" for file in ctx.files)


def files_in(request):
    contents = [message.get("content") for message in request.messages]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    return [part["name"] for part in parts if part["type"] == "file"]


def blobs_like(store, data):
    with sqlite3.connect(store) as db:
        return db.execute("select count(*) from blobs where data = ?", [data]).fetchone()[0]


def test_a_members_files_reach_the_result(setting):
    member = setting.stage.agent("a", first(call("draw"), then="Done."), tools=[draw])
    team = setting.around(member)
    result = setting.run(team, "Draw")

    assert result.files == [CHART, TABLE]
    assert restarted(team).thread(result.thread_id).result.files == [CHART, TABLE]
    assert team.replay(team.thread(result.thread_id)).result.files == [CHART, TABLE]


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses])
def test_a_model_sees_the_files_that_it_can_take(stage, api):
    model = stage.model("a", [call("draw"), call("look")], "Done.", api=api, media=["image"])
    member = Agent("a", model=model, tools=[draw, stage.tool("look")])
    stage.team("t", [member], mode="swarm").run("Draw")

    request = stage.requests("a")[-1]
    assert [message["role"] for message in request.messages[-3:]] == ["tool", "tool", "user"]
    assert "data:image/png;base64,iVBORw0KGg" in json.dumps(request.body)
    assert "May,12" in stage.told("a") and "not from the user" in stage.told("a")
    assert stage.results("a")[0].splitlines()[:2] == [
        "Drawn.",
        "[File: chart.png (image/png, 2 kB)]",
    ]


def test_claude_sees_an_image_after_the_results_of_all_its_calls(tmp_path):
    with AnthropicServer() as server:
        stage = Stage(server, str(tmp_path / "threads.db"))
        tools = [draw, stage.tool("look")]
        member = stage.agent("a", [call("draw"), call("look")], "Done.", "Again.", tools=tools)
        team = stage.team("t", [member], mode="swarm")
        team.run("Draw", thread_id="t")
        team.run("More", thread_id="t")

    blocks = stage.requests("a")[1].body["messages"][-1]["content"]
    assert [block["type"] for block in blocks][:4] == [
        "tool_result",
        "tool_result",
        "text",
        "image",
    ]


def test_mistral_gets_no_users_message_straight_after_a_tools(stage):
    model = stage.model("pixtral-large", call("draw"), "Done.", media=["image"])
    stage.team("t", [Agent("a", model=model, tools=[draw])], mode="swarm").run("Draw")

    roles = [message["role"] for message in stage.requests("pixtral-large")[-1].messages]
    assert roles[-3:] == ["tool", "assistant", "user"]


def test_any_other_model_is_told_the_name(stage):
    model = stage.model("a", call("draw"), "Done.", media=[])
    result = stage.team("t", [Agent("a", model=model, tools=[draw])], mode="swarm").run("Draw")

    assert "base64" not in json.dumps(stage.requests("a")[-1].body)
    assert "chart.png (image/png, 2 kB). It is not shown" in stage.results("a")[0]
    assert result.files == [CHART, TABLE]


def test_an_image_that_the_provider_refuses_is_only_named_from_then_on():
    def reply(request):
        if "chart.png" in files_in(request):
            return RequestRefused("Could not process image")
        return call("draw") if len(request.messages) == 2 else "Done."

    team = solo(reply, draw)
    assert team.run("Draw", thread_id="t").files == [CHART, TABLE]
    assert team.run("Thanks", thread_id="t").content == "Done."
    assert len(team.model.requests) == 4
    assert team.replay(team.thread("t")).matches


def test_other_members_tools_find_them_after_a_pause(stage):
    painter = stage.agent("painter", call("draw"), "Drawn.", tools=[draw])
    printer = stage.agent("printer", first(call("publish")), tools=[publish])
    team = stage.team("t", [painter, printer], delegate("painter"), delegate("printer"), "Done.")
    paused = team.run("Draw", files=[File(b"notes", "notes.txt")])
    result = restarted(team).resume(paused.thread_id, *approve_all(paused))

    assert paused.files == result.files == [CHART, TABLE]
    assert stage.results("printer") == [f"notes.txt 5, chart.png {len(PNG)}, totals.csv 19"]
    assert "Files made" in stage.results("t")[0] and "totals.csv" in stage.results("t")[0]


def test_the_next_member_of_a_pipeline_is_told_their_names(stage):
    painter = stage.agent("painter", call("draw"), "Drawn.", tools=[draw])
    stage.team("t", [painter, stage.agent("editor", "Done.")], mode="pipeline").run("Draw")

    assert "chart.png (image/png, 2 kB)" in stage.told("editor")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (lambda: CHART, "[File: chart.png (image/png, 2 kB)]"),
        (lambda: (CHART, 3), '["[File: chart.png (image/png, 2 kB)]",3]'),
        (lambda: {"all": [CHART]}, '{"all":["[File: chart.png (image/png, 2 kB)]"]}'),
        (lambda: iter([CHART]), "[File: chart.png (image/png, 2 kB)]"),
    ],
)
def test_a_file_is_found_anywhere_in_a_result(value, text):
    team = solo([call("draw"), "Done."], tool(value, name="draw"))
    result = team.run("Draw")

    assert result.files == [CHART]
    assert team.thread(result.thread_id).steps()[1].output == text


def test_a_langchain_tools_image_block_is_a_file():
    @langchain_tool
    def draw() -> list:
        """Draw."""
        image = {
            "type": "image",
            "base64": base64.b64encode(PNG).decode(),
            "mime_type": "image/png",
        }
        return [image, image | {"base64": "no such thing"}]

    team = solo([call("draw"), "Done."], draw)

    assert team.run("Draw").files == [File(PNG, "image.png")]
    assert "no such thing" in results_in(team.model.requests[-1])[0]


def test_a_tool_hook_gets_the_file_and_may_replace_it():
    def hook(ctx, call, proceed):
        return [part for part in proceed() if part != CHART]

    team = solo([call("draw"), "Done."], draw, hooks=Hooks(tool=[hook]))
    assert team.run("Draw").files == [TABLE]


def test_events_and_json_have_them(tmp_path):
    team = solo([call("draw"), "Done."], draw, store=tmp_path / "threads.db")
    live = list(team.stream("Draw", thread_id="t", events="all"))
    thread = restarted(team).thread("t")

    for events in live, list(thread.events()):
        [completed] = [event for event in events if event.type == "tool_completed"]
        assert completed.files == events[-1].result.files == [CHART, TABLE]
        listed = completed.to_dict()["files"]
        assert listed == events[-1].to_dict()["result"]["files"]
        assert json.loads(json.dumps(listed[0])) == {
            "id": thread.files[0].id,
            "name": "chart.png",
            "media_type": "image/png",
            "size": len(PNG),
            "url": None,
        }
    assert thread.file(listed[1]["id"]).data == TABLE.data
    assert thread.file("another") is None


def test_a_file_is_stored_once_and_goes_with_its_last_thread(tmp_path):
    store = tmp_path / "threads.db"
    team = solo(lambda r: "Done." if results_in(r) else [call("draw")] * 2, draw, store=store)
    result = team.run("Draw", thread_id="one")
    team.run("Draw", thread_id="two")
    assert result.files == [CHART, TABLE] and blobs_like(store, PNG) == 1

    team.thread("one").delete()
    assert team.thread("two").files[0].data == PNG
    team.thread("two").delete()
    assert blobs_like(store, PNG) == 0
    assert result.files[0].data == PNG
    assert pickle.loads(pickle.dumps(result.files)) == copy.deepcopy(result.files) == [CHART, TABLE]


def test_a_result_has_only_its_own_runs_files():
    team = solo([call("draw"), "Done.", "Welcome."], draw)
    team.run("Draw", thread_id="t")

    assert team.run("Thanks", thread_id="t").files == []
    assert team.thread("t").files == [CHART, TABLE]
    assert files_in(team.model.requests[-1]) == ["chart.png", "totals.csv"]


@pytest.mark.parametrize("cut", [0, 1, 2])
def test_a_fork_keeps_them_when_its_parent_is_deleted(stage, cut):
    def reply(request):
        return "Done." if results_in(request) else call("draw")

    member = stage.agent("a", reply, tools=[stage.tool("draw", draw)])
    team = stage.team("t", [member], mode="swarm")
    stage.compares_usage = False
    parent = team.thread(team.run("Draw").thread_id)
    fork = parent.fork(cut)
    parent.delete()

    assert restarted(team).run(None, thread_id=fork.id).files == [CHART, TABLE]
    assert stage.ran == ["draw"]


def test_a_fork_can_be_given_another_file():
    team = solo([call("draw"), "Done.", "Other."], draw)
    fork = team.thread(team.run("Draw").thread_id).fork(1, output=TABLE)

    assert team.run(None, thread_id=fork.id).files == [TABLE]


def test_an_export_has_them(tmp_path):
    team = solo([call("draw"), "Done."], draw)
    path = team.thread(team.run("Draw").thread_id).export(tmp_path / "thread.json")
    elsewhere = team.replace(store=tmp_path / "other.db")

    assert elsewhere.import_thread(path).result.files == [CHART, TABLE]
    assert elsewhere.replay(path).matches


def test_a_checkpointer_alone_keeps_them(tmp_path):
    def graph(replies, store):
        members = [Agent("a", tools=[draw, publish])]
        team = Team("t", members, mode="swarm", model=ScriptedModel(replies), store=store)
        return team.compile(saver)

    saver, config = InMemorySaver(), {"configurable": {"thread_id": "t"}}
    first_graph = graph([call("draw"), call("publish")], tmp_path / "1.db")
    first_graph.invoke({"messages": "Draw"}, config)
    [asked] = solo([], store=tmp_path / "1.db").threads()[0].requirements
    second = graph(lambda request: results_in(request)[-1], tmp_path / "2.db")
    answer = second.invoke(Command(resume={"id": asked.id, "action": "approve"}), config)[
        "messages"
    ][-1].text

    assert answer == f"chart.png {len(PNG)}, totals.csv 19"


def test_a_result_that_comes_after_a_cancel_keeps_its_files(stage):
    gate = stage.gate()
    member = stage.agent(
        "a", call("draw"), "Done.", tools=[stage.tool("draw", lambda: gate.hold(CHART))]
    )
    team = stage.team("t", [member], mode="swarm")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(team.run, "Draw", thread_id="t")
        gate.reached()
        team.cancel("t")
        assert running.result().status == "cancelled"
    gate.open()
    until(lambda: team.thread("t").files)

    assert team.run(None, thread_id="t").files == [CHART]
    assert restarted(team).thread("t").files[0].data == PNG and stage.ran == ["draw"]


def test_a_secret_is_masked_in_a_file_too(tmp_path):
    @tool(user_input="key")
    def log_in(key: SecretStr) -> File:
        return File(f"key={key.get_secret_value()}".encode(), "log.txt")

    team = solo([call("log_in"), "Done."], log_in, store=tmp_path / "threads.db")
    paused = team.run("Log in")
    result = team.resume(paused.thread_id, paused.requirements[0].answer({"key": "hunter-22"}))

    assert result.files[0].data.startswith(b"key=*")
    assert not any(b"hunter-22" in path.read_bytes() for path in tmp_path.iterdir())


def test_old_images_give_way_and_can_be_seen_again():
    def shoot(number: int) -> File:
        return File(PNG + str(number).encode(), f"shot{number}.png")

    def reply(request):
        done = len(results_in(request))
        if done < 40:
            return call("shoot", number=done)
        first_id = request.messages[2]["tool_calls"][0]["id"]
        return call("read_result", id=first_id) if done == 40 else "Done."

    team = solo(reply, shoot)
    result = team.run("Watch")

    requests = team.model.requests
    assert max(len(files_in(request)) for request in requests) <= 20
    assert "shot0.png" not in files_in(requests[-2]) and files_in(requests[-1])[-1] == "shot0.png"
    assert "shot0.png" in text_of(requests[-2].messages[3])
    assert [file.name for file in result.files] == [f"shot{n}.png" for n in range(40)]
