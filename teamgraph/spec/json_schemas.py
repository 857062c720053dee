"""Bare JSON Schemas: checking one, checking a value against one, and trimming one."""

from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.spec.nesting import TooDeep
from teamgraph.state.values import Json, from_json, to_bytes


def check_schema(schema: Json) -> None:
    """Refuse one that no answer could be checked against, before a model is paid for an answer."""
    from jsonschema import SchemaError
    from referencing.exceptions import Unresolvable

    from teamgraph.spec.json_validation import check_keywords, find_error

    try:
        check_keywords(schema)
        for reference in _references_in(schema):
            find_error(schema, None, reference)
    except SchemaError as error:
        problem = f"This is not a JSON Schema: {error.message:.200}"
        if error.absolute_path:
            problem += f" (at {'.'.join(map(str, error.absolute_path))})"
        raise DefinitionError(f"{problem}.") from error
    except Unresolvable as error:
        raise DefinitionError(
            f"This JSON Schema cannot be read: its $ref {error.ref!r:.80} is not a part of it."
        ) from None
    except (TooDeep, RecursionError, OverflowError, TypeError, ValueError):
        raise DefinitionError(
            "This JSON Schema cannot be read: it nests too deep, or refers only to itself."
        ) from None


def _references_in(schema: Any) -> Iterator[Json]:
    from referencing.jsonschema import DRAFT202012

    if isinstance(schema, dict):
        yield from ({key: schema[key]} for key in ("$ref", "$dynamicRef") if key in schema)
        for part in DRAFT202012.subresources_of(schema):
            yield from _references_in(part)


def schema_checker(schema: Json) -> Callable[[Any], Any]:
    """A function that returns a copy of a valid value, and raises `InvalidInput` for any other."""

    def check(value: Any) -> Any:
        from teamgraph.spec.json_validation import find_error

        try:
            error = find_error(schema, value)
        except (TooDeep, RecursionError):
            raise InvalidInput("The value nests too deep to be checked.") from None
        if error:
            raise InvalidInput(f"{error.json_path}: {error.message}")
        return from_json(to_bytes(value))

    return check


def standing_alone(part: Json, whole: Json) -> Json:
    """One field of a pydantic schema, with the definitions that it refers to."""
    definitions = whole.get("$defs", {})
    if "$ref" in part:
        rest = {key: value for key, value in part.items() if key != "$ref"}
        part = definitions.get(part["$ref"].rpartition("/")[2], {}) | rest
    if "anyOf" in part:
        part = part | {"anyOf": [standing_alone(option, whole) for option in part["anyOf"]]}
    if any(_references_in(part)):
        return part | {"$defs": definitions}
    return part


def compact(schema: Any) -> Any:
    """A schema without pydantic's titles, which would be paid for on every request."""
    if isinstance(schema, list):
        return [compact(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "patternProperties"):
            kept[key] = {name: compact(item) for name, item in value.items()}
        elif key in ("default", "const", "enum", "examples"):
            kept[key] = value
        elif key != "title":
            kept[key] = compact(value)
    return kept
