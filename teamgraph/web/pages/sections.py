"""The four sections of a team's setup, which the wizard and a team's tabs share."""

import asyncio
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

from starlette.requests import Request

from teamgraph.errors import DefinitionError
from teamgraph.graphs.modes import mode_of
from teamgraph.spec.names import first_clash, loosely
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.state.values import USER, Json
from teamgraph.tools.catalogue import CATALOGUE
from teamgraph.web.labels import LIMITS
from teamgraph.web.pages.agents import known_agents
from teamgraph.web.pages.edited_team import EditedTeam, put, tool_name
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.handoff_map import HandoffMap
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor

TOOLKITS = ("web_search", "fetch_page", "files", "mailbox")


@dataclass(frozen=True)
class Selection:
    """What the last click has left for the page to show."""

    picked: str = ""
    """The member from whom a connection is being drawn."""
    is_added: bool = False
    """Whether an empty member was added, whose name is to be typed next."""


@dataclass
class SectionView:
    """What a section's template is given."""

    section: str
    edited: EditedTeam
    picked: str
    is_added: bool
    agents: dict[str, Json] = field(default_factory=dict)
    """Those of other teams, as in a team file."""
    toolkits: dict[str, str] = field(default_factory=dict)
    map: HandoffMap | None = None
    warning: str = ""
    always_ask: frozenset[str] = frozenset(ALWAYS_ASK)


def _read_texts(part: Json, form: Form, prefix: str = "") -> None:
    for name in ("role", "instructions", "model"):
        if prefix + name in form:
            put(part, name, form.text(prefix + name))


def _read_goal(edited: EditedTeam, form: Form) -> None:
    edited.data["name"] = form.text("name")
    _read_texts(edited.data, form)


def _read_members(edited: EditedTeam, form: Form) -> None:
    _read_texts(edited.data, form)
    parts, edges, old_lead = edited.parts, edited.edges, edited.data.get("lead")
    renamed = {}
    lead = None
    for place, part in enumerate(parts):
        old_name = part["name"]
        _read_member(part, form, f"{place}.")
        renamed[old_name] = part["name"]
        if form.text("lead") == str(place):
            lead = part
    _set_members(edited, parts, lead)
    kept_edges = {}
    if lead is old_lead and "handoffs" in edited.data:
        for sender, targets in edges.items():
            kept_edges[renamed.get(sender, sender)] = [renamed.get(to, to) for to in targets]
    edited.set_edges(kept_edges)


def _read_member(part: Json, form: Form, prefix: str) -> None:
    part["name"] = form.text(f"{prefix}name")
    _read_texts(part, form, prefix)
    if "members" in part:
        return
    offered = {tool_name(tool): tool for tool in [*TOOLKITS, *part.get("tools", ())]}
    ticked = form.all(f"{prefix}tools")
    put(part, "tools", [tool for name, tool in offered.items() if name in ticked])
    put(part, "memory", f"{prefix}memory" in form)


def _set_members(edited: EditedTeam, parts: list[Json], lead: Json | None) -> None:
    edited.data["members"] = [part for part in parts if part is not lead]
    if not any(part is lead for part in parts):  # it was removed
        lead = None
    put(edited.data, "lead", lead)


def _read_work(edited: EditedTeam, form: Form) -> None:
    old, old_lead, new = edited.mode, edited.lead, mode_of(form.text("mode"))
    options = dataclasses.asdict(old if old.name == new.name else new)
    options |= {name: name in form.all("on") for name in ("review", "mentions", "guests")}
    options["review"] &= new.name != "swarm"
    changed = {name: value for name, value in options.items() if value != getattr(new, name)}
    edited.data["mode"] = new.name
    if changed:
        edited.data["mode"] = {"name": new.name, **changed}
    if (new.name, edited.lead) != (old.name, old_lead):
        edited.set_edges({})


def _read_rules(edited: EditedTeam, form: Form) -> None:
    minutes = form.number("wait", "The wait for approvals", whole=False)
    verdicts = {name: form.text(f"rule.{name}") for name in edited.verdicts}
    edited.set_verdicts(verdicts, None if minutes is None else round(minutes * 60))
    data = edited.data
    data["limits"] = {
        name: form.number(name, label, whole=name != "cost") for name, label in LIMITS.items()
    }
    data["limits"] |= {name: form.text(name) for name in ("per", "on_limit")}
    data["history"] = {"turns": form.number("turns", "Turns") or 0, "summary": "summary" in form}
    put(data, "memory", "memory" in form)
    edited.limits  # noqa: B018 (a wrong one is refused here, where it can be mended)


READERS: dict[str, Callable[[EditedTeam, Form], None]] = {
    "goal": _read_goal,
    "members": _read_members,
    "work": _read_work,
    "rules": _read_rules,
}


def check_members(edited: EditedTeam, *, least: int = 2) -> None:
    names = [part["name"] for part in edited.parts]
    if len(names) < least or not edited.data["members"]:
        raise Problem(400, "A team needs two or more members. Add one.", field="members")
    if not all(names):
        raise Problem(400, "Give each member a name, or remove it.", field="members")
    clash = first_clash([USER, *names], loosely)
    if clash:
        raise Problem(400, f"The name {clash[1]!r} is taken. Choose another.", field="members")


async def edit(request: Request, section: str, form: Form) -> tuple[EditedTeam, Selection]:
    """Take in a section's form, and do what its button says."""
    if section not in READERS:
        raise Problem(404, f"There is no section {section!r}.", field="section")
    edited = EditedTeam.of(form)
    READERS[section](edited, form)
    action, _, subject = form.raw("do").partition(":")
    if action == "pick" and form.raw("picked"):
        edited.toggle_edge(form.raw("picked"), subject)
    elif action == "pick" and subject != USER:
        return edited, Selection(picked=subject)
    elif action == "reset":
        edited.set_edges({})
    elif action in ("add", "remove", "raise"):
        known = {}
        if action == "add" and subject:
            known = await known_agents(Visitor.of(request))
        _change_parts(edited, action, subject, known)
    return edited, Selection(is_added=action == "add" and not subject)


def _change_parts(edited: EditedTeam, action: str, subject: str, known: dict[str, Json]) -> None:
    parts, edges, has_map = edited.parts, edited.edges, "handoffs" in edited.data
    lead = edited.data.get("lead")
    if action == "add":
        parts.append(known.get(subject, {"name": ""}))
    elif subject.isdecimal() and int(subject[:6]) < len(parts):
        place = int(subject[:6])
        part = parts.pop(place)
        if action == "raise":
            parts.insert(max(place - 1, 0), part)
    _set_members(edited, parts, lead)
    if has_map and edited.data.get("lead") is lead:  # a newcomer gets the mode's own edges
        default = edited.default_edges
        new = default.keys() - edges.keys()
        edges = {s: (*to, *new.intersection(default.get(s, ()))) for s, to in edges.items()}
        edited.set_edges(edges)
    else:
        edited.set_edges({})


async def view(
    request: Request, section: str, edited: EditedTeam, selection: Selection | None = None
) -> SectionView:
    visitor = Visitor.of(request)
    selection = selection or Selection()
    shown = SectionView(section, edited, selection.picked, selection.is_added)
    if section == "members":
        shown.agents = await known_agents(visitor, [part["name"] for part in edited.parts])
        shown.toolkits = {name: CATALOGUE[name].summary for name in TOOLKITS}
    elif section == "work":
        shown.map = HandoffMap(edited.edges, edited.lead)
        try:
            await asyncio.to_thread(visitor.site.registry.builder.sketch, edited.finished())
        except DefinitionError as error:
            shown.warning = str(error)
    return shown
