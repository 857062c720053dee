"""What the four sections of a team's setup show. The wizard and a team's tabs share them."""

import asyncio
from dataclasses import dataclass, field

from teamgraph.library.builder import Builder
from teamgraph.library.setups import Setup
from teamgraph.spec.names import find_name, first_clash, loosely
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.state.values import USER
from teamgraph.tools.catalogue import CATALOGUE
from teamgraph.views.team_outline import RuleSummary, rules_of
from teamgraph.web.pages.agents import KnownAgent, agents_by_name
from teamgraph.web.pages.edited_team import EditedTeam
from teamgraph.web.pages.handoff_map import HandoffMap
from teamgraph.web.pages.section_checks import check_work, sketch_without_cost
from teamgraph.web.pages.section_forms import TOOLKITS, Selection
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor

_FETCHING = "new_site"


@dataclass
class SectionView:
    """What a section's template is given."""

    section: str
    edited: EditedTeam
    picked: str
    is_added: bool
    agents: dict[str, KnownAgent] = field(default_factory=dict)
    """Those of other teams that could be added."""
    namesakes: dict[str, KnownAgent] = field(default_factory=dict)
    """By the id of a suggested member, the agent of its name that could take its place."""
    toolkits: dict[str, str] = field(default_factory=dict)
    map: HandoffMap | None = None
    warning: str = ""
    always_ask: frozenset[str] = frozenset(ALWAYS_ASK)
    rules: RuleSummary | None = None
    """All that is in force, from the team, its members and their tools."""
    must_ask_to_fetch: list[str] = field(default_factory=list)
    """The members that open pages, if the team can read something private."""


async def view(
    visitor: Visitor,
    section: str,
    edited: EditedTeam,
    selection: Selection | None = None,
    *,
    has_documents: bool = False,
) -> SectionView:
    selection = selection or Selection()
    shown = SectionView(section, edited, selection.picked, selection.is_added)
    if section == "members":
        _add_agents(shown, await agents_by_name(visitor))
        shown.toolkits = {name: CATALOGUE[name].summary for name in TOOLKITS}
    elif section == "work":
        _add_map(shown)
    elif section == "rules":
        await asyncio.to_thread(_add_rules, shown, visitor.site.registry.builder, has_documents)
    return shown


def namesakes(edited: Setup, agents: dict[str, KnownAgent]) -> dict[str, KnownAgent]:
    found = {}
    for part in edited.parts:
        name = find_name(part["name"], agents)
        if name and part["id"] in edited.data.get("suggested", ()):
            found[part["id"]] = agents[name]
    return found


def _add_agents(shown: SectionView, agents: dict[str, KnownAgent]) -> None:
    edited = shown.edited
    here = {loosely(part["name"]) for part in [*edited.parts, *edited.removed]}
    shown.agents = {name: agent for name, agent in agents.items() if loosely(name) not in here}
    shown.namesakes = namesakes(edited, agents)


def _add_map(shown: SectionView) -> None:
    edited = shown.edited
    edges = edited.map.edges
    if not first_clash(edited.names[id] for id in [*edges, USER]):
        shown.map = HandoffMap(edited.named(edges), edited.lead)
    try:
        check_work(edited)
    except Problem as problem:
        shown.warning = str(problem)


def _add_rules(shown: SectionView, builder: Builder, has_documents: bool) -> None:
    file = shown.edited.file()
    if has_documents:  # a file cannot name them, and the rules count facts as just as private
        file["memory"] = True
    shown.rules = rules_of(sketch_without_cost(file, builder))
    # The rule against leaks is found by trying, so that it is written in one place.
    rules = file.get("rules", {})
    for verdict in rules.keys() & {"ask", "never"}:
        rules[verdict] = [entry for entry in rules[verdict] if entry != _FETCHING]
    team = sketch_without_cost(file, builder)
    if _FETCHING in team.rules.ask:
        agents = [part for _, part in team.walk() if part.as_agent]
        shown.must_ask_to_fetch = [
            agent.name
            for agent in agents
            if any(tool.category == _FETCHING for tool in agent.all_tools())
        ]
