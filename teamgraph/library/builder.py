"""Between teams and the untrusted team files that the browser makes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from teamgraph.checkpoints.store import Store
from teamgraph.errors import TeamGraphError
from teamgraph.library.document import parse
from teamgraph.library.files import read_team, team_from_dict, team_to_dict, team_to_yaml
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import resolve_model
from teamgraph.spec.agent import Agent
from teamgraph.spec.base import Definition
from teamgraph.spec.options import ModelSource, is_factory
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import Json
from teamgraph.team import Team

_STAND_IN: Json = {"model": "openai:default", "price": {"input": 1, "output": 1}}
"""For the default model, which may be one that no file can name. A cost limit needs a price."""
_OF_ANY = ("instructions", "reasoning", "hooks", "knowledge", "output_schema", "stop", "mode")


class Builder:
    """A file that names no model takes `model`, else a given team's, else the default one."""

    def __init__(self, model: ModelSource, teams: Sequence[Team]) -> None:
        self.is_model_chosen = model is not None
        named = (team.model for team in teams if isinstance(team.model, str))
        self.model = next(named, DefaultModel()) if model is None else model
        self.portable = lru_cache(maxsize=128)(self._portable)

    @property
    def model_name(self) -> str:
        return self.model if isinstance(self.model, str) else resolve_model(self.model).name

    def sketch(self, data: Json) -> Team:
        """The team of a file, to check and look at but not to run."""
        return team_from_dict(data | {"model": data.get("model") or _STAND_IN})

    def team(self, data: Json, store: Store) -> Team:
        team: Team = self._with_default(self.sketch(data), self.model)
        return team.replace(store=store)

    def agent(self, data: Json) -> Agent:
        [agent] = self.sketch({"name": "team", "mode": "swarm", "members": [data]}).members
        assert isinstance(agent, Agent)
        return agent

    def guest(self, data: Json, team: Team) -> Agent:
        guest = self.agent(data)
        has_model = guest.model is not None or team.model is not None
        return guest if has_model else guest.replace(model=next(team.bound.agents()).model)

    def read(self, content: bytes, name: str) -> Json:
        """An uploaded file, in the one form that the editor knows. Its errors give the line."""
        data = parse(content, name).data
        has_model = isinstance(data, dict) and data.get("model")
        overrides: Json = {} if has_model else {"model": resolve_model(_STAND_IN)}
        read_team(content, source=name, **overrides)
        return self.portable(self.sketch(data))[0]

    def shared(self, team: Team) -> str:
        """A file that anyone can open safely."""
        data, left_out = self.portable(team)
        notes = "".join(f"# Left out, since it needs code or trust: {n}\n" for n in left_out)
        return notes + team_to_yaml(self._with_default(self.sketch(data), DefaultModel()))

    def _with_default(self, part: Any, model: ModelSource) -> Any:
        if not isinstance(part, TeamSpec) or not _is_stand_in(part.model):
            return part
        members = [self._with_default(member, model) for member in part.members]
        return Definition.replace(part, model=model, members=members)

    def _portable(self, team: Team) -> tuple[Json, list[str]]:
        """As much of a team as an untrusted file can hold, and what had to be left out.

        The result is shared, so copy it before changing it.
        """
        left_out: list[str] = []
        data = team_to_dict(self._stripped(team, left_out))
        return _without_default(data), left_out

    def _stripped(self, part: Any, left_out: list[str]) -> Any:
        given, changes = part.given, dict[str, Any](rules=part.rules.unchecked())
        for option in _OF_ANY:
            if given.get(option) and not _fits_a_file(option, given[option]):
                changes[option] = "coordinate" if option == "mode" else None
                left_out.append(f"the {option.replace('_', ' ')} of {part.name}")
        tools = given["tools"] or ()
        tools = tools if isinstance(tools, tuple) else (tools,)
        changes["tools"] = [t for t in tools if not is_factory(t) and _fits_a_file("tools", [t])]
        left_out += (
            f"the tool {_name(t)} of {part.name}" for t in tools if t not in changes["tools"]
        )
        if not given["rules"]:
            del changes["rules"]
        is_default = part.model is self.model and self.is_model_chosen
        if part.model is None or is_default or not _fits_a_file("model", part.model):
            changes["model"] = resolve_model(_STAND_IN) if isinstance(part, TeamSpec) else None
        if isinstance(part, TeamSpec):
            changes["store"] = None
            changes["members"] = [self._stripped(member, left_out) for member in part.members]
            changes["lead"] = given["lead"] and self._stripped(given["lead"], left_out)
        return Definition.replace(part, **changes)


def _fits_a_file(option: str, value: Any) -> bool:
    """Found by trying, so that the rules on trust stay in one place."""
    if isinstance(value, str | bool) and option != "model" and ":" not in str(value):
        return True
    if option == "stop":
        return all(leaf.kind not in ("when", "on_tool") for leaf in value.leaves())
    try:
        on_team: Json = {"mode": value} if option == "mode" else {}
        member = Agent("member", **({} if on_team else {option: value}))
        team_from_dict(team_to_dict(Team("team", [member], model=DefaultModel(), **on_team)))
    except TeamGraphError:
        return False
    return True


def _is_stand_in(model: ModelSource) -> bool:
    return isinstance(model, CompatibleModel) and model.settings()["model"] == _STAND_IN["model"]


def _name(tool: Any) -> str:
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__))


def _without_default(data: Json) -> Json:
    kept = dict(data)
    if isinstance(model := kept.get("model"), dict) and model.get("model") == _STAND_IN["model"]:
        del kept["model"]
    if "members" in kept:
        kept["members"] = [_without_default(member) for member in kept["members"]]
    return kept
