from datetime import UTC, datetime, timedelta

import pytest
from support.workers import PATIENCE, solo, sql, until, working

from teamgraph import Hooks, InvalidInput
from teamgraph.background import wait
from teamgraph.library.made_teams import MadeTeams
from teamgraph.state.values import to_json
from teamgraph.testing import ScriptedModel
from teamgraph.workers import Routines


def test_a_paused_routine_does_not_make_up_the_times_that_it_missed(any_store):
    routines = Routines(team := solo(any_store))
    routine = routines.add("@yearly", "Plan the year")
    assert routines.pause(routine.id).to_dict()["next_at"] is None
    assert routines.add("@yearly", "Plan the year").paused
    sql(team, "update routines set next_at = 0")
    assert routines.fire_due() == routines.fire_due(routine.next_at + timedelta(days=900)) == []
    assert routines.resume(routine.id) == routine
    assert routines.fire_due() == []
    assert len(routines.fire_due(routine.next_at)) == 1


def test_resuming_one_that_is_not_paused_skips_nothing(any_store):
    routines = Routines(team := solo(any_store))
    routine = routines.add("@yearly", "Plan the year")
    sql(team, "update routines set next_at = 0")
    routines.resume(routine.id)
    routines.update(routine.id, task="Plan the decade")
    assert [thread.row.title for thread in routines.fire_due()] == ["Plan the decade"]


def test_an_update_changes_only_what_is_given(any_store):
    routines = Routines(solo(any_store))
    id = routines.add("@yearly", "Plan", user_id="ann", origin="team.yaml").id
    hourly = routines.update(id, cron="@hourly", timezone="asia/tokyo")
    assert hourly.next_at - datetime.now(UTC) <= timedelta(hours=1)
    assert (hourly.id, hourly.task, hourly.timezone) == (id, "Plan", "Asia/Tokyo")
    assert (hourly.user_id, hourly.origin) == ("ann", "team.yaml")
    assert routines.update(id, task="Count").name == "Count"
    routines.update(id, name="mine")
    routines.pause(id)
    kept = routines.update(id, task="Sum", cron="@daily")
    assert (kept.name, kept.paused) == ("mine", True)
    for bad in ({"cron": "often"}, {"task": " "}, {"timezone": "Mars"}, {"task": 3}):
        with pytest.raises(InvalidInput):
            routines.update(id, **bad)
    assert routines.list() == [kept]
    for change in ("pause", "resume", "update"):
        with pytest.raises(InvalidInput, match="has no routine"):
            getattr(Routines(solo(any_store, name="other")), change)(id)


def test_adding_after_an_update_gives_what_was_asked_for_once(any_store):
    routines = Routines(solo(any_store))
    changed = routines.update(routines.add("@daily", "Plan").id, task="Count")
    assert routines.add("@daily", "Count") == changed
    assert routines.add("@daily", "Plan") == routines.add("@daily", "Plan")
    assert [routine.task for routine in routines.list()] == ["Count", "Plan"]


def test_a_task_is_redacted_before_it_is_stored(tmp_path):
    hooks = Hooks(redact=[lambda text: text.replace("4242", "[card]")])
    routines = Routines(solo(tmp_path / "t.db", hooks=hooks))
    added = routines.add("@daily", "Charge 4242")
    assert routines.add("@daily", "Charge 4242") == added and added.task == "Charge [card]"
    assert routines.update(added.id, task="Refund 4242", name="4242").name == "[card]"
    assert not any(b"Refund 4242" in file.read_bytes() for file in tmp_path.iterdir())


def test_each_users_routine_runs_under_their_own_team_of_that_name(any_store):
    model = ScriptedModel(lambda request: request.path[-1])
    given = solo(any_store)
    for user in ("ann", "bob"):
        body = to_json({"name": "desk", "mode": "swarm", "members": [{"name": f"of-{user}"}]})
        sql(given, "insert into web_teams values (?, 'desk', 1, ?)", user, body)
        team = wait(MadeTeams(given.storage, model).get("desk", user_id=user)).team
        Routines(team).add("@yearly", "Who?", user_id=user)
    Routines(team).add("@yearly", "Who?", user_id="cy")
    sql(given, "update routines set next_at = 0")
    with working(given, model=model):
        until(lambda: all(routine.last_at for routine in Routines(team).list()))
        answers = {thread.user_id: thread.wait(PATIENCE).content for thread in team.threads()}
    assert answers == {"ann": "of-ann", "bob": "of-bob"}
    assert "no team" in Routines(team).list(user_id="cy")[0].error
