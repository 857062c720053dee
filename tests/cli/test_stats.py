"""`teamgraph stats`."""

from datetime import date
from pathlib import Path

from support.evaluating import desk, in_turn

from teamgraph.testing import call


def fill():
    def find(order: int) -> str:
        raise LookupError

    store = Path(".teamgraph", "threads.db")
    desk(in_turn("Hi."), store=store).run("Hello.", thread_id="plain", user_id="u")
    team = desk(in_turn(call("find", order=1)), find, store=store)
    team.run("Find \x1b[2Jit.", thread_id="lost", metadata={"plan": "\x1b[31mpro", "seats": 2})


def test_it_sums_by_day_member_tool_and_metadata(cli):
    fill()
    printed = cli("stats").stdout
    rows = [line.split()[:3] for line in printed.splitlines()]
    assert printed.startswith("2 runs: 2 completed") and "\x1b" not in printed
    for row in ["desk/clerk", "2", "0"], ["find", "1", "1"], ["pro", "1", "0"], ["2", "1", "0"]:
        assert row in rows
    summed = cli.json("stats", "--by", "metadata.seats", "--since", "1h")
    assert [row["value"] for row in summed["metadata"]["seats"]] == [2]
    assert date.fromisoformat(summed["days"][0]["day"])
    assert "MEMBER" not in cli("stats", "--by", "tool").stdout
    assert cli.json("stats", "--user", "u")["total"]["runs"] == 1


def test_a_figure_leads_to_its_threads(cli):
    def listed(*words):
        return [thread["id"] for thread in cli.json("stats", *words)]

    fill()
    assert listed("--tool", "find", "--failed") == ["lost"]
    assert listed("--team", "desk", "--member", "clerk", "--sort", "cost") == ["lost", "plain"]
    assert listed("--threads", "--metadata", '{"seats": 2}') == ["lost"]
    assert listed("--threads", "--day", "2020-01-01") == []
    assert "Find it." in cli("stats", "--threads").stdout


def test_no_store_is_made_and_mistakes_are_named(cli):
    assert "No runs found" in cli("stats").stderr
    assert not Path(".teamgraph").exists()
    assert "metadata.NAME" in cli.refused("stats", "--by", "week")
    assert "JSON object" in cli.refused("stats", "--metadata", "[]")
    assert "no store at" in cli.refused("stats", "--store", "none.db")
    assert "--day" in cli.refused("stats", "--day", "9999-12-31")
