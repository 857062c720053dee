"""From a function's signature and docstring to a JSON Schema and a validator."""

import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from teamgraph.errors import DefinitionError
from teamgraph.spec.annotations import (
    is_context,
    note_on,
    schema_generator,
    with_type,
    written_signature,
)
from teamgraph.spec.arguments import lenient
from teamgraph.spec.docstrings import read_docstring
from teamgraph.spec.json_schemas import compact, schema_checker
from teamgraph.spec.type_validation import TypeValidator, pattern_problem
from teamgraph.state.values import Json


@dataclass(frozen=True)
class Signature:
    description: str
    schema: Json
    parse: Callable[[Json], Json]
    """From a model's arguments to the function's keywords. Raises `InvalidInput`."""
    context: tuple[str, ...] = ()
    """The parameters that take the `RunContext`."""
    for_prompt: str = ""
    """What the system prompt says wherever the tool is offered, such as a list of skills."""

    @classmethod
    def from_schema(cls, description: str, schema: Json, context: tuple[str, ...] = ()) -> Self:
        return cls(description, schema, lenient(schema_checker(schema), schema), context)


def signature_of(function: Callable[..., Any], name: str, *, method: bool = False) -> Signature:
    """Read a function. `method` leaves out its first parameter, which is not bound yet."""
    try:
        source, fixed = function, {}
        if isinstance(function, functools.partial):
            source, fixed = function.func, function.keywords
        parameters = list(written_signature(function).parameters.values())[method:]
        shown = tuple(with_type(p, function) for p in parameters if p.name not in fixed)
        try:
            # The text is part of the key because 1 == True, and Literal[1, 2] == Literal[2, 1].
            return _read_once(shown, source.__doc__ or "", repr(shown))
        except TypeError:  # a default that cannot be hashed, so cannot be cached
            return _read(shown, source.__doc__ or "")
    except Exception as error:
        reason = str(error).splitlines()[0]
        raise DefinitionError(
            f"The tool {name!r} has no usable schema: {reason} Give each parameter a name and a "
            "type that JSON can hold, and pass live objects through RunContext.deps."
        ) from error


@functools.lru_cache(maxsize=1024)
def _read_once(parameters: tuple[inspect.Parameter, ...], docstring: str, _: str) -> Signature:
    return _read(parameters, docstring)


def _read(parameters: tuple[inspect.Parameter, ...], docstring: str) -> Signature:
    from pydantic import Field

    context = tuple(p.name for p in parameters if is_context(p.annotation))
    fields: dict[str, Any] = {}
    names: dict[str, str] = {}
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"{parameter} cannot be passed by name.")
        if parameter.name in context:
            continue
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        # Aliases let a parameter be called `json`, `schema` or `_id`, which pydantic reserves.
        field = f"field_{len(names)}"
        names[field] = parameter.name
        fields[field] = typing.Annotated[kind, Field(alias=parameter.name)], default
    try:
        validator, schema = _validator_of(fields)
    except Exception as error:
        unusable = next((name for field, name in names.items() if not _usable(fields[field])), None)
        problem = pattern_problem(error)
        if problem:
            raise ValueError(f"for {unusable!r}, {problem}") from error
        raise ValueError(f"JSON cannot hold its parameter {unusable!r}.") from error
    schema.pop("additionalProperties")
    description = _describe(parameters, docstring, schema["properties"])

    def parse(arguments: Json) -> Json:
        parsed = validator.from_value(arguments)
        return {name: getattr(parsed, field) for field, name in names.items()}

    return Signature(description, schema, lenient(parse, schema), context)


def _describe(parameters: tuple[inspect.Parameter, ...], docstring: str, properties: Json) -> str:
    """Give each property its description, and return the tool's."""
    doc = read_docstring(docstring)
    paragraphs = [doc.summary, doc.sections]
    for parameter in parameters:
        if parameter.name not in properties:
            continue
        for text in (doc.parameters.get(parameter.name), note_on(parameter.annotation)):
            # Recordings hold a property's first description, so a second one goes to the tool's.
            if text and text not in properties[parameter.name].setdefault("description", text):
                paragraphs.append(f"{parameter.name}: {text}")
    return "\n\n".join(filter(None, paragraphs))


def _validator_of(fields: Json) -> tuple[TypeValidator, Json]:
    from pydantic import ConfigDict, create_model

    model = create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)
    schema = model.model_json_schema(schema_generator=schema_generator())
    return TypeValidator(model), compact(schema)


def _usable(field: Any) -> bool:
    try:
        return bool(_validator_of({"only": field}))
    except Exception:
        return False
