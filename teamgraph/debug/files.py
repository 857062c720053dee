"""Reading and writing the files that users name: exports, reports and cases.

`noun` says in an error what the file was to be.
"""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from teamgraph.errors import InvalidInput
from teamgraph.state.store_files import REFUSAL, is_store_file
from teamgraph.state.values import from_json

MAX_BYTES = 2**30


def read_file(given: str | os.PathLike[str], noun: str) -> bytes:
    path = Path(given).expanduser()
    try:
        _refuse_store_file(path)
        size = path.stat().st_size
        if size <= MAX_BYTES:
            return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read the {noun} {path}: {error}") from error
    raise InvalidInput(f"The {noun} {path} has {size:,} bytes, over the limit of 1 GB.")


def read_text(path: str | os.PathLike[str], noun: str) -> str:
    data = read_file(path, noun)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise InvalidInput(f"The {noun} {path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json_file(path: str | os.PathLike[str], noun: str) -> Any:
    text = read_text(path, noun)
    try:
        return from_json(text)
    except ValueError as error:
        raise InvalidInput(f"The {noun} {path} is cut off, or is not JSON: {error}") from error


def write_file(given: str | os.PathLike[str], data: bytes, noun: str) -> Path:
    """All at once, so that a failure spoils no older file."""
    path = Path(given).expanduser()
    try:
        _refuse_store_file(path)
        _replace(path.resolve(), data)
    except OSError as error:
        raise InvalidInput(f"Cannot write the {noun} {path}: {error}") from error
    return path


def _replace(target: Path, data: bytes) -> None:
    if target.exists() and not target.is_file():
        raise OSError("it is not a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _refuse_store_file(path: Path) -> None:
    if is_store_file(path):
        raise OSError(f"{REFUSAL}.")
