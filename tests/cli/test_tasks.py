"""`run` and `chat`."""

import json
from pathlib import Path

import pytest


def test_only_the_answer_goes_to_stdout(cli):
    result = cli("run", "shop.py", cli.task("look_up"))
    assert result.stdout == "In stock.\n"
    assert "clerk look_up() → In stock." in result.stderr and "Completed" in result.stderr


def test_json_is_the_run_result(cli):
    result = cli.json("run", "shop.py:shop", "Hello", "there", "--state", '{"plan": "pro"}')
    assert result["status"] == "completed" and "Hello there" in result["content"]
    assert result["usage"]["requests"] == 1 and result["state"] == {"plan": "pro"}


def test_a_file_is_attached(cli):
    Path("notes.txt").write_text("The code word is heron.")
    cli("run", "shop.py", "Read it", "--file", "notes.txt", "--thread", "t")
    assert "notes.txt" in cli("show", "t", "--step", "-1").stdout


def test_a_thread_is_added_to_by_the_start_of_its_id(cli):
    first = cli.json("run", "shop.py", "One")["thread_id"]
    assert cli.json("run", "shop.py", "Two", "--thread", first[:8])["thread_id"] == first
    assert cli.json("run", "shop.py", "Three", "--thread", first[:2])["thread_id"] == first[:2]


def test_the_store_is_the_option_else_the_teams_own_else_the_default(cli):
    cli("run", "shop.py:stored", "Hi", "--store", "given.db", "--thread", "a")
    cli("run", "shop.py:stored", "Hi", "--thread", "b")
    cli("run", "shop.py", "Hi", "--thread", "c")
    for store, thread in {"given.db": "a", "own.db": "b", ".teamgraph/threads.db": "c"}.items():
        assert [t["id"] for t in cli.json("threads", "--store", store)] == [thread]
    assert cli.json("show", "b", "--team", "shop.py:stored")["status"] == "completed"


def test_a_failure_keeps_the_thread_and_continue_tries_again(cli):
    Path("outage").touch()
    failed = cli("run", "shop.py", "Hello", "--thread", "t", "--json", code=1)
    assert json.loads(failed.stdout)["status"] == "failed"
    assert "The model is down." in failed.stderr and "teamgraph continue t" in failed.stderr
    assert "The model is down." in cli("show", "t").stdout
    Path("outage").unlink()
    assert "Hello" in cli("continue", "t").stdout


def test_a_thread_remembers_its_model_but_no_password(cli, server):
    from teamgraph.testing import call

    server.model("qwen3:8b", [call("refund", order="17", amount=5), "From the server."])
    url = server.url.replace("//", "//me:hunter2@")
    thread = cli.pause("17", options=["--model", "qwen3:8b", "--base-url", url])
    assert cli("approve", thread).stdout == "From the server.\n"
    assert all(b"hunter2" not in file.read_bytes() for file in Path(".teamgraph").iterdir())


def test_escape_codes_reach_no_output_and_json_keeps_them(cli):
    task = "A\x1b]0;title\x07B\x9b2J\x1b[31m"
    outputs = [cli("run", "shop.py", task, "--thread", "t"), cli("threads"), cli("show", "t")]
    outputs += [cli("show", "t", "--step", "-1"), as_json := cli("show", "t", "--json")]
    assert all(result.output.replace("\n", "").isprintable() for result in outputs)
    assert json.loads(as_json.stdout)["messages"][0]["content"] == task


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["shopp.py", "Hi"], "Did you mean 'shop.py'?"),
        (["shop.py:shp", "Hi"], "Did you mean 'shop'?"),
        (["os:sep", "Hi"], "is of type str, not a Team"),
        (["no_such_module:team", "Hi"], "No module named 'no_such_module'"),
        (["shop.py"], "The task is empty."),
        (["shop.py", "Hi", "--model", "gpt"], "needs its provider"),
        (["shop.py", "Hi", "--base-url", "http://127.0.0.1:1"], "--base-url needs --model"),
        (["shop.py", "Hi", "--state", "{"], "--state must be JSON"),
        (["shop.py", "Hi", "--file", "gone.txt"], "gone.txt"),
        (["shop.py", "Hi", "--store", "mysql://x"], "postgresql://"),
    ],
)
def test_a_mistake_is_named(cli, words, said):
    assert said in cli.refused("run", *words)
    assert not Path(".teamgraph").exists()


def test_an_error_in_a_python_file_gives_its_line(cli):
    Path("bad.py").write_text("from teamgraph import Team\n\nteam = Team('t', [], mode='swarm')\n")
    assert "is empty. Give it a member. (bad.py, line 3)" in cli.refused("run", "bad.py", "Hi")


def test_a_file_with_two_teams_must_say_which(cli):
    Path("two.py").write_text("from shop import shop\nother = shop.replace(name='other')\n")
    assert "two.py:shop, two.py:other" in cli.refused("run", "two.py", "Hi")
    assert "Hi" in cli("run", "two:other", "Hi").stdout


def test_an_unforeseen_error_shows_no_traceback_and_no_escape_code(cli, monkeypatch):
    def broken(*_):
        raise ValueError("The model said \x1b]0;title\x07this.")

    monkeypatch.setattr("teamgraph.cli.runner.Runner.report", broken)
    said = cli("run", "shop.py", "Hi", code=1).stderr
    assert "Error: ValueError: The model said this." in said and "TEAMGRAPH_DEBUG=1" in said


def test_a_file_with_no_team_says_so(cli):
    Path("none.py").write_text("import shop\n")
    assert "none.py has no Team" in cli.refused("run", "none.py", "Hi")


def test_a_paused_thread_takes_no_new_task(cli):
    said = cli.refused("run", "shop.py", "Hi", "--thread", cli.pause("17"))
    assert "`teamgraph continue`" in said and "resume()" not in said


def test_chat_keeps_one_thread(cli):
    result = cli("chat", "shop.py", input="One\n\nTwo\n/exit\nThree\n")
    (thread,) = cli.json("threads")
    messages = cli.json("show", thread["id"])["messages"]
    assert [m["content"] for m in messages if m["role"] == "user"] == ["One", "Two"]
    assert f"teamgraph chat shop.py --thread {thread['id']}" in result.stderr


def test_chat_asks_for_a_decision_again_on_continue(cli, person):
    result = cli("chat", "shop.py", input=f"{cli.task('17')}\nlater\nHello?\n/continue\ny\n")
    assert "waits for a decision" in result.stderr and cli.ledger == ["17 5"]
