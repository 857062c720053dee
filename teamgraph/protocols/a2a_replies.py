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

_YES = re.compile(r"(?:yes|approved?)[.!]?", re.IGNORECASE)
_NO = re.compile(  # not "no problem"
    r"(?:no(?=[,.:!]|$)|reject(?:ed)?\b)[\s,.:!]*(?P<reason>.*)", re.IGNORECASE | re.DOTALL
)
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
    """What a reply in words decides: of the caller's `own`, the one it names, or else the first."""
    text = content.text.strip()
    words = re.findall(r"[\w-]+", text[:200])
    named = next((one for one in own if one.id in words[:2]), None)
    requirement = named or own[0]
    if in_reply_to not in (None, own[0].id):
        raise InvalidInput("That question is no longer open.")
    if requirement.kind in _TAKE_ANSWERS:
        return requirement.answer(_answer(content, requirement))
    if named:
        text = re.sub(rf"\s*{re.escape(named.id)}", "", text, count=1)
    no = _NO.fullmatch(text)
    if no:
        return requirement.reject(no["reason"])
    if not _YES.fullmatch(text):
        raise InvalidInput("That reply was neither a plain yes nor a no.")
    if not (named or in_reply_to or _is_the_only_one(run)):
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
