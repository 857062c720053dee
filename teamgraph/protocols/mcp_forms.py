"""A requirement as an MCP elicitation form, and the filled form as a decision."""

import contextlib
from typing import Any

import mcp_types as types

from teamgraph.errors import InvalidInput
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.values import Json, from_json, to_json
from teamgraph.views.terminal_text import requirement_text

_YES_MEANS = {
    "approval": "Approve",
    "uncertain": "Run it again",
    "limit": "Allow half of the limit again",
}
_SIMPLE_TYPES = ("string", "number", "integer", "boolean")
_ANSWER = "answer"


def fits_a_form(requirement: Requirement) -> bool:
    """The protocol forbids asking for a secret in a form. An outside result is no one's choice."""
    return requirement.kind != "external" and not requirement.secret_fields


def form_for(requirement: Requirement) -> types.ElicitRequestFormParams:
    if requirement.kind == "input":
        fields, required = _fields_of(requirement)
        properties = {name: _form_field(schema) for name, schema in fields.items()}
    else:
        # Some clients accept a form with no fields unasked, so a yes is a field with no default.
        required = ["approve"]
        properties = {
            "approve": {"type": "boolean", "title": _YES_MEANS[requirement.kind]},
            "reason": {"type": "string", "title": "If not, why"},
        }
    return types.ElicitRequestFormParams(
        message=requirement_text(requirement),
        requested_schema={"type": "object", "properties": properties, "required": required},
    )


def decision_from(requirement: Requirement, filled: types.ElicitResult) -> Decision | None:
    """`None` if the person closed the form, which decides nothing."""
    content = filled.content or {}
    if filled.action == "cancel":
        return None
    if filled.action == "decline":
        return requirement.reject()
    if requirement.kind == "input":
        return requirement.answer(_answer(requirement, content))
    approves = content.get("approve")
    if not isinstance(approves, bool):
        raise InvalidInput('The form needs "approve": true or false. Nothing was decided.')
    if not approves:
        return requirement.reject(str(content.get("reason") or ""))
    if requirement.kind == "limit":
        return requirement.extend()
    return requirement.approve()


def _schema_of(requirement: Requirement) -> Json:
    """Of the whole answer."""
    if requirement.fields:
        fields = requirement.fields
        required = [name for name, schema in fields.items() if "default" not in schema]
        return {"properties": fields, "required": required}
    return dict(requirement.arguments.get("response_schema") or {"type": "string"})


def _fields_of(requirement: Requirement) -> tuple[Json, list[str]]:
    """The schema of each field, and the names of those that must be filled."""
    schema = _schema_of(requirement)
    if "properties" in schema:
        return schema["properties"], schema.get("required", [])
    return {_ANSWER: schema}, [_ANSWER]


def _answer(requirement: Requirement, content: Json) -> Any:
    fields, _ = _fields_of(requirement)
    values = {name: _value(fields[name], content[name]) for name in fields if name in content}
    if "properties" in _schema_of(requirement):
        return values
    return values.get(_ANSWER)


def _without_null(schema: Json) -> Json:
    """A form has no null. An optional field is left empty."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) == 1:
        return {**schema, **choices[0]}
    return schema


def _form_field(schema: Json) -> Json:
    """A form has only simple fields, so any other is typed as JSON."""
    schema = _without_null(schema)
    field: Json = {key: schema[key] for key in ("title", "description") if key in schema}
    if schema.get("type") not in _SIMPLE_TYPES:
        return field | {"type": "string", "description": f"JSON that fits {to_json(schema)}"}
    field["type"] = schema["type"]
    if schema["type"] == "string" and "enum" in schema:
        field["enum"] = schema["enum"]
    if schema.get("default") is not None:
        field["default"] = schema["default"]
    return field


def _value(schema: Json, given: Any) -> Any:
    """Text that is not JSON is passed on as text, for the tool's own types to take or refuse."""
    if isinstance(given, str) and _without_null(schema).get("type") != "string":
        with contextlib.suppress(ValueError):
            return from_json(given)
    return given
