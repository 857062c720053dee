"""Taking in the form of each section of a setup, and doing what its buttons say."""

from collections.abc import Callable
from dataclasses import dataclass

from teamgraph.graphs.modes import mode_of
from teamgraph.library.setups import for_a_file, new_id, parts_of, put
from teamgraph.spec.names import find_name
from teamgraph.state.values import USER, Json
from teamgraph.web.labels import LIMITS
from teamgraph.web.pages.agents import known_agents
from teamgraph.web.pages.edited_team import EditedTeam, tool_name
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor

TOOLKITS = ("web_search", "fetch_page", "files", "mailbox")
_MOST_MINUTES = 10**8


@dataclass(frozen=True)
class Selection:
    """What the last click has left for the page to show."""

    picked: str = ""
    """The member from whom a connection is being drawn."""
    is_added: bool = False
    """Whether an empty member was added, whose name is to be typed next."""


def _read_texts(part: Json, form: Form, prefix: str = "") -> None:
    for name in ("role", "instructions", "model"):
        if prefix + name in form:
            put(part, name, form.text(prefix + name))


def _read_goal(edited: EditedTeam, form: Form) -> None:
    edited.data["name"] = form.text("name")
    _read_texts(edited.data, form)


def _read_members(edited: EditedTeam, form: Form) -> None:
    _read_texts(edited.data, form)
    parts = edited.parts
    edited.rename({part["id"]: form.text(f"{part['id']}.name") for part in parts})
    for part in parts:
        _read_member(part, form, f"{part['id']}.")
    leads = [part for part in parts if part["id"] == form.text("lead")]
    edited.set_parts(parts, next(iter(leads), None))


def _read_member(part: Json, form: Form, prefix: str) -> None:
    _read_texts(part, form, prefix)
    put(part, "memory", f"{prefix}memory" in form)
    if "members" in part:
        for place, inner in enumerate(parts_of(part)):
            _read_member(inner, form, f"{prefix}{place}.")
        return
    ticked = form.all(f"{prefix}tools")
    kept = [tool for tool in part.get("tools", ()) if tool_name(tool) in ticked]
    new = [name for name in TOOLKITS if name in ticked and name not in map(tool_name, kept)]
    put(part, "tools", [*kept, *new])


def _read_work(edited: EditedTeam, form: Form) -> None:
    switches = ["mentions", "guests"]
    if edited.mode.name != "swarm":  # where the page showed this one as off and fixed
        switches.append("review")
    chosen = {name: name in form.all("on") for name in switches}
    edited.data["mode"] = edited.mode_entry | chosen | {"name": mode_of(form.text("mode")).name}


def _read_rules(edited: EditedTeam, form: Form) -> None:
    minutes = form.number("wait", "The wait for approvals", whole=False, most=_MOST_MINUTES)
    verdicts = {name: form.text(f"rule.{name}") for name in edited.verdicts}
    edited.set_verdicts(verdicts, None if minutes is None else round(minutes * 60))
    data = edited.data
    data["limits"] = {
        name: form.number(name, label, whole=name != "cost", least=int(name == "parallel"))
        for name, label in LIMITS.items()
    }
    data["limits"] |= {name: form.text(name) for name in ("per", "on_limit")}
    turns = form.number("turns", "Recent turns in a handoff") or 0
    data["history"] = {"turns": turns, "summary": "summary" in form}
    put(data, "memory", "memory" in form)


READERS: dict[str, Callable[[EditedTeam, Form], None]] = {
    "goal": _read_goal,
    "members": _read_members,
    "work": _read_work,
    "rules": _read_rules,
}


async def edit(visitor: Visitor, section: str, form: Form) -> tuple[EditedTeam, Selection]:
    if section not in READERS:
        raise Problem(404, f"There is no section {section!r}.", field="section")
    edited = EditedTeam.of(form)
    READERS[section](edited, form)
    action, _, subject = form.raw("do").partition(":")
    if action == "pick":
        return edited, _pick(edited, form.raw("picked"), subject)
    if action == "add" and not subject:
        edited.add({"name": ""})
        return edited, Selection(is_added=True)
    if action == "reset":
        edited.map.changes.clear()
    elif action == "add":
        edited.add(await _known_agent(visitor, subject))
    elif action == "restore":
        _restore(edited, subject)
    for part in edited.parts:
        if part["id"] == subject:
            await _change_member(visitor, edited, action, part)
    return edited, Selection()


def _pick(edited: EditedTeam, picked: str, clicked: str) -> Selection:
    """The first click picks a sender. The second adds or removes its edge to a receiver."""
    drawn = edited.map
    edges = drawn.edges
    ids = {edited.names[id]: id for id in [*edges, USER]}
    sender, to = ids.get(picked), ids.get(clicked)
    if sender not in edges:
        return Selection(picked=clicked if to in edges else "")
    if to and to != sender:
        drawn.set_edge(sender, to, to not in edges[sender])
    return Selection()


async def _known_agent(visitor: Visitor, name: str) -> Json:
    agents = await known_agents(visitor)
    found = find_name(name, agents)
    if found is None:
        raise Problem(404, f"None of your teams has {name!r} any more.", field="do")
    return for_a_file(agents[found])


def _restore(edited: EditedTeam, id: str) -> None:
    for part in [part for part in edited.removed if part["id"] == id]:
        edited.removed.remove(part)
        edited.add(part)


async def _change_member(visitor: Visitor, edited: EditedTeam, action: str, part: Json) -> None:
    members = edited.data["members"]
    if action == "raise" and part in members:
        place = members.index(part)
        members.insert(max(place - 1, 0), members.pop(place))
    elif action == "remove":
        edited.remove(part)
        if any(for_a_file(part).values()):
            edited.removed.append(part)
    elif action == "reuse":
        known = await _known_agent(visitor, part["name"])
        edited.removed.append(part | {"id": new_id()})
        id = part["id"]
        part.clear()
        part.update(known, id=id)
        edited.data["suggested"] = [o for o in edited.data.get("suggested", ()) if o != id]
