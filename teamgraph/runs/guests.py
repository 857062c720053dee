"""Guests: agents that join a team for one thread."""

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import DefinitionChanged, DefinitionError
from teamgraph.runs.setup import describe
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.handoffs import default_edges
from teamgraph.spec.rules import Rules
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool
from teamgraph.state.records import GuestInvited

_TOOL_FIELDS = (
    *("function", "name", "approval", "user_input", "external", "category", "idempotent"),
    "timeout",
)


def with_guests(team: TeamSpec, guests: list[AgentSpec]) -> TeamSpec:
    """The team with each guest as a last member, and with the edges that its mode gives one."""
    if not guests:
        return team
    if not team.mode.guests:
        raise DefinitionError(f"The team {team.name!r} does not allow guests.")
    members = [*team.members, *guests]
    default = default_edges(team.mode, [member.name for member in members], team.lead_name)
    guest_names = {guest.name for guest in guests}
    handoffs = {}
    for sender, targets in team.handoffs.items():
        to_guests = [to for to in default[sender] if to in guest_names]
        handoffs[sender] = [*targets, *to_guests]
    return team.with_options(members=members, handoffs=handoffs)


def guest_record(guest: AgentSpec, team: TeamSpec) -> GuestInvited:
    """A guest as it is stored."""
    described = describe(guest)
    record = GuestInvited(
        name=described["name"],
        portable=_is_portable(guest, team),
        role=described.get("role", ""),
        instructions=described.get("instructions"),
        model=described.get("model"),
        memory=described.get("memory", False),
        tools=described.get("tools", []),
    )
    rules = described.get("rules")
    if rules:
        record.rules = dict(rules)
    return record


def _is_portable(guest: AgentSpec, team: TeamSpec) -> bool:
    """Whether another process can build the guest from its record."""
    given = guest.given
    if given["output_schema"] or given["reasoning"] or given["hooks"] or given["knowledge"]:
        return False
    if guest.is_dynamic or callable(guest.instructions):
        return False
    if not isinstance(guest.model, str | None):
        return False
    return all(_is_found_by_name(tool, team) for tool in guest.tools)


def _is_found_by_name(tool: Tool, team: TeamSpec) -> bool:
    """Whether the team has a tool of this name, and each that it has is the same as this one."""
    same_name = [other for other in team.all_tools() if other.name == tool.name]
    return bool(same_name) and all(_is_same(tool, other) for other in same_name)


def _is_same(tool: Tool, other: Tool) -> bool:
    return all(getattr(tool, name) == getattr(other, name) for name in _TOOL_FIELDS)


def guests_of(journal: Journal, team: TeamSpec) -> list[AgentSpec]:
    """The thread's guests: as invited in this process, or else built from their records."""
    members = {part.name for part in team.parts}  # a guest may since have joined for good
    guests = []
    for name, record in journal.thread.guests.items():
        if name not in members:
            invited_here = journal.store.guests.get((journal.row.number, name))
            guests.append(invited_here or _from_record(record, team, journal.thread.id))
    return guests


def _from_record(record: GuestInvited, team: TeamSpec, thread_id: str) -> AgentSpec:
    tools = {tool.name: tool for tool in team.all_tools()}
    # An imported record cannot be trusted: a model's settings in it could send a key anywhere.
    is_portable = record.portable and isinstance(record.model, str | None)
    if not is_portable or not tools.keys() >= set(record.tools):
        raise DefinitionChanged(
            f"The guest {record.name!r} has a model, tools or code that only the process that "
            "invited it knows. Invite it again here, with team.thread(id).invite(agent).",
            thread_id=thread_id,
        )
    rules = None
    if record.rules is not None:
        rules = Rules(**record.rules).unchecked()
    return AgentSpec(
        record.name,
        role=record.role,
        instructions=record.instructions or "",
        model=record.model,
        tools=[tools[name] for name in record.tools],
        rules=rules,
        memory=record.memory,
    )
