"""Builds teams from the untrusted team files that the browser makes, and such files from teams."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from teamgraph.agent import Agent
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, TeamGraphError
from teamgraph.library.document import parse
from teamgraph.library.files import read_team, team_from_dict, team_to_dict, team_to_yaml
from teamgraph.library.from_thread import with_only
from teamgraph.library.imports import name_of
from teamgraph.library.setups import Setup
from teamgraph.library.validation import check
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import resolve_model
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.base import Definition
from teamgraph.spec.member import MemberSpec, TeamOnlyMemory
from teamgraph.spec.options import ModelSource, is_factory
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool_lists import UncheckedTool
from teamgraph.state.values import Json
from teamgraph.team import Team

_STAND_IN: Json = {"model": "openai:default", "price": {"input": 1, "output": 1}}
"""For the default model, which may be one that no file can name. A cost limit needs a price."""
_MAY_NEED_CODE = (
    "instructions",
    "reasoning",
    "hooks",
    "knowledge",
    "output_schema",
    "stop",
    "mode",
)

DefinitionT = TypeVar("DefinitionT", bound=Definition)


class Builder:
    """A file that names no model takes `model`, else a given team's, else the default one."""

    def __init__(self, model: ModelSource, teams: Sequence[Team]) -> None:
        self.is_model_chosen = model is not None
        if model is None:
            named = (team.model for team in teams if isinstance(team.model, str))
            model = next(named, DefaultModel())
        self.model = model
        self.portable = lru_cache(maxsize=128)(self._portable)

    @property
    def model_name(self) -> str:
        if isinstance(self.model, str):
            return self.model
        return resolve_model(self.model).name

    def sketch(self, data: Json) -> Team:
        """The team of a file, to check and look at but not to run."""
        return team_from_dict(data | {"model": data.get("model") or _STAND_IN})

    def team(self, setup: Setup, store: Store) -> Team:
        """The team of a saved setup."""
        team = _with_default(self.sketch(setup.file()), self.model)
        keys = {part["name"]: part["key"] for part in setup.parts}
        return _with_team_only_memories(team, keys).replace(store=store)

    def agent(self, data: Json) -> Agent:
        [member] = self.sketch({"name": "team", "mode": "swarm", "members": [data]}).members
        assert isinstance(member, Agent)
        return member

    def guest(self, data: Json, team: Team) -> Agent:
        guest = _with_team_only_memories(self.agent(data), {})
        if guest.model is None and team.model is None:
            return guest.replace(model=next(team.bound.agents()).model)
        return guest

    def read(self, content: bytes, name: str) -> tuple[Json, list[str]]:
        """An uploaded file as `portable` gives it. Its errors give the line."""
        document = parse(content, name)
        model = None
        if not check(document).model:
            model = resolve_model(_STAND_IN)
        read_team(content, source=name, model=model)
        return self.portable(self.sketch(document.data))

    def shared(self, team: Team) -> str:
        """A file that anyone can open safely."""
        data, left_out = self.portable(team)
        notes = "".join(f"# Left out, since it needs code or trust: {n}\n" for n in left_out)
        return notes + team_to_yaml(_with_default(self.sketch(data), DefaultModel()))

    def _portable(self, team: Team) -> tuple[Json, list[str]]:
        """As much of a team as an untrusted file can hold, and what had to be left out.

        The result is shared, so copy it before changing it.
        """
        if team.members and not _has_agents(team):
            raise DefinitionError(f"Every member of {team.name} is code, which no file can hold.")
        left_out: list[str] = []
        data = team_to_dict(self._stripped(team, left_out))
        return _without_default(data), left_out

    def _stripped(self, member: DefinitionT, left_out: list[str]) -> DefinitionT:
        """A copy without what needs code or trust, which is added to `left_out`."""
        changes = _options_to_reset(member, left_out)
        changes["tools"] = _portable_tools(member, left_out)
        changes["memory"] = member.memory
        if member.given["rules"]:
            changes["rules"] = member.rules.unchecked()
        if member.given.get("store"):
            changes["store"] = None
        is_default = member.model is self.model and self.is_model_chosen
        if member.model is None or is_default or not _fits_a_file("model", member.model):
            changes["model"] = resolve_model(_STAND_IN) if member.as_team else None
        team = member.as_team
        if team:
            changes = self._portable_members(team, left_out) | changes
        return member.with_options(**changes)

    def _portable_members(self, team: TeamSpec, left_out: list[str]) -> dict[str, Any]:
        kept = {m.name: m for m in team.members if isinstance(m, Definition) and _has_agents(m)}
        code = [member.name for member in team.members if member.name not in kept]
        left_out += [f"the member {name} of {team.name}" for name in code]
        changes = with_only(team, kept) if code else {}
        lead = team.given["lead"]
        changes["members"] = [self._stripped(member, left_out) for member in kept.values()]
        changes["lead"] = lead and self._stripped(lead, left_out)
        return changes


