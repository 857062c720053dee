"""A repeated `run_id` gives the same run, and only for the same request."""

import pytest
from pydantic import BaseModel
from support.teams import echo, handoff, restarted

from teamgraph import File, InvalidInput


class Count(BaseModel):
    n: int


def messages(earlier="Hello."):
    return [("user", "Hi."), ("assistant", earlier), ("user", "Count.")]


REQUEST = {"task": messages(), "files": [File(b"1,2", "a.csv")], "output_schema": Count}


@pytest.mark.parametrize("entry", ["run", "submit"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task": "Count again."}, "another task"),
        ({"task": messages("Good day.")}, "other earlier messages"),
        ({"task": "Count."}, "other earlier messages"),
        ({"files": [File(b"1,3", "a.csv")]}, "other files"),
        ({"files": []}, "other files"),
        ({"output_schema": list[int]}, "another output_schema"),
        ({"output_schema": None}, "another output_schema"),
    ],
)
def test_a_run_id_is_refused_for_another_request(stage, entry, change, words):
    team = stage.team("team", [stage.agent("a", '{"n": 2}')], mode="swarm")
    done = team.run(**REQUEST, run_id="r")
    with pytest.raises(InvalidInput, match=f"'r' was already used with {words}"):
        getattr(restarted(team), entry)(**REQUEST | change, run_id="r")
    assert restarted(team).run(**REQUEST, run_id="r") == done
    assert stage.asked("a") == 1


def test_a_run_id_that_answered_a_question_is_refused_for_another_text(stage):
    def ask_once(request):
        return echo(request) if stage.asked("a") > 1 else handoff("user", "Which one?")

    team = stage.team("team", [stage.agent("a", ask_once)], mode="swarm", handoffs={"a": ["user"]})
    assert team.run("Buy one.", thread_id="t", run_id="r1").status == "paused"
    done = team.run("Blue.", thread_id="t", run_id="r2")
    with pytest.raises(InvalidInput, match="another answer"):
        team.run("Red.", thread_id="t", run_id="r2")
    with pytest.raises(InvalidInput, match="another task"):
        team.run("Blue.", thread_id="t", run_id="r1")
    assert team.run("Blue.", thread_id="t", run_id="r2") == done
