"""Who sits at the table for one attempt: members and tools chosen at run time, and guests."""

from collections.abc import Iterable
from typing import Any

from teamgraph.background import call
from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import DefinitionChanged, DefinitionError, TeamGraphError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs.setup import describe
from teamgraph.spec.agent import Agent
from teamgraph.spec.base import Definition
from teamgraph.spec.context import RunContext
from teamgraph.spec.handoffs import default_edges
from teamgraph.spec.options import is_factory
from teamgraph.spec.rules import Rules
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool, list_tools
from teamgraph.state.values import USER, Json


def needs_casting(root: BoundTeam, journal: Journal) -> bool:
    return root.spec.is_dynamic or root.uses_recall or bool(journal.thread.guests)


async def cast(
    root: BoundTeam, journal: Journal, ctx: RunContext, guests: Iterable[Agent]
) -> BoundTeam:
    try:
        spec = await _resolved(root.spec, ctx)
        spec = with_guests(spec, [await _resolved(guest, ctx) for guest in guests])
    except TeamGraphError:
        raise
    except Exception as error:
        raise TeamGraphError(
            f"The members or tools of {root.spec.name!r} could not be listed: {error!r}",
            thread_id=ctx.thread_id,
        ) from error
    seats = BoundTeam(spec, recall=(journal.store.db, ctx.user_id))
    seats.check_models()
    return seats


def _varies(part: Any) -> bool:
    parts = (p for _, p in part.walk())
    return any(is_factory(p.given.get(option)) for p in parts for option in ("members", "tools"))


async def _resolved(part: Any, ctx: RunContext) -> Any:
    if not part.is_dynamic:
        return part
    if not (part.given["rules"] and _varies(part)):
        return await _with_listed_parts(part, ctx, {})
    resolved = await _with_listed_parts(part, ctx, {"rules": part.rules.unchecked()})
    tools = resolved.tools if isinstance(resolved, Agent) else resolved.all_tools()
    part.rules.check_names_for_run(part.name, tools)
    return resolved


async def _with_listed_parts(part: Any, ctx: RunContext, changes: Json) -> Any:
    if isinstance(part, Agent):
        sources = part.given["tools"]
        listed = await call(sources, ctx) if is_factory(sources) else sources
        return Definition.replace(part, tools=await _all_tools(listed), **changes)
    members = part.members or await call(part.given["members"], ctx)
    changes["members"] = [await _resolved(member, ctx) for member in members]
    if part.lead and part.lead.is_dynamic:
        changes |= dict.fromkeys(("instructions", "tools", "reasoning"))
        changes["lead"] = await _resolved(part.lead, ctx)
    if not part.members and (given := part.given["handoffs"]):  # the map may name absent members
        here = {USER, part.name, "lead", *(p.name for p in (*members, *part.parts))}
        changes["handoffs"] = {
            name: [to for to in targets if to in here]
            for name, targets in given.items()
            if name in here
        }
    return Definition.replace(part, **changes)


async def _all_tools(sources: Any) -> list[Tool]:
    tools, later = list_tools([sources or ()])
    for listing in later:
        tools += await _all_tools(await listing())
    return tools


def with_guests(team: TeamSpec, guests: list[Agent]) -> TeamSpec:
    """The team with each guest as a last member, and with the edges that its mode gives one."""
    if not guests:
        return team
    if not team.mode.guests:
        raise DefinitionError(f"The team {team.name!r} does not allow guests.")
    names = [guest.name for guest in guests]
    members = [*(member.name for member in team.members), *names]
    default = default_edges(team.mode, members, team.lead and team.lead.name)  # type: ignore[arg-type]
    handoffs = {
        name: [*targets, *(to for to in default[name] if to in names)]
        for name, targets in team.handoffs.items()
    }
    return Definition.replace(team, members=[*team.members, *guests], handoffs=handoffs)


def guest_record(guest: Agent, team: TeamSpec) -> Json:
    """A guest as it is stored. It is `portable` if another process can build it again from that."""
    shared = {tool.function: tool for tool in team.all_tools()}
    given = guest.given
    plain = not any(given[name] for name in ("output_schema", "reasoning", "hooks", "knowledge"))
    plain &= isinstance(guest.model, str | None) and not (
        guest.is_dynamic or callable(guest.instructions)
    )
    plain &= all(
        (same := shared.get(tool.function))
        and vars(same).items() >= _guards(tool).items()
        and _named_once(team, same)
        for tool in guest.tools
    )
    return describe(guest) | {"portable": plain}


def _guards(tool: Tool) -> Json:
    names = ("name", "approval", "user_input", "external", "category", "idempotent", "timeout")
    return {name: getattr(tool, name) for name in names}


def _named_once(team: TeamSpec, tool: Tool) -> bool:
    others = (other for other in team.all_tools() if other.name == tool.name)
    return all(
        (other.function, _guards(other)) == (tool.function, _guards(tool)) for other in others
    )


def guests_of(journal: Journal, team: TeamSpec) -> list[Agent]:
    """The thread's guests: as invited in this process, or else built from their records."""
    members = {part.name for part in team.parts}  # a guest may since have joined for good
    return [
        journal.store.guests.get((journal.row.number, name)) or _rebuilt(record, team, journal)
        for name, record in journal.thread.guests.items()
        if name not in members
    ]


def _rebuilt(record: Json, team: TeamSpec, journal: Journal) -> Agent:
    tools = {tool.name: tool for tool in team.all_tools()}
    # An imported record is not ours: a model's settings in it could send a key anywhere.
    portable = record["portable"] and isinstance(record.get("model"), str | None)
    if not portable or not tools.keys() >= {*record.get("tools", ())}:
        raise DefinitionChanged(
            f"The guest {record['name']!r} has a model, tools or code that only the process that "
            "invited it knows. Invite it again here, with team.thread(id).invite(agent).",
            thread_id=journal.thread.id,
        )
    options = {k: record[k] for k in ("role", "instructions", "model", "memory") if k in record}
    rules = Rules(**record["rules"]).unchecked() if "rules" in record else None
    return Agent(
        record["name"], tools=[tools[n] for n in record.get("tools", ())], rules=rules, **options
    )
