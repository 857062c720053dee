"""Models for the options of the ready-made tools, made from the catalogue's JSON Schemas."""

from typing import Annotated, Any

from pydantic import Field, create_model

from teamgraph.library.file_types import (
    AS_WRITTEN,
    UNSET,
    Entry,
    OneKeyEntry,
    OneOrMany,
    described_as,
    one_of,
)
from teamgraph.state.values import Json
from teamgraph.tools.catalogue import CATALOGUE


class ReadyMadeEntry(OneKeyEntry):
    """A ready-made tool or toolkit, with its options."""

    @property
    def options(self) -> Json:
        return self.keywords()[self.key] or {}


def ready_made_model() -> type[ReadyMadeEntry]:
    """`ReadyMadeEntry`, with a key for each name in the catalogue."""
    toolkits = {entry.toolkit: entry for entry in CATALOGUE.values()}
    models = {
        toolkit: _model_of(f"{toolkit.__name__}Options", entry.schema)
        for toolkit, entry in toolkits.items()
    }
    or_null = described_as("a mapping of keys to values or null")
    fields: Json = {
        name: (Annotated[models[entry.toolkit] | None, or_null], UNSET)
        for name, entry in CATALOGUE.items()
    }
    return create_model(
        "ReadyMadeEntry", __base__=ReadyMadeEntry, __doc__=ReadyMadeEntry.__doc__, **fields
    )


def _model_of(name: str, schema: Json) -> type[Entry]:
    fields: Json = {}
    for option, part in schema["properties"].items():
        default = ... if option in schema.get("required", ()) else UNSET
        fields[option] = _type_of(option, part), default
    return create_model(name, __base__=Entry, __doc__=schema.get("description"), **fields)


def _type_of(option: str, schema: Json) -> Any:
    """Any other kind of schema is left to the catalogue, which checks the options again."""
    match schema:
        case {"enum": choices}:
            return Annotated[str, one_of(choices)]
        case {"anyOf": [item, {"type": "array"}]}:
            return _generic(OneOrMany, _type_of(option, item))
        case {"type": "array", "items": item}:
            return _generic(list, _type_of(option, item))
        case {"type": "object", "properties": _}:
            return _model_of(f"{option.title()}Options", schema)
        case {"type": "object", "additionalProperties": item}:
            return _generic(dict, str, _type_of(option, item))
        case {"type": "string"}:
            return Annotated[str, Field(min_length=schema.get("minLength"))]
        case {"type": "boolean"}:
            return bool
        case {"type": "integer"}:
            return Annotated[int, _bounds(schema), AS_WRITTEN]
        case {"type": "number"}:
            return Annotated[float, _bounds(schema), AS_WRITTEN]
    return Any


def _generic(kind: Any, *arguments: Any) -> Any:
    """`kind[arguments]`, which mypy would read as a type that is known before the program runs."""
    return kind[arguments]


def _bounds(schema: Json) -> Any:
    return Field(
        ge=schema.get("minimum"), gt=schema.get("exclusiveMinimum"), le=schema.get("maximum")
    )
