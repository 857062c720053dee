import io
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from teamgraph import Agent, Knowledge, Team
from teamgraph.errors import InvalidInput
from teamgraph.recall import uploads as limits
from teamgraph.recall.uploads import Uploads
from teamgraph.testing import ScriptedModel, call

HANDBOOK = (Path(__file__).parents[1] / "tools/documents/handbook.docx").read_bytes()


def skill(name, body="Be brief."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}".encode()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def uploads(any_store):
    return Uploads(any_store, "support", "ann")


async def sources(uploads, query, member=None):
    return sorted(hit.source for hit in await uploads.search(query, member))


async def test_documents_are_added_listed_searched_replaced_and_removed(uploads, db):
    added = await uploads.add_document("C:\\docs\\handbook.docx", HANDBOOK)
    await uploads.add_document("tone.md", b"A refund is a gift.", "writer")
    assert (added.name, added.size) == ("handbook.docx", len(HANDBOOK))
    assert [(each.member, each.name) for each in await uploads.all()] == [
        ("", "handbook.docx"),
        ("writer", "tone.md"),
    ]
    assert await sources(uploads, "refunds", "writer") == ["handbook.docx", "tone.md"]
    assert await sources(uploads, "refunds", "clerk") == ["handbook.docx"]
    assert (await uploads.file("document", "handbook.docx")).data == HANDBOOK

    await uploads.add_document("tone.md", b"Be kind.", "writer")
    assert await sources(uploads, "gift") == []
    assert await uploads.remove("document", "handbook.docx")
    assert not await uploads.remove("document", "handbook.docx")
    assert await db.rows("select text from knowledge_passages") == [("Be kind.",)]
    await uploads.remove_member("writer")
    assert await uploads.all() == await uploads.search("kind") == []


async def test_owners_and_teams_are_kept_apart(uploads, any_store):
    await uploads.add_document("pay.md", b"Pay is high.")
    for other in (Uploads(any_store, "support", "bob"), Uploads(any_store, "sales", "ann")):
        assert await other.all() == await other.search("pay") == []
        await other.add_document("same.md", b"Pay is high.")
        await other.clear()
    assert await sources(uploads, "pay") == ["pay.md"]


async def test_what_is_refused_changes_nothing(uploads, db, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UPLOADS", 1)
    await uploads.add_document("a.pdf.md", b"Kept.")
    causes = {
        ("a.pdf.md", b"\xff\xfe\xfd"): "not text",
        ("b.md", b""): "is empty",
        ("b.md", b" \n"): "no text",
        ("b.md", b"x" * (20 * 2**20 + 1)): "limit of 20 MB",
        ("/", b"x"): "a name",
        ("b.md", b"One too many."): "can have 1 documents",
    }
    for (name, data), cause in causes.items():
        with pytest.raises(InvalidInput, match=cause):
            await uploads.add_document(name, data)
    assert await sources(uploads, "kept many") == ["a.pdf.md"]
    assert await db.rows("select count(*) from knowledge_documents") == [(1,)]


async def test_a_removed_upload_leaves_the_disk(tmp_path):
    uploads = Uploads(tmp_path / "a.db", "support")
    await uploads.add_document("a.md", b"xylophon")
    await uploads.add_skill("SKILL.md", skill("xylophon"))
    await uploads.clear()
    grep = subprocess.run(["grep", "-rl", "xylophon", tmp_path], capture_output=True)
    assert (grep.returncode, grep.stdout) == (1, b"")


async def test_erasing_a_user_takes_their_uploads_out_of_the_index(uploads, any_store, db):
    await uploads.add_document("a.md", b"Of Ann.")
    await Uploads(any_store, "support", "bob").add_document("a.md", b"Of Bob.")
    await Team("other", [Agent("a")], model=ScriptedModel([]), store=any_store).aerase("ann")
    assert await uploads.all() == []
    assert await db.rows("select text from knowledge_passages") == [("Of Bob.",)]


async def test_each_agent_gets_its_own_and_its_teams(uploads, any_store, write):
    write({"docs/local.md": "pay local"})
    for member in ("", "w1", "inner", "lead"):
        await uploads.add_document(f"{member or 'team'}.md", f"pay {member}".encode(), member)
    await uploads.add_skill("SKILL.md", skill("tone", "For all."))
    files = {"tone/SKILL.md": skill("tone", "Mine."), "tone/a/b.md": "More.", "__MACOSX/x": ""}
    await uploads.add_skill("tone.zip", zipped(files), "w1")

    calls = [call("search_knowledge", query="pay"), call("load_skill", name="tone")]
    lead = ScriptedModel([*calls, call("delegate", member="inner", task="Write"), "Done."])
    model = ScriptedModel([*calls, call("load_skill", name="tone", file="./a/b.md"), "Written."])
    writer = Agent("writer", model=model, knowledge=Knowledge("docs"))
    inner = Team("inner", [writer], mode="pipeline")
    team = Team("support", [inner], model=lead, instructions="Lead well.", store=any_store)
    given = await uploads.given_to(team, {"inner/writer": "w1"})
    assert await uploads.given_to(team, {"inner/writer": "w1"}) is given
    await given.arun("Go")

    def results(model):
        return [each["content"] for each in model.requests[-1].messages if each["role"] == "tool"]

    found, loaded, more = results(model)
    assert sorted(line for line in found.splitlines() if "Source" in line) == [
        f"[Source: {name}.md]" for name in ("docs/local", "inner", "team", "w1")
    ]
    assert loaded.startswith("Mine.") and loaded.endswith("- a/b.md") and more == "More."
    found, loaded, _ = results(lead)
    assert found.count("Source") == 2 and "lead.md" in found and loaded == "For all."
    system = lead.requests[0].messages[0]["content"]
    assert "Lead well." in system and "- tone: About tone." in system


async def test_a_team_with_no_uploads_is_left_as_it_is(uploads):
    team = Team("support", [Agent("clerk")], model=ScriptedModel([]))
    assert await uploads.given_to(team) is team


async def test_another_process_has_them_and_mends_the_index(uploads, any_store, db):
    await uploads.add_document("a.md", b"Alle Rechnungen")
    await db.rows("delete from knowledge_files")
    program = """if True:
        import asyncio, sys
        from teamgraph.recall.uploads import Uploads
        print(*asyncio.run(Uploads(sys.argv[1], "support", "ann").search("Rechnung")))"""
    printed = subprocess.check_output([sys.executable, "-c", program, str(any_store)], text=True)
    assert printed == "[Source: a.md]\nAlle Rechnungen\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"# No front matter", "not a valid skill"),
        (b"PK\x03\x04 torn", "not a readable zip"),
        (zipped({"a.md": "x", "../SKILL.md": skill("a")}), "has no SKILL.md"),
        (zipped({"a/SKILL.md": skill("a"), "b/SKILL.md": skill("b")}), "several skills"),
        (zipped({"SKILL.md": skill("a"), "big": bytes(51 * 2**20)}), "unpacks to more"),
        (zipped(dict.fromkeys(map(str, range(1001)), "")), "1,000 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_skill_is_refused(data, cause):
    uploads = Uploads(None, "support")
    with pytest.raises(InvalidInput, match=f"'mine.zip'.*{cause}"):
        await uploads.add_skill("mine.zip", data)
    assert await uploads.all() == []
