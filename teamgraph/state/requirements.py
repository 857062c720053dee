"""What a paused run asks of a person, and what the person decides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from teamgraph.errors import InvalidInput, refuse_unknown
from teamgraph.state.secrets import MASK, is_secret_field, unwrapped
from teamgraph.state.serialization import JsonPath, JsonTime, Serializable
from teamgraph.state.values import Json, storable

Kind = Literal["approval", "input", "external", "limit", "uncertain"]
Action = Literal["approve", "reject", "answer", "extend"]
MEASURES = ("steps", "handoffs", "tokens", "cost")
ACTIONS: dict[Kind, tuple[Action, ...]] = {
    "approval": ("approve", "reject"),
    "input": ("answer", "reject"),
    "external": ("answer", "reject"),
    "limit": ("extend", "reject"),
    "uncertain": ("approve", "answer", "reject"),
}
_FIELDS = ("id", "action", "value", "by", "to")


class Decision(dict[str, Any]):
    """A person's answer to a `Requirement`, whose methods make one. Give it to `resume`.

    It is plain JSON, so a dict will do: `{"id", "action", "value", "by"}`, and `"to"` for an answer
    that is aimed at a member.
    """

    is_secret = False
    """Whether its value may hold a secret, which `repr` then leaves out."""
    wrapped: frozenset[str] = frozenset()
    """The texts in its value that were given as secret objects, such as a `SecretStr`."""

    def __repr__(self) -> str:
        if self.is_secret:
            return repr({**self, "value": MASK})
        return super().__repr__()

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Decision:
        refuse_unknown(given, _FIELDS, InvalidInput, "A decision has no field")
        for name in ("id", "action"):
            if not isinstance(given.get(name), str):
                raise InvalidInput(f"A decision needs {name!r}, as text.")
        value, wrapped = unwrapped(given.get("value"))
        fields = {**given, "value": value}
        decision = cls(storable({k: v for k, v in fields.items() if v is not None}))
        decision.wrapped, decision.is_secret = frozenset(wrapped), bool(wrapped)
        if isinstance(given, Decision):
            decision.wrapped |= given.wrapped
            decision.is_secret |= given.is_secret
        return decision

    @property
    def id(self) -> str:
        """The id of the requirement that it decides."""
        return str(self["id"])

    @property
    def action(self) -> str:
        """`approve`, `reject`, `answer` or `extend`."""
        return str(self["action"])

    @property
    def value(self) -> Any:
        """The new arguments, the reason, the answer or the amounts, if there are any."""
        return self.get("value")


@dataclass(frozen=True, slots=True)
class Requirement(Serializable):
    """Something that a paused run waits for. Each method returns a decision to give to `resume`.

    Examples:
        >>> from teamgraph import Agent, tool
        >>> from teamgraph.testing import ScriptedModel, call
        >>> @tool(approval=True)
        ... def refund(amount: float) -> str:
        ...     return "Refunded."
        >>> model = ScriptedModel([call("refund", amount=90), "I cannot refund that."])
        >>> billing = Agent("billing", tools=[refund], model=model)
        >>> [asked] = billing.run("Refund my order", thread_id="t1").requirements
        >>> asked.kind, asked.tool, asked.arguments
        ('approval', 'refund', {'amount': 90})
        >>> billing.resume("t1", asked.reject("Too much.")).content
        'I cannot refund that.'
    """

    id: str
    """What a decision names it by."""
    kind: Kind
    """What it waits for.

    - `approval`: leave to make a call.
    - `input`: a tool's `user_input`, or the answer to a member's question.
    - `external`: the result of a call that the caller makes.
    - `limit`: more budget.
    - `uncertain`: what to do about a call that was cut off, and may have taken effect.
    """
    path: JsonPath
    """Names from the outer team down to whoever asks."""
    message: str
    """What is asked, in words: a member's own question, or for a call, a line and any notes."""
    tool: str | None = None
    """The tool's name, if it is about a call."""
    arguments: Json = field(default_factory=dict)
    """A call's arguments. For a limit: its `measure`, `limit`, `spent` and `per`."""
    fields: Json = field(default_factory=dict)
    """For a tool's `user_input`: the JSON Schema of each value. A secret has `"secret": true`."""
    expires_at: JsonTime | None = None
    """When it can no longer be decided, if ever. Its call is then skipped."""
    thread_id: str = ""
    """The thread to resume."""
    user_id: str | None = None
    """The owner of its thread."""
    earlier_result: str | None = None
    """In a fork: what this call gave when the original thread made it. `reuse()` takes that."""

    _serialized_properties = ("member",)

    @property
    def member(self) -> str:
        """The name of whoever asks."""
        return self.path[-1]

    @property
    def actions(self) -> tuple[Action, ...]:
        """The actions that a decision on it may have."""
        if self.kind == "approval" and self.earlier_result is not None:
            return (*ACTIONS[self.kind], "answer")
        return ACTIONS[self.kind]

    @property
    def secret_fields(self) -> list[str]:
        """The fields whose values are never stored or shown."""
        return [
            name
            for name, schema in self.fields.items()
            if schema.get("secret") or is_secret_field(name, schema)
        ]

    def approve(self, arguments: Json | None = None, *, by: str | None = None) -> Decision:
        """Decide that the call runs, once. If it is `uncertain`, it runs again.

        Args:
            arguments: In place of the model's. A secret that is left out or masked keeps its value.
            by: Who decided, for `thread.decisions`.
        """
        return self._decide("approve", arguments, by=by)

    def reject(self, reason: str = "", *, by: str | None = None) -> Decision:
        """Decide that the call is skipped. At a limit or a question, the run stops.

        Args:
            reason: What the model is told.
            by: Who decided, for `thread.decisions`.
        """
        return self._decide("reject", reason or None, by=by)

    def answer(self, value: object, *, to: str | None = None, by: str | None = None) -> Decision:
        """Give the input that is asked for, or the result of an external or uncertain call.

        Args:
            value: Text or JSON. For a tool's `user_input`, a dict by field, or the value of its
                only field.
            to: The member who gets the answer to a question. By default, the one who asked.
            by: Who decided, for `thread.decisions`.
        """
        return self._decide("answer", value, by=by, to=to)

    def reuse(self, *, by: str | None = None) -> Decision:
        """Take `earlier_result`, so that the call is not made again.

        Args:
            by: Who decided, for `thread.decisions`.

        Raises:
            InvalidInput: There is no earlier result.
        """
        if self.earlier_result is None:
            raise InvalidInput("This requirement has no earlier result to reuse.")
        return self._decide("answer", None, by=by)

    def extend(
        self,
        *,
        steps: int | None = None,
        handoffs: int | None = None,
        tokens: int | None = None,
        cost: float | None = None,
        by: str | None = None,
    ) -> Decision:
        """Allow a run that is at a limit to spend more. With no amount, half of the limit again.

        Args:
            steps: More model calls.
            handoffs: More handoffs.
            tokens: More tokens.
            cost: More US dollars.
            by: Who decided, for `thread.decisions`.
        """
        amounts = zip(MEASURES, (steps, handoffs, tokens, cost), strict=True)
        given = {measure: amount for measure, amount in amounts if amount is not None}
        return self._decide("extend", given or None, by=by)

    def _decide(self, action: Action, value: Any, **more: str | None) -> Decision:
        decision = Decision.read({"id": self.id, "action": action, "value": value, **more})
        self.check(decision)
        if "value" in decision and (self.secret_fields or MASK in self.arguments.values()):
            decision.is_secret = True
        return decision

    def check(self, decision: Decision) -> None:
        """Raise `InvalidInput` for a decision that does not suit this kind of requirement.

        Args:
            decision: Its `action` and `value` are checked.
        """
        action, value = decision.action, decision.value
        if action not in self.actions:
            raise InvalidInput(
                f"A requirement of kind {self.kind!r} takes "
                f"{' or '.join(map(repr, self.actions))}, not {action!r}."
            )
        if action in ("approve", "extend") and not isinstance(value, dict | None):
            given = type(value).__name__  # the value itself may be a secret
            raise InvalidInput(f"The value of {action!r} is an object or nothing, not {given}.")
        if action == "extend" and value:
            _check_amounts(value)


def _check_amounts(amounts: Json) -> None:
    refuse_unknown(amounts, MEASURES, InvalidInput, "There is no limit")
    for measure, amount in amounts.items():
        if type(amount) not in (int, float) or not 0 <= amount < 2**62:
            raise InvalidInput(f"Extend {measure} by a number from 0 up, not {amount!r}.")
