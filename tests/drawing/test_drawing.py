import asyncio
import itertools
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pygraphviz
import pytest
from langchain_core.runnables import RunnableLambda

from teamgraph import (
    Agent,
    InvalidInput,
    Limits,
    Member,
    RemoteAgent,
    Rules,
    RunFailed,
    Team,
    TeamGraphError,
    Toolbox,
    tool,
)
from teamgraph.graphs.modes import MODES
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import MCPTools
from teamgraph.views.drawing import render

SVG = "{http://www.w3.org/2000/svg}"


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


def search(query: str) -> str:
    """Search."""
    raise OSError("No network.")


def delegate(member):
    return call("delegate", member=member, task="Go")


def support(*script, **options):
    research = Team(
        "research", [Agent("searcher", tools=[search]), Agent("writer")], mode="pipeline"
    )
    members = [Agent("billing", role="Refunds", tools=[refund]), research]
    return Team("support", members, model=ScriptedModel(script), **options)


class Drawn:
    """An SVG, read back."""

    def __init__(self, team, thread=None, **options):
        journal = thread and team.thread(thread).read()
        self.svg = ElementTree.fromstring(render(team._bound, "svg", journal=journal, **options))
        self.cards, self.edges, self.taken = {}, [], {}
        for group in self.svg.iter(f"{SVG}g"):
            texts = [text.text for text in group.iter(f"{SVG}text")]
            if texts and (path := group.get("data-path")):
                self.cards[path, texts[0]] = set(group.get("class").split()), texts[1:]
            elif "data-from" in group.attrib:
                ends = group.get("data-from"), group.get("data-to")
                self.edges += [ends, ends[::-1]] if group.get("data-both-ways") else [ends]
                if "taken" in group.get("class"):
                    self.taken[ends] = int(texts[0])

    def __getitem__(self, title):
        [card] = (card for (_, name), card in self.cards.items() if name == title)
        return card


def map_of(team):
    teams = (("/".join(path), part) for path, part in team.walk() if isinstance(part, Team))
    return sorted(
        (f"{path}/{name}", f"{path}/{to}")
        for path, part in teams
        for name, targets in part.handoffs.items()
        for to in targets
    )


def mermaid_edges(text):
    titles = dict(re.findall(r'(n\d+)[(\[]+"<b>(.*?)</b>', text))
    found = re.findall(r"(n\d+) (<?)-\.?->\S* (n\d+)", text)
    edges = [(titles[a], titles[b]) for a, _, b in found]
    return sorted(edges + [(titles[b], titles[a]) for a, both, b in found if both])


def agents(count):
    return [Agent(f"a{n}", role="Works " * (n % 9), tools=[refund][: n % 2]) for n in range(count)]


@pytest.mark.parametrize("size", [2, 9])
@pytest.mark.parametrize("mode", MODES)
def test_the_edges_are_exactly_the_map(mode, size):
    inner = Team("inner", agents(size), mode=mode, model="ollama:x")
    outer = Team("t", [Agent("b"), inner], model="ollama:x", handoffs={"inner": ["b", "user"]})
    for team in (inner, outer):
        assert sorted(Drawn(team).edges) == map_of(team)
        names = sorted(tuple(end.rpartition("/")[2] for end in edge) for edge in map_of(team))
        assert mermaid_edges(team.draw()) == names


@pytest.mark.parametrize("mode", MODES)
def test_the_graph_view_is_the_compiled_graph(mode):
    team = Team("t", agents(2), mode=mode, model="ollama:x")
    graph = team.compile().get_graph()
    compiled = sorted((e.source.strip("_"), e.target.strip("_")) for e in graph.edges)
    outer = {node.strip("_") for node in graph.nodes}
    text = team.draw(view="graph")
    assert [edge for edge in mermaid_edges(text) if edge[0] in outer] == compiled
    assert "a1.tools" in text


def test_cards_show_the_lead_tools_and_guards():
    tools = [search, tool(search, name="wipe"), tool(search, name="pay", category="payment")]
    tools += [tool(search, name=f"t{n}") for n in range(20)] + [refund, MCPTools("serve")]
    team = Team("t", [Agent("a", tools=tools)], model="ollama:x", rules=Rules(["t19"], ["wipe"]))
    drawn = Drawn(team)
    assert "lead" in drawn["lead"][0]
    assert drawn["a"][1] == [
        *("search", "wipe (never)", "pay (needs approval)", "t0", "t1", "t2", "t3"),
        *("t19 (needs approval)", "refund (needs approval)"),
        *("+ 15 more tools", "+ tools of MCPTools"),
    ]
    assert "cluster" in Drawn(support())["research"][0]


def laid_out(dot):
    """Each card's centre and size, and the page's size."""
    graph = json.loads(pygraphviz.AGraph(string=dot).draw(format="json0", prog="neato"))
    cards = [
        (*map(float, node["pos"].split(",")), 72 * float(node["width"]), 72 * float(node["height"]))
        for node in graph["objects"]
    ]
    return cards, map(float, graph["bb"].split(",")[2:])


