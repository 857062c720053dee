"""The four sections of a team's setup, which the wizard and a team's tabs share."""

import asyncio
import dataclasses
from collections.abc import Callable

from starlette.requests import Request

from teamgraph.errors import DefinitionError
from teamgraph.graphs.modes import mode_of
from teamgraph.spec.names import first_clash, loosely
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.state.values import USER, Json
from teamgraph.tools.catalogue import CATALOGUE
from teamgraph.web.pages.agents import known_agents
from teamgraph.web.pages.blueprint import Blueprint, put, text_of
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.handoff_map import HandoffMap
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor
from teamgraph.web.words import LIMITS

TOOLKITS = ("web_search", "fetch_page", "files", "mailbox")


def _read_texts(part: Json, form: Form, prefix: str = "") -> None:
    for name in ("role", "instructions", "model"):
        if prefix + name in form:
            put(part, name, form.text(prefix + name))


def _read_goal(blueprint: Blueprint, form: Form) -> None:
    blueprint.data["name"] = form.text("name")
    _read_texts(blueprint.data, form)


def _read_members(blueprint: Blueprint, form: Form) -> None:
    _read_texts(blueprint.data, form)
    people, edges, old_lead = blueprint.people, blueprint.edges, blueprint.data.get("lead")
    renamed = {}
    for place, part in enumerate(people):
        renamed[part["name"]] = part["name"] = form.text(f"{place}.name")
        _read_texts(part, form, f"{place}.")
        if "members" not in part:
            offered = [*TOOLKITS, *part.get("tools", ())]
            ticked = [tool for tool in offered if tool_name(tool) in form.all(f"{place}.tools")]
            put(part, "tools", list({tool_name(tool): tool for tool in ticked}.values()))
            put(part, "memory", f"{place}.memory" in form)
    lead = next(
        (part for place, part in enumerate(people) if form.text("lead") == str(place)), None
    )
    _seat(blueprint, people, lead)
    edges = {renamed.get(s, s): tuple(renamed.get(t, t) for t in to) for s, to in edges.items()}
    blueprint.set_edges(edges if lead is old_lead and "handoffs" in blueprint.data else {})


def _seat(blueprint: Blueprint, people: list[Json], lead: Json | None) -> None:
    blueprint.data["members"] = [part for part in people if part is not lead]
    put(blueprint.data, "lead", lead if any(part is lead for part in people) else None)


def _read_work(blueprint: Blueprint, form: Form) -> None:
    old, old_lead, new = blueprint.mode, blueprint.lead, mode_of(form.text("mode"))
    options = dataclasses.asdict(old if old.name == new.name else new)
    options |= {name: name in form.all("on") for name in ("review", "mentions", "guests")}
    options["review"] &= new.name != "swarm"
    changed = {name: value for name, value in options.items() if value != getattr(new, name)}
    blueprint.data["mode"] = {"name": new.name, **changed} if changed else new.name
    if (new.name, blueprint.lead) != (old.name, old_lead):
        blueprint.set_edges({})


def _read_rules(blueprint: Blueprint, form: Form) -> None:
    minutes = form.number("wait", "The wait for approvals", whole=False)
    verdicts = {name: form.text(f"rule.{name}") for name in blueprint.verdicts}
    blueprint.set_verdicts(verdicts, None if minutes is None else round(minutes * 60))
    data = blueprint.data
    data["limits"] = {
        name: form.number(name, label, whole=name != "cost") for name, label in LIMITS.items()
    }
    data["limits"] |= {name: form.text(name) for name in ("per", "on_limit")}
    data["history"] = {"turns": form.number("turns", "Turns") or 0, "summary": "summary" in form}
    put(data, "memory", "memory" in form)
    blueprint.limits  # noqa: B018 (a wrong one is refused here, where it can be mended)


READERS: dict[str, Callable[[Blueprint, Form], None]] = {
    "goal": _read_goal,
    "members": _read_members,
    "work": _read_work,
    "rules": _read_rules,
}


def tool_name(entry: str | Json) -> str:
    return entry if isinstance(entry, str) else tool_name(entry.get("tool") or next(iter(entry)))


def check_members(blueprint: Blueprint, *, least: int = 2) -> None:
    names = [part["name"] for part in blueprint.people]
    if len(names) < least or not blueprint.data["members"]:
        raise Problem(400, "A team needs two or more members. Add one.", field="members")
    if not all(names):
        raise Problem(400, "Give each member a name, or remove it.", field="members")
    if clash := first_clash([USER, *names], loosely):
        raise Problem(400, f"The name {clash[1]!r} is taken. Choose another.", field="members")


async def edit(request: Request, section: str, form: Form) -> tuple[Blueprint, Json]:
    """Take in a section's form, and do what its button says. Also gives the page's own state."""
    if section not in READERS:
        raise Problem(404, f"There is no section {section!r}.", field="section")
    READERS[section](blueprint := Blueprint.of(form), form)
    action, _, subject = form.raw("do").partition(":")
    if action == "pick" and form.raw("picked"):
        blueprint.toggle_edge(form.raw("picked"), subject)
    elif action == "pick" and subject != USER:
        return blueprint, {"picked": subject}
    elif action == "reset":
        blueprint.set_edges({})
    elif action in ("add", "remove", "raise"):
        known = await known_agents(Visitor.of(request)) if action == "add" and subject else {}
        _change_people(blueprint, action, subject, known)
    return blueprint, {"is_added": action == "add" and not subject}


def _change_people(blueprint: Blueprint, action: str, subject: str, known: dict[str, Json]) -> None:
    people, edges, has_map = blueprint.people, blueprint.edges, "handoffs" in blueprint.data
    lead = blueprint.data.get("lead")
    if action == "add":
        people.append(known.get(subject, {"name": ""}))
    elif subject.isdecimal() and (place := int(subject[:6])) < len(people):
        part = people.pop(place)
        if action == "raise":
            people.insert(max(place - 1, 0), part)
    _seat(blueprint, people, lead)
    if has_map and blueprint.data.get("lead") is lead:  # a newcomer gets the mode's own edges
        default = blueprint.default_edges
        new = default.keys() - edges.keys()
        edges = {s: (*to, *new.intersection(default.get(s, ()))) for s, to in edges.items()}
        blueprint.set_edges(edges)
    else:
        blueprint.set_edges({})


async def facts_for(request: Request, section: str, blueprint: Blueprint, state: Json) -> Json:
    """What a section's template needs."""
    visitor = Visitor.of(request)
    facts: Json = {"section": section, "blueprint": blueprint, "text_of": text_of}
    facts |= {"picked": "", "is_added": False, "always_ask": ALWAYS_ASK} | state
    if section == "members":
        here = [part["name"] for part in blueprint.people]
        facts |= {"agents": await known_agents(visitor, here), "tool_name": tool_name}
        facts["toolkits"] = {name: CATALOGUE[name].summary for name in TOOLKITS}
    elif section == "work":
        facts |= {"map": HandoffMap(blueprint.edges, blueprint.lead), "warning": ""}
        try:
            await asyncio.to_thread(visitor.site.roster.builder.sketch, blueprint.finished())
        except DefinitionError as error:
            facts["warning"] = str(error)
    return facts