def _has_agents(member: MemberSpec) -> bool:
    team = member.as_team
    if team is None:
        return member.as_agent is not None
    return not team.members or any(map(_has_agents, team.members))


def _definitions_in(team: TeamSpec) -> list[Definition]:
    """The members of a team from an untrusted file, which are all agents and teams."""
    return [member for member in team.members if isinstance(member, Definition)]


def _with_default(member: DefinitionT, model: ModelSource) -> DefinitionT:
    """A copy in which each team that has the stand-in has this model."""
    team = member.as_team
    if team is None or not _is_stand_in(team.model):
        return member
    members = [_with_default(inner, model) for inner in _definitions_in(team)]
    return member.with_options(model=model, members=members)


def _with_team_only_memories(member: DefinitionT, keys: Mapping[str, str]) -> DefinitionT:
    """A copy whose agents keep their facts in the team: under their keys, or else their names."""
    if not any(part.as_agent and part.memory for _, part in member.walk()):
        return member
    team = member.as_team
    if team is None:
        key = keys.get(member.name, member.name)
        return member.with_options(memory=TeamOnlyMemory(member.name, key))
    lead = team.given["lead"]
    return member.with_options(
        lead=lead and _with_team_only_memories(lead, keys),
        members=[
            _with_team_only_memories(inner, {} if inner.as_team else keys)
            for inner in _definitions_in(team)
        ],
    )


def _options_to_reset(member: Definition, left_out: list[str]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for option in _MAY_NEED_CODE:
        value = member.given.get(option)
        if value and not _fits_a_file(option, value):
            changes[option] = "coordinate" if option == "mode" else None
            left_out.append(f"the {option.replace('_', ' ')} of {member.name}")
    return changes


def _portable_tools(member: Definition, left_out: list[str]) -> list[UncheckedTool]:
    sources: Any = member.given["tools"] or ()
    if not isinstance(sources, tuple):
        sources = (sources,)
    kept = []
    for source in sources:
        if not is_factory(source) and _fits_a_file("tools", [source]):
            kept.append(source)
        else:
            left_out.append(f"the tool {name_of(source)} of {member.name}")
    return kept


def _fits_a_file(option: str, value: Any) -> bool:
    """Found by trying, so that the rules on trust stay in one place."""
    if isinstance(value, str | bool) and option != "model" and ":" not in str(value):
        return True
    if option == "stop":
        return all(leaf.kind not in ("when", "on_tool") for leaf in value.leaves())
    try:
        if option == "mode":
            trial = Team("team", [AgentSpec("member")], model=DefaultModel(), mode=value)
        else:
            trial = Team("team", [AgentSpec("member", **{option: value})], model=DefaultModel())
        team_from_dict(team_to_dict(trial))
    except TeamGraphError:
        return False
    return True


def _is_stand_in(model: ModelSource) -> bool:
    return isinstance(model, CompatibleModel) and model.settings()["model"] == _STAND_IN["model"]


def _without_default(data: Json) -> Json:
    kept = dict(data)
    model = kept.get("model")
    if isinstance(model, dict) and model.get("model") == _STAND_IN["model"]:
        del kept["model"]
    if "members" in kept:
        kept["members"] = [_without_default(member) for member in kept["members"]]
    return kept
