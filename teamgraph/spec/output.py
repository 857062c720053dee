"""Typed answers."""

from __future__ import annotations

import dataclasses
import functools
import re
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.spec.json_schemas import check_schema, compact, schema_checker
from teamgraph.spec.type_validation import TypeValidator, pattern_problem, read_json
from teamgraph.state.records import SchemaRef
from teamgraph.state.values import to_json

_LIST_OF = "list_of_"
_known: weakref.WeakValueDictionary[str, OutputSchema] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class OutputSchema:
    """A type that an answer must be: its JSON form, and its validator."""

    definition: SchemaRef
    """As it is stored: the `name` and `schema` that are sent, and the `module` of its class."""
    _validate: Callable[[str], Any]

    @staticmethod
    def of(kind: Any) -> OutputSchema:
        """From a type that pydantic can validate, or from a JSON Schema."""
        if isinstance(kind, dict):
            check_schema(kind)
            return _from_definition({"name": "answer", "schema": kind})
        try:
            schema = _from_type(kind)
        except Exception as error:
            reason = pattern_problem(error) or str(error).splitlines()[0]
            raise DefinitionError(f"{kind!r} cannot be an output schema: {reason}") from error
        _known[to_json(schema.definition)] = schema
        return schema

    @staticmethod
    def of_list(kind: type) -> OutputSchema:
        """For a list of one class. It is named so that another process can find that class."""
        return _list_of(kind)

    @staticmethod
    def recall(definition: SchemaRef) -> OutputSchema:
        """The schema of a stored run: with its class if this process has it, else as plain JSON.

        Nothing is imported, so a stored name cannot run code.
        """
        known = _known.get(to_json(definition))
        if known:
            return known
        for kind in _namesakes(definition) if definition["schema"] else ():
            if _from_type(kind).definition["schema"] == definition["schema"]:
                known = _known[to_json(definition)] = _from_type(kind)
                return known
        return _from_definition(definition)

    def parse(self, text: str) -> Any:
        """The validated object. Raises `InvalidInput` with what a model needs to mend it."""
        try:
            return self._validate(text)
        except InvalidInput:
            fenced = _inside_fence(text)
            if fenced is None:
                raise
        return self._validate(fenced)


def _namesakes(definition: SchemaRef) -> list[Any]:
    """The types in this process that a stored schema may have come from."""
    from pydantic import BaseModel

    name, module = definition["name"].removeprefix(_LIST_OF), definition.get("module", "")
    found: list[Any] = [model for model in _subclasses(BaseModel) if _name(model) == name]
    # A script is `__main__` in one process and may be imported in the next.
    found.sort(key=lambda model: model.__module__ != module)
    for place in module, "__main__":
        kind = getattr(sys.modules.get(place), "__dict__", {}).get(name)
        if dataclasses.is_dataclass(kind):
            found.append(kind)
    if name == definition["name"]:
        return found
    return [types.GenericAlias(list, kind) for kind in found]


def _inside_fence(text: str) -> str | None:
    """What lies between the first and the last three backticks."""
    inside, closing, _ = text.partition("```")[2].rpartition("```")
    if not closing:
        return None
    if inside[:4].lower() == "json":
        return inside[4:]
    return inside


def parse_output(definition: SchemaRef, text: str) -> Any:
    """A stored answer as its object. If today's class refuses it, as the JSON that was accepted."""
    try:
        return OutputSchema.recall(definition).parse(text)
    except InvalidInput:
        return _from_definition(definition | {"schema": {}}).parse(text)


@functools.lru_cache(maxsize=256)
def _from_type(kind: Any) -> OutputSchema:
    if isinstance(kind, str):
        raise TypeError("give the type itself.")
    validator = TypeValidator(kind)
    definition: SchemaRef = {
        "name": _name(kind),
        "schema": compact(validator.adapter.json_schema()),
    }
    definition["module"] = getattr(kind, "__module__", "")
    return OutputSchema(definition, validator.from_text)


@functools.lru_cache(maxsize=256)
def _list_of(kind: Any) -> OutputSchema:
    plain = OutputSchema.of(list[kind])
    names: SchemaRef = {**plain.definition, "name": _LIST_OF + _name(kind)}
    names["module"] = kind.__module__
    schema = _known[to_json(names)] = dataclasses.replace(plain, definition=names)
    return schema


def _from_definition(definition: SchemaRef) -> OutputSchema:
    def validate(text: str) -> Any:
        if not definition["schema"]:
            return read_json(text)
        return schema_checker(definition["schema"])(read_json(text))

    return OutputSchema(definition, validate)


def _name(kind: Any) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", getattr(kind, "__name__", "answer"))[:64]


def _subclasses(kind: type[Any]) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
