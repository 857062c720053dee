"""What a task may be: text, messages and files."""

import base64

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from support.model_requests import PNG
from support.teams import approve_all, delegate, echo, first, text_of

from teamgraph import (
    File,
    InvalidInput,
    RunContext,
    tool,
)
from teamgraph.testing import call

ENCODED = base64.b64encode(PNG).decode()


@pytest.fixture
def team(stage):
    return stage.team("team", [stage.agent("a")], lambda _: "Hi.")


def conversation(stage):
    return [(m["role"], text_of(m)) for m in stage.requests("team")[-1].messages[1:]]


@pytest.mark.parametrize(
    "task",
    [
        {"role": "user", "content": "Go"},
        HumanMessage("Go"),
        [HumanMessage("Go")],
        ("user", "Go"),
        ["Go"],
    ],
    ids=["dict", "message", "list", "pair", "texts"],
)
def test_a_message_is_a_task(stage, team, task):
    assert team.run(task).content == "Hi." and conversation(stage) == [("user", "Go")]


def test_earlier_messages_become_the_threads_history(stage, team):
    earlier = [("user", "One"), ("assistant", "Two"), ("user", "Three")]
    result = team.run(earlier, thread_id="t")
    assert conversation(stage) == earlier and result.usage.requests == 1
    team.run("Four", thread_id="t")
    assert conversation(stage) == [*earlier, ("assistant", "Hi."), ("user", "Four")]
    assert team.replay("t").matches


def test_a_results_messages_can_start_another_thread(stage, team):
    team.run([*team.run("One").messages, {"role": "user", "content": "Two"}])
    assert conversation(stage) == [("user", "One"), ("assistant", "Hi."), ("user", "Two")]


def test_foreign_prompts_and_calls_make_a_valid_request(stage, team):
    calling = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])
    team.run(
        [
            ("system", "Be rude"),
            ("user", "Go"),
            calling,
            ToolMessage("7Q4", tool_call_id="1"),
            AIMessage("So"),
        ]
    )
    assert "7Q4" in stage.told("team") and "Be rude" not in text_of(
        stage.requests("team")[0].messages[0]
    )


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("", {}),
        (" \n", {}),
        (3, {}),
        ([], {}),
        (None, {}),
        ({"role": "wizard", "content": "Go"}, {}),
        ("Go", {"thread_id": ""}),
        ("Go", {"state": [1]}),
        ("Go", {"limits": 3}),
        ("x" * 10_000_001, {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_task_that_cannot_be_used_is_refused_and_leaves_no_thread(team, task, options):
    with pytest.raises(InvalidInput):
        team.run(task, **options)
    assert team.threads() == []


def test_odd_text_passes_through_unchanged(stage):
    text = '{name} %s \\n "税" 🙂 \x00 </script>'
    team = stage.team("team", [stage.agent("a")], echo, instructions="Use {braces}")
    assert team.run(text, thread_id="t").content == team.thread("t").messages[0].content == text


@pytest.mark.parametrize("form", ["path", "bytes", "File", "message"])
def test_a_file_in_any_form_reaches_the_model(stage, team, tmp_path, form):
    (path := tmp_path / "chart.png").write_bytes(PNG)
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
    if form == "message":
        team.run({"role": "user", "content": [{"type": "text", "text": "Look"}, part]})
    else:
        team.run("Look", files=[{"path": path, "bytes": PNG, "File": File(PNG, "c.png")}[form]])
    assert ENCODED in str(stage.requests("team")[0].body)


def test_a_url_is_left_for_the_provider(stage, team):
    team.run("Look", files=[url := f"{stage.server.url}/chart.png"])
    assert url in str(stage.requests("team")[0].body)


def test_a_file_is_still_there_in_the_next_run(stage, tmp_path):
    def names(ctx: RunContext) -> list:
        return [file.name for file in ctx.files if file.data == PNG]

    (path := tmp_path / "chart.png").write_bytes(PNG)
    worker = stage.agent("a", first(call("names")), tools=[names])
    team = stage.team("team", [worker], "Seen.", delegate("a"), mode="route")
    team.run("Look", thread_id="t", files=[path])
    path.unlink()
    assert team.replace().run("Ask a about it", thread_id="t").content == '["chart.png"]'
    assert ENCODED in str(stage.requests("team")[-1].body)
    assert ENCODED in str(stage.requests("a")[0].body)


@pytest.mark.parametrize("name", ["missing.png", "empty.png", "folder"])
def test_a_file_that_cannot_be_read_is_named(team, tmp_path, name):
    (tmp_path / "empty.png").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(InvalidInput, match=name):
        team.run("Look", files=[tmp_path / name])


def test_a_member_is_told_of_a_file_that_it_cannot_take(stage):
    blind = stage.agent("a", model=stage.model("a", "I cannot see it.", media=[]))
    stage.around("route", blind).run("Look", files=[File(PNG, "chart.png")])
    assert "chart.png (image/png, 32 bytes). It is not shown" in stage.told("a")


def test_a_file_reaches_members_and_tools(stage, setting):
    @tool(approval=True)
    def measure(ctx: RunContext) -> str:
        return f"{ctx.files[0].data == PNG} {ctx.files[0].media_type}"

    team = setting.around(stage.agent("a", first(call("measure"), then="Seen."), tools=[measure]))
    setting.run(team, approve_all(setting.run(team, "Look", files=[PNG])))
    assert stage.results("a") == ["True image/png"]
    for request in stage.requests("a"):
        assert str(request.body).count(base64.b64encode(PNG).decode()) == 1
