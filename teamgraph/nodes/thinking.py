"""The model node: get a reply, and act on what it asks of the team."""

from typing import Any

from teamgraph.errors import InvalidInput, ModelError
from teamgraph.nodes.asking import ask_for_reply
from teamgraph.nodes.board import run_board
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.clearance import Refused
from teamgraph.nodes.controls import answer, member_argument, text_argument
from teamgraph.nodes.directing import would_answer
from teamgraph.nodes.executor import use_tools, waiting_calls
from teamgraph.nodes.reply_checks import goes_in_circles, is_plain_pass, written_call
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.turns import begin, finish, next_hop, next_reply_key, open_turn, run_schema
from teamgraph.prompts import templates
from teamgraph.spec.names import find_name
from teamgraph.spec.output import OutputSchema
from teamgraph.state.records import Terms
from teamgraph.state.tree import Call, ModelReply, Turn
from teamgraph.state.values import USER, Json

REPAIRS = 2


async def think(attempt: Runtime, turn: Turn) -> None:
    seat = attempt.seat(turn)
    if not turn.replies or turn.replies[-1].is_complete:
        if goes_in_circles(turn) and not attempt.recorded_reply(next_reply_key(turn)):
            stopped = await finish(
                attempt, turn, "", status="partial", error=templates.WENT_IN_CIRCLES
            )
            attempt.journal.add("outcome", turn.key, stopped)
            return
        if seat.spec.hooks.pre or seat.remembers:
            await attempt.check_stops(turn)
            await begin(attempt, turn, seat)
        await ask_for_reply(attempt, turn, seat)
    reply = turn.replies[-1]
    if not reply.calls:
        await _conclude(attempt, turn, seat, reply)
        return
    if not seat.has_tools and waiting_calls(turn, seat):  # it has no executor to refuse them
        await use_tools(attempt, turn)
    asked = [c for c in reply.calls if c.name in seat.controls and not c.is_taken_up]
    ending = [c for c in asked if c.name in ("handoff", "report") or seat.control == "route"]
    if passing := [call for call in asked if call not in ending]:
        await (run_board if seat.control == "plan" else _delegate)(attempt, turn, seat, passing)
    if ending and not turn.outcome and all(c.is_complete or c in ending for c in reply.calls):
        await _end_turn(attempt, turn, seat, ending)


async def _conclude(attempt: Runtime, turn: Turn, seat: BoundAgent, reply: ModelReply) -> None:
    """Plain text means finished, if it has the form that it must."""
    schema = None if seat.reviewing else seat.spec.output
    if "schema" in turn.run.terms and would_answer(attempt, turn, reply.text):
        schema = run_schema(turn)
    if objection := _objection(attempt, seat, schema, reply):
        attempt.journal.add("objection", turn.key, {"text": objection})
        if sum(bool(said.objection) for said in turn.replies) % (REPAIRS + 1) == 0:
            raise ModelError(f"{seat.model.name} gave no usable answer. It was told: {objection}")
        return
    ending: Json = {"schema": schema and schema.definition}
    if reply.truncated:
        ending |= {"error": "The reply was cut at the model's cap on length."}
        is_expected = getattr(seat.model, "max_tokens", None) and not turn.is_read
        ending |= {"status": "finished" if is_expected else "partial"}
    attempt.journal.add("outcome", turn.key, await finish(attempt, turn, reply.text, **ending))


def _objection(
    attempt: Runtime, seat: BoundAgent, schema: OutputSchema | None, reply: ModelReply
) -> str | None:
    if schema:
        try:
            schema.parse(reply.text)
        except InvalidInput as problem:
            return templates.INVALID_ANSWER.format(problem=problem)
        return None
    if recorded := attempt.recorded_reply(reply.key):  # our own rules may have changed since
        return recorded.objection
    if seat.reviewing and seat.control and not is_plain_pass(reply.text):
        return templates.PASS_OR_SEND_BACK
    if tool := written_call(reply.text, [*seat.tools, *seat.controls]):
        return templates.CALL_IT.format(tool=tool)
    return None


async def _delegate(attempt: Runtime, turn: Turn, seat: BoundAgent, calls: list[Call]) -> None:
    assert turn.team
    members = seat.member_targets
    taken = {}
    for call in calls:
        try:
            taken[call.key] = member_argument(call, "member", members), text_argument(call, "task")
        except Refused as refusal:
            answer(attempt, call, str(refusal), failed=True)
    attempt.admit_handoffs(turn.team, [f"{key}/0" for key in taken])
    for key, (member, task) in taken.items():
        terms = Terms(task=task, sender=turn.member, call=key, chosen=True, lead_reads=True)
        open_turn(attempt, turn.team, f"{key}/0", member, **terms)


async def _end_turn(attempt: Runtime, turn: Turn, seat: BoundAgent, calls: list[Call]) -> None:
    """Take the first handoff or report that is valid."""
    assert turn.team
    for index, call in enumerate(calls):
        try:
            content, ending = _read_ending(turn, seat, call)
        except Refused as refusal:
            answer(attempt, call, str(refusal), failed=True)
            continue
        to = ending.get("to")
        outcome = await finish(attempt, turn, content, **ending)
        if to and to != USER:
            attempt.admit_handoffs(turn.team, [next_hop(turn)])
        answer(attempt, call, f"Handed to {to}." if to else "Reported.")
        for other in calls[index + 1 :]:
            answer(attempt, other, templates.NOT_TAKEN, failed=True)
        attempt.journal.add("outcome", turn.key, outcome)
        if to and to != USER:
            open_turn(attempt, turn.team, next_hop(turn), to, sender=turn.member, chosen=True)
        return


def _read_ending(turn: Turn, seat: BoundAgent, call: Call) -> tuple[str, dict[str, Any]]:
    assert turn.slot
    if call.name == "report":
        status = find_name(
            (call.arguments or {}).get("status"), (*templates.UNFINISHED, "finished")
        )
        if status is None:
            raise Refused(f"Error: status must be one of: {', '.join(templates.UNFINISHED)}.")
        if status == "finished" and (seat.spec.output or "schema" in turn.run.terms):
            raise Refused("Error: to finish, reply with your answer and call no tool.")
        return text_argument(call, "result"), {"status": status}
    if call.name == "delegate":
        to = member_argument(call, "member", seat.member_targets)
        return text_argument(call, "task"), {"to": to}
    to = member_argument(call, "to", seat.targets if seat.control == "handoff" else [USER])
    message = text_argument(call, "message", turn.replies[-1].text or "Over to you.")
    if to == seat.team.lead and turn.slot.terms.get("lead_reads"):  # it is waiting for just this
        return message, {}
    return message, {"to": to}
