"""The calls that pass work on, or end an agent's turn: `delegate`, `handoff`, `report`."""

from collections.abc import Sequence

from teamgraph.nodes.approval import Refused
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.turns import open_turn, with_post_hooks
from teamgraph.prompts import templates
from teamgraph.spec.names import find_name
from teamgraph.state.records import CallAnswered, MemberStatus, TurnEnded, TurnOpened
from teamgraph.state.tree import Call, Turn
from teamgraph.state.values import USER

_STATUSES: tuple[MemberStatus, ...] = ("partial", "blocked", "needs_user", "finished")


def accepted(result: str) -> CallAnswered:
    return CallAnswered(result=result, control=True)


def refused(reason: str) -> CallAnswered:
    return CallAnswered(result=reason, failed=True, control=True)


def ends_turn(agent: BoundAgent, call: Call) -> bool:
    return call.name in ("handoff", "report") or agent.control == "route"


def delegate(runtime: Runtime, lead: Turn, calls: list[Call]) -> None:
    """Open a turn for each valid call. Their outcomes will be the calls' results."""
    assert lead.team
    members = runtime.agent(lead).member_targets
    turns = {}
    for call in calls:
        try:
            member, task = member_argument(call, "member", members), text_argument(call, "task")
        except Refused as refusal:
            runtime.journal.add(call.key, refused(str(refusal)))
            continue
        opened = TurnOpened(member=member, task=task, sender=lead.member, call=call.key)
        opened.chosen = opened.lead_reads = True
        turns[call.key.turn(0)] = opened
    runtime.gates.admit_handoffs(lead.team, list(turns))
    for key, opened in turns.items():
        open_turn(runtime, lead.team, key, opened)


async def hand_over(runtime: Runtime, turn: Turn, calls: list[Call]) -> None:
    """End the turn with the first of these calls that is valid."""
    for place, call in enumerate(calls):
        try:
            content, ended = _read_ending(runtime.agent(turn), turn, call)
        except Refused as refusal:
            runtime.journal.add(call.key, refused(str(refusal)))
            continue
        ended = await with_post_hooks(runtime, turn, content, ended)
        _end_with(runtime, turn, ended, call, calls[place + 1 :])
        return


def _end_with(
    runtime: Runtime, turn: Turn, ended: TurnEnded, taken: Call, others: list[Call]
) -> None:
    assert turn.team
    receiver = None if ended.to == USER else ended.to
    if receiver:
        runtime.gates.admit_handoffs(turn.team, [turn.next_turn_key])
    answers = [(taken, accepted(f"Handed to {ended.to}." if ended.to else "Reported."))]
    answers += ((other, refused(templates.NOT_TAKEN)) for other in others)
    runtime.gates.end_turn(turn, ended, answers)
    if receiver:
        opened = TurnOpened(member=receiver, sender=turn.member, chosen=True)
        open_turn(runtime, turn.team, turn.next_turn_key, opened)


def _read_ending(agent: BoundAgent, turn: Turn, call: Call) -> tuple[str, TurnEnded]:
    """The result that a call ends its turn with, and how it ends."""
    assert turn.delegation
    if call.name == "report":
        status = _reported_status(agent, turn, call)
        return text_argument(call, "result"), TurnEnded(status=status)
    if call.name == "delegate":
        to = member_argument(call, "member", agent.member_targets)
        return text_argument(call, "task"), TurnEnded(status="finished", to=to)
    to = member_argument(call, "to", agent.targets if agent.control == "handoff" else [USER])
    message = text_argument(call, "message", turn.replies[-1].text or "Over to you.")
    lead_waits_for_it = to == agent.team.lead and turn.delegation.opened.lead_reads
    return message, TurnEnded(status="finished", to=None if lead_waits_for_it else to)


def _reported_status(agent: BoundAgent, turn: Turn, call: Call) -> MemberStatus:
    written = find_name((call.arguments or {}).get("status"), _STATUSES)
    status = next((status for status in _STATUSES if status == written), None)
    if status is None:
        raise Refused(f"Error: status must be one of: {', '.join(templates.UNFINISHED)}.")
    if status == "finished" and (agent.spec.output or turn.run.opened.schema):
        raise Refused("Error: to finish, reply with your answer and call no tool.")
    return status


def text_argument(call: Call, name: str, default: str | None = None) -> str:
    if call.arguments is None:
        raise Refused(templates.NOT_JSON)
    value = call.arguments.get(name)
    if value in (None, ""):
        value = default
    if not isinstance(value, str) or not value.strip():
        raise Refused(f"Error: invalid arguments. {name} must be a string that is not empty.")
    return value


def member_argument(call: Call, name: str, allowed: Sequence[str]) -> str:
    written = (call.arguments or {}).get(name)
    if member := find_name(written, allowed):
        return member
    raise Refused(
        f"Error: work cannot go to {written!r}. {name} must be one of: {', '.join(allowed)}."
    )
