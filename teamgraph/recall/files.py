"""Which files a list of paths stands for."""

import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from teamgraph.recall.upload_sources import UploadedFile
from teamgraph.state.media_types import OFFICE_TYPES
from teamgraph.state.store_files import REFUSAL, is_store_file
from teamgraph.state.values import storable
from teamgraph.tools.documents.document import MAX_BYTES, Refusal, Unreadable

SUFFIXES = (
    *(".txt", ".md", ".markdown", ".mdx", ".rst", ".csv", ".tsv", ".html", ".htm", ".xhtml"),
    *(".pdf", *OFFICE_TYPES),
)
"""The kinds of file that are read from a folder."""
_NOT_DOCUMENTS = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini|__MACOSX", re.IGNORECASE)
_SETTLED = 2.0  # seconds. File times are coarse, so a fresh file can change again unnoticed.


class Source(NamedTuple):
    """A file to index."""

    name: str
    """What results call it. It starts at the given paths, to keep the rest of the disk private."""
    path: str
    stamp: str
    """Changes whenever the file does. Empty if the file is too fresh to tell."""

    @property
    def url(self) -> str:
        return Path(self.path).as_uri()

    def read(self) -> bytes:
        try:
            return Path(self.path).read_bytes()
        except OSError as error:
            raise Unreadable(self.name, _reason(error)) from error


class Listing(NamedTuple):
    """What some paths stand for."""

    sources: list[Source | UploadedFile]
    problems: dict[str, str]
    """What is wrong with each path that cannot be indexed."""
    passed_over: list[str]
    """The files in folders that are of no kind that is read."""


class _OtherKind(Refusal):
    """A folder's file that is no document."""


def find_sources(paths: Sequence[Path]) -> Listing:
    if not paths:
        return Listing([], {}, [])
    parents = [_fixed_part(path).parent for path in paths]
    base = os.path.join(os.path.commonpath(parents), "")
    sources: dict[str, Source] = {}
    problems: dict[str, str] = {}
    others: dict[str, None] = {}

    def name(path: object) -> str:
        return str(storable(str(path).removeprefix(base))).replace(os.sep, "/")

    for given in paths:
        found = False
        for path, error in _expand(given):
            if isinstance(error, _OtherKind):
                others[path] = None
                continue
            found = True
            try:
                if error:
                    raise error
                sources.setdefault(path, Source(name(path), path, _stamp(path)))
            except (OSError, Refusal) as failure:
                problems[name(path)] = _reason(failure)
        if not found:
            problems[name(given)] = f"it has no files of these kinds: {', '.join(SUFFIXES)}"
    passed_over = [name(path) for path in others if path not in sources]
    return Listing(list(sources.values()), problems, passed_over)


def _reason(error: Exception) -> str:
    """Why a file failed, without its full path."""
    if isinstance(error, FileNotFoundError):
        return "it does not exist"
    return getattr(error, "strerror", None) or str(error).rstrip(".")


def covers(paths: Sequence[Path], file: Path) -> bool:
    """Whether a file lies where these paths look."""
    return any(file.is_relative_to(_fixed_part(path)) for path in paths)


def _is_pattern(path: Path) -> bool:
    return glob.escape(str(path)) != str(path) and not os.path.lexists(path)


def _fixed_part(path: Path) -> Path:
    """The longest start of a path that has no wildcard."""
    while _is_pattern(path):
        path = path.parent
    return path


def _expand(given: Path) -> Iterator[tuple[str, Exception | None]]:
    if _is_pattern(given):
        root = _fixed_part(given)
        matches = glob.glob(str(given.relative_to(root)), root_dir=root, recursive=True)
        paths = [str(root / match) for match in sorted(matches)]
        files = list(filter(_may_match, paths))
        yield from ((file, _outside_error(file, root)) for file in files)
        if not files:
            yield str(given), Refusal("no file matches it")
    elif os.path.isdir(given):
        yield from _walk(str(given), given)
    else:
        yield str(given), None


def _may_match(path: str) -> bool:
    is_lock_file = os.path.basename(path).startswith("~$")
    return not (is_lock_file or os.path.isdir(path) or is_store_file(path))


def _walk(folder: str, root: Path) -> Iterator[tuple[str, Exception | None]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield folder, error
        return
    for entry in entries:
        if _NOT_DOCUMENTS.fullmatch(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, root)
        elif entry.name.lower().endswith(SUFFIXES) or os.path.isdir(entry):
            outside = entry.is_symlink() and _outside_error(entry.path, root)
            if outside:
                yield entry.path, outside
            elif not os.path.isdir(entry):  # a link to a folder inside: the walk gets there anyway
                yield entry.path, None
        elif not is_store_file(entry.path):
            yield entry.path, _OtherKind()


def _outside_error(path: str, root: Path) -> Refusal | None:
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root)):
        return None
    return Refusal("it links to a place outside its folder. Give that place as a path too")


def _stamp(path: str) -> str:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise Refusal("it is not a regular file")
    if is_store_file(path):
        raise Refusal(REFUSAL)
    if not status.st_size:
        raise Refusal("it is empty")
    if status.st_size > MAX_BYTES:
        raise Refusal(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
    if abs(time.time() - status.st_ctime) < _SETTLED:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
