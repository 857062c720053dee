"""Tools for the files under one folder."""

import itertools
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from teamgraph.errors import InvalidInput
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.store_files import REFUSAL, is_store_file
from teamgraph.tools.documents.reading import plain_text
from teamgraph.tools.text import Start, file_part
from teamgraph.tools.toolkit import Toolkit

DEFAULT_FOLDER = "teamgraph-files"
MAX_BYTES = 20 * 2**20
MAX_LISTED = 300
_TRASH = ".trash"
_write_lock = threading.Lock()  # for all instances, since two may share a folder


class Files(Toolkit):
    """List, read, write and delete files under `folder`, which is made on the first write.

    Names that start with a dot are out of reach. What is replaced or deleted is kept in `.trash`.
    """

    def __init__(
        self, folder: str | os.PathLike[str] = DEFAULT_FOLDER, *, read_only: bool = False
    ) -> None:
        self.folder = os.fspath(folder)
        self.read_only = read_only
        self._root = Path(folder).expanduser().resolve()

    def __repr__(self) -> str:
        return f"Files({self.folder!r})"

    @property
    def tools(self) -> list[Tool]:
        """All four tools, or the two that only read."""
        if self.read_only:
            return [self.list_files, self.read_file]
        return super().tools

    @tool(idempotent=True)
    def list_files(self, folder: str = ".") -> str:
        """List the files under a folder, with their sizes in bytes."""
        with self._resolved(folder) as top:
            is_made_on_write = top == self._root and not self.read_only
            if not top.is_dir() and not is_made_on_write:
                raise InvalidInput(f"There is no folder {folder!r}.")
            lines = list(itertools.islice(self._listing(top), MAX_LISTED + 1))
        if len(lines) > MAX_LISTED:
            lines[-1] = "[There are more. List one folder.]"
        return "\n".join(lines) or "There are no files."

    @tool(idempotent=True)
    def read_file(self, path: str, start: Start = 0) -> str:
        """Read a text, PDF, Word, Excel or PowerPoint file."""
        with self._resolved(path) as file:
            return file_part(_read(file, path), path, start)

    @tool
    def write_file(self, path: str, text: str, append: bool = False) -> str:
        """Create or replace a text file, or append to it."""
        with _write_lock, self._resolved(path, to_write=True) as file:
            old = _read(file, path) if file.exists() else None
            if append and old:
                data = (plain_text(old, path) + text).encode(json.detect_encoding(old))
            else:
                data = text.encode()
            _check_size(len(data), path)
            report = f"Wrote {path}."
            if old and old != data and not append:
                report += f" Its earlier text is kept in {self._copy_to_trash(file)}."
            _write(file, data)
        return report

    @tool(category="delete")
    def delete_file(self, path: str) -> str:
        """Delete a file."""
        with _write_lock, self._resolved(path, to_write=True) as file:
            _check_is_file(file, path)
            if (self._root / path).is_symlink():
                raise InvalidInput(f"{path!r} is a link to {self._relative(file)!r}, not a file.")
            kept = self._copy_to_trash(file)
            file.unlink()
        return f"Deleted {path}. A copy is kept in {kept}."

    @contextmanager
    def _resolved(self, path: str, *, to_write: bool = False) -> Iterator[Path]:
        """The real place of a model's path. Errors show that path, and not the machine's."""
        if to_write and self.read_only:
            raise InvalidInput("The folder is read-only.")
        if "\0" in path or not self._is_allowed(self._root / path):
            raise InvalidInput(
                f"{path!r} is out of reach. Give a path inside the folder, such as "
                "'notes/plan.md', with no name that starts with a dot."
            )
        if is_store_file(self._root / path):
            raise InvalidInput(f"{path!r} is out of reach: {REFUSAL}.")
        try:
            yield Path(os.path.realpath(self._root / path))
        except OSError as error:
            raise InvalidInput(f"Cannot use {path!r}: {error.strerror}.") from error

    def _is_allowed(self, path: Path) -> bool:
        # The path as written comes first: on Windows, to resolve a network path is to connect.
        return self._is_visible(path) and self._is_visible(Path(os.path.realpath(path)))

    def _is_visible(self, path: Path) -> bool:
        if not path.is_relative_to(self._root):
            return False
        return not any(name.startswith(".") for name in path.relative_to(self._root).parts)

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _listing(self, top: Path) -> Iterator[str]:
        """Level by level, so that one large folder does not hide those beside it."""
        if not top.is_dir():
            return
        folders = [top]
        for folder in folders:
            for path in filter(self._is_allowed, sorted(folder.iterdir())):
                if path.is_file() and not is_store_file(path):
                    yield f"{self._relative(path)} ({path.stat().st_size})"
                elif path.is_dir():
                    yield f"{self._relative(path)}/"
                    if not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
                        folders.append(path)

    def _copy_to_trash(self, file: Path) -> str:
        trash = self._root / _TRASH
        if trash.is_symlink():
            raise InvalidInput(f"Nothing was changed, because {_TRASH} is a link.")
        trash.mkdir(exist_ok=True)
        stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-"
        copy = Path(tempfile.mkdtemp(prefix=stamp, dir=trash), self._relative(file))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
        return self._relative(copy)


def _check_is_file(file: Path, path: str) -> None:
    if not file.exists():
        raise InvalidInput(f"No file {path!r}.")
    if not file.is_file():
        raise InvalidInput(f"{path!r} is not a file.")


def _check_size(size: int, path: str) -> None:
    if size > MAX_BYTES:
        raise InvalidInput(f"{path!r} is over the limit of {MAX_BYTES >> 20} MB.")


def _read(file: Path, path: str) -> bytes:
    _check_is_file(file, path)
    _check_size(file.stat().st_size, path)
    return file.read_bytes()


def _write(file: Path, data: bytes) -> None:
    """All or nothing: a crash or a full disk leaves the file as it was."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=file.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(data)
        if file.exists():
            file.open("ab").close()  # a rename would replace even a write-protected file
            shutil.copymode(file, draft)
        draft.replace(file)
