"""A call's arguments as the fields of a form, and back. What is not touched stays exactly."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from teamgraph.state.secrets import MASK
from teamgraph.state.values import Json, from_json
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem

Control = Literal["text", "number", "choice", "lines", "group", "json", "empty", "secret"]
_DEEPEST = 4
_MOST_PARTS = 200
"""A value that is deeper, or has more, is edited as JSON."""


@dataclass(frozen=True)
class Field:
    name: str
    """In the form."""
    key: str | int
    value: Any
    schema: Json
    depth: int = 0

    @property
    def label(self) -> str:
        if isinstance(self.key, int):
            return f"Item {self.key + 1}"
        return self.key

    @property
    def control(self) -> Control:
        value = self.value
        if value == MASK:
            return "secret"
        if value is None:
            return "empty"
        if self.choices:
            return "choice"
        if isinstance(value, str):
            return "text"
        if isinstance(value, int | float):
            return "number"
        if not value or self.depth >= _DEEPEST:
            return "json"
        if isinstance(value, list) and all(map(_is_one_line, value)):
            return "lines"
        return "group" if _count_parts(value) <= _MOST_PARTS else "json"

    @property
    def choices(self) -> dict[str, Any]:
        """By the text that stands for each."""
        if isinstance(self.value, bool):
            return {"true": True, "false": False}
        choices = self.schema.get("enum", ())
        if self.value in choices and all(map(_is_one_line, choices)):
            return {choice: choice for choice in choices}
        return {}

    @property
    def text(self) -> str:
        """As the form shows it, and as a browser sends it back."""
        if self.value is None:
            return ""
        if isinstance(self.value, str):
            return self.value.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
        if self.control == "lines":
            return "\n".join(self.value)
        return json.dumps(self.value, indent=2, ensure_ascii=False)

    @property
    def parts(self) -> list["Field"]:
        """Of a group."""
        pairs = self.value.items() if isinstance(self.value, dict) else enumerate(self.value)
        return [Field(_name(self.name, key), key, one, {}, self.depth + 1) for key, one in pairs]

    def read(self, form: Form) -> Any:
        """Its value, as the form has it."""
        if self.control == "group":
            kept = [part for part in self.parts if part.name not in form.all("left_out")]
            if isinstance(self.value, dict):
                return {part.key: part.read(form) for part in kept}
            return [part.read(form) for part in kept]
        typed = form.raw(self.name)
        if self.control == "secret" or self.name not in form or typed == self.text:
            return self.value
        return self._parse(form, typed)

    def _parse(self, form: Form, typed: str) -> Any:
        match self.control:
            case "text" if "\n" in self.text:
                return typed
            case "text":
                return typed.rstrip("\n")  # Enter was pressed, to no end
            case "choice":
                return self.choices.get(typed, typed)
            case "lines":
                return [line for line in typed.split("\n") if line.strip()]
            case "number":
                return self._number(typed)
            case "json":
                return form.json(self.name, self.label)
        return typed_value(typed.rstrip("\n"), self.schema) if typed.strip() else None

    def _number(self, typed: str) -> Any:
        with contextlib.suppress(ValueError):
            number = from_json(typed)
            if type(number) in (int, float):
                return number
        message = f"{self.label} must be a number, such as 12 or 0.5, not {typed.strip()[:40]!r}."
        raise Problem(400, message, field=self.name)


def fields_of(arguments: Json, parameters: Json) -> list[Field]:
    """One for each argument, and an empty one for each of the tool's parameters that has none."""
    return [
        Field(_name("argument", name), name, arguments.get(name), parameters.get(name, {}))
        for name in arguments | parameters
    ]


def edits_in(form: Form, fields: list[Field]) -> Json:
    """The arguments that the form has changed."""
    values = [(field, field.read(form)) for field in fields]
    return {field.label: value for field, value in values if value != field.value}


def typed_value(text: str, schema: Json) -> Any:
    """Text that is not JSON is passed on as text, for the tool's own types to take or refuse."""
    if "string" not in (choice.get("type") for choice in schema.get("anyOf", [schema])):
        with contextlib.suppress(ValueError):
            return from_json(text)
    return text


def _name(outer: str, key: str | int) -> str:
    return f"{outer}/{quote(str(key), safe='')}"


def _is_one_line(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(value.strip())


def _count_parts(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return 1 + sum(map(_count_parts, value))
    return 1
