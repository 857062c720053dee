"""Saving a thread's files. A file's name came from a tool or a user, so it is never a path."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from teamgraph.errors import InvalidInput
from teamgraph.state.stored_files import StoredFile

_UNSAFE = re.compile(r'[<>:"|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MOST_STEM_BYTES = 200
_MOST_SUFFIX_CHARACTERS = 10


def save_files(files: Iterable[StoredFile], folder: str) -> list[Path]:
    """Write each file into the folder. None replaces a file that is there."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        return [_save(file.data, Path(folder), file.name) for file in files if file.data]
    except OSError as error:
        raise InvalidInput(f"Cannot save files in {folder!r}: {error.strerror}.") from error


def _save(data: bytes, folder: Path, name: str) -> Path:
    stem, suffix = _plain_name(name)
    for number in itertools.count(1):
        path = folder / f"{stem}{suffix}"
        if number > 1:
            path = folder / f"{stem}-{number}{suffix}"
        try:
            with path.open("xb") as target:  # this follows no link
                target.write(data)
        except FileExistsError:
            continue
        break
    return path


def _plain_name(name: str) -> tuple[str, str]:
    """A stem and a suffix that make an ordinary, visible file on any system."""
    last = re.split(r"[/\\]", name)[-1]
    printable = "".join(filter(str.isprintable, last))
    plain = _UNSAFE.sub("_", printable).lstrip(". -").rstrip(". ") or "file"
    if _DEVICE.fullmatch(plain):
        plain = f"_{plain}"
    stem, suffix = Path(plain).stem, Path(plain).suffix
    if len(suffix) > _MOST_SUFFIX_CHARACTERS:
        stem, suffix = plain, ""
    return stem.encode()[:_MOST_STEM_BYTES].decode(errors="ignore"), suffix
