"""A function's output, or an item of a `Map`, as the text and the schema that are stored.

Later members always get the value that is read back from these, so a run that was resumed or
replayed gives them just what the first run did.
"""

import dataclasses
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.spec.output import OutputSchema
from teamgraph.state.files import File
from teamgraph.state.records import SchemaRef
from teamgraph.state.unpacking import unpacked
from teamgraph.state.values import storable, to_json

_PLAIN_JSON: SchemaRef = {"name": "value", "schema": {}}


def stored_value(value: Any, declared: OutputSchema | None = None) -> tuple[str, SchemaRef | None]:
    """Text has no schema. Raises `InvalidInput` for a value that pydantic cannot dump."""
    from pydantic_core import to_jsonable_python

    if isinstance(value, str):
        return storable(value), None
    if isinstance(value, File):
        raise InvalidInput("Give a file's name or path, and read it from `ctx.files` or the disk.")
    try:
        plain = to_jsonable_python(unpacked(value), by_alias=True, round_trip=True)
    except ValueError as error:
        raise InvalidInput(f"It is neither text nor data that pydantic can dump: {error}") from None
    text = to_json(storable(plain))
    schema = declared or _schema_of(value)
    return text, schema.definition if schema else _PLAIN_JSON


def _schema_of(value: Any) -> OutputSchema | None:
    """Of a pydantic model or a dataclass, or of a list of one such class."""
    kinds = set(map(type, value)) if isinstance(value, list | tuple) else {type(value)}
    if len(kinds) != 1:
        return None
    [kind] = kinds
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__")):
        return None
    try:
        return OutputSchema.of(kind) if kind is type(value) else OutputSchema.of_list(kind)
    except DefinitionError:  # it can be dumped, but not read back
        return None
