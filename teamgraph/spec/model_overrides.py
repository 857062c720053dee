"""`team.replace(model=...)`: giving other models to the agents inside a team."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, TypeVar

from teamgraph.background import call
from teamgraph.spec.base import Definition
from teamgraph.spec.context import RunContext
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.options import ModelSource, is_factory
from teamgraph.state.values import Path

if TYPE_CHECKING:
    from teamgraph.spec.team import TeamSpec

TeamT = TypeVar("TeamT", bound="TeamSpec")
Models = Mapping[str, ModelSource]
"""By the name or path of an agent or a team, its new model."""


def names_for(path: Path) -> list[str]:
    """Each way to name a member, the fullest first: `a/b/c`, `b/c` and `c`."""
    return ["/".join(path[start:]) for start in range(len(path))]


def by_name(model: ModelSource, team: str, names: Set[str]) -> Models:
    """A mapping is by name, unless it is a model's `settings()` and nobody has such a name."""
    if isinstance(model, Mapping) and not ({"model", "fallback"} - names) & model.keys():
        return model
    return {team: model}


def team_with_models(
    team: TeamT, models: Models, above: Path = (), inherited: ModelSource = None
) -> TeamT:
    path = (*above, team.name)
    model = _model_at(path, models, inherited)
    given_lead, given_members = team.given["lead"], team.given["members"]

    def with_models(members: Iterable[MemberSpec]) -> list[MemberSpec]:
        return [_member_with_models(m, models, path, model) for m in members if m is not given_lead]

    changes = _model_changes(team, model)
    if is_factory(given_members):

        async def list_members(ctx: RunContext) -> list[MemberSpec]:
            return with_models(await call(given_members, ctx))

        changes["members"] = list_members
    else:
        changes["members"] = with_models(team.members)
    if team.lead:
        lead = _member_with_models(given_lead or team.lead_class("lead"), models, path, model)
        if given_lead or lead.model is not model:
            changes["lead"] = lead
        if lead.model is not None:  # the new model also replaces the one that planned
            changes["reasoning"] = bool(team.given["reasoning"])
    return team.with_options(**changes)


def _member_with_models(
    member: MemberSpec, models: Models, above: Path, inherited: ModelSource
) -> MemberSpec:
    if not isinstance(member, MemberSpec):  # a bare function, from a function that lists members
        return member
    if member.as_team:
        return team_with_models(member.as_team, models, above, inherited)
    if member.as_agent:
        model = _model_at((*above, member.name), models, inherited)
        return member.as_agent.with_options(**_model_changes(member.as_agent, model))
    return member


def _model_at(path: Path, models: Models, inherited: ModelSource) -> ModelSource:
    for name in names_for(path):
        if name in models:
            return models[name]
    return inherited


def _model_changes(definition: Definition, model: ModelSource) -> dict[str, Any]:
    if model is None:
        return {}
    return {"model": model, "reasoning": bool(definition.given["reasoning"])}
