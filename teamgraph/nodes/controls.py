"""Reading and answering the calls that the team itself takes, such as `delegate`."""

from collections.abc import Sequence

from teamgraph.nodes.clearance import Refused
from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts import templates
from teamgraph.spec.names import find_name
from teamgraph.state.tree import Call


def answer(attempt: Runtime, call: Call, result: str, *, failed: bool = False) -> None:
    body = {"result": result, "control": True}
    attempt.journal.add("answered", call.key, body | {"failed": True} if failed else body)


def text_argument(call: Call, name: str, default: str | None = None) -> str:
    if call.arguments is None:
        raise Refused(templates.NOT_JSON)
    value = call.arguments.get(name)
    value = default if value in (None, "") else value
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
