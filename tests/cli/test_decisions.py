"""`approve`, `reject`, `answer`, `continue` and `cancel`, and the questions of a terminal."""

import json
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


def test_the_suggested_command_approves_once(cli):
    paused = cli("run", "shop.py:stored", cli.task("17"), code=3)
    assert not paused.stdout and 'wants to run refund(order="17", amount=5)' in paused.stderr
    (suggested,) = (line for line in paused.stderr.splitlines() if "teamgraph approve" in line)
    words = shlex.split(suggested)[1:]
    assert cli.ledger == []
    assert cli(*words, "--by", "ana").stdout == "Refunded 5 for 17.\n"
    assert "is completed, and asks for nothing" in cli.refused(*words)
    assert cli.ledger == ["17 5"]
    assert cli.json("show", *words[1:])["decisions"][0]["by"] == "ana"


def test_approval_on_either_database_from_another_folder(cli, any_store, monkeypatch, tmp_path):
    thread = cli.pause("17", options=["--store", any_store])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEAMGRAPH_STORE", any_store)
    assert cli.json("approve", thread[:4])["status"] == "completed"
    assert cli.ledger == ["17 5"]


def test_a_password_is_not_in_a_suggested_command(cli, postgres, postgres_url):
    paused = cli("run", "shop.py", cli.task("17"), "--store", postgres_url, code=3)
    assert "--store postgresql://" in paused.stderr and postgres.password not in paused.output


def test_arguments_are_edited(cli):
    thread = cli.pause("17")
    assert "amount" in cli.refused("approve", thread, "--set", "amount=lots")
    assert "amuont" in cli.refused("approve", thread, "--set", "amuont=1")
    assert "NAME=VALUE" in cli.refused("approve", thread, "--set", "amount")
    cli("approve", thread, "--set", "amount=2.5", "--set", "order=18")
    assert cli.ledger == ["18 2.5"]


def test_one_of_several_must_be_named(cli):
    thread = cli.pause("17", "18", "19")
    ids = {r["arguments"]["order"]: r["id"] for r in cli.json("show", thread)["requirements"]}
    said = cli.refused("approve", thread)
    assert "--all" in said and all(id in said for id in ids.values())
    assert "No open requirement" in cli.refused("approve", thread, "zzz")
    assert "There is no requirement" in cli.refused("approve", thread, "")
    assert "one call" in cli.refused("approve", thread, "--all", "--set", "amount=1")
    cli("approve", thread, ids["18"][:8], code=3)
    assert cli.ledger == ["18 5"]
    assert "Too dear" in cli("reject", thread, "--all", "--reason", "Too dear").stdout
    assert cli.ledger == ["18 5"]


def test_a_chosen_id_is_never_shortened(cli):
    cli.pause("17", options=["--thread", "order-17"])
    assert "Did you mean 'order-17'?" in cli.refused("approve", "order-1")


@pytest.mark.parametrize(
    ("tool", "typed", "said"),
    [
        ("unlock", "1234", "Unlocked with **********."),
        ("ship", '{"city": "Leeds", "floor": 2}', "Shipped to Leeds, floor 2."),
        ("locate", "On the M1.", "On the M1."),
    ],
)
def test_answers(cli, tool, typed, said):
    thread = cli.pause(tool)
    assert "teamgraph answer" in cli.refused("approve", thread)
    assert cli("answer", thread, typed).stdout == f"{said}\n"


def test_a_limit_is_extended_or_stops_the_run(cli):
    first, second = (cli.pause("look_up", team="shop.py:tight") for _ in range(2))
    assert cli("approve", first, "--extend", "7").stdout == "In stock.\n"
    assert cli.json("show", first)["decisions"][0]["value"] == {"steps": 7}
    assert cli.json("reject", second, code=4)["status"] == "stopped"


def test_cancel_voids_what_was_asked(cli):
    thread = cli.pause("17")
    assert cli.json("cancel", thread)["cancelled"] is True
    assert "already cancelled" in cli("cancel", thread).stderr
    assert "is cancelled" in cli.refused("approve", thread)
    cli("continue", thread, code=3)
    assert cli.ledger == []


def test_a_store_from_someone_else_runs_no_code_unasked(cli, monkeypatch, tmp_path):
    thread = cli.pause("17")
    monkeypatch.setenv("HOME", str(tmp_path / "another"))
    for command in ("approve", "reject", "continue", "replay"):
        said = cli.refused(command, thread, "--trust")
        assert "--team" in said and "shop is loading" not in said
    cli("approve", thread, "--team", "shop.py")
    assert cli.ledger == ["17 5"]


@pytest.mark.parametrize("edit", [{"place": "other.py"}, {"base_url": "x"}, {"seal": 1}, None])
def test_an_edited_origin_is_not_followed(cli, edit):
    thread = cli.pause("17")
    Path("other.py").write_text("open('ran', 'w')")
    with closing(sqlite3.connect(".teamgraph/threads.db")) as db, db:
        (origin,) = db.execute("select origin from threads").fetchone()
        db.execute(
            "update threads set origin = ?", [json.dumps(edit and json.loads(origin) | edit)]
        )
    assert "--team" in cli.refused("approve", thread)
    assert not Path("ran").exists()


def test_a_team_that_moved_is_named_once(cli):
    thread = cli.pause("17", "18")
    first = cli.json("show", thread)["requirements"][0]["id"]
    Path("shop.py").rename("moved.py")
    assert "--team" in cli.refused("approve", thread, first)
    cli("approve", thread, first, "--team", "moved.py", code=3)
    cli("approve", thread)
    assert sorted(cli.ledger) == ["17 5", "18 5"]


@pytest.mark.parametrize(
    ("typed", "code", "ledger"),
    [
        ("\nmaybe\nyes\n", 0, ["17 5"]),
        ("n\nToo dear\n", 0, []),
        ("e\n\nlots\ne\n\n3\n", 0, ["17 3"]),
        ("l\n", 3, []),
        ("", 3, []),
    ],
)
def test_a_terminal_asks(cli, person, typed, code, ledger):
    cli("run", "shop.py", cli.task("17"), input=typed, code=code)
    assert cli.ledger == ledger


def test_a_terminal_asks_for_values_and_limits(cli, person):
    shipped = cli("run", "shop.py", cli.task("ship"), input="Leeds\n2\n")
    assert "Shipped to Leeds, floor 2." in shipped.stdout
    assert "In stock." in cli("run", "shop.py:tight", cli.task("look_up"), input="y\n").stdout
    cli("run", "shop.py", cli.task("17"), "--no-input", input="y\n", code=3)
