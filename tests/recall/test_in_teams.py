import re

import pytest
from langgraph.types import Command

from teamgraph import Agent, Checkpointer, DefinitionError, Knowledge, Rules, Team, tool
from teamgraph.testing import AutoModel, ScriptedModel, call

MODES = ["coordinate", "route", "broadcast", "tasks", "pipeline", "swarm", "open_table"]


def solo(script, *, name="support", agent=(), **options):
    model = ScriptedModel(script)
    return Team(name, [Agent("ada", model=model, **dict(agent))], mode="pipeline", **options), model


def prompt(model, index=-1):
    return str(model.requests[index].messages)


def tool_result(model):
    return model.requests[-1].messages[-1]["content"]


def test_facts_come_back_in_later_threads_of_the_same_user(any_store):
    script = [call("remember", fact="Likes tea"), "Noted."]
    solo(script, memory=True, store=any_store)[0].run("I like tea", user_id="u1")

    team, model = solo(lambda _: "Hello.", memory=True, store=any_store)
    for user in ("u1", "u2", None):
        team.run("Hi", user_id=user)
        assert ("Likes tea" in prompt(model)) == (user == "u1")
    assert [fact.text for fact in team.memories(user_id="u1")] == ["Likes tea"]
    assert len(team.memories()) == 0


def test_a_model_forgets_by_the_id_in_its_prompt():
    def reply(request):
        if request.messages[-1]["role"] == "tool":
            return "Forgotten."
        return call("forget", id=re.search(r"\[(\w+)\] Likes tea", str(request.messages))[1])

    team, _ = solo(reply, memory=True)
    for user in ("u1", "u2"):
        team.memories(user_id=user).add("Likes tea")
    team.run("Forget that", user_id="u1")
    assert [len(team.memories(user_id=user)) for user in ("u1", "u2")] == [0, 1]


def test_an_agents_facts_follow_it_and_can_be_shared(any_store):
    script = [call("remember", fact="Likes tea"), "Noted."]
    solo(script, agent={"memory": True}, store=any_store)[0].run("I like tea")

    ada, bo = ScriptedModel(lambda _: "A"), ScriptedModel(lambda _: "B")
    members = [Agent("ada", memory=True, model=ada), Agent("bo", model=bo)]
    sales = Team("sales", members, mode="pipeline", memory=True, store=any_store)
    [fact] = memories = sales.memories()
    for change, shared in [(memories.share, True), (memories.unshare, False)]:
        change(fact.id)
        sales.run("Hi")
        assert "Likes tea" in prompt(ada)
        assert ("Likes tea" in prompt(bo)) == shared


def test_a_resumed_run_remembers_for_the_threads_user(any_store):
    options = {"memory": True, "rules": Rules(ask=["remember"]), "store": any_store}
    paused = solo([call("remember", fact="Likes tea")], **options)[0].run("Hi", user_id="u1")
    team, _ = solo(["Noted."], **options)
    assert len(team.memories(user_id="u1")) == 0
    assert team.resume(paused.thread_id, paused.requirements[0].approve()).content == "Noted."
    assert (len(team.memories(user_id="u1")), len(team.memories())) == (1, 0)


def test_a_replay_neither_reads_nor_changes_memory_or_files(write):
    write({"docs/a.md": "Tea costs 3."})
    calls = [call("remember", fact="Asked of tea"), call("search_knowledge", query="tea")]
    team, _ = solo([calls, "It is 3."], memory=True, knowledge=Knowledge("docs"))
    team.memories().add("Likes tea")
    result = team.run("What does tea cost?")
    team.memories().clear()
    write({"docs/a.md": "Tea costs 4."})
    assert team.replay(result.thread_id).matches
    assert len(team.memories()) == 0


def test_a_search_is_not_made_again_after_a_pause(write):
    @tool(approval=True)
    def order() -> str:
        return "Ordered."

    write({"docs/a.md": "Tea costs 3."})
    script = [[call("order"), call("search_knowledge", query="tea")], "Done."]
    team, model = solo(script, agent={"tools": [order]}, knowledge=Knowledge("docs"))
    paused = team.run("Order tea")
    write({"docs/a.md": "Tea costs 4."})
    team.resume(paused.thread_id, paused.requirements[0].approve())
    assert tool_result(model) == "[Source: docs/a.md]\nTea costs 3."


def test_members_search_the_teams_files_and_their_own(write):
    write({"all/a.md": "Pay day is Friday.", "hr/b.md": "Pay rises are secret."})
    hr, it = (ScriptedModel([call("search_knowledge", query="pay"), "Ok."]) for _ in "12")
    inner = Team("inner", [Agent("it", model=it)], mode="pipeline")
    members = [Agent("hr", knowledge=Knowledge("hr"), model=hr), inner]
    Team("staff", members, mode="pipeline", knowledge=Knowledge("all")).run("Hi")
    assert sorted(re.findall(r"Source: (.*)]", tool_result(hr))) == ["all/a.md", "hr/b.md"]
    assert re.findall(r"Source: (.*)]", tool_result(it)) == ["all/a.md"]


@pytest.mark.parametrize("mode", MODES)
async def test_every_mode_streamed(mode, write):
    write({"docs/a.md": "Tea costs 3."})
    calls = [call("remember", fact="Asked of tea"), call("search_knowledge", query="tea")]
    ada = ScriptedModel([calls, "It is 3."])
    team = Team(
        "shop",
        [Agent("ada", model=ada)],
        mode=mode,
        model=ScriptedModel(lead(mode)),
        memory=True,
        knowledge=Knowledge("docs"),
    )
    team.memories(user_id="u1").add("Likes tea")
    events = [event async for event in team.astream("@ada tea?", user_id="u1", events="all")]
    assert events[-1].result.status == "completed"
    assert {"memory_started", "memory_completed"} <= {event.type for event in events}
    assert "Likes tea" in prompt(ada, 0)
    assert tool_result(ada) == "[Source: docs/a.md]\nTea costs 3."
    assert [fact.text for fact in team.memories(user_id="u1")] == ["Likes tea", "Asked of tea"]
    assert team.replay(events[-1].thread_id).matches


def lead(mode):
    delegate = call("delegate", member="ada", task="Tea?")
    plan = call("add_task", id="1", member="ada", task="Tea?")
    return [*{"coordinate": [delegate], "route": [delegate], "tasks": [plan]}.get(mode, []), "3."]


def test_a_missing_file_is_a_tool_error_that_names_it(write):
    team, model = solo([call("search_knowledge", query="x"), "Sorry."], knowledge=Knowledge("a.md"))
    assert team.run("Hi").status == "completed"
    assert "a.md: it does not exist" in tool_result(model)


def test_a_bare_path_is_refused_when_the_team_is_built():
    with pytest.raises(DefinitionError, match=r"Knowledge\("):
        Team("t", [Agent("a")], model=AutoModel(), knowledge="docs")


def test_a_compiled_team_remembers_across_a_pause(any_store):
    script = [call("remember", fact="Likes tea"), "Noted."]
    team, _ = solo(script, memory=True, rules=Rules(ask=["remember"]), store=any_store)
    graph = team.compile(Checkpointer(any_store))
    config = {"configurable": {"thread_id": "t", "user_id": "u1"}}
    [pause] = graph.invoke({"messages": [("user", "Hi")]}, config)["__interrupt__"]
    approval = {"id": pause.value[0]["id"], "action": "approve"}
    assert graph.invoke(Command(resume=approval), config)["messages"][-1].content == "Noted."
    assert (len(team.memories(user_id="u1")), len(team.memories())) == (1, 0)
