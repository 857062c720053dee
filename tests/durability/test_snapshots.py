"""A long thread is taken up from its snapshot, which is only a cache."""

import pytest
from support.teams import delegate, handoff

from teamgraph import (
    Agent,
    File,
    History,
    Hooks,
    Member,
    RunContext,
    StaleDecision,
    Team,
    Usage,
    tool,
)
from teamgraph.background import wait
from teamgraph.checkpoints import journal, snapshots
from teamgraph.models import Reply
from teamgraph.testing import ScriptedModel, call

TURNS = 34


@pytest.fixture
def records_read(monkeypatch):
    """The key of each record that is read from a store."""
    keys, read_record = [], journal.read_record

    def read(seq, at, key, kind, body):
        keys.append(key)
        return read_record(seq, at, key, kind, body)

    monkeypatch.setattr(journal, "read_record", read)
    return keys


def oldest_run_in(keys):
    return min(int(key.partition("/")[0]) for key in keys)


def send(team, text, **options):
    """As a process would that has not seen the thread before."""
    team.storage.take_cached_state("t")
    return team.run(text, thread_id="t", **options)


def chat(team, turns=TURNS, first=1):
    for number in range(first, first + turns):
        team.run(f"Question-{number}.", thread_id="t", run_id=f"r{number}")
    return team


def agent(script=lambda _: "Answer.", **options):
    return Agent("a", model=ScriptedModel(script), **options)


def last_request(team):
    return str(team.model.requests[-1].messages)


def sql(team, statement, *values):
    return wait(team.storage.db.rows(statement, *values))


def test_a_message_reads_only_recent_runs_and_the_model_sees_all(any_store, records_read):
    team = chat(agent(store=any_store))
    records_read.clear()
    send(team, "Next.")
    assert oldest_run_in(records_read) > TURNS - 8
    assert all(f"Question-{number}." in last_request(team) for number in range(1, TURNS + 1))
    thread = team.thread("t")
    assert (thread.result.content, thread.usage.requests) == ("Answer.", TURNS + 1)
    assert oldest_run_in(records_read) > TURNS - 8
    assert thread.steps()[-1].input["messages"] == team.model.requests[-1].messages
    thread.delete()
    assert sql(team, "select * from snapshots") == []


def test_a_short_thread_has_no_snapshot_and_a_long_one_only_its_latest():
    team = chat(agent(), 15)
    assert sql(team, "select count(*) from snapshots") == [(0,)]
    chat(team, 20, first=16)
    assert sql(team, "select count(*) from snapshots") == [(1,)]


@pytest.mark.parametrize(
    "damage",
    [
        "delete from snapshots",
        "update snapshots set data = substr(data, 1, 100)",
        "update snapshots set data = cast(replace(data, 'Question-2.', 'Question-X.') as blob)",
        "update snapshots set data = 7",
        "another version",
    ],
)
def test_a_damaged_snapshot_is_ignored_and_rebuilt(damage, records_read, monkeypatch):
    team = chat(agent(), 20)
    if damage == "another version":
        monkeypatch.setattr(snapshots, "VERSION", snapshots.VERSION + 1)
    else:
        sql(team, damage)
    for oldest in 1, 18:
        records_read.clear()
        send(team, "Next.")
        assert oldest_run_in(records_read) == oldest and "Question-2." in last_request(team)


def test_a_snapshot_holds_only_redacted_text_and_is_erased_with_its_user():
    team = agent(hooks=Hooks(redact=[lambda text: text.replace("secret", "***")]))
    for _ in range(16):
        team.run("A secret word.", thread_id="t", user_id="u")
    [(data,)] = sql(team, "select data from snapshots")
    assert b"A *** word." in data and b"secret" not in data
    team.erase(user_id="u")
    assert sql(team, "select * from snapshots") == []


def test_a_long_number_in_an_old_runs_state_stays_exact():
    team = agent()
    team.run("Keep this.", thread_id="t", state={"parcel": 10**30 + 1})
    assert send(chat(team, 20), "Next.").state == {"parcel": 10**30 + 1}


def test_usage_that_is_not_a_number_does_not_spoil_a_long_thread():
    team = chat(agent(lambda _: Reply("Answer.", usage=Usage(1, 1, 1, cost=float("nan")))), 16)
    assert send(team, "Next.").content == "Answer."


