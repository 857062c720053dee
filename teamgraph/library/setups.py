"""How a team that is made in the browser is kept: as a team file, with what editing it needs.

| Besides a file's keys | Holds |
|---|---|
| A member's `id` | What the drawn maps call it. |
| A member's `key` | What its facts and uploads are kept under: its name when it was first saved. |
| `maps` | For each mode, the changes that were drawn. They take the place of `handoffs`. |
| `removed`, until it is saved | The members that were taken out, and can be brought back. |
| `notes`, until it is saved | What the wizard says about where the setup came from. |
| `suggested`, until it is saved | The ids of the members that a model proposed. |

A setup also keeps what its mode or lead has no place for today. `file` fits that in, and loses
nothing from the setup.
"""

import copy
import dataclasses
import secrets
from collections.abc import Collection, Iterator
from typing import Any, Self

from teamgraph.graphs.modes import mode_of
from teamgraph.library.drawn_map import LEAD, DrawnMap
from teamgraph.spec.handoffs import Edges, default_edges, with_given
from teamgraph.spec.mode import Mode
from teamgraph.spec.rules import CATEGORIES
from teamgraph.state.values import USER, Json, to_json

_UNTIL_SAVED = ("removed", "notes", "suggested")
_NOT_IN_A_FILE = ("id", "key", "maps", *_UNTIL_SAVED)
_OF_A_LEAD = ("instructions", "tools", "reasoning")
_STOPS_ON_NAMES = ("on_member", "on_handoff")


class Setup:
    """It can be made from a plain team file too."""

    def __init__(self, data: Json | None = None) -> None:
        self.data: Json = copy.deepcopy(data or {"name": "", "members": []})
        for place, part in enumerate(self.parts):
            part.setdefault("id", str(place))
        given = self.data.pop("handoffs", None)
        if given:
            self._take_map(given)

    @classmethod
    def saved(cls, data: Json) -> Self:
        """As it is stored, where each member has its key."""
        setup = cls({key: value for key, value in data.items() if key not in _UNTIL_SAVED})
        taken = {part["key"] for part in setup.parts if "key" in part}
        for part in setup.parts:
            if "key" not in part:
                part["key"] = part["name"]
                while part["key"] in taken:  # by one that was renamed
                    part["key"] += "+"
                taken.add(part["key"])
        return setup

    def _take_map(self, given: Json) -> None:
        names, drawn = self.names, self.map
        ids = {names[id]: id for id in [*drawn.default, USER]}
        default = default_edges(self.mode, [names[id] for id in drawn.members], self.lead)
        edges = with_given(self.data["name"], self.lead, default, given)
        drawn.set_edges({ids[sender]: [ids[name] for name in to] for sender, to in edges.items()})
        drawn.reconnect()  # earlier releases stored pipelines that could not reach a member

    def __str__(self) -> str:
        return to_json(self.data)

    @property
    def parts(self) -> list[Json]:
        """The chosen lead, if there is one, and then the members."""
        return parts_of(self.data)

    @property
    def names(self) -> dict[str, str]:
        """By id, with the user and the lead that a team gets when none is chosen."""
        return {LEAD: "lead", USER: USER} | {part["id"]: part["name"] for part in self.parts}

    @property
    def mode_entry(self) -> Json:
        """The mode's name, and every option that was chosen, under whichever mode."""
        given = self.data.get("mode") or "coordinate"
        return {"name": given} if isinstance(given, str) else dict(given)

    @property
    def _mode_options(self) -> Json:
        """Those that this mode has, and that are not its defaults."""
        options = self.mode_entry
        mode = mode_of(options.pop("name"))
        if mode.name == "swarm":
            options.pop("review", None)
        return {k: value for k, value in options.items() if value != getattr(mode, k, value)}

    @property
    def mode(self) -> Mode:
        return dataclasses.replace(mode_of(self.mode_entry["name"]), **self._mode_options)

    @property
    def lead_id(self) -> str | None:
        """Who leads in this mode."""
        if not (self.mode.has_lead or self.mode.review):
            return None
        return str((self.data.get("lead") or {"id": LEAD})["id"])

    @property
    def lead(self) -> str | None:
        return self.names.get(self.lead_id or "")

    @property
    def map(self) -> DrawnMap:
        """Changing it changes the setup."""
        mode, lead = self.mode, self.lead_id
        members = [part["id"] for part in self.parts if part["id"] != lead]
        changes = self.data.setdefault("maps", {}).setdefault(mode.name, [])
        return DrawnMap(mode, members, lead, changes)

    def named(self, edges: Edges) -> Edges:
        names = self.names
        return {names[sender]: tuple(names[id] for id in to) for sender, to in edges.items()}

    @property
    def keys(self) -> dict[str, str]:
        """Of a saved setup: by each member's path, what its uploads are kept under."""
        keys = {}
        for part in self.parts:
            keys[part["name"]] = part["key"]
            keys |= {f"{part['name']}/{path}": f"{part['key']}/{path}" for path in _paths(part)}
        return keys

    def set_parts(self, parts: list[Json], lead: Json | None) -> None:
        self.data["members"] = [part for part in parts if part is not lead]
        put(self.data, "lead", lead)

    def add(self, agent: Json) -> None:
        self.data["members"].append({"id": new_id()} | agent)

    def remove(self, part: Json) -> None:
        before, lead = self.map.edges, self.data.get("lead")
        others = [other for other in self.parts if other is not part]
        self.set_parts(others, None if lead is part else lead)
        if self.map.changes:
            self.map.close_gap(before, part["id"])

    def rename(self, names: dict[str, str]) -> None:
        """Give members, by id, their new names."""
        renamed = {part["name"]: names[part["id"]] for part in self.parts}
        for part in self.parts:
            part["name"] = names[part["id"]]
        if self.data.get("stop"):
            _rename_in_stop(self.data["stop"], renamed)

    def file(self) -> Json:
        """The team file that runs as this setup says."""
        data = for_a_file(self.data)
        data["mode"] = {"name": self.mode.name, **self._mode_options}
        put(data, "handoffs", {s: [*to] for s, to in self.named(self.map.differences).items()})
        present = {USER, self.lead or USER, *(part["name"] for part in self.parts)}
        put(data, "stop", data.get("stop") and _possible_stop(data["stop"], present))
        _let_rules_name_absent_tools(data)
        _move_lead_options(data, has_lead=self.lead is not None)
        return data


