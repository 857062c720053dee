"""What a model is told in place of a result or a file that it is not shown whole.

Old steps' inputs are shown again with these words and sizes, so a change needs a new layout.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.state.media_types import is_text_type
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import FileRef
from teamgraph.state.stored_files import described, file_id
from teamgraph.state.values import to_json
from teamgraph.tools.documents import can_read
from teamgraph.tools.result_reader import first_bytes

MARK = "is stored; to read or search it"
"""In every note with a handle. A request that has one must offer the tool that takes it."""
LARGE_BYTES = 32_000
"""A result above this is large. So are the text files of one message, taken together."""
START_BYTES = 1000
"""Of a large result: enough to show its form, so that the model knows what to search for."""
MOST_MEDIA_BYTES = 12 * 2**20
"""As base64, the least that providers take in a request is 20 MB."""
MOST_RESULT_FILES = 20
"""That one reply's calls may show. Providers limit the images of a request."""
LEAST_OLD_BYTES = 600
"""An old result of no more than this stays, since its handle would save little."""
_OLD_START_BYTES = 150


@dataclass(frozen=True, slots=True)
class Handles:
    """Shortens results and names files, for one step."""

    large: int
    reader: str
    unseen: tuple[str, ...]

    @classmethod
    def of(cls, ref: PromptRef) -> Handles | None:
        """`None` for a step of format 1, which was shown everything."""
        if ref.layout == 1:
            return None
        return cls(large_in(ref.window), ref.reader, ref.unseen)

    def result(self, text: str, handle: str) -> str:
        """A tool's result, or its start if it is large."""
        if _fits(text, self.large):
            return text
        start = first_bytes(text, min(START_BYTES, self.large // 2))
        sizes = f"This is cut after {len(start)} of {len(text)} characters."
        return f"{start}\n[{sizes} {self._offer('The rest', handle)}]"

    def old_result(self, text: str, handle: str, *, has_files: bool) -> str:
        if _fits(text, LEAST_OLD_BYTES) and not has_files:
            return text
        start = first_bytes(text, _OLD_START_BYTES)
        return f"{start}\n[{self._offer('This older result', handle)}]"

    def cut_result(self, text: str, handle: str, size: int) -> str:
        """A result within about `size` bytes, in a request that has no more room."""
        if _fits(text, size):
            return text
        note = f"[This is cut to fit. {self._offer('The rest', handle)}]"
        return f"{first_bytes(text, max(size - len(note), 0))}\n{note}"

    def split(self, files: Sequence[FileRef]) -> tuple[list[FileRef], list[FileRef]]:
        """The files of one message that it shows, and those that it only names."""
        shown, named = [], []
        room = {True: self.large, False: MOST_MEDIA_BYTES}
        for file in files:
            is_text, size = is_text_type(file["media_type"]), file.get("size", 0)
            is_undecodable = is_text and size > 0 and not file.get("is_text")
            if is_undecodable or kind_key(file) in self.unseen or size > room[is_text]:
                named.append(file)
            else:
                shown.append(file)
                room[is_text] -= size
        return shown, named

    def file_note(self, file: FileRef, opening: str) -> str:
        """Says what can be done with a file that is only named."""
        note = f"{opening} {described(file)}. It is not shown here, but tools have it."
        if "hash" in file and can_read(file["media_type"]):
            note += f" {self._offer('Its text', file_handle(file))}"
        return f"[{note}]"

    def _offer(self, what: str, handle: str) -> str:
        return f"{what} {MARK}, call {self.reader} with id {to_json(handle)}."


def large_in(window: int) -> int:
    """The bytes above which a text is large. In a small window, that is about a third of it."""
    return min(LARGE_BYTES, max(window, LEAST_OLD_BYTES))


def file_handle(file: FileRef) -> str:
    return f"file-{file_id(file)[:8]}"


def kind_key(file: FileRef) -> str:
    """What decides whether a model can take a file."""
    if file.get("url"):
        return f"url {file['media_type']}"
    return file["media_type"]


def message_part(file: FileRef) -> FileRef:
    """A file as a `Request` has it."""
    part = file.copy()
    part.pop("size", None)
    part.pop("is_text", None)
    return part


def _fits(text: str, size: int) -> bool:
    return len(text) * 4 <= size or (len(text) <= size and len(text.encode()) <= size)