def assert_apart(cards):
    for (x, y, w, h), (x2, y2, w2, h2) in itertools.combinations(cards, 2):
        assert abs(x - x2) > (w + w2) / 2 or abs(y - y2) > (h + h2) / 2


@pytest.mark.parametrize("view", ["team", "graph"])
@pytest.mark.parametrize("mode", ["coordinate", "pipeline", "swarm"])
def test_in_a_team_of_thirty_no_cards_overlap_and_the_page_stays_in_shape(mode, view):
    dot = render(Team("t", agents(30), mode=mode, model="ollama:x").bound, "dot", view=view)
    cards, (width, height) = laid_out(dot)
    assert len(cards) >= 30
    assert_apart(cards)
    assert height < width < min(2 * height, 2000)


@pytest.mark.parametrize("font", ["serif", "monospace", "no such font"])
@pytest.mark.parametrize("name", ["W" * 25, "i", "研究" * 6])
def test_no_cards_overlap_in_any_font(font, name):
    members = [Agent(f"{name}{n}", role="M" * 40, tools=[refund]) for n in range(20)]
    dot = render(Team("t", members, model="ollama:x")._bound, "dot")
    cards, _ = laid_out(re.sub(r'fontname="[^"]*"', f'fontname="{font}"', dot))
    assert_apart(cards)


@pytest.mark.parametrize("view", ["team", "graph"])
def test_each_line_has_a_width_that_fits_its_card_whatever_the_readers_fonts(view):
    svg = Drawn(support(), view=view).svg
    assert all(text.get("textLength") for text in svg.iter(f"{SVG}text"))
    cards = [group for group in svg.iter(f"{SVG}g") if group.get("data-path")]
    assert cards
    for card in cards:
        xs = [float(x) for x in re.findall(r"(-?[\d.]+),", card.find(f"{SVG}path").get("d"))]
        for text in card.findall(f"{SVG}text"):
            start = float(text.get("x"))
            assert min(xs) < start < start + float(text.get("textLength")) < max(xs)


HOSTILE = [
    'a "b" [c] {d} (e)',
    "<script>alert(1)</script>",
    "&amp; &lt; &x; &#0; &",
    "back\\slash \\N \\G \\n \\",
    "end",
    "x --> y |z| ]]> %% `q` #35; $$1$$",
    "direction TB",
    "_a_ *b* a:b 研究 😀",
]


@pytest.mark.parametrize("name", HOSTILE)
def test_names_and_roles_stay_text(name):
    inner = Team(name, [Agent(name, role="\x1b[2J\0\n\ufffe" + name[:20])], mode="pipeline")
    team = Team("t", [inner], model="ollama:x")
    drawn = Drawn(team)
    assert {(f"t/{name}", name), (f"t/{name}/{name}", name)} <= drawn.cards.keys()
    assert Drawn(team, view="graph").edges
    tags = {element.tag.removeprefix(SVG) for element in drawn.svg.iter()}
    assert tags <= {"svg", "g", "title", "text", "path", "polygon"}
    assert not [element for element in drawn.svg.iter() if "style" in element.attrib]
    title = re.search(r'subgraph n2\["<b>(.*?)</b>', team.draw())[1]
    assert re.sub(r"#(\d+);", lambda sign: chr(int(sign[1])), title) == name
    assert not re.search(r'["<>&`$*%|]|direction TB', title)


def test_a_thread_shows_its_way_counts_failures_and_where_it_waits():
    research = [delegate("research"), call("search", query="x"), "Nothing.", "Sorry."]
    team = support(*research, delegate("billing"), call("refund", order="1"), "Done.", "Bye.")
    paused = team.run("Go", thread_id="t")
    drawn = Drawn(team, "t")
    assert drawn.taken == {
        ("support/lead", "support/research"): 1,
        ("support/research/searcher", "support/research/writer"): 1,
        ("support/lead", "support/billing"): 1,
    }
    assert drawn["searcher"][1][1:] == ["search \u00d71", "1 turn · 3 steps", "1 failure"]
    assert "waiting" in drawn["billing"][0]
    assert drawn["billing"][1][-1] == "waits for approval: refund"
    graph = Drawn(team, "t", view="graph")
    assert "waiting" in graph["billing.tools"][0] & graph["approval"][0]
    assert "failed" in graph["searcher.tools"][0]
    assert "visited" not in graph["close"][0]

    early = Drawn(team, "t", upto=1)
    assert early.taken == {("support/lead", "support/research"): 1}
    assert early["searcher"][0] >= {"current", "visited"}
    assert not {"visited", "waiting", "failed"} & (early["billing"][0] | early["writer"][0])

    team.resume("t", paused.requirements[0].approve())
    assert "waiting" not in Drawn(team, "t")["billing"][0]
    assert "visited" in Drawn(team, "t", view="graph")["close"][0]
    assert "refund (needs approval) \u00d71" in team.draw(thread="t")
    with pytest.raises(InvalidInput, match="no step 99"):
        Drawn(team, "t", upto=99)


