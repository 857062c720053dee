"""Validating JSON as a Python type, with pydantic."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.errors import InvalidInput
from teamgraph.spec.arguments import with_decimals_as_text
from teamgraph.spec.patterns import matcher, time_limit
from teamgraph.state.values import Json, from_json, to_bytes

_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}
_NOT_SCHEMAS = ("metadata", "default", "serialization", "expected")


class TypeValidator:
    """Pydantic's validation, in which decimals are exact and no pattern can freeze the process.

    Its methods raise `InvalidInput`, worded so that a model can act on it.
    """

    def __init__(self, kind: Any) -> None:
        from pydantic import TypeAdapter

        self.adapter: Any = TypeAdapter(kind)
        parts = list(_parts_of(self.adapter.core_schema))
        self._has_decimals = any(part.get("type") == "decimal" for part in parts)
        self._validator = self.adapter.validator
        if any(map(_uses_python_re, parts)):
            from pydantic_core import SchemaValidator

            schema = _with_safe_patterns(self.adapter.core_schema)
            self._validator = SchemaValidator(schema, _use_prebuilt=False)

    def from_text(self, text: str) -> Any:
        if self._has_decimals:
            return self.from_value(read_json(text))
        return _validated(self._validator.validate_json, text)

    def from_value(self, value: Any) -> Any:
        """The object for a JSON value, by pydantic's rules for JSON."""
        return _validated(self._validator.validate_json, to_bytes(self._exact(value)))

    def checked(self, value: Any) -> Any:
        """The JSON value, for a library that will validate it again by the rules for Python."""
        value = self._exact(value)
        _validated(self._validator.validate_python, value)
        return value

    def _exact(self, value: Any) -> Any:
        if self._has_decimals:
            return with_decimals_as_text(value, self._decimal_schema)
        return value

    @functools.cached_property
    def _decimal_schema(self) -> Json:
        from pydantic.json_schema import GenerateJsonSchema

        class MarkingDecimals(GenerateJsonSchema):
            def decimal_schema(self, schema: Any) -> Json:
                return {"format": "decimal"}

        return dict(self.adapter.json_schema(schema_generator=MarkingDecimals))


def read_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise InvalidInput(f"Invalid JSON: {error}") from error


def pattern_problem(error: BaseException) -> str | None:
    """The cause and the cure, if pydantic could not build a validator because of a pattern."""
    if "regex" not in str(error):
        return None
    cause = str(error).splitlines()[-1].strip().removeprefix("error: ").rstrip(".")
    return f"pydantic cannot run its pattern ({cause}). Give it as re.compile(pattern)."


def _validated(validate: Callable[[Any], Any], value: Any) -> Any:
    from pydantic import ValidationError

    try:
        with time_limit():
            return validate(value)
    except ValidationError as error:
        problems = [_worded(problem["loc"], problem["msg"]) for problem in error.errors()[:10]]
        raise InvalidInput("; ".join(problems)) from error


def _worded(location: tuple[str | int, ...], message: str) -> str:
    where = ".".join(map(str, location))
    return f"{where}: {message}" if where else message


def _holds_schemas(part: Json, key: str) -> bool:
    is_schema = isinstance(part.get("type"), str)  # else it may be fields, which have any names
    return not (is_schema and key in _NOT_SCHEMAS)


def _parts_of(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        schema = [item for key, item in schema.items() if _holds_schemas(schema, key)]
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from _parts_of(item)


def _uses_python_re(part: Json) -> bool:
    return isinstance(part.get("pattern"), re.Pattern) or part.get("regex_engine") == "python-re"


def _with_safe_patterns(schema: Any) -> Any:
    """A copy of a core schema in which we match each pattern."""
    from pydantic_core import core_schema

    if isinstance(schema, list | tuple):
        return type(schema)(map(_with_safe_patterns, schema))
    if not isinstance(schema, dict):
        return schema
    copy: Any = {
        key: _with_safe_patterns(item) if _holds_schemas(schema, key) else item
        for key, item in schema.items()
    }
    if copy.get("type") != "str" or "pattern" not in copy:
        return copy
    check = _pattern_check(copy.pop("pattern"))
    return core_schema.no_info_after_validator_function(check, copy, ref=copy.pop("ref", None))


def _pattern_check(pattern: str | re.Pattern[str]) -> Callable[[str], str]:
    from pydantic_core import PydanticKnownError

    if isinstance(pattern, str):
        source = pattern
    else:
        flags = "".join(f"(?{letter})" for flag, letter in _FLAGS.items() if pattern.flags & flag)
        source = flags + pattern.pattern
    matches = matcher(source)

    def check(text: str) -> str:
        if not matches(text):
            raise PydanticKnownError("string_pattern_mismatch", {"pattern": source})
        return text

    return check
