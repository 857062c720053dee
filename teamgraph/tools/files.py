"""Tools for the files under one folder."""

import hashlib
import itertools
import json
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from teamgraph.errors import DefinitionError, InvalidInput, TeamGraphError, refuse_unknown
from teamgraph.spec.context import RunContext
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.files import File
from teamgraph.state.media_types import OFFICE_TYPES
from teamgraph.tools.documents.reading import plain_text
from teamgraph.tools.folder import Folder, check_is_file, check_size
from teamgraph.tools.text import Start, file_part
from teamgraph.tools.toolkit import Toolkit

DEFAULT_FOLDER = "teamgraph-files"
PER = ("user", "thread", "all")
MAX_LISTED = 300
# Where the folders of users and threads are kept. The dot puts them out of every tool's reach.
_BESIDE_DEFAULT = ".teamgraph-folders"
_INSIDE_GIVEN = ".folders"
_TRASH = ".trash"
_NO_RUN = RunContext()
_write_lock = threading.Lock()  # for all instances, since two may share a folder


class Files(Toolkit):
    """Tools that list, read, write and delete the files under one folder. Deleting always asks.

    No path leaves the folder, and names that start with a dot are out of reach. What is replaced or
    deleted is kept in `.trash`. A file can have up to 20 MB.

    Args:
        folder: Where the files are: by default, `teamgraph-files`. It is made on the first write.
        per: `"user"` or `"thread"` gives each its own folder, and `"all"` has one for everyone. The
            default folder is per user, and any other is for all.
        read_only: Offer only the tools that list and read.

    Examples:
        >>> from teamgraph.tools import Files
        >>> notes = Files("notes")
        >>> notes.write_file("plan.md", "Buy tea.")
        'Wrote plan.md.'
        >>> notes.read_file("plan.md")
        'Buy tea.'
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = DEFAULT_FOLDER,
        *,
        per: Literal["user", "thread", "all"] | None = None,
        read_only: bool = False,
    ) -> None:
        if per is not None:
            refuse_unknown([per], PER, DefinitionError, "Files cannot be per")
        self.folder = os.fspath(folder)
        self.per = per
        self.read_only = read_only
        self._root = Path(folder).expanduser().resolve()
        if os.path.abspath(folder) == os.path.abspath(DEFAULT_FOLDER):
            self._per = per or "user"
            self._own_folders = Path(_BESIDE_DEFAULT).resolve()
        else:
            self._per = per or "all"
            self._own_folders = self._root / _INSIDE_GIVEN

    def __repr__(self) -> str:
        return f"Files({self.folder!r})"

    @property
    def tools(self) -> list[Tool]:
        """All four tools, or the two that only read."""
        if self.read_only:
            return [self.list_files, self.read_file]
        return super().tools

    def folder_of(self, user_id: object = None, thread_id: str = "") -> Path:
        """Give the folder in which some runs have their files. It may not exist yet.

        Args:
            user_id: The runs' user, if they have one.
            thread_id: Their thread. It is needed if the files are per thread.
        """
        if self._per == "thread":
            if not thread_id:
                raise InvalidInput("These files are per thread, and no thread is named.")
            return self._thread_folder(user_id, thread_id)
        if self._per == "user" and user_id is not None:
            return self._home_of(user_id) / "files"
        return self._root

    def erase(self, user_id: object) -> None:
        """Remove the folders of a user and of their threads, with their trash.

        Args:
            user_id: The user, as given to `run`.
        """
        _remove(self._home_of(user_id), "The user's")

    def _delete_thread(self, user_id: object, thread_id: str) -> None:
        _remove(self._thread_folder(user_id, thread_id), "The thread's")

    @tool(idempotent=True)
    def list_files(self, folder: str = ".", *, ctx: RunContext = _NO_RUN) -> str:
        """List the files under a folder, with their sizes in bytes."""
        own = self._folder(ctx)
        with own.resolved(folder) as top:
            must_exist = top != own.root or (top == self._root and self.read_only)
            if must_exist and not top.is_dir():
                raise InvalidInput(f"There is no folder {folder!r}.")
            paths = itertools.islice(own.walk(top), MAX_LISTED + 1)
            lines = [_listing_line(own, path) for path in paths]
        if len(lines) > MAX_LISTED:
            lines[-1] = "[There are more. List one folder.]"
        return "\n".join(lines) or "There are no files."

    @tool(idempotent=True)
    def read_file(
        self,
        path: str,
        start: Start = 0,
        attach: Annotated[bool, "Hand the file itself to the user, or look at a picture."] = False,
        *,
        ctx: RunContext = _NO_RUN,
    ) -> str | File:
        """Read a text, PDF, Word, Excel or PowerPoint file."""
        data = self._folder(ctx).read(path)
        if attach:
            return File(data, Path(path).name)
        return file_part(data, path, start)

    @tool
    def write_file(
        self,
        path: str,
        text: str,
        append: bool = False,
        attach: Annotated[bool, "Also hand the file to the user."] = False,
        *,
        ctx: RunContext = _NO_RUN,
    ) -> str | list[str | File]:
        """Create or replace a text file, or append to it."""
        if path.lower().endswith((".pdf", *OFFICE_TYPES)):
            raise InvalidInput(f"{path!r} would not open, being only text. Write a .md or a .csv.")
        own = self._folder(ctx)
        with self._to_change(own, path) as file:
            old = own.read(path) if file.exists() else None
            if append and old:
                data = (plain_text(old, path) + text).encode(json.detect_encoding(old))
            else:
                data = text.encode()
            check_size(len(data), path)
            report = f"Wrote {path}."
            if old and old != data and not append:
                report += f" Its earlier text is kept in {_copy_to_trash(own, file)}."
            _write(file, data)
        if attach and data:
            return [report, File(data, Path(path).name)]
        return report

    @tool(category="delete")
    def delete_file(self, path: str, *, ctx: RunContext = _NO_RUN) -> str:
        """Delete a file."""
        own = self._folder(ctx)
        with self._to_change(own, path) as file:
            check_is_file(file, path)
            if (own.root / path).is_symlink():
                raise InvalidInput(f"{path!r} is a link to {own.relative(file)!r}, not a file.")
            kept = _copy_to_trash(own, file)
            file.unlink()
        return f"Deleted {path}. A copy is kept in {kept}."

    def _folder(self, ctx: RunContext) -> Folder:
        return Folder(self.folder_of(ctx.user_id, ctx.thread_id))

    def _thread_folder(self, user_id: object, thread_id: str) -> Path:
        return self._home_of(user_id) / "threads" / _folder_name(thread_id)

    def _home_of(self, user_id: object) -> Path:
        return self._own_folders / ("nobody" if user_id is None else _folder_name(str(user_id)))

    @contextmanager
    def _to_change(self, own: Folder, path: str) -> Iterator[Path]:
        if self.read_only:
            raise InvalidInput("The folder is read-only.")
        with _write_lock, own.resolved(path) as file:
            if file == own.root:
                raise InvalidInput(f"{path!r} is not a file.")
            yield file


def erase_files(tools: Iterable[Tool], user_id: str) -> None:
    """Remove a user's folders: the default one, and those of any `Files` among the tools."""
    for files in (Files(), *_toolkits_of(tools)):
        files.erase(user_id)


