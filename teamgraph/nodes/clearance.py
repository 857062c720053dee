"""Whether a tool call may run, and with what. This is where promises about approval are kept."""

from dataclasses import dataclass
from typing import Any

from teamgraph.background import call as call_function
from teamgraph.errors import InvalidInput, suggest
from teamgraph.nodes.attempt import Attempt
from teamgraph.nodes.seats import AgentSeat
from teamgraph.prompts import wording
from teamgraph.spec.json_schemas import schema_checker, standing_alone
from teamgraph.spec.rules import ALWAYS_ASK, approval_wait
from teamgraph.spec.tool import Tool
from teamgraph.state.requirements import Decision, Kind
from teamgraph.state.transcript import signature
from teamgraph.state.values import Json, storable, to_json, to_text
from teamgraph.state.work import Call, Turn


class Refused(Exception):
    """The call does not run, and the model is told this."""


@dataclass(slots=True)
class Cleared:
    call: Call
    tool: Tool
    arguments: Json
    keywords: Json
    guarded: bool = False
    supplied: str | None = None
    """Its result, if a person or the caller gave that."""
    carried: Json | None = None
    """Its `finished` record in the thread that this one forked."""

    @property
    def started(self) -> Json:
        """The body of its `started` record."""
        started: Json = {"kind": "tool", "name": self.tool.name, "arguments": self.arguments}
        if repr(self.keywords) != repr(self.arguments):
            started["validated"] = storable(self.keywords)
        return started | {"carried": True} if self.carried else started

    @property
    def preface(self) -> str:
        """Tells the model if what ran is not what it asked for."""
        hidden = self.tool.user_input
        asked, ran = (
            {name: value for name, value in arguments.items() if name not in hidden}
            for arguments in (self.call.arguments or {}, self.arguments)
        )
        return "" if asked == ran else wording.EDITED.format(arguments=to_json(ran))


async def clear(attempt: Attempt, turn: Turn, seat: AgentSeat, call: Call) -> Cleared:
    """Raises `Refused` if the call must not run, and `Hold` while it waits for a person."""
    tool = usable_tool(seat, call)
    gate = _Gate(attempt, turn, seat, call, tool)
    if call.effect and call.effect.is_open:  # it began, and was cut off
        cleared = gate.cleared(call.effect.input["arguments"], guarded=True)
        if tool.external:
            return gate.run_by_caller(cleared)
        return cleared if tool.idempotent else gate.despite_doubt(cleared)
    cleared = gate.cleared(gate.with_user_input())
    thread = attempt.thread
    same_call = signature(cleared.started) if thread.in_doubt or thread.carried else ""
    if not (tool.idempotent or tool.external) and same_call in thread.in_doubt:
        return gate.despite_doubt(cleared)
    if await gate.needs_approval(cleared):
        cleared = gate.approved(cleared)
    if tool.external:
        return gate.run_by_caller(cleared)
    if not cleared.guarded and (results := thread.carried.get(same_call)):
        cleared.carried = results[0]
    return cleared


def usable_tool(seat: AgentSeat, call: Call) -> Tool:
    if (tool := seat.tools.get(call.name)) is None:
        known = [*seat.tools, *seat.controls]
        raise Refused(f"Error: there is no tool {call.name!r}. {suggest(call.name, known)}")
    if any(part.rules.forbids(tool) for part in seat.chain):
        raise Refused(wording.FORBIDDEN.format(tool=tool.name))
    if call.arguments is None:
        raise Refused(wording.NOT_JSON)
    return tool


def user_values(tool: Tool, answer: Any) -> Json:
    """A person's answer as arguments. One field may be answered with its bare value."""
    fields = tool.user_input
    if len(fields) == 1 and not (isinstance(answer, dict) and answer.keys() == {*fields}):
        return {fields[0]: answer}
    if not isinstance(answer, dict) or not answer.keys() <= {*fields}:
        raise InvalidInput(f"Answer with an object of {', '.join(fields)}, not {answer!r}.")
    return answer


@dataclass(slots=True)
class _Gate:
    attempt: Attempt
    turn: Turn
    seat: AgentSeat
    call: Call
    tool: Tool

    def cleared(self, arguments: Json, *, guarded: bool = False) -> Cleared:
        try:
            keywords = self.tool.signature.parse(arguments)
        except Exception as error:  # a user's validator may raise anything
            raise Refused(f"Error: invalid arguments. {error}") from error
        return Cleared(self.call, self.tool, arguments, keywords, guarded)

    def ask(self, kind: Kind, message: str, about: Cleared | Json, **details: Any) -> Decision:
        arguments = about.arguments if isinstance(about, Cleared) else about
        decision = self.attempt.decision(
            self.turn,
            self.call.key,
            kind,
            message,
            tool=self.tool.name,
            arguments=arguments,
            **details,
        )
        if decision.action == "expire":
            raise Refused(wording.EXPIRED)
        if decision.action == "reject":
            refusal = (
                wording.UNKNOWN_RESULT if kind == "uncertain" else "A person rejected this call."
            )
            raise Refused(f"{refusal} {to_text(decision.value or '')}".strip())
        return decision

    def with_user_input(self) -> Json:
        tool, arguments = self.tool, self.call.arguments or {}
        if not tool.user_input:
            return arguments
        arguments = {name: v for name, v in arguments.items() if name not in tool.user_input}
        try:  # nobody should be asked to complete a call that cannot run
            schema_checker(tool.parameters | {"additionalProperties": False})(arguments)
        except InvalidInput as error:
            raise Refused(f"Error: invalid arguments. {error}") from error
        whole = tool.signature.schema
        fields = {
            name: standing_alone(whole["properties"][name], whole) for name in tool.user_input
        }
        answer = self.ask(
            "input", f"{tool.name} needs {', '.join(fields)}.", arguments, fields=fields
        )
        return arguments | user_values(tool, answer.value)

    async def needs_approval(self, cleared: Cleared) -> bool:
        tool = self.tool
        if (self.call.key, "approval") in self.attempt.run.asks or tool.category in ALWAYS_ASK:
            return True
        if any(part.rules.asks(tool) for part in self.seat.chain):
            return True
        if not callable(tool.approval):
            return bool(tool.approval)
        await self.attempt.journal.commit()
        ctx = await self.attempt.context(self.turn, self.call.key)
        try:
            return bool(await call_function(tool.approval, ctx, storable(cleared.keywords)))
        except Exception:
            return True  # a guard that breaks must not let the call through

    def approved(self, cleared: Cleared) -> Cleared:
        wait = approval_wait(part.rules for part in self.seat.chain)
        expires_at = None if wait is None else self.attempt.journal.now() + wait.total_seconds()
        message = f"{self.seat.spec.name} wants to run {self.tool.name}."
        return self._as_decided(
            self.ask("approval", message, cleared, expires_at=expires_at), cleared
        )

    def run_by_caller(self, cleared: Cleared) -> Cleared:
        message = f"{self.seat.spec.name} needs the result of {self.tool.name}."
        cleared.supplied = to_text(self.ask("external", message, cleared).value)
        return cleared

    def despite_doubt(self, cleared: Cleared) -> Cleared:
        message = f"{self.tool.name} was cut off, and may have taken effect. Run it again?"
        decision = self.ask("uncertain", message, cleared)
        if decision.action == "answer":
            cleared.supplied = to_text(decision.value)
            return cleared
        return self._as_decided(decision, cleared)

    def _as_decided(self, decision: Decision, cleared: Cleared) -> Cleared:
        edited = decision.value
        return self.cleared(cleared.arguments if edited is None else edited, guarded=True)