def test_a_swarms_handoffs_are_counted_and_a_failure_or_limit_shows():
    script = [call("handoff", to=to, message="Yours") for to in ("a1", "a0", "a1", "user")]
    team = Team("t", agents(2), mode="swarm", model=ScriptedModel([*script, OSError("Down")]))
    team.run("Go", thread_id="t")
    drawn = Drawn(team, "t")
    assert drawn.taken == {("t/a0", "t/a1"): 2, ("t/a1", "t/a0"): 1, ("t/a1", "t/user"): 1}
    assert drawn["a1"][1][-1] == "waits for an answer"
    with pytest.raises(RunFailed):
        team.run("Yes", thread_id="t")
    assert "failed" in Drawn(team, "t")["a1"][0]
    team.run("Go", thread_id="u", limits=Limits(steps=0))
    assert "waits for a higher limit" in team.draw(thread="u")


@pytest.mark.parametrize("view", ["team", "graph"])
def test_guests_and_members_chosen_at_run_time_appear_with_their_thread(view):
    script = [delegate("late"), "Here.", "Done.", "Legal."]
    team = Team("t", lambda ctx: [Agent("late")], model=ScriptedModel(script))
    assert ("t/late", "late") not in Drawn(team, view=view).cards
    team.run("Go", thread_id="t")
    team.thread("t").invite(Agent("lawyer", tools=[refund]))
    team.run("@lawyer Well?", thread_id="t")
    drawn = Drawn(team, "t", view=view)
    assert drawn.taken["t/lead", "t/late"] == 1
    assert "visited" in drawn["lawyer" if view == "team" else "lawyer.model"][0]
    assert ("t/lead", "t/lawyer") in drawn.edges


@pytest.mark.parametrize("view", ["team", "graph"])
@pytest.mark.parametrize("members", [agents(2), lambda ctx: []])
def test_a_team_with_no_model_draws_in_every_format(tmp_path, members, view):
    team = Team("t", [Team("inner", members, mode="swarm"), Agent("b")], mode="pipeline")
    starts = {"mmd": b"flowchart", "dot": b"digraph", "svg": b"<svg", "PNG": b"\x89PNG"}
    for ending, start in starts.items():
        path = tmp_path / "new" / f"t.{ending}"
        assert team.draw(path, view=view) == path
        assert path.read_bytes().startswith(start)


def test_drawing_prints_nothing(tmp_path):
    code = "from teamgraph import Agent, Team; Team('t', [Agent('a')], mode='swarm').draw('t.png')"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(InvalidInput, match=r"ends in \.mmd"):
        support().draw(tmp_path / "t.jpg")
    with pytest.raises(InvalidInput, match="Did you mean 'graph'"):
        support().draw(view="grahp")
    with pytest.raises(InvalidInput, match="20,000 edges"):
        Team("t", agents(150), mode="swarm").draw()


def test_notebooks_show_a_team_with_or_without_the_extra(tmp_path, monkeypatch):
    assert support()._repr_mimebundle_()["image/svg+xml"].startswith("<svg")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert support()._repr_mimebundle_()["text/vnd.mermaid"].startswith("flowchart")
    assert support().draw(tmp_path / "t.dot").exists()
    with pytest.raises(TeamGraphError, match="'draw' extra"):
        support().draw(tmp_path / "t.svg")
    assert not (tmp_path / "t.svg").exists()


def test_a_toolbox_is_one_line_beside_its_guarded_tools():
    boxed = Toolbox([refund, *(tool(search, name=f"t{n}") for n in range(200))])
    team = Team("t", [Agent("a", tools=[search, boxed])], model="ollama:x")
    assert Drawn(team)["a"][1] == ["search", "refund (needs approval)", "+ 200 tools in a toolbox"]


def test_a_step_is_lit_with_those_that_were_still_at_work_when_it_began():
    has_begun = asyncio.Event()

    async def reply(request):
        name = request.path[-1]
        if name == "slow":
            await has_begun.wait()
        elif name == "late":
            has_begun.set()
        return "Done."

    members = [Agent("slow"), Agent("fast"), Agent("late")]
    team = Team("t", members, mode="broadcast", model=ScriptedModel(reply))
    team.run("Go", thread_id="t")
    cards = Drawn(team, "t", upto=2).cards
    assert {name for (_, name), card in cards.items() if "current" in card[0]} == {"slow", "late"}


def test_a_runnable_and_a_remote_agent_say_what_they_are():
    near = Member(RunnableLambda(lambda given: given), name="near")
    far = RemoteAgent("http://127.0.0.1:1", name="far", role="Ships")
    team = Team("t", [near, far], model="ollama:x")
    assert (Drawn(team)["near"][1], Drawn(team)["far"][1]) == (
        ["runnable"],
        ["remote agent", "Ships"],
    )
    assert "function" in Drawn(team, view="graph")["far"][0]
