"""All the data in an object, as lists and dicts. Tables and arrays are known by their methods."""

import dataclasses
import math
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

MAX_VALUES = 2_000_000
"""The most that a tool's result keeps. An endless iterator is read no further."""

_MAX_DEPTH = 150
_MORE = "[more values were left out]"
_SECRET_NAME = re.compile(r"passw|secret|credential|authorization|(api|private)_?key|token$", re.I)


class KeptWhole:
    """A base for values that `unpacked` leaves as they are."""


def unpacked(value: Any) -> Any:
    """The value, with the contents of each container that `str` would shorten. Reads iterators."""
    return _Unpacker().unpack(value)


class _Unpacker:
    def __init__(self) -> None:
        self._room = MAX_VALUES
        self._parents: set[int] = set()

    def unpack(self, value: Any) -> Any:
        self._room -= 1
        if value is None or isinstance(value, str | int | float | bytes | bytearray | Enum | type):
            return value
        if isinstance(value, KeptWhole):
            return value
        if id(value) in self._parents:
            return "[a reference to what holds it]"
        if len(self._parents) > _MAX_DEPTH:
            return "[nested too deep to show]"
        self._parents.add(id(value))
        contents = self._contents(value)
        if isinstance(contents, Mapping):
            contents = self._dict(contents)
        elif isinstance(contents, list | tuple | Iterator):
            contents = self._list(contents)
        self._parents.remove(id(value))
        return contents

    def _dict(self, mapping: Mapping[Any, Any]) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, item in mapping.items():
            if self._room <= 0:
                return found | {"...": _MORE}
            found[key] = self.unpack(item)
        return found

    def _list(self, items: Iterable[Any]) -> list[Any]:
        found: list[Any] = []
        for item in items:
            if self._room <= 0:
                return [*found, _MORE]
            found.append(self.unpack(item))
        return found

    def _contents(self, value: Any) -> Any:
        """A mapping or the items, one level down. Anything else is shown as it is."""
        kind = type(value)
        if hasattr(kind, "_asdict"):
            return value._asdict()
        if isinstance(value, Mapping | list | tuple | Iterator):
            return value
        if isinstance(value, AsyncIterator):
            raise TypeError("an async iterator cannot be a result. Collect its items in a list.")
        if hasattr(kind, "__pydantic_serializer__"):
            return _model_fields(value)
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if kind.__name__ in ("NAType", "NaTType"):  # pandas' missing values
            return None
        if hasattr(kind, "itertuples"):
            return _pandas_table(value)
        if hasattr(kind, "iter_rows") and hasattr(kind, "schema"):  # polars
            return {"columns": value.columns, "rows": value.iter_rows()}
        if hasattr(kind, "to_frame") and hasattr(kind, "iloc"):  # a pandas Series
            return _pandas_table(value.to_frame())
        for method in ("to_pylist", "tolist", "to_list"):
            if hasattr(kind, method):
                return getattr(_first_rows(value), method)()
        return _object_contents(value)


def _model_fields(model: Any) -> Any:
    """As the model itself writes them, but for the fields with values that are kept whole."""
    fields = getattr(model, "__pydantic_fields__", {})
    kept = {
        name: field
        for name, field in fields.items()
        if not field.exclude and _holds_kept(getattr(model, name, None), {id(model)})
    }
    if not kept:
        return _as_written(model, None)
    if getattr(model, "__pydantic_root_model__", False):
        return [model.root] if isinstance(model.root, KeptWhole) else model.root
    own = {field.serialization_alias or name: getattr(model, name) for name, field in kept.items()}
    rest = _as_written(model, set(kept))
    return rest | own if isinstance(rest, dict) else rest


def _holds_kept(value: Any, seen: set[int]) -> bool:
    if isinstance(value, KeptWhole):
        return True
    if isinstance(value, str | int | float | None) or id(value) in seen:
        return False
    seen.add(id(value))
    inside: Iterable[Any] = ()
    if isinstance(value, list | tuple):
        inside = value
    elif isinstance(value, dict):
        inside = value.values()
    elif hasattr(value, "__pydantic_fields__") or dataclasses.is_dataclass(value):
        inside = getattr(value, "__dict__", {}).values()
    return any(_holds_kept(item, seen) for item in inside)


def _as_written(model: Any, without: set[str] | None) -> Any:
    """With the model's aliases, exclusions and serializers."""
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(model, exclude=without, fallback=_unpacked_or_text)
    except ValueError:  # it holds itself, or bytes that are not text
        serializer = model.__pydantic_serializer__
        return serializer.to_python(model, exclude=without, by_alias=True, warnings=False)


def _unpacked_or_text(value: Any) -> Any:
    contents = unpacked(value)
    return str(value) if contents is value else contents


def _pandas_table(frame: Any) -> dict[str, Any]:
    index = frame.index
    only_counts = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    if index.name is not None or not only_counts:
        frame = frame.reset_index(allow_duplicates=True)
    return {"columns": list(frame.columns), "rows": frame.itertuples(index=False, name=None)}


def _first_rows(array: Any) -> Any:
    """An array that is safe to turn into lists."""
    shape = getattr(array, "shape", None)
    if shape and math.prod(shape) > MAX_VALUES:
        array = array[: MAX_VALUES // math.prod(shape[1:]) + 2]
    if type(array).__module__ == "numpy" and array.dtype.kind in "mM":
        return array.astype(str)  # times would become counts of nanoseconds
    return array


def _object_contents(value: Any) -> Any:
    kind: Any = type(value)
    text = str(value)
    is_shortened = "..." in text or "\N{HORIZONTAL ELLIPSIS}" in text
    has_own_text = kind.__str__ is not object.__str__
    if hasattr(kind, "to_dict") and (is_shortened or not has_own_text):
        return value.to_dict()
    if has_own_text:  # its author chose what to show
        return value
    has_keys = callable(getattr(kind, "keys", None))  # a pandas GroupBy's `keys` is data
    if has_keys and hasattr(kind, "__getitem__"):  # a database row yields its values
        return dict(value)
    if isinstance(value, Iterable):
        return iter(value)
    if is_shortened or kind.__repr__ is object.__repr__:
        return _public_attributes(value) or value
    return value


def _public_attributes(value: Any) -> dict[str, Any]:
    """A result may hold a client, so what is named like a secret is masked."""
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    names = [*slots, *getattr(value, "__dict__", ())]
    return {
        name: "**********" if _SECRET_NAME.search(name) else getattr(value, name)
        for name in names
        if not name.startswith("_") and hasattr(value, name)
    }
