"""A team file while it is being edited. It travels in the form, so the server keeps nothing."""

import copy
import dataclasses
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from teamgraph.graphs.modes import mode_of
from teamgraph.library.document import from_data
from teamgraph.library.validation import check
from teamgraph.spec.handoffs import Edges, default_edges, with_given
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import Mode
from teamgraph.spec.rules import CATEGORIES, Rules
from teamgraph.state.values import USER, Json, to_json
from teamgraph.web import labels
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem

_OF_A_LEAD = ("instructions", "tools", "reasoning")


class _Part(BaseModel):
    """Of the forms that a team file allows, the one that is edited here."""

    model_config = ConfigDict(strict=True)
    name: str
    instructions: str | list[str] = ""
    tools: list[Any] = []


class _Shape(_Part):
    members: list[_Part]
    lead: _Part | None = None
    handoffs: dict[str, list[str]] = {}
    rules: dict[str, list[Any] | float | None] = {}
    limits: Json = {}
    history: Json = {}


class EditedTeam:
    def __init__(self, data: Json | None = None) -> None:
        self.data: Json = copy.deepcopy(data or {"name": "", "members": []})

    @classmethod
    def of(cls, form: Form) -> Self:
        data = form.json("team_file", "The team")
        try:
            _Shape.model_validate(data)
        except ValidationError:
            raise Problem(400, "The form is damaged. Reload it.", field="team_file") from None
        check(from_data(data | {"members": data["members"] or [{"name": "anyone"}]}, ""))
        return cls(data)

    def __str__(self) -> str:
        return to_json(self.data)

    @property
    def parts(self) -> list[Json]:
        """The chosen lead, if there is one, and then the members."""
        return [*filter(None, [self.data.get("lead")]), *self.data["members"]]

    @property
    def mode(self) -> Mode:
        given = self.data.get("mode") or "coordinate"
        if isinstance(given, str):
            return mode_of(given)
        options = dict(given)
        mode = mode_of(options.pop("name"))
        return dataclasses.replace(mode, **{k: v for k, v in options.items() if hasattr(mode, k)})

    @property
    def limits(self) -> Limits:
        return Limits(**self.data.get("limits", {}))

    @property
    def history(self) -> History:
        return History(**self.data.get("history", {}))

    @property
    def minutes_to_wait(self) -> float | None:
        wait = Rules().approval_timeout
        seconds = self.data.get("rules", {}).get("approval_timeout", wait and wait.total_seconds())
        return None if seconds is None else seconds / 60

    @property
    def verdicts(self) -> dict[str, str]:
        """`ask`, `never` or nothing, for each category and for each tool that a rule names."""
        found = dict.fromkeys(labels.CATEGORIES, "")
        for verdict in ("ask", "never"):
            for entry in self.data.get("rules", {}).get(verdict) or ():
                found[entry if isinstance(entry, str) else entry["tool"]] = verdict
        return found

    @property
    def lead(self) -> str | None:
        """Who leads in this mode."""
        if not (self.mode.has_lead or self.mode.review):
            return None
        return str((self.data.get("lead") or {"name": "lead"})["name"])

    @property
    def default_edges(self) -> Edges:
        members = [part["name"] for part in self.parts if part["name"] != self.lead]
        return default_edges(self.mode, members, self.lead)

    @property
    def edges(self) -> Edges:
        given = self.data.get("handoffs")
        return with_given(self.data["name"], self.lead, self.default_edges, given)

    def instructions_of(self, part: Json) -> str:
        return text_of(part.get("instructions"))

    def tool_names_of(self, part: Json) -> list[str]:
        return [tool_name(tool) for tool in part.get("tools", ())]

    def set_edges(self, edges: dict[str, Any]) -> None:
        """Keep what differs from the mode's own map, among those who are here."""
        default = self.default_edges
        changed = {}
        for sender in default:
            if sender in edges:
                targets = [to for to in edges[sender] if to in default or to == USER]
                if set(targets) != set(default[sender]):
                    changed[sender] = targets
        put(self.data, "handoffs", changed)

    def toggle_edge(self, sender: str, to: str) -> None:
        edges = self.edges
        if sender in edges and sender != to:
            targets = [other for other in edges[sender] if other != to]
            if to not in edges[sender]:
                targets.append(to)
            self.set_edges({**edges, sender: targets})

    def set_verdicts(self, verdicts: dict[str, str], seconds_to_wait: float | None) -> None:
        rules: Json = {"approval_timeout": seconds_to_wait}
        for verdict in ("ask", "never"):
            names = [name for name, given in verdicts.items() if given == verdict]
            put(rules, verdict, [name if name in CATEGORIES else {"tool": name} for name in names])
        self.data["rules"] = rules

    def finished(self) -> Json:
        """The file, with what belongs to a lead moved to where this mode allows it."""
        done = EditedTeam(self.data)
        data, first = done.data, next(iter(done.parts), {})
        moved: tuple[str, ...] = ()
        if self.lead is None:
            data["members"], moved = done.parts, _OF_A_LEAD[1:]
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
        return data


def put(data: Json, key: str, value: Any) -> None:
    """A file leaves out what is empty."""
    if value:
        data[key] = value
    else:
        data.pop(key, None)


def tool_name(entry: str | Json) -> str:
    if isinstance(entry, str):
        return entry
    return tool_name(entry.get("tool") or next(iter(entry)))


def text_of(instructions: str | list[str] | None) -> str:
    if isinstance(instructions, list):
        return "\n".join(instructions)
    return instructions or ""
