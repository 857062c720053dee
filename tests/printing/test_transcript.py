"""The one reading of a thread's events, which the terminal and the web app share."""

import pytest
from support.teams import MODES

from teamgraph import Agent, Requirement, Team
from teamgraph.state import events
from teamgraph.state.secrets import MASK
from teamgraph.testing import AutoModel, ScriptedModel, call
from teamgraph.views.entries import AgentMessage, Assignment, ToolUse
from teamgraph.views.transcript import Transcript


def read(stream):
    transcript = Transcript(inner_messages=True)
    for event in stream:
        transcript.add(event)
    return transcript


def look(topic: str) -> str:
    return f"About {topic}"


@pytest.mark.parametrize("mode", MODES)
def test_a_stream_and_the_stored_thread_read_the_same(mode):
    inner = Team("inner", [Agent("c", tools=[look]), Agent("d")], mode="pipeline")
    team = Team("team", [Agent("a", tools=[look]), inner], mode=mode, model=AutoModel())
    live = read(team.stream("Go", thread_id="t", events="all"))
    stored = read(team.thread("t").events())
    assert list(map(repr, live.entries)) == list(map(repr, stored.entries))
    assert not (live.drafts or live.open_turns or live.open_calls)
    [answer] = [entry for entry in live.entries if entry.status == "answer"]
    assert isinstance(answer, AgentMessage) and answer.text == team.thread("t").result.content
    work = [entry for entry in live.entries if isinstance(entry, Assignment | ToolUse)]
    assert work and {entry.status for entry in work} == {"finished"}


def test_a_call_ends_as_finished_failed_or_skipped():
    def fail():
        raise ValueError("No.")

    model = ScriptedModel([[call("look", topic="x"), call("fail"), call("unknown")], "Done."])
    team = Team("team", [Agent("a", tools=[look, fail])], mode="swarm", model=model)
    entries = read(team.stream("Go", events="all")).entries
    statuses = {entry.tool: entry.status for entry in entries if isinstance(entry, ToolUse)}
    assert statuses == {"look": "finished", "fail": "failed", "unknown": "skipped"}


def test_a_planned_task_is_running_once_its_member_starts():
    plan = call("add_task", id="one", member="a", task="Do it", depends_on=[])
    lead = Agent("lead", model=ScriptedModel([plan, "Done."]))
    team = Team("team", [Agent("a", model=ScriptedModel(["Did it."]))], mode="tasks", lead=lead)
    transcript, statuses = Transcript(), []
    for event in team.stream("Go", events="all"):
        transcript.add(event)
        statuses += [plan.tasks[0].status for plan in transcript.plans.values()]
    assert list(dict.fromkeys(statuses)) == ["waiting", "running", "finished"]


def test_only_a_requirements_secret_fields_are_masked():
    """As in a thread of format 1, whose calls have the secret itself."""
    path, arguments = ("team", "a"), {"word": "heron", "note": "mine", "password": "the model's"}
    fields = {"word": {"type": "string", "secret": True}, "note": {"type": "string"}}
    asked = Requirement("1", "input", path, "", tool="unlock", fields=fields)
    transcript = read([events.Required(path=path, requirement=asked)])
    for name, word in ("unlock", MASK), ("other", "heron"):
        started = events.ToolStarted(path=path, tool=name, arguments=arguments, step=name)
        assert transcript.add(started).arguments == arguments | {"word": word}
