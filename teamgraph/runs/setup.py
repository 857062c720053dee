"""The record of a team's setup, and the check that unfinished work still fits today's."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import orjson

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import DefinitionChanged
from teamgraph.nodes.seats import AgentSeat, TeamSeat
from teamgraph.prompts.rendering import Prompt
from teamgraph.spec.agent import Agent
from teamgraph.spec.definition import Definition
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import USER, Json, digest, storable
from teamgraph.state.work import Turn


def describe(part: Agent | TeamSpec) -> Json:
    """A definition as JSON for people to read. It holds no code and no keys."""
    described: Json = {"name": part.name, "role": part.role, "model": _model_name(part)}
    instructions = part.given["instructions"]
    described["instructions"] = {"function": True} if callable(instructions) else instructions
    if part.given["rules"]:
        wait = part.rules.approval_timeout
        seconds = None if wait is None else wait.total_seconds()
        described["rules"] = vars(part.rules) | {"approval_timeout": seconds}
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


def keep_setup(journal: Journal, root: TeamSeat) -> str:
    if "setup" not in root.cache:
        data = orjson.dumps(describe(root.spec))
        root.cache["setup"] = data, digest(data)
    return journal.keep(*root.cache["setup"])


async def check_unfinished_work(journal: Journal, root: TeamSeat) -> None:
    """Refuse to go on if open work needs a member, edge or tool that is gone or has changed."""
    thread = journal.thread
    for turn in _open_turns(thread.run.root):
        seat = root.find(turn.path)
        problem = None
        if seat is None or isinstance(seat, TeamSeat) != turn.is_team:
            problem = f"the member {turn.member!r}, which is gone"
        elif turn.team and (problem := _edge_gone(root, turn)):
            pass
        elif isinstance(seat, AgentSeat) and turn.replies and not turn.outcome:
            name = thread.effects[turn.replies[-1].key].input["prompt"]
            await journal.load([name])
            seat = seat.team.reviewer if turn.terms.get("review") else seat
            problem = _tool_changed(turn, seat, Prompt.read(journal.blobs[name]))
        if problem:
            raise DefinitionChanged(
                f"The thread {thread.id!r} has unfinished work that needs {problem}. Go on with "
                "the team as it was, or cancel the thread and give it a new task.",
                thread_id=thread.id,
            )


def _open_turns(team: Turn) -> Iterator[Turn]:
    for slot in team.open.values():
        yield slot.turns[-1]
        yield from _open_turns(slot.turns[-1])


def _edge_gone(root: TeamSeat, turn: Turn) -> str | None:
    team = root.find(turn.path[:-1])
    assert isinstance(team, TeamSeat)
    if bool(turn.terms.get("lead")) != (turn.member == team.lead):
        return f"{turn.member!r} in the part that it had, as lead or member"
    sender = turn.terms.get("sender", USER)
    if sender not in (USER, turn.member) and turn.member not in team.spec.handoffs.get(sender, ()):
        return f"the edge from {sender!r} to {turn.member!r}, which is gone"
    return None


def _tool_changed(turn: Turn, seat: AgentSeat, prompt: Prompt) -> str | None:
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in prompt.tools}
    for call in turn.replies[-1].calls:
        if call.is_taken_up or call.name not in offered or call.name in seat.controls:
            continue
        if (tool := seat.tools.get(call.name)) is None:
            return f"the tool {call.name!r} of {turn.member!r}, which is gone"
        if _unworded(tool.parameters) != _unworded(offered[call.name]):
            return f"the tool {call.name!r} of {turn.member!r}, which now has another schema"
    return None


def _unworded(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {
            k: _unworded(v)
            for k, v in schema.items()
            if not (k == "description" and isinstance(v, str))
        }
    return [_unworded(item) for item in schema] if isinstance(schema, list) else schema
