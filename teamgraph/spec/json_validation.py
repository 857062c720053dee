"""jsonschema's validators, with our own keywords where its can take quadratic time or worse."""

import functools
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from teamgraph.spec.nesting import check_levels, check_stack
from teamgraph.spec.patterns import matcher, matches, time_limit
from teamgraph.state.values import Json

Errors = Iterator[ValidationError]
_Failure = tuple[str, tuple[str | int, ...]] | None
"""The message and the path of what is wrong with a value, if anything is."""
_failures: ContextVar[dict[tuple[int, int], _Failure]] = ContextVar("failures")


def check_keywords(schema: Json) -> None:
    """Raises `SchemaError` unless the schema fits its draft, or `TooDeep`."""
    check_levels(schema)
    formats = FormatChecker(formats=())
    formats.checks("regex", raises=ValueError)(_is_pattern)
    Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
    _draft(schema).check_schema(schema, format_checker=formats)


def _is_pattern(pattern: object) -> bool:
    return not isinstance(pattern, str) or bool(matcher(pattern))


def find_error(schema: Json, value: Any, part: Json | None = None) -> ValidationError | None:
    """What is most wrong with the value, for the schema or for one part of it. Raises `TooDeep`."""
    check_levels(schema)
    check_levels(value)
    kind = _with_own_keywords(_draft(schema))
    token = _failures.set({})
    try:
        with time_limit():
            # An empty registry fetches no reference.
            validator = kind(_prepared(schema, value), registry=Registry())
            if part is not None:
                validator = validator.evolve(schema=part)
            error: ValidationError | None = best_match(validator.iter_errors(value))
            return error
    finally:
        _failures.reset(token)


def _draft(schema: Json) -> Any:
    return validators.validator_for(schema, Draft202012Validator)


@functools.cache
def _with_own_keywords(draft: Any) -> Any:
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        "$ref": functools.partial(_reference, draft.VALIDATORS["$ref"]),
    }
    kind = validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    evolve = kind.evolve

    def evolve_within_bounds(validator: Any, **changes: Any) -> Any:
        check_stack()
        return evolve(validator, **changes)

    # Every step into a part calls it, also where `unevaluatedItems` follows references itself.
    kind.evolve = evolve_within_bounds
    return kind


def _prepared(schema: Json, value: Any) -> Any:
    """A copy that leads jsonschema to none of its own uses of `re`."""
    # For `unevaluatedProperties` it matches names itself, so it is given the names that match.
    names = None
    if "unevaluatedProperties" in _keys_in(schema):
        names = set(_keys_in(value))

    def copy(part: Any) -> Any:
        if isinstance(part, list):
            return [copy(item) for item in part]
        if not isinstance(part, dict):
            return part
        copied = {k: v if k in ("const", "enum") else copy(v) for k, v in part.items()}
        if isinstance(copied.get("$schema"), str):  # it would go back to its own keywords there
            del copied["$schema"]
        if names is not None and isinstance(copied.get("patternProperties"), dict):
            copied["patternProperties"] = _as_literals(copied["patternProperties"], names)
        return copied

    return copy(schema)


def _as_literals(patterns: Json, names: set[str]) -> Json:
    found: Json = {}
    for pattern, part in patterns.items():
        choices = [rf"^{re.escape(name)}\Z" for name in sorted(names) if matches(pattern, name)]
        if choices:
            found.setdefault("|".join(choices), {"allOf": []})["allOf"].append(part)
    return found


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys_in(item)


def _pattern(_: Any, pattern: str, value: Any, schema: Json) -> Errors:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, value: Any, schema: Json) -> Errors:
    if not isinstance(value, dict):
        return
    for pattern, part in patterns.items():
        for name, item in value.items():
            if matches(pattern, name):
                yield from validator.descend(item, part, path=name, schema_path=pattern)


def _additional_properties(validator: Any, allowed: Any, value: Any, schema: Json) -> Errors:
    if not isinstance(value, dict):
        return
    patterns = list(schema.get("patternProperties", ()))
    unlisted = (name for name in value if name not in schema.get("properties", ()))
    extras = [name for name in unlisted if not any(matches(p, name) for p in patterns)]
    if allowed is not False:
        for name in extras:
            yield from validator.descend(value[name], allowed, path=name)
    elif extras:
        message = f"Additional properties are not allowed: {', '.join(map(repr, extras))}"
        if patterns:
            message += f". A name must match {' or '.join(map(repr, patterns))}"
        yield ValidationError(message)


def _unique_items(_: Any, unique: bool, value: Any, schema: Json) -> Errors:
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, bool):
        return (bool, value)  # true is not 1
    return value


def _reference(follow: Any, validator: Any, reference: str, value: Any, schema: Json) -> Errors:
    """Once for each value. In a recursive `anyOf`, each level would multiply the work."""
    failures, key = _failures.get(), (id(schema), id(value))
    if key not in failures:
        error = best_match(follow(validator, reference, value, schema))
        failures[key] = (error.message, tuple(error.absolute_path)) if error else None
    failure = failures[key]
    if failure:
        yield ValidationError(failure[0], path=failure[1])
