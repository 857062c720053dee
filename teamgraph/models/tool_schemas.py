"""Tools' schemas in the form that providers take.

A provider refuses a whole request for one schema that it does not like. The form that is sent
is looser than the original, against which calls are still checked.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

from teamgraph.state.values import Json, from_json, to_bytes, to_json

COMBINATIONS = ("allOf", "anyOf", "oneOf")
REFUSED_AT_TOP = (*COMBINATIONS, "$ref", "enum", "const", "not", "if", "then", "else")
SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
SCHEMA_KEYWORDS = {
    *COMBINATIONS,
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties"),
    *("propertyNames", "not", "if", "then", "else"),
}
OPTION_REFERENCE = re.compile(r'"\$ref":"#/(allOf|anyOf|oneOf)/(\d+)')
# Lookaround, named groups, flags, backreferences, Unicode classes and escapes of one dialect.
UNPORTABLE_PATTERN = re.compile(r"\(\?[^:]|\\[0-9pPkAZzhcGKQRX]|\\[ux]\{|[*+?}]\+|\[[^\]]*\[")


def acceptable_tools(tools: Sequence[Json]) -> list[Json]:
    """Tools in the shape of Chat Completions, with schemas that no provider refuses.

    The results are shared between requests, so they must not be changed.
    """
    return [_acceptable_tool(to_bytes(tool)) for tool in tools]


@functools.lru_cache(maxsize=2048)
def _acceptable_tool(definition: bytes) -> Json:
    tool: Json = from_json(definition)
    function = tool["function"]
    function["parameters"] = acceptable_schema(function.get("parameters") or {})
    return tool


def acceptable_schema(schema: Json) -> Json:
    """A tool's parameters as one plain object, whose arrays have `items`."""
    schema = _with_referenced_options_defined(schema)
    flat = _flattened(schema, schema, frozenset())
    flat["type"] = "object"
    flat.setdefault("properties", {})
    portable: Json = _portable(flat)
    return portable


def _with_referenced_options_defined(schema: Json) -> Json:
    """Copy to `$defs` any option at the top that a reference leads into, as it will be merged."""
    referenced = OPTION_REFERENCE.findall(to_json(schema))
    if not referenced:
        return schema
    moved: Json = from_json(OPTION_REFERENCE.sub(r'"$ref":"#/$defs/\1_\2', to_json(schema)))
    for keyword in COMBINATIONS:
        for position, option in enumerate(moved.get(keyword, ())):
            if (keyword, str(position)) in referenced:
                moved.setdefault("$defs", {})[f"{keyword}_{position}"] = option
    return moved


def _flattened(schema: Any, root: Json, followed: frozenset[str]) -> Json:
    """An object's schema with the properties of all that it combines or refers to."""
    if not isinstance(schema, dict):
        return {}
    schema = {key: value for key, value in schema.items() if value is not None}
    flat = {key: value for key, value in schema.items() if key not in REFUSED_AT_TOP}
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference not in followed:
        target = _flattened(_resolve(reference, root), root, followed | {reference})
        flat = _both(flat, target)
    for part in schema.get("allOf", ()):
        flat = _both(flat, _flattened(part, root, followed))
    for keyword in ("anyOf", "oneOf"):
        options = [_flattened(option, root, followed) for option in schema.get(keyword, ())]
        if options:
            flat = _both(flat, _either(options))
            _describe(flat, _choices_in_words(options))
    return flat


def _resolve(reference: str, root: Json) -> Any:
    target: Any = root
    for step in reference.split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        target = target.get(name) if isinstance(target, dict) else None
    return target


def _both(first: Json, second: Json) -> Json:
    merged = dict(first)
    merged["properties"] = dict(first.get("properties", {}))
    for name, inner in second.get("properties", {}).items():
        known = merged["properties"].setdefault(name, inner)
        if isinstance(known, dict) and isinstance(inner, dict):
            merged["properties"][name] = inner | known
    required = _distinct([*first.get("required", ()), *second.get("required", ())])
    if required:
        merged["required"] = required
    _describe(merged, second.get("description", ""))
    return merged


def _either(options: list[Json]) -> Json:
    forms: dict[str, list[Any]] = {}
    for option in options:
        for name, inner in option.get("properties", {}).items():
            forms.setdefault(name, []).append(inner)
    required = [
        name
        for name in options[0].get("required", ())
        if all(name in option.get("required", ()) for option in options)
    ]
    properties = {name: _any_of(inner) for name, inner in forms.items()}
    return {"properties": properties, "required": required}


def _choices_in_words(options: list[Json]) -> str:
    """What merging the options would hide from the model: which arguments go together."""
    choices = []
    for option in options:
        names = []
        for name in option.get("required", ()):
            inner = option.get("properties", {}).get(name)
            is_fixed = isinstance(inner, dict) and "const" in inner
            names.append(f"{name}={to_json(inner['const'])}" if is_fixed else name)
        if not names:
            return ""
        choices.append(f"({', '.join(names)})")
    return f"Give the arguments of one of these: {', '.join(_distinct(choices))}."


def _portable(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_portable(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    portable = dict(schema)
    for key, value in schema.items():
        if key in SCHEMAS_BY_NAME and isinstance(value, dict):
            portable[key] = {name: _portable(inner) for name, inner in value.items()}
        elif key in SCHEMA_KEYWORDS:
            portable[key] = _portable(value)
    _give_items(portable)
    _drop_unportable_patterns(portable)
    return portable


def _give_items(schema: Json) -> None:
    """Give an array one schema for all its items. A tuple's order goes into its description."""
    positions = schema.pop("prefixItems", None)
    rest = schema.get("items")
    if isinstance(rest, list):  # a tuple, in drafts before 2020
        positions, rest = rest, schema.pop("additionalItems", None)
    kind = schema.get("type")
    if positions:
        is_closed = rest is False or schema.get("maxItems") == len(positions)
        schema["items"] = _any_of(positions if is_closed else [*positions, rest or {}])
        if len(_distinct(positions)) > 1:
            _describe(schema, f"The items, in order: {to_json(positions)}.")
    elif kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema["items"] = rest if isinstance(rest, dict) else {}


def _drop_unportable_patterns(schema: Json) -> None:
    pattern = schema.get("pattern")
    if isinstance(pattern, str) and UNPORTABLE_PATTERN.search(pattern):
        del schema["pattern"]
        _describe(schema, f"It must match the regular expression {pattern}")
    if any(map(UNPORTABLE_PATTERN.search, schema.get("patternProperties", ()))):
        _describe(schema, f"Its keys match: {to_json(schema.pop('patternProperties'))}.")
        schema.pop("additionalProperties", None)


def _any_of(schemas: list[Any]) -> Any:
    distinct = _distinct(schemas)
    if {} in distinct or True in distinct:
        return {}
    if len(distinct) == 1:
        return distinct[0]
    return {"anyOf": distinct}


def _distinct(values: list[Any]) -> list[Any]:
    return list({to_json(value): value for value in values}.values())


def _describe(schema: Json, sentence: str) -> None:
    if sentence:
        schema["description"] = f"{schema.get('description', '')} {sentence}".strip()
