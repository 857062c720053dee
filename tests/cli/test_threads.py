"""The commands that read, copy and delete threads, and `memory` and `routines`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def done(cli):
    """A thread of three steps: the model, `look_up` and the model."""
    return cli.json("run", "shop.py", cli.task("look_up"))["thread_id"]


def test_threads_are_listed_and_filtered(cli, done):
    paused = cli.pause("17", options=["--user", "ana"])

    def ids(*words):
        return [thread["id"] for thread in cli.json("threads", *words)]

    assert ids() == ids("--team", "shop") == ids("--since", "1 hour") == [paused, done]
    assert ids("--status", "paused") == ids("--user", "ana") == ids("--limit", "1") == [paused]
    assert ids("--team", "other") == ids("--since", "0s") == []
    assert "--limit 0" in cli("threads", "--limit", "1").stderr
    assert cli("threads").stdout.splitlines()[1].split()[:3] == [paused, "shop", "paused"]
    assert "not a length of time" in cli.refused("threads", "--since", "3 months")


def test_reading_makes_no_store(cli):
    assert cli.json("threads") == []
    assert cli.json("memory", "list", "shop.py") == cli.json("routines", "list", "shop.py") == []
    for words in ("show x", "diff x y", "export x", "cancel x", "approve x", "fork x --step 0"):
        assert "There is no store" in cli.refused(*words.split())
    assert "There is no store at typo.db" in cli.refused("threads", "--store", "typo.db")
    assert "There is no store" in cli.refused("prune", "--older-than", "1d")
    assert {path.name for path in Path().iterdir()} <= {"shop.py", "__pycache__"}


def test_another_programs_database_is_refused(cli):
    with closing(sqlite3.connect("other.db")) as db:
        db.execute("create table t (x)")
    assert "another program's" in cli("threads", "--store", "other.db", code=1).stderr


def test_show_gives_the_timeline_and_usage_by_member(cli, done):
    shown, described = cli("show", done[:5]).stdout, cli.json("show", done)
    assert "completed" in shown and "look_up() → In stock." in shown
    usage = described["usage"]["by_member"]["shop/clerk"]
    row = ["clerk", "2", f"{usage['input_tokens']:,}", "0", f"{usage['output_tokens']:,}"]
    assert row in [line.split() for line in shown.splitlines()]
    assert [step["name"] for step in described["steps"] if step["kind"] == "tool"] == ["look_up"]


def test_show_gives_a_steps_exact_prompt(cli, server):
    server.model("m", ["Hello."])
    cli("run", "shop.py", "Hi", "--thread", "t", "--model", "m", "--base-url", server.url)
    step = cli.json("show", "t", "--step", "-1")
    assert step["input"]["messages"] == server.requests[0].messages
    assert "Be brief." in cli("show", "t", "--step", step["index"]).stdout
    assert "so none is 9" in cli.refused("show", "t", "--step", "9")


def test_a_step_spells_out_what_a_terminal_would_hide_or_obey(cli):
    cli("run", "shop.py", "a\x1b[2Jb\x9bc\u200bd", "--thread", "t")
    assert r"a\x1b[2Jb\x9bc\u200bd" in cli("show", "t", "--step", "-1").stdout


def test_a_shared_start_of_an_id_is_refused(cli):
    for end in "12":
        cli("run", "shop.py", "Hi", "--thread", "a" * 19 + end)
    assert "More than one thread" in cli.refused("show", "aaaa")


def test_a_fork_goes_on_with_an_edit_and_diff_shows_it(cli, done):
    (step,) = (s["index"] for s in cli.json("show", done)["steps"] if s["kind"] == "tool")
    fork = cli("fork", done, "--step", step, "--output", "Sold out.").stdout.strip()
    assert cli("continue", fork).stdout == "Sold out.\n"
    assert {"-  In stock.", "+  Sold out."} <= set(cli("diff", done, fork).stdout.splitlines())
    assert cli.json("diff", done, done)["same"] is True
    cli("fork", done, "--step", "-1", "--output-json", '{"text": "No."}', "--id", "edited")
    assert cli("continue", "edited").stdout == "No.\n"


def test_replay_finds_a_changed_prompt(cli):
    cli("approve", thread := cli.pause("17"))
    assert cli.json("replay", thread)["matches"] is True
    Path("shop.py").write_text(Path("shop.py").read_text().replace("Be brief.", "Be very kind."))
    assert "Be very kind." in cli("replay", thread, code=1).stdout
    assert cli.json("replay", thread, code=1)["divergence"]["step"] is not None
    cli("replay", thread, "--no-strict")
    assert cli.ledger == ["17 5"]


def test_an_imported_thread_needs_its_team_named(cli):
    thread = cli.pause("17")
    file = cli("export", thread).stdout.strip()
    assert "already there" in cli.refused("export", thread)
    assert "--team" in cli.refused("replay", file)
    cli("replay", file, "--team", "shop.py")
    assert "another --id" in cli.refused("import", file)
    assert cli("import", file, "--id", "copy").stdout == "copy\n"
    assert "does not remember" in cli.refused("approve", "copy")
    cli("approve", "copy", "--team", "shop.py")
    assert cli.ledger == ["17 5"]
    assert "not JSON" in cli.refused("import", "shop.py")


@pytest.mark.parametrize("words", ["delete t --yes", "prune --older-than 0s"])
def test_with_its_team_a_threads_folder_goes_too(cli, words):
    task = json.dumps([["write_file", {"path": "a.md", "text": "A"}]])
    cli("run", "shop.py:filing", task, "--thread", "t")
    [written] = cli.folder.rglob("a.md")
    cli(*words.split(), "--team", "shop.py:filing")
    assert not written.parent.exists()


def test_prune_and_delete(cli, done):
    paused = cli.pause("17")
    assert cli.json("prune", "--older-than", "1d") == {"deleted": 0}
    assert cli.json("prune", "--older-than", "90min") == {"deleted": 0}
    for length in ("6m", "6M", "6 m"):
        assert "minutes or months" in cli.refused("prune", "--older-than", length)
    assert cli.json("prune", "--older-than", "0s", "--team", "other") == {"deleted": 0}
    assert cli("prune", "--older-than", "0s").stdout == "Deleted 1 thread.\n"
    assert "--yes" in cli.refused("delete", paused)
    cli("delete", paused, "--yes")
    assert cli.json("threads") == []


def test_memory(cli):
    def facts(*words):
        return [(f["text"], f["shared"]) for f in cli.json("memory", "list", "shop.py", *words)]

    fact = cli("memory", "add", "shop.py", "Likes tea", "--agent", "clerk").stdout[:6]
    cli("memory", "add", "shop.py", "Likes coffee", "--user", "ana")
    cli("memory", "share", "shop.py", fact)
    assert facts() == [("Likes tea", True)]
    cli("memory", "unshare", "shop.py", fact)
    assert facts() == [("Likes tea", False)]
    assert "There is no fact" in cli.refused("memory", "delete", "shop.py", fact, "--user", "ana")
    cli("memory", "delete", "shop.py", fact)
    assert (
        facts() == [] and "Likes coffee" in cli("memory", "list", "shop.py", "--user", "ana").stdout
    )
    cli("memory", "clear", "shop.py", "--user", "ana", "--yes")
    assert facts("--user", "ana") == []


def test_routines(cli):
    words = "routines", "add", "shop.py", "0 9 * * mon", "Count the stock"
    added = cli.json(*words, "--timezone", "Asia/Tokyo")
    assert added["next_at"].endswith("T09:00:00+09:00") and "origin" not in added
    assert "Count the stock" in cli("routines", "list", "shop.py").stdout
    assert "Tokio" in cli.refused(*words, "--timezone", "Asia/Tokio")
    cli("routines", "remove", "shop.py", added["id"][:4])
    assert cli.json("routines", "list", "shop.py") == []


def test_a_paused_thread_is_copied_to_postgres_and_approved_there(cli, postgres_url):
    thread = cli.pause("17")
    copied = cli("copy", ".teamgraph/threads.db", postgres_url)
    assert copied.stdout.startswith("Copied 1 thread,") and " rows (" in copied.stderr
    assert "already" in cli("copy", ".teamgraph/threads.db", postgres_url).stdout
    cli("approve", thread, "--store", postgres_url)
    assert cli.ledger == ["17 5"]
