"""A thread as a file: there and back, and refused with the reason if it was spoilt."""

import json
import random

import pytest
from support.model_server import Raw
from support.teams import approve_all

from teamgraph import Agent, File, InvalidInput, RunFailed, Team
from teamgraph.debug import export, files
from teamgraph.testing import ScriptedModel, assert_replays


@pytest.fixture
def exported(refunded, tmp_path):
    return refunded.export(tmp_path / "new folder" / "t.json")


def everything(thread):
    return (
        [step.to_dict() for step in thread.steps()],
        [event.to_dict() for event in thread.events()],
        (thread.status, thread.user_id, thread.messages, thread.decisions, thread.setup),
        thread.result.to_dict(),
    )


def test_an_import_is_the_same_thread_on_either_store(shop, refunded, exported, any_store):
    other = shop.replace(store=any_store.replace("store.db", "other.db"))
    imported = other.import_thread(exported)
    assert everything(imported) == everything(refunded)
    assert imported.export(exported.with_name("again.json")).read_bytes() == exported.read_bytes()


def test_an_export_is_a_regression_test(shop, exported):
    assert assert_replays(shop.replace(store=None), exported).result.content == "refund 17 done"
    with pytest.raises(AssertionError, match="Step 0: The model call of lead has another input"):
        assert_replays(shop.replace(instructions="Never refund."), str(exported))


def test_a_paused_thread_goes_on_elsewhere_with_its_files(stage, shop, tmp_path):
    stage.compares_usage = False
    picture = File(b"\x89PNG\r\n\x1a\n\xff\x00", "a.png")
    paused = shop.run("Refund order 17.", thread_id="t", files=[picture])
    other = shop.replace(store=None)
    other.import_thread(shop.thread("t").export(tmp_path / "t.json"))
    assert other.resume("t", *approve_all(paused)).content == "refund 17 done"
    assert "iVBORw0KGgr/AA==" in str(stage.requests("clerk")[-1].body)
    assert stage.ran == ["look_up:17", "refund:17"]


def test_an_approval_that_is_not_yet_spent_stays_with_the_original(stage, shop, tmp_path):
    thread = shop.submit(approve_all(shop.run("Refund order 17.", thread_id="t")), thread_id="t")
    shop.import_thread(thread.export(tmp_path / "t.json"), thread_id="copy")
    assert shop.run(None, thread_id="copy").requirements[0].tool == "refund"
    assert shop.run(None, thread_id="t").status == "completed"
    assert stage.ran.count("refund:17") == 1
    stage.compares_usage = False


def test_an_import_replaces_nothing_and_needs_its_own_team(stage, shop, exported):
    stage.compares_usage = False
    with pytest.raises(InvalidInput, match="already a thread 't'"):
        shop.import_thread(exported)
    with pytest.raises(InvalidInput, match="of the team 'shop', not 'bank'"):
        shop.replace(name="bank").import_thread(exported, thread_id="copy")
    assert shop.import_thread(exported, thread_id="copy").result.thread_id == "copy"


def test_neither_an_export_nor_the_store_holds_a_key(stage, tmp_path):
    key = "sk-proj-0123456789abcdefSECRET"
    refusal = Raw({"error": {"message": f"Incorrect API key provided: {key}."}}, 401)
    model = stage.model("a", "Hello.", refusal, api_key=key, headers={"X-Token": "SECRET-2"})
    team = stage.team("team", [Agent("a", model=model)], mode="swarm")
    team.run("One.", thread_id="t", deps={"password": "SECRET-3"})
    team.thread("t").invite(Agent("guest", model=model))
    with pytest.raises(RunFailed, match="Incorrect API key"):
        team.run("Two.", thread_id="t")
    assert stage.requests("a")[0].headers["authorization"] == f"Bearer {key}"
    team.thread("t").export(tmp_path / "t.json")
    team.storage.db.close()
    assert [path.name for path in tmp_path.iterdir() if b"SECRET" in path.read_bytes()] == []


SAVED_AS = {
    "Windows lines": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "minified and sorted": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
}


def test_saving_it_another_way_is_no_edit(shop, exported):
    text = exported.read_text()
    for way, save in SAVED_AS.items():
        exported.write_bytes(save(text))
        assert shop.replay(exported).matches, way


def refusal_of(shop, path, data):
    team = shop.replace(store=None)
    path.write_bytes(data)
    with pytest.raises(InvalidInput) as refusal:
        team.import_thread(path)
    assert team.threads() == []
    return str(refusal.value)


def test_a_cut_off_export_is_refused(shop, exported):
    data = exported.read_bytes()
    for size in 0, 1, len(data) - 2, *random.Random(0).sample(range(len(data) - 2), 20):
        assert "is cut off" in refusal_of(shop, exported, data[:size])


def test_an_edited_or_foreign_file_is_refused_with_the_reason(shop, exported):
    data = exported.read_bytes()
    document = json.loads(data)
    for spoilt, words in [
        (data.replace(b"refund 17 done", b"refund 18 done"), "was edited"),
        (data.replace(b"Be kind", b"Be \\ud800"), "was edited"),
        (json.dumps(document | {"records": document["records"][:-1]}).encode(), "was edited"),
        (json.dumps(document | {"blobs": None}).encode(), "was edited"),
        (json.dumps(document | {"version": 3}).encode(), "Upgrade teamgraph"),
        (json.dumps(document | {"version": "1"}).encode(), "was edited"),
        (b'{"name": "package.json"}', "not a teamgraph export"),
        (b"[1]", "not a teamgraph export"),
        (b"[" * 100_000, "is not JSON"),
        (b"\x80\x04pickle", "is not JSON"),
    ]:
        assert words in refusal_of(shop, exported, spoilt)


def test_an_export_with_a_mended_checksum_must_still_make_a_thread(shop, exported):
    document = json.loads(exported.read_bytes())
    records = document["records"]
    for change in [
        {"records": []},
        {"records": records[1:]},
        {"records": [*records, records[0] | {"kind": "_class__"}]},
        {"records": [*records, None]},
        {"blobs": {}},
        {"blobs": {"a": {"base64": 1}}},
        {"thread": {}},
        {"thread": document["thread"] | {"user_id": {}}},
    ]:
        content = {name: document[name] for name in ("thread", "records", "blobs")} | change
        forged = document | content | {"checksum": export._checksum(content)}
        assert "do not make a thread" in refusal_of(shop, exported, json.dumps(forged).encode())


def test_a_file_that_cannot_be_used_is_named(tmp_path):
    team = Team("team", [Agent("a", model=ScriptedModel(["Hi."]))], mode="swarm")
    thread = team.thread(team.run("Go.").thread_id)
    with (huge := tmp_path / "huge.json").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    for path, words in (tmp_path / "gone.json", "No such file"), (huge, "over the limit of 1 GB"):
        with pytest.raises(InvalidInput, match=words):
            team.import_thread(path)
    for path in tmp_path, huge / "t.json":
        with pytest.raises(InvalidInput, match="Cannot write the export"):
            thread.export(path)
    assert list(tmp_path.iterdir()) == [huge]
