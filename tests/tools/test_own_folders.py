"""Each user, or each thread, has a folder that no other can reach."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgraph import Agent, Team
from teamgraph.errors import DefinitionError, InvalidInput, RunFailed
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Files
from teamgraph.tools.catalogue import build, describe


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def desk(files, *replies):
    model = ScriptedModel([*replies, "Done."])
    return Team("desk", [Agent("clerk", tools=[files], model=model)], mode="pipeline"), model


def use(files, tool_call, **run):
    team, model = desk(files, tool_call)
    team.run("Go", **run)
    return model.requests[-1].messages[-1]["content"]


WRITE = call("write_file", path="cv.md", text="private")
READ = call("read_file", path="cv.md")


@pytest.mark.parametrize("options", [{}, {"folder": "notes", "per": "user"}])
def test_users_do_not_reach_each_others_files(options):
    files = Files(**options)
    use(files, WRITE, user_id="ann")
    assert use(files, READ, user_id="ann") == "private"
    own = files.folder_of("ann")
    assert (own / "cv.md").read_text() == "private"
    for other in ("Ann", "bob", None):
        assert use(files, call("list_files"), user_id=other) == "There are no files."
        for path in ("cv.md", str(own / "cv.md"), f"../../{own.parent.name}/files/cv.md"):
            assert "private" not in use(files, call("read_file", path=path), user_id=other)
    assert "cv.md" not in Files(".").list_files()


def test_runs_with_no_user_keep_the_default_folder_to_themselves():
    use(Files(), WRITE)
    assert Path("teamgraph-files/cv.md").read_text() == Files().read_file("cv.md") == "private"
    assert "No file" in use(Files(), READ, user_id="ann")
    assert not Files().folder_of("ann").is_relative_to(Path("teamgraph-files").resolve())
    assert use(Files(per="all"), READ, user_id="ann") == "private"


def test_a_folder_that_is_named_is_for_all():
    use(Files("notes"), WRITE, user_id="ann")
    assert use(Files("notes"), READ, user_id="bob") == "private"


def test_each_thread_has_its_own():
    files = Files("notes", per="thread")
    use(files, WRITE, thread_id="t", user_id="ann")
    assert use(files, READ, thread_id="t", user_id="ann") == "private"
    assert "No file" in use(files, READ, thread_id="T", user_id="ann")
    assert "No file" in use(files, READ, thread_id="t", user_id="bob")
    with pytest.raises(InvalidInput, match="per thread"):
        files.read_file("cv.md")


def test_pruning_removes_the_folders_of_the_pruned_threads_alone():
    files = Files("notes", per="thread")
    model = ScriptedModel([WRITE, "Done."] * 2 + [WRITE, RuntimeError("Down.")])
    team = Team("desk", [Agent("clerk", tools=[files], model=model)], mode="pipeline")
    team.run("Go", thread_id="hers", user_id="ann")
    team.run("Go", thread_id="nobody's")
    with pytest.raises(RunFailed):
        team.run("Go", thread_id="failed", user_id="ann")
    assert len(list(Path("notes").rglob("cv.md"))) == 3
    assert team.prune(timedelta(0)) == 2
    assert [f.resolve().parent for f in Path("notes").rglob("cv.md")] == [
        files.folder_of("ann", "failed")
    ]


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.text("aAé/\\.: _\0\u0301") | st.sampled_from(["nobody", "CON", "x" * 999])))
def test_any_user_id_has_a_folder_of_its_own_on_any_file_system(ids):
    files = Files("notes", per="user")
    homes = [files.folder_of(id).parent for id in ids]
    assert len({home.name.casefold() for home in homes}) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9-]{0,32}_[0-9a-f]{32}", home.name) for home in homes)
    assert {home.parent for home in homes} <= {Path("notes/.folders").resolve()}


def test_erasing_takes_a_users_folders_and_their_trash_only():
    for files in (Files("notes", per="user"), Files("notes", per="thread")):
        for user in ("ann", "bob"):
            for text in (f"old of {user}", f"new of {user}"):
                write = call("write_file", path="a", text=text)
                use(files, write, user_id=user, thread_id="t")
    use(Files(), WRITE, user_id="ann")
    desk(files)[0].erase("ann")
    assert not Files().folder_of("ann").exists()
    left = [path.read_text() for path in Path("notes").rglob("a")]
    assert sorted(left) == ["new of bob"] * 2 + ["old of bob"] * 2


def test_a_model_hands_a_file_to_the_user():
    attach = call("read_file", path="cv.md", attach=True)
    team, _ = desk(Files(), WRITE, attach)
    [file] = team.run("Go", user_id="ann").files
    assert (file.name, file.media_type, file.data) == ("cv.md", "text/markdown", b"private")


def test_per_is_checked_and_kept_in_a_team_file():
    with pytest.raises(DefinitionError, match="Did you mean 'user'"):
        Files(per="users")
    assert describe(build("files", {"per": "thread"})) == ("files", {"per": "thread"})


def test_text_is_not_written_under_a_documents_name():
    with pytest.raises(InvalidInput, match="would not open"):
        Files().write_file("report.docx", "Hello")
    Files().write_file("graph.dot", "digraph {}")  # also the ending of an old Word template
    assert Files().read_file("graph.dot") == "digraph {}"