def test_a_fact_that_an_old_run_showed_leaves_once_it_is_deleted():
    team = agent(memory=True)
    team.memories().add("The code is 4711.")
    chat(team, 1).memories().clear()
    team.memories().add("The door is green.")
    chat(team, 20, first=2)
    assert "4711" not in last_request(team) and "green" in last_request(team)
    team.memories().clear()
    send(team, "Next.")
    assert "green" not in last_request(team)


def test_a_nested_swarm_that_was_last_asked_long_ago_starts_with_its_last_speaker():
    scripts = {"lead": [delegate("desk")], "a": [handoff("b")], "b": []}
    model = ScriptedModel(lambda request: (scripts[request.path[-1]] or ["Answer."]).pop())
    desk = Team("desk", [Agent("a"), Agent("b")], mode="swarm")
    team = chat(Team("team", [desk], model=model), 24)
    scripts["lead"].append(delegate("desk"))
    send(team, "Ask them again.")
    assert [request.path[-1] for request in model.requests[-3:]] == ["lead", "b", "lead"]
    assert "Do your part" in str(model.requests[-2].messages[1])


def test_old_requests_and_decisions_are_still_known():
    @tool(approval=True)
    def pay() -> str:
        return "Paid."

    replies = iter([call("pay")])
    team = agent(lambda _: next(replies, "Answer."), tools=[pay])
    approval = team.run("Pay.", thread_id="t", state={"n": 1}).requirements[0].approve(by="Ops")
    team.resume("t", approval)
    chat(team, 2)
    team.run("Change.", thread_id="t", state={"n": 2})
    asked = len(chat(team, 20, first=3).model.requests)
    assert send(team, "Question-1.", run_id="r1").state == {"n": 1}
    with pytest.raises(StaleDecision, match="already decided by Ops"):
        team.resume("t", approval)
    assert len(team.model.requests) == asked


def test_an_old_file_needs_no_old_run_and_an_old_result_loads_its_own(records_read):
    def look(ctx: RunContext) -> str:
        return f"{ctx.files[0].name} " + "x" * 20_000 + " The end of it."

    replies = [call("look")]
    team = agent(lambda _: replies.pop() if replies else "Answer.", tools=[look])
    team.run("Look.", thread_id="t", files=[File(b"a,b", "old.csv")])
    handle = team.model.requests[-1].messages[-1]["tool_call_id"]
    chat(team, 20)
    records_read.clear()
    replies.append(call("look"))
    send(team, "Look again.")
    assert team.model.requests[-1].messages[-1]["content"].startswith("old.csv")
    assert oldest_run_in(records_read) > 10
    replies.append(call("read_result", id=handle))
    send(team, "Read the first.")
    assert "x" * 10_000 in team.model.requests[-1].messages[-1]["content"]


def test_members_that_need_old_runs_at_once_all_get_them(any_store):
    seen = []
    members = [Member(lambda given: seen.append(given.history), name=name) for name in "abc"]
    model = ScriptedModel(lambda _: "Answer.")
    team = chat(Team("team", members, mode="broadcast", model=model, store=any_store), 24)
    send(team.replace(history=History(turns=15)), "Next.")
    questions = [[message.content for message in history[::2]] for history in seen[-3:]]
    assert questions == [[f"Question-{number}." for number in range(10, 25)]] * 3


def test_a_tree_from_a_snapshot_follows_an_edit_of_an_old_message():
    team = chat(agent(), 20)
    watcher = team.thread("t")
    assert watcher.result.run_id == "r20"
    team.thread("t").edit(2, "Edited.")
    assert watcher.result.messages[0].content == "Edited."
    send(team, "Next.")
    assert "Question-1." in last_request(team) and "Question-3." not in last_request(team)


def test_a_fork_of_a_long_thread_gets_snapshots_of_its_own(records_read):
    team = chat(agent(), 18)
    team.run(None, thread_id=team.thread("t").fork(17, thread_id="fork").id)
    team.thread("t").delete()
    for _ in range(8):
        records_read.clear()
        team.storage.take_cached_state("fork")
        team.run("Next.", thread_id="fork")
    assert oldest_run_in(records_read) > 18 and "Question-1." in last_request(team)
    assert team.thread("fork").usage.requests == 9
