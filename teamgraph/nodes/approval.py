"""Whether a tool call may run, and with what. This is where promises about approval are kept."""

from dataclasses import dataclass
from typing import NoReturn

from teamgraph.background import call as call_function
from teamgraph.errors import InvalidInput, suggest
from teamgraph.nodes import late_calls, original_calls, user_input
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.late_calls import LateCall
from teamgraph.nodes.runtime import Runtime, Suspended
from teamgraph.prompts import templates
from teamgraph.spec.rules import ALWAYS_ASK, approval_wait
from teamgraph.spec.tool import Tool
from teamgraph.state.records import (
    RequirementDecided,
    RequirementKind,
    RequirementOpened,
)
from teamgraph.state.tree import Call, RecordedRequirement, Turn
from teamgraph.state.values import Json, storable, to_text


class Refused(Exception):
    """The call does not run, and the model is told this."""


async def authorize(runtime: Runtime, turn: Turn, call: Call) -> ClearedCall:
    """Raises `Refused` if the call must not run, and `Suspended` while it waits for a person."""
    agent = runtime.agent(turn)
    check = _CallCheck(runtime, turn, agent, call, _usable_tool(agent, call))
    if check.was_cut_off:
        cleared = await check.clear_after_cut()
    elif call.step and call.step.failure and call.step.failure.interrupted:
        cleared = await check.approved_here(check.as_it_began(guarded=False))
    else:
        cleared = await check.clear_new()
    if cleared.lacks_secrets and not cleared.has_result:
        check.ask_for_secrets(cleared)
    return cleared


def doubt_message(name: str) -> str:
    return f"{name} was cut off, and may have taken effect or still be running. Run it again?"


def _usable_tool(agent: BoundAgent, call: Call) -> Tool:
    tool = agent.tools.get(call.name)
    if tool is None:
        known = [*(tool.name for tool in agent.offered_tools), *agent.controls]
        raise Refused(f"Error: there is no tool {call.name!r}. {suggest(call.name, known)}")
    if any(part.rules.forbids(tool) for part in agent.chain):
        raise Refused(templates.FORBIDDEN.format(tool=tool.name))
    if call.arguments is None:
        raise Refused(templates.NOT_JSON)
    return tool


