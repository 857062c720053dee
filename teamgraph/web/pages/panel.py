"""What a thread's side panel shows."""

from dataclasses import dataclass, replace

from teamgraph.spec.team import TeamSpec
from teamgraph.state.usage import Usage
from teamgraph.views.entries import PlannedTask
from teamgraph.views.team_outline import members_of
from teamgraph.views.thread_reader import ThreadReader
from teamgraph.views.transcript import Transcript


@dataclass(frozen=True)
class MemberRow:
    name: str
    role: str
    depth: int
    badge: str
    status: str


def member_rows(team: TeamSpec, reader: ThreadReader) -> list[MemberRow]:
    """Each member, as it stands in the latest run."""
    statuses, guests = reader.member_statuses(), reader.guests
    rows = []
    for member in members_of(team):
        badge = ""
        if member.depth == 0 and member.name in guests:
            badge = "guest"
        elif member.is_lead and member.name != "lead":
            badge = "lead"
        status = statuses.get(member.path, "idle")
        rows.append(MemberRow(member.name, member.role, member.depth, badge, status))
    return rows


def planned_tasks(transcript: Transcript, reader: ThreadReader) -> list[PlannedTask]:
    """Of the latest plan. No task is at work in a thread that is not."""
    plan = transcript.plans.get(transcript.latest_lead)
    if plan is None:
        return []
    tasks = []
    for task in plan.tasks:
        if task.status == "running":
            task = replace(task, status=reader.unfinished_status)
        tasks.append(task)
    return tasks


def usage_by_member(usage: Usage) -> list[tuple[str, Usage]]:
    """The dearest first: by cost where every price is known, and else by tokens."""
    named = [(path.partition("/")[2], spent) for path, spent in usage.by_member.items()]
    named.sort(key=lambda pair: pair[1].total_tokens, reverse=True)
    if usage.cost is not None:
        named.sort(key=lambda pair: pair[1].cost or 0, reverse=True)
    return named