def new_id() -> str:
    return secrets.token_hex(4)


def parts_of(team: Json) -> list[Json]:
    return [*filter(None, [team.get("lead")]), *team.get("members", ())]


def for_a_file(part: Json) -> Json:
    """A copy of a setup, or of one of its members, without what only a setup holds."""
    kept = {key: value for key, value in part.items() if key not in _NOT_IN_A_FILE}
    if kept.get("lead"):
        kept["lead"] = for_a_file(kept["lead"])
    if "members" in kept:
        kept["members"] = [for_a_file(member) for member in kept["members"]]
    return copy.deepcopy(kept)


def put(data: Json, key: str, value: Any) -> None:
    """A file leaves out what is empty."""
    if value:
        data[key] = value
    else:
        data.pop(key, None)


def text_of(instructions: str | list[str] | None) -> str:
    if isinstance(instructions, list):
        return "\n".join(instructions)
    return instructions or ""


def _paths(team: Json) -> Iterator[str]:
    for part in parts_of(team):
        yield part["name"]
        yield from (f"{part['name']}/{path}" for path in _paths(part))


def _move_lead_options(data: Json, *, has_lead: bool) -> None:
    """Put what the team gives its lead where a file allows it."""
    first = next(iter(parts_of(data)), {})
    moved: tuple[str, ...] = ()
    if not has_lead:
        data["members"], moved = parts_of(data), _OF_A_LEAD[1:]
        data.pop("lead", None)
    elif data.get("lead"):
        moved = _OF_A_LEAD
    for option in data.keys() & moved:
        value = data.pop(option)
        if option == "instructions":
            value = "\n\n".join(filter(None, (text_of(value), text_of(first.get(option)))))
        elif option == "tools":
            value += [tool for tool in first.get(option, ()) if tool not in value]
        first[option] = value


def _let_rules_name_absent_tools(part: Json) -> None:
    """A rule stays when its tool is taken away, for the day that the tool comes back."""
    rules = part.get("rules") or {}
    for verdict in rules.keys() & {"ask", "never"}:
        if isinstance(rules[verdict], list):
            rules[verdict] = [_rule_entry(entry) for entry in rules[verdict]]
    for inner in parts_of(part):
        _let_rules_name_absent_tools(inner)


def _rule_entry(entry: str | Json) -> str | Json:
    if isinstance(entry, str) and entry not in CATEGORIES:
        return {"tool": entry}
    return entry


def _rename_in_stop(stop: Json, renamed: dict[str, str]) -> None:
    for kind, value in stop.items():
        if kind in _STOPS_ON_NAMES:
            stop[kind] = renamed.get(value, value)
        elif kind in ("any", "all"):
            for part in value:
                _rename_in_stop(part, renamed)


def _possible_stop(stop: Json, present: Collection[str]) -> Json | None:
    """A condition without the parts that wait for a member who is not there."""
    [(kind, value)] = stop.items()
    if kind in _STOPS_ON_NAMES and value not in present:
        return None
    if kind not in ("any", "all"):
        return stop
    parts = [_possible_stop(part, present) for part in value]
    can_hold = any(parts) if kind == "any" else all(parts)
    return {kind: [*filter(None, parts)]} if can_hold else None
