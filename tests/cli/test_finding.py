"""`waiting`, `threads --search`, `erase`, and `run` with labels or a time."""

from datetime import UTC, datetime, timedelta


def ids(rows):
    return [row["id"] for row in rows]


def test_waiting_lists_what_can_be_decided(cli):
    assert "Nothing waits" in cli("waiting").stderr and not (cli.folder / ".teamgraph").exists()
    first = cli.pause("17", options=["--user", "ada"])
    second = cli.pause("locate")

    listed = cli.json("waiting")
    assert [(one["thread_id"], one["user_id"]) for one in listed] == [
        (first, "ada"),
        (second, None),
    ]
    assert cli.json("waiting", "--kind", "external") == listed[1:]
    assert cli.json("waiting", "--user", "ada") == listed[:1]
    assert cli.json("waiting", "--team", "other") == []
    table = cli("waiting", "--limit", 1)
    assert "refund" in table.stdout and second not in table.stdout and "oldest 1" in table.stderr
    cli("approve", first, listed[0]["id"])
    assert cli.json("waiting") == listed[1:]


def test_threads_are_searched_and_paged(cli):
    cli("run", "shop.py", "A late parcel", "--thread", "a", "--metadata", '{"plan": "pro"}')
    cli("run", "shop.py", "A broken mug", "--thread", "b")
    cli("run", "shop.py", "Any news?", "--thread", "a")

    assert ids(cli.json("threads", "--search", "parcels")) == ["a"]
    assert ids(cli.json("threads", "--metadata", '{"plan": "pro"}')) == ["a"]
    assert ids(cli.json("threads", "--by-change")) == ["a", "b"]
    assert "--after b" in cli("threads", "--limit", 1).stderr
    assert ids(cli.json("threads", "--after", "b")) == ["a"]
    assert cli.json("show", "a")["metadata"] == {"plan": "pro"} and "pro" in cli("show", "a").stdout
    assert "JSON object" in cli.refused("threads", "--metadata", "[1]")


def test_a_run_is_submitted_for_later(cli):
    cli("run", "shop.py", "Hi", "--thread", "a", "--at", "2100-01-01T09:00+09:00")
    cli("run", "shop.py", "Hi", "--thread", "b", "--at", "2h")
    a, b = (datetime.fromisoformat(cli.json("show", id)["starts_at"]) for id in "ab")
    assert a == datetime(2100, 1, 1, tzinfo=UTC)
    assert timedelta(hours=1) < b - datetime.now(UTC) <= timedelta(hours=2)
    assert "Starts" in cli("show", "a").stdout
    assert "such as 2027" in cli.refused("run", "shop.py", "Hi", "--at", "2100-13-01")


def test_erase_asks_first(cli):
    for user in ("ada", "bob"):
        cli("run", "shop.py", "Hi", "--thread", user, "--user", user)
    cli("memory", "add", "shop.py", "Likes tea.", "--user", "ada")

    assert "--yes" in cli.refused("erase", "ada")
    assert "1 thread, 1 fact" in cli("erase", "ada", "--yes").stdout
    assert cli.json("erase", "ada", "--yes", "--team", "shop.py")["threads"] == 0
    assert ids(cli.json("threads")) == ["bob"]


def test_a_message_waits_for_a_paused_thread(cli):
    thread = cli.pause("17")
    assert "is paused" in cli("run", "shop.py", "Hi", "--thread", thread, code=2).stderr
    cli("run", "shop.py", "Hi", "--thread", thread, "--if-busy", "queue", code=3)
    cli("chat", "shop.py", "--thread", thread, "--if-busy", "queue", input="Bye\n", code=3)
    cli("approve", thread)
    said = [message["content"] for message in cli.json("show", thread)["messages"]]
    assert said[2::2] == ["Hi", "Bye"] and "Bye" in said[-1]
