"""Files that a run is given, or makes."""

from __future__ import annotations

import io
import os
import pathlib
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from teamgraph.errors import InvalidInput
from teamgraph.state.media_types import media_type_of, type_by_name
from teamgraph.state.records import FileRef
from teamgraph.state.store_files import REFUSAL, is_store_file
from teamgraph.state.unpacking import KeptWhole
from teamgraph.state.values import digest, storable

MAX_FILE_BYTES = 50 * 2**20


@dataclass(frozen=True)
class File(KeptWhole):
    """An image, audio, video or document, to attach to a task or to return from a tool.

    Args:
        data: Its bytes, of at most 50 MB.
        name: What models and people see it as.
        media_type: Such as `"image/png"`. By default it is told from the content and the name.
        url: In place of `data`: an address that the provider fetches.

    Raises:
        InvalidInput: It is empty or too large, or its kind cannot be told from its URL.

    Examples:
        >>> from teamgraph import Agent, File
        >>> from teamgraph.testing import AutoModel
        >>> agent = Agent("reader", model=AutoModel())
        >>> result = agent.run("Sum this up", files=[File(b"Tea is 4 euros.", "prices.txt")])
        >>> [(file.name, file.media_type) for file in agent.thread(result.thread_id).files]
        [('prices.txt', 'text/plain')]
    """

    data: bytes | None = field(default=None, repr=False)
    name: str = "file"
    media_type: str = ""
    """Taken from the content and the name, if left out."""
    url: str | None = None

    def __post_init__(self) -> None:
        if self.data is not None:
            object.__setattr__(self, "data", _as_bytes(self.data))
        if not self.data and not self.url:
            raise InvalidInput(f"The file {self.name!r} is empty.")
        _check_size(self.name, len(self.data or b""))
        object.__setattr__(self, "name", storable(self.name))
        object.__setattr__(self, "media_type", self._find_media_type())

    def _find_media_type(self) -> str:
        if self.data:
            return media_type_of(self.data, self.name, self.media_type)
        known = self.media_type or type_by_name(self.name)
        known = known or type_by_name(urlsplit(self.url or "").path)
        if known:
            return known
        raise InvalidInput(
            f"The kind of {self.url or self.name!r} is not known. "
            "Say it, as in File(url=..., media_type='image/png')."
        )

    @classmethod
    def of(cls, source: FileSource) -> File:
        """Make a file from whatever `run(files=...)` takes.

        Args:
            source: A path, which is read now, an http(s) URL, bytes, or a `File`.

        Raises:
            InvalidInput: The path cannot be read, or is a store that is in use.
        """
        if isinstance(source, File):
            return source
        if isinstance(source, bytes | bytearray):
            return cls(bytes(source))
        if isinstance(source, str) and source.startswith(("http://", "https://")):
            return cls(name=urlsplit(source).path.rpartition("/")[2] or "file", url=source)
        try:
            path = pathlib.Path(source).expanduser()
            if is_store_file(path):
                raise InvalidInput(f"Cannot attach {str(path)!r}: {REFUSAL}.")
            _check_size(str(path), path.stat().st_size)
            return cls(path.read_bytes(), path.name)
        except (OSError, TypeError) as error:
            raise InvalidInput(f"Cannot read the file {source!r}: {error}") from error

    def reference(self) -> FileRef:
        """The part of a message that stands for this file. Its bytes are stored by hash."""
        ref = FileRef(type="file", name=self.name, media_type=self.media_type)
        if self.data:
            ref["hash"] = digest(self.data)
        else:
            ref["url"] = self.url
        return ref


FileSource = File | str | bytes | os.PathLike[str]


def _as_bytes(data: object) -> bytes:
    """A `str` is refused, since it could be the text or a path."""
    if isinstance(data, io.BytesIO):
        return data.getvalue()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise InvalidInput(
        f"A File's data is bytes, not {type(data).__name__}. "
        "For text, write File(text.encode(), name). For a path or a URL, write File.of(path)."
    )


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InvalidInput(f"The file {name!r} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
