"""A setup while it is being edited. It travels in the form."""

from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from teamgraph.library.document import from_data
from teamgraph.library.drawn_map import LEAD
from teamgraph.library.setups import Setup, for_a_file, parts_of, put, text_of
from teamgraph.library.validation import check
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.rules import CATEGORIES, Rules
from teamgraph.state.values import USER, Json
from teamgraph.web import labels
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem

_FIELDS_OF_ANY = {"name", "role", "instructions", "lead", "members", "memory"}
_FIELDS_OF_THE_TEAM = {"mode", "rules", "limits", "history"}


class _Part(BaseModel):
    """Of the forms that a team file allows, the one that is edited here."""

    model_config = ConfigDict(strict=True)
    name: str
    id: str = ""
    key: str = ""
    instructions: str | list[str] = ""
    tools: list[Any] = []
    members: list["_Part"] = []
    lead: "_Part | None" = None
    rules: dict[str, list[Any] | float | None] = {}


class _Shape(_Part):
    members: list[_Part]
    maps: dict[str, list[list[str | bool]]] = {}
    removed: list[_Part] = []
    notes: list[str] = []
    suggested: list[str] = []
    limits: Json = {}
    history: Json = {}


def _is_damaged(data: Json) -> bool:
    try:
        shape = _Shape.model_validate(data)
    except ValidationError:
        return True
    ids = [part.get("id") for part in [*parts_of(data), *data.get("removed", ())]]
    changes = [change for changes in shape.maps.values() for change in changes]
    are_changes = all([*map(type, change)] == [str, str, bool] for change in changes)
    return not are_changes or len({*ids, LEAD, USER, None}) != len(ids) + 3


class EditedTeam(Setup):
    @classmethod
    def of(cls, form: Form) -> Self:
        data = form.json("team_file", "The team")
        if _is_damaged(data):
            raise Problem(400, "The form is damaged. Reload it.", field="team_file")
        members = [*data["members"], *data.get("removed", ()), {"name": "anyone"}]
        check(from_data(for_a_file(data | {"members": members}), ""))
        return cls(data)

    @property
    def removed(self) -> list[Json]:
        """Changing it changes the setup."""
        removed: list[Json] = self.data.setdefault("removed", [])
        return removed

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
                found[tool_name(entry)] = verdict
        return found

    @property
    def other_maps(self) -> list[str]:
        """The other modes for which a map was drawn."""
        maps = self.data.get("maps", {})
        return [mode for mode, changes in maps.items() if changes and mode != self.mode.name]

    def set_verdicts(self, verdicts: dict[str, str], seconds_to_wait: float | None) -> None:
        rules: Json = {"approval_timeout": seconds_to_wait}
        for verdict in ("ask", "never"):
            names = [name for name, given in verdicts.items() if given == verdict]
            put(rules, verdict, [name if name in CATEGORIES else {"tool": name} for name in names])
        self.data["rules"] = rules

    def instructions_of(self, part: Json) -> str:
        return text_of(part.get("instructions"))

    def tool_names_of(self, part: Json) -> list[str]:
        return [tool_name(tool) for tool in part.get("tools", ())]

    def parts_of(self, part: Json) -> list[Json]:
        return parts_of(part)

    def other_settings_of(self, part: Json) -> str:
        """As YAML, all that the team or a member has and that no field shows."""
        shown = set(_FIELDS_OF_ANY)
        if part is self.data:
            shown |= _FIELDS_OF_THE_TEAM
        if isinstance(part.get("model"), str):
            shown.add("model")
        has_plain_tools = all(isinstance(tool, str) for tool in part.get("tools", ()))
        if has_plain_tools and "members" not in part:
            shown.add("tools")
        others = {key: value for key, value in for_a_file(part).items() if key not in shown}
        if part is self.data and "max_iterations" in self.mode_entry:
            others["mode"] = self.file()["mode"]
        if not others:
            return ""
        return yaml.safe_dump(others, sort_keys=False, allow_unicode=True, default_flow_style=False)


def tool_name(entry: str | Json) -> str:
    if isinstance(entry, str):
        return entry
    return tool_name(entry.get("tool") or next(iter(entry)))
