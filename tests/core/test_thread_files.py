"""A thread's files under `compile`, and once it is deleted."""

from langgraph.checkpoint.memory import InMemorySaver
from support.teams import first, solo

from teamgraph import File, RunContext
from teamgraph.testing import call
from teamgraph.tools import Files


def test_a_compiled_graph_takes_named_files_and_gives_those_that_were_made():
    def copy(ctx: RunContext) -> File:
        return File(ctx.files[0].data, f"copy of {ctx.files[0].name}")

    team = solo([call("copy"), "Done"], copy)
    block = {"type": "file", "base64": "YSxi", "mime_type": "text/csv", "filename": "in.csv"}
    done = team.compile(InMemorySaver()).invoke(
        {"messages": [("user", [{"type": "text", "text": "Go"}, block])]},
        {"configurable": {"thread_id": "1"}},
    )

    about = done["messages"][-1].response_metadata
    [made] = about["files"]
    assert team.thread(about["thread_id"]).file(made["id"]) == File(b"a,b", "copy of in.csv")


def test_deleting_a_thread_deletes_its_own_folder(tmp_path):
    files = Files(tmp_path, per="thread")
    team = solo(first(call("write_file", path="a.md", text="x"), then="Done"), files)
    for thread_id in "12":
        team.run("Go", thread_id=thread_id, user_id="u")
    team.thread("1").delete()

    assert [files.folder_of("u", thread_id).exists() for thread_id in "12"] == [False, True]
