"""What providers refuse in a schema. Each check fails with the provider's own complaint."""

import re

from jsonschema import Draft202012Validator

REFUSED_AT_TOP = {"oneOf", "anyOf", "allOf", "enum", "not"}
REFUSED_WHEN_STRICT = {"oneOf", "allOf", "not", "if", "prefixItems", "uniqueItems"}


def schemas_in(schema):
    """A schema, and every schema inside it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key in ("properties", "$defs", "definitions"):
        for inner in schema.get(key, {}).values():
            yield from schemas_in(inner)
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        for inner in schema.get(key, ()):
            yield from schemas_in(inner)
    for key in ("items", "additionalProperties", "propertyNames"):
        yield from schemas_in(schema.get(key))


def check_tools(tools):
    names = [tool["function"]["name"] for tool in tools]
    assert len(names) <= 128, "Invalid 'tools': array too long."
    assert len(names) == len(set(names)), "Duplicate function declaration found."
    for tool in tools:
        check_name(tool["function"]["name"])
        check_parameters(tool["function"]["parameters"])


def check_name(name):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"Invalid name {name!r}."


def check_parameters(schema):
    assert schema.get("type") == "object", "schema must have type 'object'."
    assert not REFUSED_AT_TOP & schema.keys(), f"{REFUSED_AT_TOP} are refused at the top level."
    assert "properties" in schema, "object schema missing properties."
    for inner in schemas_in(schema):
        if "array" in inner.get("type", ()):
            assert isinstance(inner.get("items"), dict), "array schema missing items."
        pattern = inner.get("pattern", "")
        assert not re.search(r"\(\?<?[=!]", pattern), "regex lookaround is not supported."
        assert not re.search(r"\\[pP]\{", pattern), f"{pattern!r} is not a 'regex'."


def check_output_format(wanted):
    check_name(wanted["name"])
    Draft202012Validator.check_schema(wanted["schema"])
    if not wanted.get("strict"):
        return
    check_parameters(wanted["schema"])
    for inner in schemas_in(wanted["schema"]):
        assert not REFUSED_WHEN_STRICT & inner.keys(), f"A keyword in {inner} is not permitted."
        if inner.get("type") == "object":
            assert inner.get("additionalProperties") is False, "additionalProperties must be false."
            assert set(inner["properties"]) == set(inner["required"]), "All must be required."
