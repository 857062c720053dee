"""Files that a thread holds: those that were attached to it, and those that its tools made."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any

from typing_extensions import TypedDict

from teamgraph.state.files import File
from teamgraph.state.keys import Key
from teamgraph.state.media_types import is_text_type
from teamgraph.state.records import FileRef
from teamgraph.state.serialization import SerializedBy
from teamgraph.state.tree import Run
from teamgraph.state.values import digest, to_bytes


class FileInfo(TypedDict):
    """A file of a thread, without its bytes."""

    id: str
    name: str
    """As a user or a tool wrote it, so it is no safe path."""
    media_type: str
    size: int
    """In bytes. 0 for a file that is only a URL."""
    url: str | None


class StoredFile(File):
    """A `File` of a thread. If its `data` is not at hand, it is read from the store when used."""

    _read: Callable[[], bytes | None]

    @classmethod
    def at(cls, ref: FileRef, held: bytes | None, read: Callable[[str], bytes]) -> StoredFile:
        """`held` is the file's bytes, if they are at hand. `read` gets them by their hash."""
        file = object.__new__(cls)  # it was checked when it was stored
        fields = vars(file)
        fields.update(name=ref["name"], media_type=ref["media_type"], url=ref.get("url"))
        fields["id"] = file_id(ref)
        if "size" in ref:
            fields["size"] = ref["size"]
        if held is None and "hash" in ref:
            fields["_read"] = lambda: read(ref["hash"])
        else:
            fields["data"] = held
        return file

    @cached_property
    def data(self) -> bytes | None:
        """Its bytes. `None` for a file that is only a URL."""
        return self._read()

    @cached_property
    def id(self) -> str:
        """What `Thread.file` takes. It is the same in a fork and in an export."""
        return file_id(self.reference())

    @cached_property
    def size(self) -> int:
        """In bytes. 0 for a file that is only a URL."""
        return len(self.data or b"")

    def to_dict(self) -> FileInfo:
        """Give its `id`, `name`, `media_type`, `size` and `url` as JSON, without its bytes."""
        return FileInfo(
            id=self.id, name=self.name, media_type=self.media_type, size=self.size, url=self.url
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and _fields(self) == _fields(other)

    def __hash__(self) -> int:
        return hash(_fields(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredFile, _fields(self)


def _fields(file: File) -> tuple[bytes | None, str, str, str | None]:
    return file.data, file.name, file.media_type, file.url


JsonFile = Annotated[StoredFile, SerializedBy(StoredFile.to_dict, FileInfo)]
OpenFile = Callable[[FileRef], StoredFile]


def file_id(ref: FileRef) -> str:
    return digest(to_bytes([ref["name"], ref["media_type"], ref.get("hash"), ref.get("url")]))


def stored_reference(file: File) -> FileRef:
    """With all that a prompt needs to know of the file, since writing one reads no blob."""
    ref = file.reference()
    if file.data:
        ref["size"] = len(file.data)
    if decoded_text(file) is not None:
        ref["is_text"] = True
    return ref


def decoded_text(file: File) -> str | None:
    """Of a text file in UTF-8 or UTF-16."""
    if not (file.data and is_text_type(file.media_type)):
        return None
    return decoded(file.data)


def decoded(data: bytes) -> str | None:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return None


def distinct(refs: Iterable[FileRef]) -> list[FileRef]:
    """Each file once, at the place where it came last."""
    latest = {file_id(ref): ref for ref in reversed(list(refs))}
    return list(reversed(latest.values()))


def files_made(run: Run, inside: Key | None = None) -> list[FileRef]:
    """What a run's steps made, or those inside one piece of its work, in the order asked."""
    if not run.made_files:
        return []
    steps = [key for key in run.made_files if key.is_inside(inside or run.key)]
    steps.sort(key=lambda key: key.position)
    return distinct(ref for key in steps for ref in run.made_files[key])


def files_of(runs: Iterable[Run]) -> list[FileRef]:
    """All that came with these runs, or that they made."""
    return distinct(ref for run in runs for ref in (*run.opened.files, *files_made(run)))


def described(ref: FileRef) -> str:
    """A file's name, kind and size, as models and people are told them."""
    details = [ref["media_type"]]
    if "size" in ref:
        details.append(size_in_words(ref["size"]))
    if url := ref.get("url"):
        details.append(url)
    return f"{ref['name']} ({', '.join(details)})"


def size_in_words(size: int) -> str:
    if size < 1000:
        return f"{size} bytes"
    if size < 999_500:
        return f"{size / 1000:.0f} kB"
    return f"{size / 10**6:.1f} MB"
