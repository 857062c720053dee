"""Served teams whose members or modes are code."""

import lxml.html
import pytest
from langchain_core.runnables import RunnableLambda

from teamgraph import Agent, Assignment, Branch, Loop, Map, Member, RemoteAgent, Stop, Team
from teamgraph.library.files import read_team
from teamgraph.testing import ScriptedModel


def tidy(assignment: Assignment) -> str:
    """Takes out the blanks."""
    return assignment.task.strip()


@pytest.fixture
def web(serve):
    model = ScriptedModel(lambda request: "OK")
    writer, critic = Agent("writer"), Agent("critic")
    graph = Member(RunnableLambda(lambda state: state), name="graph")
    far = RemoteAgent("http://127.0.0.1:9/a2a/far", headers={"x-key": "swordfish"})
    each = Team("each", [tidy], mode=Map(over=lambda work: [1]))
    line = [writer, tidy, graph, far, each, critic]
    options = {"handoffs": {"critic": ["tidy"]}, "stop": Stop.on_member("tidy")}
    loop = Loop(until=lambda work: True, max_rounds=3, answer="writer")
    return serve(
        Team("line", line, mode="pipeline", model=model, **options),
        Team("rounds", [writer, critic], mode=loop, model=model),
        Team("pick", [writer, tidy], mode=Branch(choose=lambda work: "tidy"), model=model),
        each,
    )


def text(web, path):
    page = lxml.html.fromstring(web.get(path).raise_for_status().text)
    return " ".join(page.get_element_by_id("main").text_content().split())


def test_every_tab_says_what_they_are(web):
    members = text(web, "/teams/line/setup/members")
    for shown in ("Takes out the blanks. Function", "graph Runnable", "Remote agent", "Map team"):
        assert shown in members
    assert "inside tidy, graph, far" in text(web, "/teams/line/setup/rules")
    rounds = text(web, "/teams/rounds/setup/work")
    assert "3 rounds" in rounds and "result of writer" in rounds and "critic → writer" in rounds
    assert "Code picks one member" in text(web, "/teams/pick/setup/work")
    assert "For tidy" not in text(web, "/teams/line/knowledge")
    for team in ("line", "rounds", "pick", "each"):
        for tab in ("setup/members", "setup/work", "setup/rules", "knowledge", "memory"):
            assert "swordfish" not in text(web, f"/teams/{team}/{tab}")


def test_a_download_names_the_code_that_it_leaves_out(web):
    file = web.get("/teams/line/file").raise_for_status().text
    assert "the member far of line" in file and "swordfish" not in file
    assert read_team(file).handoffs == {"writer": ("critic",), "critic": ()}
    for team in ("rounds", "pick"):
        assert f"the mode of {team}" in web.get(f"/teams/{team}/file").raise_for_status().text
    assert "Every member of each is code" in web.get("/teams/each/file").text
