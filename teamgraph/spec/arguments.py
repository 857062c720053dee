"""Reading a model's values as it meant them, guided by their JSON Schema."""

from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.errors import InvalidInput
from teamgraph.spec.nesting import TooDeep, check_stack
from teamgraph.state.values import Json, LongFloat, from_json

Parse = Callable[[Json], Json]

_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    LongFloat: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ANY_TYPE = frozenset(_TYPES.values())


def lenient(parse: Parse, schema: Json) -> Parse:
    """`parse`, which also takes JSON text for what is no string, and null for what is optional."""

    def parse_leniently(arguments: Json) -> Json:
        try:
            return parse(arguments)
        except InvalidInput as error:
            try:
                repaired = _repaired(arguments, _Schemas(schema, [schema]))
            except TooDeep:
                raise error from None
            if repaired == arguments:
                raise
        return parse(repaired)

    return parse_leniently


def with_decimals_as_text(value: Any, schema: Json) -> Any:
    """Long numbers as text where the `format` is `decimal`. Pydantic would read them as floats."""

    def convert(item: Any, here: _Schemas) -> Any:
        if isinstance(item, LongFloat) and any(p.get("format") == "decimal" for p in here.parts):
            return item.text
        return here.map(item, convert)

    try:
        return convert(value, _Schemas(schema, [schema]))
    except TooDeep:
        raise InvalidInput("The value nests too deep to be checked.") from None


def _repaired(value: Any, here: "_Schemas") -> Any:
    if isinstance(value, str) and "string" not in here.types:
        value = _decoded(value, here.types)
    if isinstance(value, dict):
        value = {k: v for k, v in value.items() if not (v is None and here.null_is_absent(k))}
    return here.map(value, _repaired)


def _decoded(text: str, types: frozenset[str]) -> Any:
    try:
        value = from_json(text)
    except ValueError:
        return text
    return value if _TYPES[type(value)] in types else text


class _Schemas:
    """The schemas that may apply at one place in a value."""

    def __init__(self, root: Json, schemas: list[Any]) -> None:
        self._root = root
        self.parts: list[Json] = []
        self._types_by_part: dict[int, frozenset[str]] = {}
        self.types = self._either(schemas) if schemas else _ANY_TYPE

    def map(self, value: Any, change: Callable[[Any, "_Schemas"], Any]) -> Any:
        """The value with each of its items changed."""
        if isinstance(value, dict):
            return {name: change(item, self._property(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [change(item, self._item(index)) for index, item in enumerate(value)]
        return value

    def null_is_absent(self, name: str) -> bool:
        listing = [part for part in self.parts if name in part.get("properties", ())]
        is_optional = any(name not in (part.get("required") or ()) for part in listing)
        return is_optional and "null" not in self._property(name).types

    def _property(self, name: str) -> "_Schemas":
        found = [p["properties"][name] for p in self.parts if name in p.get("properties", ())]
        others = [p["additionalProperties"] for p in self.parts if "additionalProperties" in p]
        return _Schemas(self._root, found or others)

    def _item(self, index: int) -> "_Schemas":
        schemas: list[Any] = []
        for part in self.parts:
            schemas += _item_schemas(part, index)
        return _Schemas(self._root, schemas)

    def _either(self, schemas: list[Any]) -> frozenset[str]:
        return frozenset().union(*map(self._read, schemas))

    def _read(self, schema: Any) -> frozenset[str]:
        """Add a schema and those that it is made of to `parts`. Returns the types it allows."""
        if not isinstance(schema, dict):
            return _ANY_TYPE
        if id(schema) in self._types_by_part:
            return self._types_by_part[id(schema)]
        check_stack()
        self.parts.append(schema)
        types = self._types_by_part[id(schema)] = _own_types(schema)
        for part in [self._referred(schema), *schema.get("allOf", ())]:
            types &= self._read(part)
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                types &= self._either(schema[keyword])
        self._types_by_part[id(schema)] = types
        return types

    def _referred(self, schema: Json) -> Any:
        if "$ref" not in schema:
            return None
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self._root))
        try:
            return resolver.lookup(schema["$ref"]).contents
        except Unresolvable:
            return None


def _own_types(schema: Json) -> frozenset[str]:
    if "type" in schema:
        names = schema["type"]
        if isinstance(names, str):
            names = [names]
        return frozenset("number" if name == "integer" else name for name in names)
    if "enum" in schema:
        return frozenset(_TYPES.get(type(choice), "string") for choice in schema["enum"])
    return _ANY_TYPE


def _item_schemas(schema: Json, index: int) -> Iterator[Any]:
    items = schema.get("items")
    first = schema.get("prefixItems", ())
    if isinstance(items, list):  # how drafts before 2020 write `prefixItems`
        first = items
    if index < len(first):
        yield first[index]
    elif isinstance(items, dict):
        yield items
