"""Reading a function's annotations: its types, its `RunContext`, and notes for the model."""

import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.spec.context import RunContext
from teamgraph.state.values import Json


def written_signature(function: Callable[..., Any]) -> inspect.Signature:
    """A signature whose annotations may name what is imported only for type checking."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def with_type(parameter: inspect.Parameter, function: Callable[..., Any]) -> inspect.Parameter:
    """The parameter, with the type that its annotation names."""
    annotation = parameter.annotation
    try:
        for _ in range(2):  # a quoted annotation is quoted again when annotations are postponed
            annotation = getattr(annotation, "__forward_arg__", annotation)
            if isinstance(annotation, str):
                annotation = eval(annotation, _globals_of(function))
    except NameError as error:
        generic = _globals_of(function).get(annotation.partition("[")[0])
        if not (is_context(annotation) or is_context(generic)):
            raise ValueError(
                f"the type of {parameter.name!r} needs {error.name!r}, which its module does not "
                "have at run time. Import it outside `if TYPE_CHECKING`."
            ) from error
        annotation = RunContext
    return parameter.replace(annotation=annotation)


def _globals_of(function: Any) -> Json:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _globals_of(function.func)
    if inspect.isclass(function):
        return vars(sys.modules[function.__module__])
    if not inspect.isroutine(function):
        function = inspect.unwrap(type(function).__call__)
    return getattr(function, "__globals__", {})


def is_context(annotation: Any) -> bool:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        return re.search(r"\bRunContext\b", annotation) is not None
    if typing.get_origin(annotation) is typing.Literal:
        return False
    if hasattr(annotation, "__metadata__"):
        return is_context(annotation.__origin__)
    if (typing.get_origin(annotation) or annotation) is RunContext:
        return True
    return any(map(is_context, typing.get_args(annotation)))


def note_on(annotation: Any) -> str:
    """The texts and `Doc`s of each `Annotated` in a type."""
    return "\n".join(dict.fromkeys(_notes(annotation, ())))


def _notes(annotation: Any, aliases: tuple[Any, ...]) -> Iterator[str]:
    for mark in getattr(annotation, "__metadata__", ()):
        text = getattr(mark, "documentation", mark)
        if isinstance(text, str):
            yield inspect.cleandoc(text)
    if type(annotation).__name__ == "TypeAliasType" and annotation not in aliases:
        yield from _notes(annotation.__value__, (*aliases, annotation))
    for argument in typing.get_args(annotation):
        yield from _notes(argument, aliases)


@functools.cache
def schema_generator() -> Any:
    """Pydantic's, which also describes the fields of a class by their notes."""
    from pydantic.json_schema import GenerateJsonSchema

    class WithNotes(GenerateJsonSchema):
        def model_schema(self, schema: Any) -> Json:
            return _with_notes(super().model_schema(schema), schema["cls"])

        def dataclass_schema(self, schema: Any) -> Json:
            return _with_notes(super().dataclass_schema(schema), schema["cls"])

        def typed_dict_schema(self, schema: Any) -> Json:
            return _with_notes(super().typed_dict_schema(schema), schema.get("cls"))

    return WithNotes


def _with_notes(schema: Json, kind: Any) -> Json:
    if getattr(kind, "__module__", "") == "teamgraph.spec.signatures":
        return schema  # a function's own parameters, for which its docstring comes first
    try:
        annotations = typing.get_type_hints(kind, include_extras=True)
    except (NameError, TypeError):  # it names a local class, which only pydantic has kept
        return schema
    fields = getattr(kind, "__pydantic_fields__", {})
    for name, annotation in annotations.items():
        shown_as = getattr(fields.get(name), "alias", None) or name
        note = note_on(annotation)
        if note and shown_as in schema.get("properties", ()):
            schema["properties"][shown_as].setdefault("description", note)
    return schema
