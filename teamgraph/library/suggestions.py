"""Teams that nobody wrote by hand: from a description, or from a thread."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from teamgraph.agent import Agent
from teamgraph.background import wait
from teamgraph.errors import DefinitionError, InvalidInput, ModelError
from teamgraph.graphs.modes import MODES
from teamgraph.library.from_thread import team_from_thread
from teamgraph.library.trust import guarded_against_leaks
from teamgraph.models.base import Request
from teamgraph.models.default import DefaultModel, default_model
from teamgraph.models.resolve import resolve_model
from teamgraph.prompts import templates
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.names import find_name, first_clash, loosely
from teamgraph.spec.options import ModelSource
from teamgraph.spec.output import OutputSchema
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, storable, to_json
from teamgraph.team import Team
from teamgraph.tools import catalogue

__all__ = ["asuggest_team", "suggest_team", "team_from_thread"]

ATTEMPTS = 3
MAX_MEMBERS = 12

_PROMPT = """\
Design a small team of AI agents for what the user describes. Two to four members is usual, each \
with one clear job. Use short lower-case names. A role is one line. Instructions say how to do the \
job well, and what to hand back. Give a member only the tools that it needs.
The team's own instructions are for its lead, whom you do not list, or for everyone if its mode \
has no lead.

Modes:
{modes}

Tools:
{tools}"""
_EXISTING = """

These agents exist. Prefer one that fits to a new one: list it under its own name, and {fields}.
{agents}"""
_RETRY = "That team cannot be built: {problem} Reply with only the mended JSON."


def suggest_team(
    description: str, *, agents: Iterable[Agent | Team] = (), model: ModelSource = None
) -> Team:
    """Have a model design a valid team for a job. Nothing is run or saved.

    Args:
        description: What the team is to do, in plain words.
        agents: Agents and teams that it may use. Those that are chosen join unchanged. Where none
            fits, a new agent is made, with only the ready-made tools that need no trust.
        model: Designs the team, and is then the team's model. By default, the `DefaultModel`.

    Raises:
        ModelError: The model failed, or gave no valid team in three attempts.
    """
    return wait(asuggest_team(description, agents=agents, model=model))


async def asuggest_team(
    description: str, *, agents: Iterable[Agent | Team] = (), model: ModelSource = None
) -> Team:
    """`suggest_team`, for async code."""
    return await design_team(description, agents, model, takes_agents=True)


async def design_team(
    description: str, agents: Iterable[Agent | Team], model: ModelSource, *, takes_agents: bool
) -> Team:
    """Without `takes_agents`, every member is new, and may only have the name of one of them."""
    if not isinstance(description, str) or not description.strip():
        raise InvalidInput("Describe what the team should do.")
    if model is None:
        default_model()  # it says what to set, if there is none
        model = DefaultModel()
    existing, designer = _by_name(agents), resolve_model(model)
    output = OutputSchema.of(_proposal_schema())
    messages = [
        {"role": "system", "content": _system_prompt(existing, output, takes_agents)},
        {"role": "user", "content": storable(description)},
    ]
    request, spent = Request(messages, schema=dict(output.definition)), Usage()
    for _ in range(ATTEMPTS):
        reply = await designer.complete(request)
        spent.add(reply.usage)
        try:
            return _build(output.parse(reply.text), existing if takes_agents else {}, model)
        except (InvalidInput, DefinitionError) as error:
            problem = error
        answer = {"role": "assistant", "content": reply.text or "{}"}
        objection = {"role": "user", "content": _RETRY.format(problem=problem)}
        request = replace(request, messages=[*messages, answer, objection])
    raise ModelError(
        f"{designer.name} gave no valid team in {ATTEMPTS} attempts. The last: {problem}",
        usage=spent,
    ) from problem


def _by_name(agents: Iterable[Agent | Team]) -> dict[str, AgentSpec | Team]:
    listed = list(agents)
    for agent in listed:
        if not isinstance(agent, AgentSpec | Team):
            raise InvalidInput(f"`agents` lists Agents and Teams, not {agent!r}.")
    listed = list(dict.fromkeys(listed))
    clash = first_clash((agent.name for agent in listed), loosely)
    if clash:
        raise InvalidInput(f"{clash[0]!r} and {clash[1]!r} in `agents` read alike. Rename one.")
    return {agent.name: agent for agent in listed}


def _free_tools() -> dict[str, str]:
    """Each ready-made tool that needs no option and no trust, with what it does."""
    free = [n for n, e in catalogue.CATALOGUE.items() if not e.required]
    built = {name: catalogue.build(name) for name in free if not catalogue.trust_needed(name)}
    return {name: tool.description for name, tool in built.items() if not hasattr(tool, "tools")}


def _proposal_schema() -> Json:
    def record(**properties: Json) -> Json:
        required = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **required}

    text = {"type": "string"}
    tools = {"type": "array", "items": {"type": "string", "enum": list(_free_tools())}}
    member = record(name=text, role=text, instructions=text, tools=tools)
    return record(
        name=text,
        role=text,
        mode={"type": "string", "enum": list(MODES)},
        instructions=text,
        members={"type": "array", "items": member, "minItems": 1, "maxItems": MAX_MEMBERS},
    )


def _system_prompt(
    existing: Mapping[str, AgentSpec | Team], output: OutputSchema, takes_agents: bool
) -> str:
    modes = {name: (mode.__doc__ or "").partition("\n")[0] for name, mode in MODES.items()}
    prompt = _PROMPT.format(
        modes=templates.role_list(modes), tools=templates.role_list(_free_tools())
    )
    if existing:
        about = {name: _about(agent) for name, agent in existing.items()}
        fields = "leave its other fields empty" if takes_agents else "fill in its other fields too"
        prompt += _EXISTING.format(agents=templates.role_list(about), fields=fields)
    return f"{prompt}\n\n{templates.SCHEMA.format(schema=to_json(output.definition['schema']))}"


def _about(agent: AgentSpec | Team) -> str:
    names = ", ".join(dict.fromkeys(tool.name for tool in agent.all_tools()))
    return f"{agent.role} (tools: {names or 'none'})".strip()


def _build(proposal: Json, existing: Mapping[str, AgentSpec | Team], model: ModelSource) -> Team:
    def member(name: str, tools: list[str], **texts: Any) -> AgentSpec | Team:
        known = find_name(name, existing)
        if known:
            return existing[known]
        built = [catalogue.build(tool) for tool in dict.fromkeys(tools)]
        return Agent(name.strip(), tools=built, **texts)

    members = [member(**proposed) for proposed in proposal["members"]]
    options = {key: proposal[key] for key in ("role", "mode", "instructions")}
    return guarded_against_leaks(Team(proposal["name"].strip(), members, model=model, **options))
