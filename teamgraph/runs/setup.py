"""The record of the setup that a run started with."""

import dataclasses
from weakref import WeakKeyDictionary

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.base import Definition
from teamgraph.spec.limits import Limits
from teamgraph.spec.mode import Mode
from teamgraph.spec.options import Instructions, ModelSource
from teamgraph.spec.rules import Rules
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import Json, digest, storable, to_bytes


def describe(definition: Definition) -> Json:
    """An agent or a team as JSON for people to read. It holds no code and no keys.

    Stored runs are compared by the hash of this, so its keys and their order must stay.
    """
    described: Json = {
        "name": definition.name,
        "role": definition.role,
        "model": _model_name(definition.model),
        "instructions": _instructions(definition.given["instructions"]),
        "rules": _rules(definition.given["rules"]),
        "memory": definition.memory,
    }
    if definition.as_agent:
        described["tools"] = [tool.name for tool in definition.as_agent.tools]
    if definition.as_team:
        described |= _team_options(definition.as_team)
    return dict(storable({name: value for name, value in described.items() if value}))


def _team_options(team: TeamSpec) -> Json:
    return {
        "mode": {"name": team.mode.name, **_simple_fields(team.mode)},
        "lead": team.lead and describe(team.lead),
        "members": [describe(member) for member in team.members],
        "handoffs": dict(team.handoffs),
        "limits": _simple_fields(team.limits),
    }


def _instructions(instructions: Instructions) -> object:
    if callable(instructions):
        return {"function": True}
    return instructions


def _rules(rules: Rules | None) -> Json | None:
    if rules is None:
        return None
    seconds = None
    if rules.approval_timeout is not None:
        seconds = rules.approval_timeout.total_seconds()
    return {"ask": rules.ask, "never": rules.never, "approval_timeout": seconds}


def _simple_fields(options: Mode | Limits) -> Json:
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    return {k: v for k, v in values.items() if isinstance(v, str | int | float | None)}


def _model_name(model: ModelSource) -> str | None:
    if model is None or isinstance(model, str):
        return model
    return str(getattr(model, "name", None) or type(model).__name__)


_stored: WeakKeyDictionary[BoundTeam, tuple[bytes, str]] = WeakKeyDictionary()


def keep_setup(journal: Journal, root: BoundTeam) -> str:
    """Store the team's description with the thread, and return its hash."""
    if root not in _stored:
        data = to_bytes(describe(root.spec))
        _stored[root] = data, digest(data)
    return journal.keep(*_stored[root])