@dataclass(slots=True)
class _CallCheck:
    runtime: Runtime
    turn: Turn
    agent: BoundAgent
    call: Call
    tool: Tool

    @property
    def was_cut_off(self) -> bool:
        return self.call.step is not None and self.call.step.is_open

    def as_it_began(self, *, guarded: bool) -> ClearedCall:
        assert self.call.started
        return self._cleared(self.call.started.arguments, guarded=guarded)

    async def approved_here(self, cleared: ClearedCall) -> ClearedCall:
        """A call that began goes on under its approval, unless only an export says that it did."""
        assert self.call.started
        if self.call.started.imported and await self._needs_approval(cleared):
            return self._approved(cleared)
        return cleared

    async def clear_after_cut(self) -> ClearedCall:
        cleared = self.as_it_began(guarded=True)
        may_repeat = self.tool.idempotent and not self._asked("uncertain")
        if not (self.tool.external or may_repeat):
            return self._despite_doubt(cleared)
        cleared = await self.approved_here(cleared)
        if cleared.has_result:
            return cleared
        if self.tool.external:
            return self._run_by_caller(cleared)
        cleared.late = self._late_call(cleared)
        return cleared

    async def clear_new(self) -> ClearedCall:
        cleared = self._cleared(self._with_user_input())
        if self._is_in_doubt(cleared):
            return self._despite_doubt(cleared)
        if await self._needs_approval(cleared) or self._may_repeat_original(cleared):
            cleared = self._approved(cleared)
        if cleared.has_result:
            return cleared
        if self.tool.external:
            return self._run_by_caller(cleared)
        if not cleared.guarded:
            cleared.carried = original_calls.carried_result(self.runtime.thread, cleared)
        if self.tool.idempotent and not cleared.carried:
            earlier = self._late_call(cleared)
            if earlier and earlier.result.done():  # it may be stale, and a new one costs nothing
                late_calls.forget(earlier)
            else:
                cleared.late = earlier
        return cleared

    def _cleared(self, arguments: Json, *, guarded: bool = False) -> ClearedCall:
        names = user_input.masked_fields(self.tool, arguments)
        secrets = user_input.held_secrets(self.runtime.journal, self.call.key, names)
        if secrets is None:
            return ClearedCall(self.call, self.tool, arguments, {}, None, guarded)
        try:
            keywords = user_input.parse_arguments(self.tool, arguments, secrets)
        except Exception as error:  # a user's validator may raise anything
            raise Refused(f"Error: invalid arguments. {error}") from error
        return ClearedCall(self.call, self.tool, arguments, keywords, secrets, guarded)

    def _asked(self, kind: RequirementKind) -> RecordedRequirement | None:
        return self.runtime.run.asked.get((self.call.key, kind))

    def _requirement(
        self, kind: RequirementKind, message: str, arguments: Json
    ) -> RequirementOpened:
        return RequirementOpened(
            requirement_kind=kind,
            path=self.turn.path,
            message=message,
            tool=self.tool.name,
            arguments=arguments,
        )

    def _ask(self, asked: RequirementOpened) -> RequirementDecided:
        decision = self.runtime.gates.decision(self.turn, self.call.key, asked)
        if decision.action == "expire" and asked.requirement_kind == "external":
            raise Refused(templates.TIMED_OUT.format(seconds=self.tool.timeout or 0))
        if decision.action == "expire":
            raise Refused(templates.EXPIRED)
        if decision.action == "reject":
            asks_after_cut = self.was_cut_off and asked.requirement_kind == "input"
            may_have_run = asks_after_cut or self._asked("uncertain")
            refusal = templates.UNKNOWN_RESULT if may_have_run else templates.REJECTED
            raise Refused(f"{refusal} {to_text(decision.value or '')}".strip())
        if decision.action == "approve" and not self._covers(decision, asked):
            self.runtime.journal.add(self.call.key, asked.with_new_id())
            raise Suspended
        return decision

    def _covers(self, approval: RequirementDecided, asked: RequirementOpened) -> bool:
        """Whether the person decided on this very call. An imported card may have shown another."""
        shown = self.runtime.run.asked[self.call.key, asked.requirement_kind].opened
        is_same_tool = (shown.path, shown.tool) == (asked.path, asked.tool)
        is_edited = approval.value is not None
        return is_same_tool and (
            is_edited or storable(shown.arguments) == storable(asked.arguments)
        )

    def _with_user_input(self) -> Json:
        tool, arguments = self.tool, self.call.arguments or {}
        if not tool.user_input:
            return arguments
        try:  # nobody should be asked to complete a call that cannot run
            user_input.check_model_arguments(tool, arguments)
        except InvalidInput as error:
            raise Refused(f"Error: invalid arguments. {error}") from error
        arguments = user_input.without(arguments, tool.user_input)
        if earlier := self._asked("input"):  # if it was asked again, it holds the other answers
            arguments = earlier.requirement.arguments
        message = f"{tool.name} needs {', '.join(tool.user_input)}."
        asked = self._requirement("input", message, arguments)
        asked.fields = user_input.fields_of(tool)
        return arguments | user_input.user_values(tool.user_input, self._ask(asked).value)

    def ask_for_secrets(self, cleared: ClearedCall) -> NoReturn:
        """Ask again for those that this process does not have. All other decisions stand."""
        tool = self.tool
        names = user_input.masked_fields(tool, cleared.arguments)
        fields = user_input.fields_of(tool, secret=names)
        message = f"{tool.name} needs {', '.join(names)} again.\nA secret is never stored."
        if self.was_cut_off:
            message += " The call was cut off before, and may have taken effect."
        asked = self._requirement("input", message, user_input.without(cleared.arguments, names))
        asked.fields = {name: fields[name] for name in names}
        earlier = self._asked("input")
        if earlier and earlier.decision and earlier.decision.action == "answer":
            self.runtime.journal.add(self.call.key, asked.with_new_id())  # it replaces that one
            raise Suspended
        self._ask(asked)
        raise InvalidInput(  # only a replay gets here, with the mask as its answer
            f"{tool.name} needs a secret, which a replay does not have, so it cannot be `live`. "
            "Fork the thread to run it again."
        )

    def _is_in_doubt(self, cleared: ClearedCall) -> bool:
        in_doubt = self.runtime.thread.in_doubt
        if not in_doubt or self.tool.idempotent or self.tool.external:
            return False
        if cleared.lacks_secrets and self._asked("uncertain"):  # its signature is not known
            return True
        return cleared.signature in in_doubt

    async def _needs_approval(self, cleared: ClearedCall) -> bool:
        tool = self.tool
        if self._asked("approval") or tool.category in ALWAYS_ASK:
            return True
        if any(part.rules.asks(tool) for part in self.agent.chain):
            return True
        if not callable(tool.approval):
            return bool(tool.approval)
        if cleared.lacks_secrets:
            if self._asked("external"):  # the function has already let it through
                return False
            self.ask_for_secrets(cleared)
        await self.runtime.journal.commit()
        ctx = await self.runtime.context(self.turn, self.call.key)
        try:
            return bool(await call_function(tool.approval, ctx, storable(cleared.keywords)))
        except Exception:
            return True  # a guard that breaks must not let the call through

    def _may_repeat_original(self, cleared: ClearedCall) -> bool:
        if not original_calls.may_repeat(self.runtime.thread, self.turn, cleared):
            return False
        if cleared.lacks_secrets:  # with them, it may prove to be the same call
            self.ask_for_secrets(cleared)
        return True

    def _approved(self, cleared: ClearedCall) -> ClearedCall:
        message = f"{self.agent.spec.name} wants to run {self.tool.name}."
        asked = self._requirement("approval", message, cleared.arguments)
        original_calls.add_note(asked, self.runtime.thread, cleared)
        wait = approval_wait(part.rules for part in self.agent.chain)
        if wait is not None:
            asked.expires_at = self.runtime.journal.now() + wait.total_seconds()
        decision = self._ask(asked)
        if decision.action == "answer":
            return self._answered(decision, cleared)
        return self._as_decided(decision, cleared)

    def _run_by_caller(self, cleared: ClearedCall) -> ClearedCall:
        message = f"{self.agent.spec.name} needs the result of {self.tool.name}."
        asked = self._requirement("external", message, cleared.arguments)
        asked.expires_at = self.tool.deadline(self.runtime.journal.now())
        original_calls.add_note(asked, self.runtime.thread, cleared)
        return self._answered(self._ask(asked), cleared)

    def _answered(self, decision: RequirementDecided, cleared: ClearedCall) -> ClearedCall:
        """The result is given, or with no value, is the one that the original thread got."""
        offered = original_calls.offered_result(self.runtime.thread, cleared)
        if offered and decision.value in (None, offered.result):
            cleared.carried = offered
        else:
            cleared.supplied = to_text(decision.value)
        return cleared

    def _late_call(self, cleared: ClearedCall) -> LateCall | None:
        if not late_calls.are_any():
            return None
        return late_calls.claim(self.runtime.journal, self.call.key, cleared.signature)

    def _despite_doubt(self, cleared: ClearedCall) -> ClearedCall:
        earlier = self._asked("uncertain")
        late = None if earlier and earlier.decision else self._late_call(cleared)
        may_hang = late and late.timed_out and not late.result.done()
        if late and not may_hang:  # its result will come here, so nobody need be asked
            cleared.late, cleared.guarded = late, True
            return cleared
        message = doubt_message(self.tool.name)
        decision = self._ask(self._requirement("uncertain", message, cleared.arguments))
        if decision.action == "answer":
            cleared.supplied = to_text(decision.value)
            return cleared
        cleared = self._as_decided(decision, cleared)
        cleared.late = self._late_call(cleared)
        return cleared

    def _as_decided(self, decision: RequirementDecided, cleared: ClearedCall) -> ClearedCall:
        edited = decision.value
        return self._cleared(cleared.arguments if edited is None else edited, guarded=True)
