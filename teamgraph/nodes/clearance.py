"""Whether a tool call may run, and with what. This is where promises about approval are kept."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from teamgraph.background import call as call_function
from teamgraph.errors import InvalidInput, suggest
from teamgraph.nodes import late_calls, user_input
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.late_calls import LateCall
from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts import templates
from teamgraph.spec.rules import ALWAYS_ASK, approval_wait
from teamgraph.spec.tool import Tool
from teamgraph.state.reducer import signature
from teamgraph.state.requirements import Decision, Kind
from teamgraph.state.secrets import MASK
from teamgraph.state.tree import Ask, Call, Turn
from teamgraph.state.values import Json, clip, storable, to_json, to_text

_MOST_QUOTED_BYTES = 2000


class Refused(Exception):
    """The call does not run, and the model is told this."""


@dataclass(slots=True)
class Cleared:
    call: Call
    tool: Tool
    arguments: Json
    """As they are stored, with a mask for each secret."""
    keywords: Json = field(repr=False)
    secrets: user_input.Secrets | None
    """`None` if this process does not have them, and then there are no `keywords`."""
    guarded: bool = False
    supplied: str | None = None
    """Its result, if a person or the caller gave that."""
    carried: Json | None = None
    """Its `finished` record in the thread that this one forked."""
    late: LateCall | None = None
    """The same call, begun earlier in this process, whose result it takes."""

    @property
    def lacks_secrets(self) -> bool:
        return self.secrets is None

    @property
    def started(self) -> Json:
        """The body of its `started` record."""
        started: Json = {"kind": "tool", "name": self.tool.name, "arguments": self.arguments}
        if (validated := self._validated()) is not None:
            started["validated"] = validated
        return started | {"carried": True} if self.carried else started

    def _validated(self) -> Json | None:
        """The arguments as the function gets them, if that is not as they were given."""
        if self.secrets is None:
            effect = self.call.effect
            is_same = effect and effect.input["arguments"] == self.arguments
            return effect.input.get("validated") if effect and is_same else None
        keywords = self.keywords | dict.fromkeys(self.secrets, MASK)
        return None if repr(keywords) == repr(self.arguments) else storable(keywords)

    @property
    def signature(self) -> str:
        return signature(self.started)

    @property
    def preface(self) -> str:
        """Tells the model if what ran is not what it asked for."""
        asked = user_input.without(self.call.arguments or {}, self.tool.user_input)
        ran = user_input.without(self.arguments, self.tool.user_input)
        return "" if asked == ran else templates.EDITED.format(arguments=to_json(ran))


async def clear(attempt: Runtime, turn: Turn, seat: BoundAgent, call: Call) -> Cleared:
    """Raises `Refused` if the call must not run, and `Suspended` while it waits for a person."""
    gate = _Gate(attempt, turn, seat, call, usable_tool(seat, call))
    cleared = gate.clear_again() if gate.was_cut_off else await gate.clear_new()
    has_result = cleared.supplied is not None or cleared.carried or cleared.late
    if cleared.lacks_secrets and not has_result:
        gate.ask_for_secrets(cleared)
    return cleared


def usable_tool(seat: BoundAgent, call: Call) -> Tool:
    if (tool := seat.tools.get(call.name)) is None:
        known = [*seat.tools, *seat.controls]
        raise Refused(f"Error: there is no tool {call.name!r}. {suggest(call.name, known)}")
    if any(part.rules.forbids(tool) for part in seat.chain):
        raise Refused(templates.FORBIDDEN.format(tool=tool.name))
    if call.arguments is None:
        raise Refused(templates.NOT_JSON)
    return tool


@dataclass(slots=True)
class _Gate:
    attempt: Runtime
    turn: Turn
    seat: BoundAgent
    call: Call
    tool: Tool

    @property
    def was_cut_off(self) -> bool:
        return self.call.effect is not None and self.call.effect.is_open

    def clear_again(self) -> Cleared:
        """For a call that began, and was cut off."""
        assert self.call.effect
        cleared = self._cleared(self.call.effect.input["arguments"], guarded=True)
        if self.tool.external:
            return self._run_by_caller(cleared)
        if self.tool.idempotent:
            cleared.late = self._late_call(cleared)
            return cleared
        return self._despite_doubt(cleared)

    async def clear_new(self) -> Cleared:
        cleared = self._cleared(self._with_user_input())
        if self._is_in_doubt(cleared):
            return self._despite_doubt(cleared)
        if await self._needs_approval(cleared) or self._may_repeat_original(cleared):
            cleared = self._approved(cleared)
        if self.tool.external:
            return self._run_by_caller(cleared)
        if not cleared.guarded:
            cleared.carried = self._original_result(cleared)
        if self.tool.idempotent and not cleared.carried:
            earlier = self._late_call(cleared)
            if earlier and earlier.result.done():  # it may be stale, and a new one costs nothing
                late_calls.forget(earlier)
            else:
                cleared.late = earlier
        return cleared

    def _cleared(self, arguments: Json, *, guarded: bool = False) -> Cleared:
        names = user_input.masked_fields(self.tool, arguments)
        secrets = user_input.held_secrets(self.attempt.journal, self.call.key, names)
        if secrets is None:
            return Cleared(self.call, self.tool, arguments, {}, None, guarded)
        try:
            keywords = user_input.parse_arguments(self.tool, arguments, secrets)
        except Exception as error:  # a user's validator may raise anything
            raise Refused(f"Error: invalid arguments. {error}") from error
        return Cleared(self.call, self.tool, arguments, keywords, secrets, guarded)

    def _asked(self, kind: Kind) -> Ask | None:
        return self.attempt.run.asks.get((self.call.key, kind))

    def _ask(self, kind: Kind, message: str, arguments: Json, **details: Any) -> Decision:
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
            raise Refused(templates.EXPIRED)
        if decision.action == "reject":
            refusal = "A person rejected this call."
            if self._asked("uncertain") or (self.was_cut_off and kind == "input"):
                refusal = templates.UNKNOWN_RESULT
            raise Refused(f"{refusal} {to_text(decision.value or '')}".strip())
        return decision

    def _with_user_input(self) -> Json:
        tool, arguments = self.tool, self.call.arguments or {}
        if not tool.user_input:
            return arguments
        try:  # nobody should be asked to complete a call that cannot run
            user_input.check_model_arguments(tool, arguments)
        except InvalidInput as error:
            raise Refused(f"Error: invalid arguments. {error}") from error
        arguments = user_input.without(arguments, tool.user_input)
        if asked := self._asked("input"):  # if it was asked again, it holds the other answers
            arguments = asked.requirement.arguments
        message = f"{tool.name} needs {', '.join(tool.user_input)}."
        answer = self._ask("input", message, arguments, fields=user_input.fields_of(tool))
        return arguments | user_input.user_values(tool.user_input, answer.value)

    def ask_for_secrets(self, cleared: Cleared) -> NoReturn:
        """Ask again for those that this process does not have. All other decisions stand."""
        tool, asked = self.tool, self._asked("input")
        if asked and asked.decision and asked.decision.action == "answer":
            del self.attempt.run.asks[self.call.key, "input"]  # the new requirement replaces it
        names = user_input.masked_fields(tool, cleared.arguments)
        fields = user_input.fields_of(tool, secret=names)
        message = f"{tool.name} needs {', '.join(names)} again.\nA secret is never stored."
        if self.was_cut_off:
            message += " The call was cut off before, and may have taken effect."
        arguments = user_input.without(cleared.arguments, names)
        self._ask("input", message, arguments, fields={name: fields[name] for name in names})
        raise InvalidInput(  # only a replay gets here, with the mask as its answer
            f"{tool.name} needs a secret, which a replay does not have, so it cannot be `live`. "
            "Fork the thread to run it again."
        )

    def _is_in_doubt(self, cleared: Cleared) -> bool:
        in_doubt = self.attempt.thread.in_doubt
        if not in_doubt or self.tool.idempotent or self.tool.external:
            return False
        if cleared.lacks_secrets and self._asked("uncertain"):  # its signature is not known
            return True
        return cleared.signature in in_doubt

    async def _needs_approval(self, cleared: Cleared) -> bool:
        tool = self.tool
        if self._asked("approval") or tool.category in ALWAYS_ASK:
            return True
        if any(part.rules.asks(tool) for part in self.seat.chain):
            return True
        if not callable(tool.approval):
            return bool(tool.approval)
        if cleared.lacks_secrets:
            if self._asked("external"):  # the function has already let it through
                return False
            self.ask_for_secrets(cleared)
        await self.attempt.journal.commit()
        ctx = await self.attempt.context(self.turn, self.call.key)
        try:
            return bool(await call_function(tool.approval, ctx, storable(cleared.keywords)))
        except Exception:
            return True  # a guard that breaks must not let the call through

    def _original_result(self, cleared: Cleared) -> Json | None:
        """In a forked run: what the same call gave in the original thread."""
        inherited = self.attempt.thread.inherited.get(self.attempt.run.key)
        results = inherited.results.get(cleared.signature) if inherited else None
        return results[0] if results else None

    def _original_calls(self) -> list[Json]:
        """In a forked run: what the original thread called this tool with, after the cut."""
        inherited = self.attempt.thread.inherited.get(self.attempt.run.key)
        if inherited is None or not inherited.live.isdisjoint([self.tool.name, *self.turn.path]):
            return []
        calls = inherited.arguments_of(self.tool.name)
        return [user_input.without(arguments, self.tool.user_input) for arguments in calls]

    def _may_repeat_original(self, cleared: Cleared) -> bool:
        if self.tool.idempotent or self.tool.external or not self._original_calls():
            return False
        if self._original_result(cleared):
            return False
        if cleared.lacks_secrets:  # with them, it may prove to be the same call
            self.ask_for_secrets(cleared)
        return True

    def _approved(self, cleared: Cleared) -> Cleared:
        wait = approval_wait(part.rules for part in self.seat.chain)
        expires_at = None if wait is None else self.attempt.journal.now() + wait.total_seconds()
        message = f"{self.seat.spec.name} wants to run {self.tool.name}."
        if calls := self._original_calls():
            quoted = clip(", and with ".join(map(to_json, calls)), _MOST_QUOTED_BYTES)
            message += f"\nThe original thread already called {self.tool.name}, with {quoted}."
        decision = self._ask("approval", message, cleared.arguments, expires_at=expires_at)
        return self._as_decided(decision, cleared)

    def _run_by_caller(self, cleared: Cleared) -> Cleared:
        message = f"{self.seat.spec.name} needs the result of {self.tool.name}."
        cleared.supplied = to_text(self._ask("external", message, cleared.arguments).value)
        return cleared

    def _late_call(self, cleared: Cleared) -> LateCall | None:
        if not late_calls.are_any():
            return None
        return late_calls.claim(self.attempt.journal, self.call.key, cleared.signature)

    def _despite_doubt(self, cleared: Cleared) -> Cleared:
        asked = self._asked("uncertain")
        is_decided = asked is not None and asked.decision is not None
        if not is_decided and (earlier := self._late_call(cleared)):
            cleared.late, cleared.guarded = earlier, True
            return cleared
        message = (
            f"{self.tool.name} was cut off, and may have taken effect or still be running. "
            "Run it again?"
        )
        decision = self._ask("uncertain", message, cleared.arguments)
        if decision.action == "answer":
            cleared.supplied = to_text(decision.value)
            return cleared
        cleared = self._as_decided(decision, cleared)
        cleared.late = self._late_call(cleared)
        return cleared

    def _as_decided(self, decision: Decision, cleared: Cleared) -> Cleared:
        edited = decision.value
        return self._cleared(cleared.arguments if edited is None else edited, guarded=True)
