"""The description of the team that a run started with, as it is stored."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Required, TypedDict, cast
from weakref import WeakKeyDictionary

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.base import Definition
from teamgraph.spec.limits import Limits
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.mode import Mode
from teamgraph.spec.options import Instructions, ModelSource
from teamgraph.spec.rules import Rules
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import digest, storable, to_bytes

Scalar = str | int | float | None


class RulesDescription(TypedDict):
    """The arguments of a `Rules`."""

    ask: Sequence[str]
    never: Sequence[str]
    approval_timeout: float | None
    """In seconds."""


class Description(TypedDict, total=False):
    """An agent or a team, for people to read. It holds no code, no keys and no empty field."""

    name: Required[str]
    role: str
    model: str | None
    instructions: object
    """As they were given, or `{"function": True}`."""
    rules: RulesDescription | None
    memory: bool

    function: bool
    """Whether it is a function, a runnable or a remote agent."""

    # Of an agent.
    tools: list[str]

    # Of a team.
    mode: dict[str, Scalar]
    lead: "Description | None"
    members: "list[Description]"
    handoffs: Mapping[str, Sequence[str]]
    limits: dict[str, Scalar]


def describe(definition: MemberSpec) -> Description:
    """Stored runs are compared by the hash of this, so its keys and their order must stay."""
    if not isinstance(definition, Definition):
        return Description(name=definition.name, role=definition.role, function=True)
    described = Description(
        name=definition.name,
        role=definition.role,
        model=_model_name(definition.model),
        instructions=_instructions(definition.given["instructions"]),
        rules=_rules(definition.given["rules"]),
        memory=definition.memory,
    )
    if definition.as_agent:
        described["tools"] = [tool.name for tool in definition.as_agent.tools]
    if definition.as_team:
        _add_team_options(described, definition.as_team)
    return cast(Description, storable({name: value for name, value in described.items() if value}))


def _add_team_options(described: Description, team: TeamSpec) -> None:
    described["mode"] = {"name": team.mode.name, **_simple_fields(team.mode)}
    if team.lead:
        described["lead"] = describe(team.lead)
    described["members"] = [describe(member) for member in team.members]
    described["handoffs"] = dict(team.handoffs)
    described["limits"] = _simple_fields(team.limits)


def _instructions(instructions: Instructions) -> object:
    if callable(instructions):
        return {"function": True}
    return instructions


def _rules(rules: Rules | None) -> RulesDescription | None:
    if rules is None:
        return None
    seconds = None
    if rules.approval_timeout is not None:
        seconds = rules.approval_timeout.total_seconds()
    return {"ask": rules.ask, "never": rules.never, "approval_timeout": seconds}


def _simple_fields(options: Mode | Limits) -> dict[str, Scalar]:
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    return {name: value for name, value in values.items() if isinstance(value, Scalar)}


def _model_name(model: ModelSource) -> str | None:
    if model is None or isinstance(model, str):
        return model
    return str(getattr(model, "name", None) or type(model).__name__)


_stored: WeakKeyDictionary[BoundTeam, tuple[bytes, str]] = WeakKeyDictionary()


def store_setup(journal: Journal, root: BoundTeam) -> str:
    """Store the team's description with the thread, and return its hash."""
    if root not in _stored:
        data = to_bytes(describe(root.spec))
        _stored[root] = data, digest(data)
    return journal.keep(*_stored[root])
