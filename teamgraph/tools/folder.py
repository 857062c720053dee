"""A folder that a model's paths cannot leave."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from teamgraph.errors import InvalidInput
from teamgraph.state.store_files import REFUSAL, is_store_file

MAX_BYTES = 20 * 2**20


@dataclass(frozen=True)
class Folder:
    """Names that start with a dot are out of reach. Errors never show the machine's paths."""

    root: Path
    """With no link in it."""

    @contextmanager
    def resolved(self, path: str) -> Iterator[Path]:
        """The real place of a model's path."""
        if "\0" in path or not self._is_allowed(self.root / path):
            raise InvalidInput(
                f"{path!r} is out of reach. Give a path inside the folder, such as "
                "'notes/plan.md', with no name that starts with a dot."
            )
        if is_store_file(self.root / path):
            raise InvalidInput(f"{path!r} is out of reach: {REFUSAL}.")
        try:
            yield Path(os.path.realpath(self.root / path))
        except OSError as error:
            raise InvalidInput(f"Cannot use {path!r}: {error.strerror}.") from error

    def read(self, path: str) -> bytes:
        with self.resolved(path) as file:
            check_is_file(file, path)
            check_size(file.stat().st_size, path)
            return file.read_bytes()

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def walk(self, top: Path) -> Iterator[Path]:
        """Files and folders, level by level, so that a large folder hides none beside it."""
        if not top.is_dir():
            return
        folders = [top]
        for folder in folders:
            for path in filter(self._is_allowed, sorted(folder.iterdir())):
                if path.is_file() and not is_store_file(path):
                    yield path
                elif path.is_dir():
                    yield path
                    if not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
                        folders.append(path)

    def _is_allowed(self, path: Path) -> bool:
        # The path as written comes first: on Windows, to resolve a network path is to connect.
        return self._is_visible(path) and self._is_visible(Path(os.path.realpath(path)))

    def _is_visible(self, path: Path) -> bool:
        if not path.is_relative_to(self.root):
            return False
        return not any(name.startswith(".") for name in path.relative_to(self.root).parts)


def check_is_file(file: Path, path: str) -> None:
    if not file.exists():
        raise InvalidInput(f"No file {path!r}.")
    if not file.is_file():
        raise InvalidInput(f"{path!r} is not a file.")


def check_size(size: int, path: str) -> None:
    if size > MAX_BYTES:
        raise InvalidInput(f"{path!r} is over the limit of {MAX_BYTES >> 20} MB.")
