"""JSON values and text, as they are stored and sent."""

import hashlib
import json
import reprlib
from typing import Any

import orjson

Json = dict[str, Any]
Path = tuple[str, ...]
"""Names from the outer team down."""

USER = "user"
_MAX_DEPTH = 200


def storable(value: Any) -> Any:
    """Any value as plain JSON: lone surrogates become U+FFFD, and unknown objects their text."""
    try:
        return _storable(value, _MAX_DEPTH)
    except RecursionError:  # it holds itself, or nests too deep to be written
        return _storable(reprlib.repr(value), 1)


def _storable(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if not depth:
        raise RecursionError
    if isinstance(value, dict):
        return {_storable(str(k), 1): _storable(item, depth - 1) for k, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_storable(item, depth - 1) for item in value]
    from pydantic_core import to_jsonable_python

    try:
        return _storable(to_jsonable_python(value, fallback=str), depth)
    except ValueError:
        return _storable(str(value), 1)


def to_bytes(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact JSON. Integers of any size are exact."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except TypeError:  # orjson stops at 64 bits
        plain = storable(value)
        text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
        return text.encode()


def to_json(value: Any) -> str:
    return to_bytes(value).decode()


def from_json(data: str | bytes) -> Any:
    """Integers of any size are exact. Raises `ValueError` for anything but JSON."""
    return json.loads(data)


def to_text(value: Any) -> str:
    """What a model is shown for a value: text as it is, and anything else as JSON."""
    plain = storable(value)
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