def delete_thread_files(tools: Iterable[Tool], threads: Sequence[tuple[str | None, str]]) -> None:
    """Remove the folders of threads, each given by user and id, of any `Files` among the tools."""
    for files in _toolkits_of(tools):
        for user_id, thread_id in threads:
            files._delete_thread(user_id, thread_id)


def _toolkits_of(tools: Iterable[Tool]) -> set[Files]:
    owners = (getattr(each.function, "__self__", None) for each in tools)
    return {owner for owner in owners if isinstance(owner, Files)}


def _remove(folder: Path, whose: str) -> None:
    with _write_lock:
        try:
            if folder.exists():
                shutil.rmtree(folder)
        except OSError as error:
            raise TeamGraphError(f"{whose} files could not be removed: {error}") from error


def _folder_name(id: str) -> str:
    """One that any file system takes, and tells from that of every other id."""
    readable = re.sub(r"[^a-z0-9]+", "-", id.lower())[:32].strip("-")
    unique = hashlib.sha256(id.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{readable}_{unique}"


def _listing_line(own: Folder, path: Path) -> str:
    if path.is_dir():
        return f"{own.relative(path)}/"
    return f"{own.relative(path)} ({path.stat().st_size})"


def _copy_to_trash(own: Folder, file: Path) -> str:
    trash = own.root / _TRASH
    if trash.is_symlink():
        raise InvalidInput(f"Nothing was changed, because {_TRASH} is a link.")
    trash.mkdir(exist_ok=True)
    stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-"
    copy = Path(tempfile.mkdtemp(prefix=stamp, dir=trash), own.relative(file))
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(file, copy)
    return own.relative(copy)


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
