"""From a function's signature and docstring to a JSON Schema and a validator."""

import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.spec.context import RunContext
from teamgraph.spec.json_schemas import compact
from teamgraph.state.values import Json


@dataclass(frozen=True)
class Signature:
    description: str
    schema: Json
    parse: Callable[[Json], Json]
    """From a model's arguments to the function's keywords. Raises `InvalidInput`."""
    context: tuple[str, ...] = ()
    """The parameters that take the `RunContext`."""


def signature_of(function: Callable[..., Any], name: str, *, method: bool = False) -> Signature:
    """Read a function. `method` leaves out its first parameter, which is not bound yet."""
    try:
        fixed = function.keywords if isinstance(function, functools.partial) else {}
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())[method:]
        shown = tuple(p for p in parameters if p.name not in fixed)
        source = function.func if isinstance(function, functools.partial) else function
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
    import docstring_parser
    from pydantic import Field

    doc = docstring_parser.parse(docstring)
    context = tuple(p.name for p in parameters if _is_context(p.annotation))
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
        names[field := f"field_{len(names)}"] = parameter.name
        fields[field] = typing.Annotated[kind, Field(alias=parameter.name)], default
    try:
        model, schema = _model_of(fields)
    except Exception as error:
        culprit = next((name for field, name in names.items() if not _usable(fields[field])), None)
        raise ValueError(f"JSON cannot hold its parameter {culprit!r}.") from error
    schema.pop("additionalProperties")
    for described in doc.params:
        if described.description and described.arg_name in schema["properties"]:
            schema["properties"][described.arg_name].setdefault(
                "description", described.description
            )

    def parse(arguments: Json) -> Json:
        parsed = validated(model.model_validate_json, orjson.dumps(arguments))
        return {name: getattr(parsed, field) for field, name in names.items()}

    return Signature((doc.description or "").strip(), schema, parse, context)


def _model_of(fields: Json) -> tuple[Any, Json]:
    from pydantic import ConfigDict, create_model

    model = create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)
    return model, compact(model.model_json_schema())


def _usable(field: Any) -> bool:
    try:
        return bool(_model_of({"only": field}))
    except Exception:
        return False


def _is_context(annotation: Any) -> bool:
    options = (annotation, *typing.get_args(annotation))
    return any((typing.get_origin(option) or option) is RunContext for option in options)


def validated(validate: Callable[[Any], Any], value: Any) -> Any:
    """Call a pydantic validator, and word its complaints so that a model can act on them."""
    try:
        return validate(value)
    except ValueError as error:
        from pydantic import ValidationError

        if not isinstance(error, ValidationError):
            raise
        problems = [(".".join(map(str, e["loc"])), e["msg"]) for e in error.errors()[:10]]
        message = "; ".join(f"{where}: {what}" if where else what for where, what in problems)
        raise InvalidInput(message) from error
