"""A key or a value that can mean only one thing is read as that, though it is spelt otherwise."""

import re
import unicodedata
from collections.abc import Collection

from pydantic_core import ErrorDetails

from teamgraph.library.document import Document, Key, scalar
from teamgraph.library.file_types import FLAGS
from teamgraph.spec.names import loosely

_BEFORE_INNER_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def reread_value(document: Document, key: Key, error: ErrorDetails) -> bool:
    """Read `007` as text, `"30"` as a number or `ROUTE` as `route`, where that is wanted."""
    if not key or error["input"] is None:
        return False
    meant = _meant(error, document.unquoted.get(key))
    if meant is None:
        return False
    document.value_at(key[:-1])[key[-1]] = meant
    return True


def reread_key(document: Document, key: Key, known: Collection[str]) -> bool:
    """Read `Name` as `name`, or `maxIterations` as `max_iterations`, unless that is there too."""
    meant = _same_word(str(key[-1]), known)
    if meant is None or meant in document.value_at(key[:-1]):
        return False
    document.rename(key, meant)
    return True


def _meant(error: ErrorDetails, unquoted: str | None) -> object:
    value = error["input"]
    if error["type"] == "string_type":
        return unquoted or None
    if not isinstance(value, str):
        return None
    match error["type"]:
        case "bool_type":
            return FLAGS.get(value.strip().lower())
        case "int_type" | "float_type":
            number = scalar(value.strip())
            return number if type(number) in (int, float) else None
        case "choice":
            return _same_word(value, error["ctx"]["choices"].split())
    return None


def _same_word(written: str, words: Collection[str]) -> str | None:
    wanted = _plain(written)
    return next((word for word in words if _plain(word) == wanted), None)


def _plain(word: str) -> str:
    return loosely(_BEFORE_INNER_CAPITAL.sub(" ", unicodedata.normalize("NFKC", word)))
