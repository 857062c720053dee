"""`teamgraph eval`."""

import asyncio
import json
import runpy
from pathlib import Path

import pytest
from support.evaluating import desk

from teamgraph import Uploads
from teamgraph.evaluation.saved_cases import SavedCases
from teamgraph.testing import AutoModel

CHECKS = """
def short(case, result):
    return len(result.content) < 100
"""


@pytest.fixture
def cases(cli):
    """A folder with two exports, of which one paid a refund."""
    paid = cli.pause("17")
    cli("approve", paid)
    cli("export", paid, "-o", "cases/paid.json")
    cli("run", "shop.py", "Hello.", "--thread", "hello")
    cli("export", "hello", "-o", "cases/hello.json")
    return "cases"


def test_it_fails_when_a_case_is_worse_than_the_baseline(cli, cases):
    assert (
        "mean                  1.00" in cli("eval", "shop.py", cases, "--save", "base.json").stdout
    )
    cli("eval", "shop.py", cases, "--baseline", "base.json")

    shop, kept = Path("shop.py"), Path("base.json").read_text()
    Path("rude.py").write_text(shop.read_text().replace("You said", "So what"))
    options = "--baseline", "base.json", "--save", "base.json"
    lines = cli("eval", "rude.py", cases, *options, code=1).stdout.splitlines()
    assert lines[1].split() == ["hello", "0.00", "(was", "1.00)", "worse"]
    assert Path("base.json").read_text() == kept
    assert (cli.ledger, len(cli.json("threads"))) == (["17 5"], 2)


def test_a_case_that_cannot_run_fails_the_command_and_names_the_option(cli):
    Path("cases.json").write_text(
        json.dumps([{"task": cli.task("look_up"), "expected": "In stock."}])
    )
    assert "name look_up in --live" in cli("eval", "shop.py", "cases.json", code=1).stdout
    report = cli.json("eval", "shop.py", "cases.json", "--live", "look_up")
    assert report["scores"] == {"same_answer": 1}
    assert not Path(".teamgraph").exists()


def test_scorers_come_from_a_file_and_a_thread_goes_by_its_id(cli, cases):
    Path("checks.py").write_text(CHECKS)
    report = cli.json("eval", "shop.py", "hello", "--scorer", "checks.py:short")
    assert (report["scores"], report["cases"][0]["name"]) == ({"short": 1}, "hello")
    assert "Did you mean 'short'" in cli.refused(
        "eval", "shop.py", cases, "--scorer", "checks.py:shrt"
    )
    assert "no file, folder or thread" in cli.refused("eval", "shop.py", "nothing")
    assert "Cannot read the report" in cli.refused(
        "eval", "shop.py", cases, "--baseline", "no.json"
    )


def test_cases_that_were_saved_in_the_browser_can_be_run(cli, cases):
    shop = desk(AutoModel(), store=".teamgraph/threads.db").replace(name="shop")
    asyncio.run(SavedCases(shop, None).save(shop.thread("hello").row))
    assert [case["name"] for case in cli.json("eval", "shop.py", "--saved")["cases"]] == ["hello"]


def test_a_stored_thread_has_its_users_uploads(cli):
    Path("desk.py").write_text(
        "from teamgraph import Agent, Team\nfrom teamgraph.testing import ScriptedModel\n"
        "model = ScriptedModel(lambda request: str('search_knowledge' in str(request.tools)))\n"
        "team = Team('desk', [Agent('a')], mode='pipeline', model=model, store='desk.db')"
    )
    team = runpy.run_path("desk.py")["team"]
    uploads = Uploads("desk.db", "desk", owner="ann")
    asyncio.run(uploads.add_document("returns.md", b"Returns are free."))
    with_uploads = asyncio.run(uploads.given_to(team))
    assert with_uploads.run("Hi.", thread_id="ann", user_id="ann").content == "True"
    assert team.run("Hi.", thread_id="bob", user_id="bob").content == "False"
    assert cli.json("eval", "desk.py", "ann", "bob")["scores"] == {"same_answer": 1}


def test_a_judge_uses_the_teams_model(cli):
    Path("judged.py").write_text(
        "from teamgraph import Agent, Team\nfrom teamgraph.testing import ScriptedModel\n"
        """model = ScriptedModel(["Hi.", '{"reason": "Curt.", "passed": false}'])\n"""
        "team = Team('t', [Agent('a')], mode='pipeline', model=model)"
    )
    Path("cases.yaml").write_text("- Hello.")
    report = cli.json("eval", "judged.py", "cases.yaml", "--judge", "It is warm.")
    assert report["cases"][0]["trials"][0]["reasons"] == {"judge": "Curt."}
