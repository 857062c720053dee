"""What a thread's side panel shows."""

from collections.abc import Collection
from dataclasses import dataclass

from teamgraph.spec.team import TeamSpec
from teamgraph.state.usage import Usage
from teamgraph.state.values import Path
from teamgraph.views.team_outline import members_of
from teamgraph.views.thread_reader import ThreadReader


@dataclass(frozen=True)
class MemberRow:
    path: Path
    name: str
    role: str
    depth: int
    badge: str
    status: str


def member_rows(team: TeamSpec, reader: ThreadReader, asking: Collection[Path]) -> list[MemberRow]:
    """Each member, as it stands in the latest run. Those `asking` wait for this visitor."""
    statuses, guests = reader.work.of_members(), reader.guests
    rows = []
    for member in members_of(team):
        badge = ""
        if member.depth == 0 and member.name in guests:
            badge = "guest"
        elif member.is_lead and member.name != "lead":
            badge = "lead"
        status = statuses.get(member.path, "idle")
        if member.path in asking:
            status = "needs_user"
        rows.append(MemberRow(member.path, member.name, member.role, member.depth, badge, status))
    return rows


def usage_by_member(usage: Usage) -> list[tuple[str, Usage]]:
    """The dearest first: by cost where every price is known, and else by tokens."""
    named = [(path.partition("/")[2], spent) for path, spent in usage.by_member.items()]
    named.sort(key=lambda pair: pair[1].total_tokens, reverse=True)
    if usage.cost is not None:
        named.sort(key=lambda pair: pair[1].cost or 0, reverse=True)
    return named
