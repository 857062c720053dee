"""Records to and from the JSON in which they are stored. They are validated only when read."""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import orjson

from teamgraph.state import records
from teamgraph.state.keys import Key
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import Body, Record
from teamgraph.state.values import Json, from_json, storable, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_CLASSES: dict[str, type[Body]] = {body.kind: body for body in typing.get_args(Body)}
_STEP_CLASSES: dict[str, type[Body]] = {
    "model": records.ModelStarted,
    "reasoning": records.ModelStarted,
    "summary": records.SummaryStarted,
    "tool": records.ToolStarted,
    "function": records.FunctionStarted,
    "hook": records.HookStarted,
    "memory": records.RecallStarted,
}
_INNER_KINDS = {"started": "step_kind", "requirement": "requirement_kind"}
"""These are stored as `kind`, which in Python is the record's own."""
_REF_FIELDS = {field.name: field.name for field in dataclasses.fields(PromptRef)}
_REF_FIELDS["from"] = "slice_from"
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("name", "id", "model"), str),
    **dict.fromkeys(("requests", "input_tokens", "output_tokens", "cached_tokens"), round),
    **dict.fromkeys(("truncated", "estimated", "local"), bool),
}

_adapters: dict[type[Body], TypeAdapter[Body]] = {}


def _adapter(body_class: type[Body]) -> TypeAdapter[Body]:
    if body_class not in _adapters:
        from pydantic import TypeAdapter  # slow to import, and listing threads reads no record

        _adapters[body_class] = TypeAdapter(body_class)
    return _adapters[body_class]


def _given_fields(value: Any) -> Any:
    """A dataclass without the fields that have their defaults, or a `Change` as a list."""
    if isinstance(value, tuple):
        return list(value)
    defaults = _defaults(value.__class__)
    return {name: field for name, default in defaults if (field := getattr(value, name)) != default}


@functools.cache
def _defaults(body_class: Any) -> list[tuple[str, Any]]:
    defaults = []
    for field in dataclasses.fields(body_class):
        factory: Any = field.default_factory
        defaults.append((field.name, factory() if callable(factory) else field.default))
    return defaults


def _with_stored_kind(body: Body, plain: Json) -> Json:
    inner = _INNER_KINDS.get(body.kind)
    if inner:
        plain["kind"] = plain.pop(inner)
    return plain


def to_plain(body: Body) -> Json:
    """A body as JSON. A field that has its default is left out."""
    plain = _adapter(type(body)).dump_python(body, exclude_defaults=True, warnings=False)
    return _with_stored_kind(body, plain)


def new_record(at: float, key: Key, body: Body) -> Record:
    """A record whose body is just what a later read of it will give."""
    try:  # on the hot path, where pydantic would take a fiftieth of a run's time
        plain = _with_stored_kind(body, _given_fields(body))
        text = orjson.dumps(plain, _given_fields, orjson.OPT_PASSTHROUGH_DATACLASS).decode()
    except TypeError:  # a lone surrogate, a long number, or an object of the user's
        return read_record(0, at, key, body.kind, to_json(storable(to_plain(body))))
    return Record(0, at, key, body, text)


def read_record(seq: int, at: float, key: str, kind: str, text: str) -> Record:
    """Raises `ValueError` for anything but a record."""
    try:
        plain = _upgraded(kind, from_json(text))
        body_class = _class_of(kind, plain)
        if inner := _INNER_KINDS.get(kind):
            plain[inner] = plain.pop("kind")
        body = _validated(body_class, plain)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"A {kind!r} record cannot be read: {error!r}") from error
    return Record(seq, at, Key(key), body, text)


def _validated(body_class: type[Body], plain: Json) -> Body:
    try:
        return _adapter(body_class).validate_python(plain)
    except ValueError:
        _convert_users_values(plain)
    return _adapter(body_class).validate_python(plain)


def _convert_users_values(plain: Json) -> None:
    """Give its declared type to each value that came from a user's own `Model` or `File`.

    These are stored unchecked, so a token count of `len(text) / 4` must not spoil a thread.
    """
    usage = plain.get("usage") or {}
    for part in (plain, usage, *plain.get("calls", ()), *plain.get("files", ())):
        for name in part.keys() & _CONVERSIONS.keys():
            part[name] = _CONVERSIONS[name](part[name])


def _class_of(kind: str, plain: Json) -> type[Body]:
    if kind == "started":
        return _STEP_CLASSES[plain["kind"]]
    if kind != "finished":
        return _CLASSES[kind]
    if "error" in plain:
        return records.StepFailed
    return records.ToolFinished if "result" in plain else records.TextFinished


def _upgraded(kind: str, plain: Any) -> Any:
    """A body of format 1 in today's shape. Stored records are never rewritten."""
    if kind == "started" and "prompt" in plain and "ref" not in plain:
        plain["ref"] = {name: plain[old] for old, name in _REF_FIELDS.items() if old in plain}
    elif kind == "finished":
        _upgrade_state(plain)
    elif kind == "forked":
        for results in plain.get("carried", {}).values():
            for result in results:
                _upgrade_state(result)
    return plain


def _upgrade_state(finished: Json) -> None:
    """Format 1 has `[value]` for each key that was set, and `[]` for each that was deleted."""
    for name, box in finished.pop("state", {}).items():
        change = ["set", [name], box[0]] if box else ["delete", [name]]
        finished.setdefault("changes", []).append(change)
