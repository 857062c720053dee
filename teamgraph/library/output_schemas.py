"""Checking a JSON Schema that a file gives, so that it cannot fail once a model has been paid."""

from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from teamgraph.library.document import Document, Key
from teamgraph.state.values import Json


def check_output_schema(schema: Json, document: Document, key: Key) -> None:
    """Raise unless it is a JSON Schema, whose references all lead to a part of itself."""
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _look_up_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        problem = f"This is not a JSON Schema: {error.message:.200}."
        raise document.error((*key, *error.absolute_path), problem) from None
    except (RecursionError, OverflowError, ValueError) as error:
        raise document.error(key, f"This JSON Schema cannot be read: {error}.") from None


def _look_up_references(part: Resource[Any], resolver: Any) -> None:
    if isinstance(part.contents, dict) and (reference := part.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except (Unresolvable, TypeError):
            raise ValueError(f"its $ref {reference!r:.80} is not a part of it") from None
    for inner in part.subresources():
        _look_up_references(inner, resolver.in_subresource(inner))
