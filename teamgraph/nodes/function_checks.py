"""Whether a function member may run. As a tool is, it is never repeated unasked."""

from typing import NoReturn

from teamgraph.nodes import late_calls
from teamgraph.nodes.approval import doubt_message
from teamgraph.nodes.cleared_call import ClearedFunction
from teamgraph.nodes.fan_out import named
from teamgraph.nodes.runtime import Runtime, Suspended, TurnError
from teamgraph.spec.stored_values import stored_value
from teamgraph.state.inherited import signature
from teamgraph.state.records import (
    FunctionStarted,
    RequirementDecided,
    RequirementKind,
    RequirementOpened,
    RunEnded,
    ToolFinished,
)
from teamgraph.state.tree import Turn
from teamgraph.state.values import to_text


def authorize(runtime: Runtime, turn: Turn, started: FunctionStarted) -> ClearedFunction:
    """Raises `Suspended` while it waits for a person."""
    step, call, key = turn.function_step, signature(started), turn.next_reply_key
    if (step and step.is_open) or call in runtime.thread.in_doubt:
        if (key, "uncertain") in runtime.run.asked:
            return _despite_doubt(runtime, turn)
        late = late_calls.claim(runtime.journal, key, call)
        if late or started.repeatable:
            return ClearedFunction(late=late)
        return _despite_doubt(runtime, turn)
    inherited = runtime.thread.inherited.get(runtime.run.key)
    if step or inherited is None or not inherited.live.isdisjoint(turn.path):
        return ClearedFunction()
    if inherited.results.get(call):
        started.carried = True
        return ClearedFunction(known=inherited.results[call][0])
    if started.repeatable or call in inherited.retried or not inherited.arguments_of(started.name):
        return ClearedFunction()
    message = f"The original thread already ran {turn.member}, on another input. Run it again?"
    _ask(runtime, turn, "approval", message)
    return ClearedFunction(guarded=True)


def _despite_doubt(runtime: Runtime, turn: Turn) -> ClearedFunction:
    decision = _ask(runtime, turn, "uncertain", doubt_message(named(turn)))
    if decision.action == "approve":
        return ClearedFunction(guarded=True)
    function = runtime.member(turn).spec.as_function
    text, schema = stored_value(decision.value, function.output if function else None)
    return ClearedFunction(known=ToolFinished(result=text, schema=schema))


def _ask(runtime: Runtime, turn: Turn, kind: RequirementKind, message: str) -> RequirementDecided:
    asked = RequirementOpened(
        requirement_kind=kind, path=turn.path, message=message, tool=turn.member
    )
    decision = runtime.gates.decision(turn, turn.next_reply_key, asked)
    if decision.action not in ("approve", "answer"):
        why = to_text(decision.value or "")
        refuse(runtime, turn, f"A person chose not to run {turn.member} again.", why)
    return decision


def refuse(runtime: Runtime, turn: Turn, what: str, why: str) -> NoReturn:
    """A lead is told. With none, the run stops."""
    reason = f"{what} {why}".strip()
    if runtime.may_fall_short(turn):
        raise TurnError(reason)
    runtime.end(RunEnded(status="stopped", reason=reason))
    raise Suspended
