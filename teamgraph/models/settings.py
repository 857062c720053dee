"""The types and ranges of a model's settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError

from teamgraph.errors import DefinitionError

Number = int | InstanceOf[float]
"""A strict `float` would take a `Decimal` too."""


class Settings(BaseModel):
    """Each description completes the sentence "NAME must be ..."."""

    model_config = ConfigDict(strict=True, extra="forbid")

    api_key: str | None = Field(None, description="text")
    media: list[Any] | tuple[Any, ...] | set[Any] | None = Field(None, description="a list")
    headers: Mapping[Any, Any] | None = Field(None, description="a dict")
    extra_body: Mapping[Any, Any] | None = Field(None, description="a dict")
    local: bool | None = Field(None, description="true or false")
    echo_reasoning: bool = Field(True, description="true or false")
    context_window: int | None = Field(None, ge=1, description="a whole number of at least 1")
    max_tokens: int | None = Field(None, ge=1, description="a whole number of at least 1")
    max_retries: int = Field(0, ge=0, description="a whole number of at least 0")
    timeout: Number = Field(1, ge=0.001, description="a number of at least 0.001")
    temperature: Number | None = Field(None, ge=0, description="a number of at least 0")


def validate_settings(given: Mapping[str, object]) -> None:
    """Raise `DefinitionError` for the first setting that is of the wrong type or out of range."""
    try:
        Settings.model_validate(given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        field = Settings.model_fields[name]
        # Only a number's value is shown, as another setting may hold a secret.
        is_number = bool(field.metadata)
        shown = repr(given[name]) if is_number else type(given[name]).__name__
        raise DefinitionError(f"{name} must be {field.description}, not {shown}.") from None
