"""JSON values and text, as they are stored and sent."""

import hashlib
import json
import math
import reprlib
from decimal import Decimal
from typing import Any, NoReturn, Self

import orjson

from teamgraph.state.unpacking import unpacked

Json = dict[str, Any]
Path = tuple[str, ...]
"""Names from the outer team down."""

USER = "user"
_MAX_DEPTH = 200
_ORJSON_DEPTH = 254
_ORJSON_INTEGERS = range(-(2**63), 2**64)
_LARGEST_INTEGER = 10**4300 - 1  # Python reads and writes no more digits than this
_SHAPES = bytes.maketrans(b"123456789.{", b"0000000000[")
_LONG_NUMBER = b"0" * 16  # a float holds any number of 15 digits


class LongFloat(float):
    """A JSON number with more digits than a float holds. It is written back with all of them."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


def storable(value: Any) -> Any:
    """Any value as plain JSON.

    Lone surrogates become U+FFFD. Infinity, NaN and unknown objects become their text.
    """
    try:
        return _storable(value, _MAX_DEPTH)
    except RecursionError:  # it holds itself, or nests too deep to be written
        return _whole_characters(reprlib.repr(value))


def _storable(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return _whole_characters(value)
    if value is None or isinstance(value, bool | LongFloat):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) <= _LARGEST_INTEGER else str(Decimal(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if not depth:
        raise RecursionError
    if isinstance(value, dict):
        return _storable_dict(value, depth)
    if isinstance(value, list | tuple | set | frozenset):
        return [_storable(item, depth - 1) for item in value]
    from pydantic_core import to_jsonable_python

    try:
        return _storable(to_jsonable_python(value, fallback=str), depth)
    except ValueError:
        return _whole_characters(str(value))


def _whole_characters(text: str) -> str:
    if type(text) is str and text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _storable_dict(value: dict[Any, Any], depth: int) -> Json:
    plain: Json = {}
    for key, item in value.items():
        name = _whole_characters(str(key))
        while name in plain or (name != key and name in value):  # as with 1 and "1"
            name += f" ({type(key).__name__})"
        plain[name] = _storable(item, depth - 1)
    return plain


def to_bytes(value: Any, *, sort_keys: bool = False, indent: bool = False) -> bytes:
    """JSON in which numbers of any length are exact. Other objects are written as `storable`."""
    option = orjson.OPT_SORT_KEYS * sort_keys | orjson.OPT_INDENT_2 * indent
    try:
        return orjson.dumps(value, option=option)
    except TypeError:
        pass
    try:
        plain = _storable(value, _ORJSON_DEPTH)
    except RecursionError:
        plain = storable(value)
    return orjson.dumps(_with_exact_numbers(plain), option=option)


def _with_exact_numbers(plain: Any) -> Any:
    """orjson stops at 64 bits, so it is given longer numbers ready written."""
    if isinstance(plain, dict):
        return {name: _with_exact_numbers(item) for name, item in plain.items()}
    if isinstance(plain, list):
        return [_with_exact_numbers(item) for item in plain]
    if isinstance(plain, LongFloat):
        return orjson.Fragment(plain.text)
    if isinstance(plain, int) and plain not in _ORJSON_INTEGERS:
        return orjson.Fragment(str(plain))
    return plain


def to_json(value: Any) -> str:
    return to_bytes(value).decode()


def from_json(data: str | bytes) -> Any:
    """A value that `to_bytes` writes back the same: numbers of any length are exact.

    Lone surrogates become U+FFFD. Raises `ValueError` for anything but JSON, which has no NaN or
    Infinity, and for JSON that nests too deep to be written again.
    """
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    shapes = raw.translate(_SHAPES)
    try:
        if _LONG_NUMBER not in shapes:  # orjson would round it
            value = orjson.loads(raw)
            if shapes.count(b"[") > _ORJSON_DEPTH:
                orjson.dumps(value)  # it reads deeper than it writes
            return value
    except (ValueError, TypeError):
        pass
    try:
        return _writable(json.loads(raw, parse_float=_read_float, parse_constant=_refuse_number))
    except RecursionError:
        raise ValueError(f"it nests more than {_ORJSON_DEPTH} levels deep") from None


def _writable(value: Any) -> Any:
    try:
        orjson.dumps(value)
    except TypeError:
        return _storable(value, _ORJSON_DEPTH)
    return value


def _read_float(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        _refuse_number(text)
    if number == 0 or repr(number) == text or Decimal(repr(number)) == Decimal(text):
        return number
    return LongFloat(text)


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text:.40} is not a finite number")


def to_text(value: Any) -> str:
    """What a model is shown for a value: text as it is, and all the data of the rest as JSON."""
    plain = storable(unpacked(value))
    return plain if isinstance(plain, str) else to_json(plain)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def clip(text: str, size: int) -> str:
    """Text within about `size` bytes, with a note in place of its middle if it was longer."""
    if len(text) * 4 <= size or len(data := text.encode()) <= size:
        return text
    kept = max(size - 40, 8)
    head = data[: kept * 3 // 4].decode(errors="ignore")
    tail = data[-(kept // 4) :].decode(errors="ignore")
    return f"{head}\n[{len(text) - len(head) - len(tail)} characters cut to fit]\n{tail}"
