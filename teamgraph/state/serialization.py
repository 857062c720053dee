"""The JSON form of results, events, usage and requirements, which pydantic derives from them.

They are plain dataclasses, so that they are cheap to make. pydantic is slow to import, so it is
loaded only when one is first serialized.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_type_hints

from teamgraph.state.values import Json, Path, storable

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, TypeAdapter
    from pydantic_core import CoreSchema


class Serializable:
    """A base that gives a dataclass `to_dict`, and a JSON Schema that describes the result."""

    __slots__ = ()

    _serialized_properties: ClassVar[tuple[str, ...]] = ()
    """The properties that the JSON has, beside the fields."""

    def to_dict(self) -> Json:
        """Give this object as JSON.

        Examples:
            >>> from teamgraph import Usage
            >>> Usage(requests=1, input_tokens=30, output_tokens=12).to_dict()["total_tokens"]
            42
        """
        kind: type = type(self)
        # pydantic's JSON mode would round a number that has more digits than a float holds.
        plain: Json = _adapter(kind).dump_python(self, by_alias=True, warnings=False)
        return plain

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        schema = handler(cls)
        computed_fields = []
        for name in cls._serialized_properties:
            returned = get_type_hints(getattr(cls, name).fget)["return"]
            computed_fields.append(
                core_schema.computed_field(name, handler.generate_schema(returned))
            )
        dataclass_schema: Any = handler.resolve_ref_schema(schema)
        dataclass_schema["schema"]["computed_fields"] = computed_fields
        return schema


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


@dataclass(frozen=True)
class SerializedBy:
    """An annotation that works as pydantic's `PlainSerializer` does, but imports it late."""

    function: Callable[[Any], Any]
    json_type: Any = Any

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        from pydantic import PlainSerializer

        serializer = PlainSerializer(self.function, self.json_type)
        return serializer.__get_pydantic_core_schema__(source, handler)


@dataclass(frozen=True)
class SerializedAs:
    """An annotation that gives a value the JSON and the schema of another type.

    A dict gets the keys of a `TypedDict`, and a generic class one schema for all its parameters.
    """

    kind: Any

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return handler(self.kind)


JsonPath = Annotated[Path, SerializedBy(list, list[str])]
JsonTime = Annotated[datetime, SerializedBy(datetime.isoformat, datetime)]
JsonOutput = Annotated[Any, SerializedBy(storable)]
