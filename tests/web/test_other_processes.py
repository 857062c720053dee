"""What is set up in the browser holds in a worker and in the terminal too."""

import json

import pytest
from click.testing import CliRunner
from support.workers import sql, until, working

from teamgraph import Agent, Limits, Rules, Team
from teamgraph.background import wait
from teamgraph.cli import app
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.testing import ScriptedModel, call

PLAIN = {"name": "trip-crew", "mode": "swarm", "memory": True, "members": [{"name": "a"}]}
GUARDED = PLAIN | {"rules": {"ask": ["remember"]}}


def reply(request):
    last = request.messages[-1]
    if last["role"] == "user" and "Note" in str(last["content"]).splitlines()[-1]:
        return call("remember", fact="Likes tea")
    return "Hello."


def desk(store):
    members = [Agent("a"), Agent("b")]
    return Team("desk", members, mode="pipeline", model=ScriptedModel(reply), store=store)


def save(web, data, after=0):
    return wait(web.app.state.site.registry.save(None, data, after=after)).team


def set_options(team, thread_id, **options):
    wait(ThreadOptions(**options).save(team.storage.db, team.thread(thread_id).row))


def stop(web):
    web.stop()
    web.join()


def terminal(*words, code):
    result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def test_a_worker_keeps_to_options_set_on_a_server_with_another_store(serve, any_store):
    web = serve(desk(any_store))
    web.run("Hi", "desk", thread_id="t")
    assert web.post("/teams/desk/threads/t/options", data={"on": ["guests"]}).status_code < 400
    guest = {"name": "lawyer", "instructions": "Cite the law."}
    assert web.post("/teams/desk/threads/t/invite", data=guest).status_code < 400
    stop(web)
    team = desk(any_store)
    team.storage.guests.clear()
    with working(team):
        assert team.submit("@lawyer May I?", thread_id="t").wait(60).status == "completed"
    assert any("Cite the law." in str(request.messages) for request in team.model.requests)


def test_a_worker_keeps_to_a_threads_limit(any_store):
    team = desk(any_store)
    for id in ("limited", "free"):
        team.submit("Hi", thread_id=id)
    set_options(team, "limited", limits={"steps": 1})
    with working(team, team_for=lambda team, id: team.replace(limits=Limits(steps=9))):
        assert team.thread("free").wait(60).status == "completed"
        assert [r.kind for r in team.thread("limited").wait(60).requirements] == ["limit"]


def test_options_that_an_earlier_release_kept_in_the_servers_store_hold(serve, any_store, tmp_path):
    team, servers = desk(any_store), desk(tmp_path / "server.db").storage
    team.run("Hi", thread_id="t")
    wait(ThreadOptions(limits={"steps": 1}).save(servers.db, team.thread("t").row))
    web = serve(team, store=servers)
    web.get("/api/teams")
    stop(web)
    with working(team):
        assert team.submit("Again", thread_id="t").wait(60).status == "paused"


def test_a_worker_runs_a_made_team_in_the_version_that_each_thread_keeps(serve, any_store):
    model = ScriptedModel(reply)
    web = serve(store=any_store, model=model)
    web.get("/api/teams")
    stop(web)
    team = save(web, GUARDED)
    assert team.rules == Rules(ask=["remember"])
    for id in ("old", "new"):
        team.submit("Note this", thread_id=id)
    save(web, PLAIN, after=1)
    set_options(team, "old", version=1)
    with working([], store=any_store, model=model):
        assert team.thread("new").wait(60).status == "completed"
        assert [r.tool for r in team.thread("old").wait(60).requirements] == ["remember"]


def test_a_worker_with_no_model_for_a_made_team_leaves_its_work(serve, any_store, caplog):
    web = serve(store=any_store, model=ScriptedModel(reply))
    web.get("/api/teams")
    stop(web)
    thread = save(web, PLAIN).submit("Hi")
    with working(team := desk(any_store)):
        assert team.submit("Hi").wait(60).status == "completed"
    assert thread.status == "queued"
    assert caplog.text.count("'trip-crew' is left for another worker") == 1


@pytest.mark.parametrize(
    "options", [{"version": 7}, {"limits": {"minutes": 1}}, {"guests": [{"name": "g", "x": 1}]}]
)
def test_a_worker_leaves_a_thread_whose_options_it_cannot_apply(any_store, caplog, options):
    team = desk(any_store)
    thread = team.submit("Hi", thread_id="t")
    set_options(team, "t", **options)
    with working(team):
        until(lambda: "'t' is left for another worker" in caplog.text)
    assert (thread.status, team.model.requests) == ("queued", [])
    assert sql(team, "select tries from threads") == [(0,)]
    set_options(team, "t")
    sql(team, "update threads set lease_until = 1")
    with working(team):
        assert thread.wait(60).status == "completed"


def test_the_terminal_keeps_to_a_threads_options(tmp_path, server):
    model, store, file = server.model("m", reply), tmp_path / "t.db", tmp_path / "desk.yaml"
    file.write_text("name: desk\nmode: pipeline\nmembers: [{name: a}, {name: b}]")
    where = ["--store", store, "--model", model.name, "--base-url", server.url]
    terminal("run", file, "Hi", "--thread", "t", *where, code=0)
    set_options(desk(store), "t", limits={"steps": 0})
    paused = terminal("run", file, "Again", "--thread", "t", *where, code=3)
    assert paused["requirements"][0]["arguments"]["limit"] == 0
    paused = terminal("approve", "t", "--extend", 1, "--store", store, code=3)
    assert paused["requirements"][0]["arguments"]["limit"] == 1


def test_the_terminal_takes_a_threads_made_team_before_a_template(serve, tmp_path, server):
    model, store = server.model("m", reply), tmp_path / "t.db"
    web = serve(store=store, model=model)
    save(web, GUARDED)
    web.run("Hi", "trip-crew", thread_id="t")
    where = ["--store", store, "--model", model.name, "--base-url", server.url]
    paused = terminal("run", "trip-crew", "Note this", "--thread", "t", *where, code=3)
    assert paused["requirements"][0]["tool"] == "remember"
    assert terminal("approve", "t", "--team", "trip-crew", *where, code=0)["content"] == "Hello."
