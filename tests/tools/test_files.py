import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgraph.errors import InvalidInput
from teamgraph.tools import Files


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "desk").mkdir()
    return tmp_path / "desk"


@pytest.fixture
def files(folder):
    return Files(folder)


def kept(folder):
    return sorted(path.read_text() for path in folder.glob(".trash/**/*") if path.is_file())


def test_the_folder_is_made_by_the_first_write(tmp_path):
    files = Files(tmp_path / "new")
    assert files.list_files() == "There are no files."
    assert not (tmp_path / "new").exists()
    files.write_file("notes/計画.md", "one\n")
    files.write_file("notes/計画.md", "two\n", append=True)
    assert files.read_file("notes/計画.md") == "one\ntwo\n"
    assert files.list_files() == "notes/\nnotes/計画.md (8)"


def test_what_is_replaced_or_deleted_is_kept(files, folder):
    files.write_file("a.txt", "first")
    (folder / "a.txt").chmod(0o640)
    assert "kept in .trash/" in files.write_file("a.txt", "second")
    assert (folder / "a.txt").stat().st_mode & 0o777 == 0o640
    files.delete_file("a.txt")
    assert files.list_files() == "There are no files."
    assert kept(folder) == ["first", "second"]


def test_parallel_writers_lose_nothing(files, folder):
    texts = [f"{n:02}" for n in range(20)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: files.write_file("a", text), texts))
        list(pool.map(lambda text: files.write_file("log", f"{text} ", append=True), texts))
    assert sorted([*kept(folder), files.read_file("a")]) == texts
    assert sorted(files.read_file("log").split()) == texts


@pytest.mark.parametrize(
    "path",
    [
        *("../secret.txt", "a/../../secret.txt", "{top}/secret.txt", "{top}/desk-2/a", "a\0"),
        *("link", "door/secret.txt", "dangling", ".env", "alias", ".trash/a", "a/.git/config"),
    ],
)
def test_nothing_outside_or_hidden_is_reached(files, folder, path):
    top = folder.parent
    (folder / ".env").write_text("secret")
    links = {"link": "../secret.txt", "door": "..", "dangling": "../made", "alias": ".env"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    for use in files.read_file, files.list_files, files.delete_file:
        with pytest.raises(InvalidInput, match="out of reach"):
            use(path.format(top=top))
    with pytest.raises(InvalidInput, match="out of reach"):
        files.write_file(path.format(top=top), "changed")
    assert files.list_files() == "There are no files."
    assert sorted(os.listdir(top)) == ["desk", "secret.txt"]


def test_no_path_changes_anything_outside(files, folder):
    (folder / "door").symlink_to("..")
    pieces = st.sampled_from(["..", ".", "a", "door", "secret.txt", "desk", "\\", "~", " "])

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.lists(pieces, min_size=1, max_size=4).map("/".join))
    def write(path):
        try:
            files.write_file(path, "x")
        except InvalidInput:
            return
        assert files.read_file(path) == "x"

    write()
    assert sorted(os.listdir(folder.parent)) == ["desk", "secret.txt"]
    assert (folder.parent / "secret.txt").read_text() == "secret"


def test_deleting_a_link_does_not_delete_its_target(files, folder):
    files.write_file("real", "text")
    (folder / "link").symlink_to("real")
    with pytest.raises(InvalidInput, match="is a link to 'real'"):
        files.delete_file("link")
    assert files.read_file("link") == "text"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_and_appended_to_as_it_was_saved(files, folder, encoding):
    (folder / "a.csv").write_text("café", encoding)
    assert files.read_file("a.csv") == "café"
    files.write_file("a.csv", " 東京", append=True)
    assert (folder / "a.csv").read_bytes() == "café 東京".encode(encoding)


def test_a_long_file_comes_in_parts(files):
    files.write_file("long", "a" * 12_000 + "the end")
    assert files.read_file("long").endswith("a\n[7 more characters: call again with start=12000]")
    assert files.read_file("long", start=12_000) == "the end"


def test_a_pdf_is_read(files, folder):
    (folder / "cv.pdf").write_bytes(
        b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F1"
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        b"4 0 obj<</Length 28>>stream\nBT /F1 9 Tf (Engineer) Tj ET\nendstream endobj\n"
        b"trailer<</Root 1 0 R>>\nstartxref\n0\n%%EOF"
    )
    assert files.read_file("cv.pdf") == "Engineer"


def test_what_cannot_be_read_is_named(files, folder):
    (folder / "photo.png").write_bytes(b"\x89PNG\r\n")
    (folder / "torn.pdf").write_bytes(b"%PDF-1.4 and no more")
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to("loop")
    with (folder / "huge").open("wb") as huge:
        huge.truncate(21 * 2**20)
    problems = {
        "photo.png": "image/png, not text",
        "torn.pdf": "not a readable PDF",
        "pipe": "not a file",
    }
    problems |= {
        "huge": "20 MB",
        "gone": "No file",
        "loop": "No file",
        "n" * 300: "too long|No file",
    }
    for path, problem in problems.items():
        with pytest.raises(InvalidInput, match=problem) as raised:
            files.read_file(path)
        assert path in str(raised.value) and str(folder) not in str(raised.value)
    with pytest.raises(InvalidInput, match="20 MB"):
        files.write_file("big", "x" * 21 * 2**20)


def test_a_large_folder_does_not_hide_its_neighbours(files, folder):
    (folder / "a").mkdir()
    for name in [*(f"a/{n}" for n in range(310)), "z"]:
        (folder / name).touch()
    lines = files.list_files().splitlines()
    assert (lines[:2], len(lines)) == (["a/", "z (0)"], 301)
    assert "There are more" in lines[-1]


def test_read_only(folder):
    files = Files(folder, read_only=True)
    assert [tool.name for tool in files.tools] == ["list_files", "read_file"]
    with pytest.raises(InvalidInput, match="read-only"):
        files.write_file("a", "text")
