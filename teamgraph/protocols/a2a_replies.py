"""A message to a task that waits for input, as decisions."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from teamgraph.errors import InvalidInput
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.values import from_json
from teamgraph.tools.a2a_parts import Content
from teamgraph.views.run_lookup import RunView

_YES = re.compile(r"(?:yes|approved?)(?:\s+(?P<id>[\w-]+))?[.!]?", re.IGNORECASE)
_NO = re.compile(r"(?:no|reject(?:ed)?)\b[\s,.:!]*(?P<reason>.*)", re.IGNORECASE | re.DOTALL)
_TAKE_ANSWERS = ("input", "external")


def listed_decisions(content: Content) -> list[Decision]:
    """Those of the data parts that are `{"decisions": [...]}`, in the form of the HTTP API."""
    decisions: list[Decision] = []
    for data in content.data:
        if not (isinstance(data, dict) and "decisions" in data):
            continue
        listed = data["decisions"]
        if not (listed and isinstance(listed, list) and all(isinstance(d, dict) for d in listed)):
            raise InvalidInput('"decisions" is a list of objects, each with "id" and "action".')
        decisions += map(Decision.read, listed)
    return decisions


def how_to_reply(run: RunView, requirement: Requirement) -> str:
    if requirement.kind in _TAKE_ANSWERS:
        if len(requirement.fields) > 1:
            return f"Reply with a JSON object of {', '.join(requirement.fields)}."
        return ""
    if _is_the_only_one(run):
        return 'Reply "approve" or "reject".'
    return f'Reply "approve {requirement.id}" or "reject".'


def decision_in(
    content: Content, run: RunView, own: Sequence[Requirement], in_reply_to: str | None
) -> Decision:
    """What a reply in words decides, of the first of the caller's `own` requirements."""
    requirement = own[0]
    if in_reply_to not in (None, requirement.id):
        raise InvalidInput("That question is no longer open.")
    if requirement.kind in _TAKE_ANSWERS:
        return requirement.answer(_answer(content, requirement))
    text = content.text.strip()
    no = _NO.fullmatch(text)
    if no:
        return requirement.reject(no["reason"])
    yes = _YES.fullmatch(text)
    if yes is None:
        raise InvalidInput("That reply was neither a plain yes nor a no.")
    named = yes["id"] or in_reply_to
    is_meant = named == requirement.id or (named is None and _is_the_only_one(run))
    if not is_meant:
        raise InvalidInput("That reply does not say which request it approves.")
    if requirement.kind == "limit":
        return requirement.extend()
    return requirement.approve()


def _is_the_only_one(run: RunView) -> bool:
    """Otherwise a yes that is sent twice, or late, could approve a call that nobody has seen."""
    return len(run.requirements) == 1 and not run.has_decisions


def _answer(content: Content, requirement: Requirement) -> Any:
    if content.data:
        return content.value
    schemas = list(requirement.fields.values())
    if "response_schema" in requirement.arguments:
        schemas = [requirement.arguments["response_schema"]]
    takes_text = len(schemas) <= 1 and all(map(_allows_text, schemas))
    if not takes_text:
        with contextlib.suppress(ValueError):
            return from_json(content.text)
    return content.text


def _allows_text(schema: Any) -> bool:
    return any(choice.get("type") == "string" for choice in schema.get("anyOf", [schema]))
