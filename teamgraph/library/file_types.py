"""The kinds of value that the models of a team file are made of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from teamgraph.library.pasted_text import with_plain_spaces
from teamgraph.state.values import Json

T = TypeVar("T")

FORM_TAG = "\0form "
"""Starts each part of an error's location that names a form of a union, and not a key."""

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

UNSET: Any = None
"""The default of a key that cannot be null, and whose real default is its constructor's."""


class Entry(BaseModel):
    """A mapping in a team file. No value is converted, and unknown keys are refused."""

    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _note_model(cls, value: object, info: ValidationInfo) -> object:
        """Pydantic's error for an unknown key does not say which keys there are."""
        if info.context is not None:
            info.context[id(value)] = cls
        return value

    @classmethod
    def known_keys(cls) -> set[str]:
        return {field.alias or name for name, field in cls.model_fields.items()}

    def keywords(self, *but: str) -> Json:
        """What the file gives, as plain data for a constructor, but for these keys."""
        return self.model_dump(exclude=set(but), exclude_unset=True, warnings=False)


class OneKeyEntry(Entry):
    """A mapping that has exactly one of its keys."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1, "maxProperties": 1})

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise PydanticCustomError("one_key", "It must have one key.")
        return self

    @property
    def key(self) -> str:
        [key] = self.model_fields_set
        return key


@dataclass(frozen=True)
class When:
    """Marks the form that a value has if it passes this test. See `FirstForm`."""

    test: Callable[[object], bool]


class FirstForm:
    """Marks a union whose value is checked as one form only, so that an error has one cause.

    That is the first form whose `When` it passes, or else the last.

    Example:
        Annotated[Annotated[list[str], IS_LIST] | str, FirstForm()]
    """

    def __get_pydantic_core_schema__(self, union: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        forms = {f"{FORM_TAG}{index}": form for index, form in enumerate(get_args(union))}
        *tested, last = forms
        tests = {tag: forms[tag].__metadata__[-1].test for tag in tested}

        def choose(value: object) -> str:
            return next((tag for tag, test in tests.items() if test(value)), last)

        choices = {tag: handler.generate_schema(form) for tag, form in forms.items()}
        return core_schema.tagged_union_schema(choices, choose)

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> Json:
        generated = handler(schema)
        generated["anyOf"] = generated.pop("oneOf")  # a value may fit a later form too
        return generated


def is_code(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def has_key(key: str) -> When:
    return When(lambda value: isinstance(value, dict) and key in value)


IS_TEXT = When(lambda value: isinstance(value, str))
IS_FLAG = When(lambda value: isinstance(value, bool | str) and str(value).lower() in FLAGS)
IS_LIST = When(lambda value: isinstance(value, list))
IS_MAPPING = When(lambda value: isinstance(value, dict))
IS_CODE = When(is_code)


def described_as(expected: str) -> WrapValidator:
    """What an error says that a value must be, if it is of the wrong kind."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as error:
            first = error.errors()[0]
            kind, is_inside = first["type"], bool(first["loc"])
            if kind.endswith(("_type", "_mismatch")) and not is_inside:
                raise PydanticCustomError(kind, "wrong kind", {"expected": expected}) from None
            raise

    return WrapValidator(validate)


def one_of(choices: Iterable[str]) -> GetPydanticSchema:
    """Like `Literal`, for choices that are listed elsewhere. An error carries the choices."""
    words = list(choices)
    schema = core_schema.custom_error_schema(
        core_schema.literal_schema(words),
        "choice",
        custom_error_message="It is none of the choices.",
        custom_error_context={"choices": " ".join(words)},
    )
    return GetPydanticSchema(lambda *_: schema.copy())


def _keep_number(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    """JSON has one type of number: 2 is a valid float and 2.00 a valid integer. Neither changes."""
    if isinstance(value, float) and value.is_integer():
        handler(int(value))
    else:
        handler(value)
    return value


AS_WRITTEN = WrapValidator(_keep_number)

Number = Annotated[float, Field(ge=0), AS_WRITTEN]
Count = Annotated[int, Field(ge=0), AS_WRITTEN]
PositiveCount = Annotated[int, Field(ge=1), AS_WRITTEN]
Seconds = Annotated[float, Field(ge=0, le=10**10), AS_WRITTEN, described_as("a number of seconds")]
Name = Annotated[str, AfterValidator(with_plain_spaces)]
Code = Annotated[str, Field(pattern=r"^[^:\s]+:[^:\s]+$"), described_as("`module:name`")]
NonEmptyList = Annotated[list[T], Field(min_length=1)]
OneOrMany = Annotated[Annotated[list[T], IS_LIST] | T, FirstForm()]
"""A list, or one item alone."""
