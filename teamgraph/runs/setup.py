"""The record of the setup that a run started with."""

import dataclasses
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.agent import Agent
from teamgraph.spec.base import Definition
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import Json, digest, storable, to_bytes


def describe(part: Agent | TeamSpec) -> Json:
    """A definition as JSON for people to read. It holds no code and no keys."""
    described: Json = {"name": part.name, "role": part.role, "model": _model_name(part)}
    instructions = part.given["instructions"]
    described["instructions"] = {"function": True} if callable(instructions) else instructions
    if part.given["rules"]:
        wait = part.rules.approval_timeout
        seconds = None if wait is None else wait.total_seconds()
        described["rules"] = {
            "ask": part.rules.ask,
            "never": part.rules.never,
            "approval_timeout": seconds,
        }
    described["memory"] = part.memory
    if isinstance(part, Agent):
        described["tools"] = [tool.name for tool in part.tools]
    else:
        described |= {
            "mode": {"name": part.mode.name, **_fields(part.mode)},
            "lead": part.lead and describe(part.lead),
            "members": [describe(member) for member in part.members],
            "handoffs": dict(part.handoffs),
            "limits": _fields(part.limits),
        }
    return dict(storable({name: value for name, value in described.items() if value}))


def _fields(options: Any) -> Json:
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    return {k: v for k, v in values.items() if isinstance(v, str | int | float | None)}


def _model_name(part: Definition) -> str | None:
    model = part.model
    if model is None or isinstance(model, str):
        return model
    return str(getattr(model, "name", None) or type(model).__name__)


def keep_setup(journal: Journal, root: BoundTeam) -> str:
    if "setup" not in root.cache:
        data = to_bytes(describe(root.spec))
        root.cache["setup"] = data, digest(data)
    return journal.keep(*root.cache["setup"])
