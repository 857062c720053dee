from teamgraph import Agent, Team
from teamgraph.background import wait
from teamgraph.library.made_teams import MadeTeams
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.state.values import to_json
from teamgraph.testing import AutoModel

PRIVATE = "the merger with Northwind"
AGENT = {"name": "a", "instructions": PRIVATE}


def stored_team(folder):
    return Team("t", [Agent("a")], model=AutoModel(), store=folder / "t.db")


def is_on_disk(folder):
    return any(PRIVATE.encode() in file.read_bytes() for file in folder.glob("t.db*"))


def test_a_deleted_team_leaves_the_disk(folder):
    made = MadeTeams(stored_team(folder).storage, AutoModel())
    for name, agent in [("gone", AGENT), ("kept", {"name": "a"})]:
        body = to_json({"name": name, "members": [agent]})
        wait(made.store.db.rows("insert into web_teams values ('', ?, 1, ?)", name, body))
    assert is_on_disk(folder)
    wait(made.delete("gone"))
    assert not is_on_disk(folder)
    assert [stored.name for stored in wait(made.all())] == ["kept"]


def test_a_threads_deleted_options_leave_the_disk(folder):
    team = stored_team(folder)
    db, row = team.storage.db, team.thread(team.run("Hi").thread_id).row
    wait(ThreadOptions(guests=[AGENT]).save(db, row))
    assert is_on_disk(folder)
    wait(ThreadOptions.forget(db, row))
    assert not is_on_disk(folder)
