"""The arguments that a person fills in. Secrets stay in this process, and records get a mask."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.spec.context import RunContext
from teamgraph.spec.json_schemas import standing_alone
from teamgraph.spec.signatures import Signature
from teamgraph.spec.tool import Tool
from teamgraph.state.secrets import MASK, is_secret_field, masked
from teamgraph.state.tree import RecordedRequirement
from teamgraph.state.values import Json
from teamgraph.tools.resources import Resource


@dataclass(frozen=True, slots=True)
class Secret:
    """The value of one secret field."""

    value: Any = field(repr=False)
    texts: frozenset[str] = field(repr=False)
    """What is masked wherever the tool quotes it."""


Secrets = dict[str, Secret]
"""By the name of the field."""


@contextlib.contextmanager
def _new_holder() -> Iterator[dict[str, Secrets]]:
    by_decision: dict[str, Secrets] = {}
    yield by_decision
    by_decision.clear()


_holders = Resource(_new_holder)  # so the end of a run, a cancel and a delete all forget them


def _holder(journal: Journal) -> dict[str, Secrets]:
    return _holders.get_sync(RunContext(scope=(journal.store, journal.thread.id)))


def hold_secrets(journal: Journal, decision_id: str, secrets: Secrets) -> None:
    _holder(journal)[decision_id] = secrets


def held_secrets(journal: Journal, key: str, names: Sequence[str]) -> Secrets | None:
    """The latest value that was given for each of a call's fields, if this process has them all."""
    if not names:
        return {}
    holder = _holder(journal)
    latest: dict[str, Secret | None] = {}
    for ask in _decided(journal, key):
        assert ask.decision
        given = holder.get(ask.decision.id, {})
        latest |= {name: given.get(name) for name in ask.decision.withheld}
    found = {name: secret for name, secret in latest.items() if secret and name in names}
    return found if len(found) == len(names) else None


def forget_secrets(journal: Journal, key: str) -> None:
    holder = _holder(journal)
    for ask in _decided(journal, key):
        holder.pop(ask.requirement.id, None)


def _decided(journal: Journal, key: str) -> list[RecordedRequirement]:
    return [ask for ask in journal.thread.decided.values() if ask.key == key]


def texts_of(secrets: Secrets) -> frozenset[str]:
    return frozenset(text for secret in secrets.values() for text in secret.texts)


def masked_fields(tool: Tool, arguments: Json) -> list[str]:
    return [name for name in tool.user_input if arguments.get(name) == MASK]


def without(arguments: Json, names: Iterable[str]) -> Json:
    left_out = set(names)
    return {name: value for name, value in arguments.items() if name not in left_out}


def fields_of(tool: Tool, secret: Sequence[str] = ()) -> Json:
    """The schema of each field that a person fills in. Those named in `secret` are marked too."""
    whole, fields = tool.signature.schema, {}
    for name in tool.user_input:
        schema = standing_alone(whole["properties"][name], whole)
        if tool.category == "password":
            schema = schema | {"writeOnly": True}
        if name in secret or is_secret_field(name, schema):
            schema = schema | {"secret": True}
        fields[name] = schema
    return fields


def user_values(fields: Sequence[str], answer: Any) -> Json:
    """A person's answer as arguments. One field may be answered with its bare value."""
    if len(fields) == 1 and not (isinstance(answer, dict) and answer.keys() == {*fields}):
        return {fields[0]: answer}
    if not isinstance(answer, dict) or not answer.keys() <= {*fields}:
        # The answer is not quoted, since it may hold a secret.
        raise InvalidInput(f"Answer with an object of {', '.join(fields)}, and no other keys.")
    return answer


def check_model_arguments(tool: Tool, arguments: Json) -> None:
    """Check all but what a person fills in."""
    check = Signature.from_schema("", tool.parameters | {"additionalProperties": False}).parse
    check(without(arguments, tool.user_input))


def check_stored_arguments(tool: Tool, arguments: Json) -> None:
    """Check arguments that may have masks in place of secrets."""
    if masked_fields(tool, arguments):
        check_model_arguments(tool, arguments)
    else:
        tool.signature.parse(arguments)


def parse_arguments(tool: Tool, arguments: Json, secrets: Secrets) -> Json:
    """The keywords for the tool's function. An error neither quotes a secret nor chains to one."""
    if not secrets:
        return tool.signature.parse(arguments)
    try:
        return tool.signature.parse(arguments | {name: s.value for name, s in secrets.items()})
    except Exception as error:  # a user's validator may raise anything
        reason = masked(str(error), texts_of(secrets))
    raise InvalidInput(reason)
