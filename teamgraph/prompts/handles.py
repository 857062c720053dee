"""What a model is told in place of a result or a file that it is not shown whole.

Old steps' inputs are shown again with these words and sizes, so a change needs a new layout.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.prompts.excerpts import excerpts
from teamgraph.state.media_types import is_text_type
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import FileRef
from teamgraph.state.stored_files import described, file_id
from teamgraph.state.tree import Call, Turn
from teamgraph.state.values import to_json
from teamgraph.tools.documents import can_read
from teamgraph.tools.result_reader import first_bytes

MARK = "is stored; to read or search it"
"""In every note with a handle. A request that has one must offer the tool that takes it."""
LARGE_BYTES = 32_000
"""The most that is shown of one message's text files, or of what the model has asked to read."""
LARGE_RESULT_BYTES = 16_000
"""Any other result above this is large. A page of a ready-made tool is not."""
PREVIEW_BYTES = 1000
"""Of a large result: enough to show its form, so that the model knows what to search for."""
MOST_MEDIA_BYTES = 12 * 2**20
"""As base64, the least that providers take in a request is 20 MB."""
MOST_RESULT_FILES = 20
"""That one reply's calls may show. Providers limit the images of a request."""
LEAST_OLD_BYTES = 600
"""An old result of no more than this stays, since its handle would save little."""
_OLD_START_BYTES = 150
_EXCERPTS = "[Cut here. Excerpts with words of your task follow; there may be more.]"
_END = "[Cut here. Its end follows.]"
_SKILL_TOOLS = ("load_skill", "load_uploaded_skill")


@dataclass(frozen=True, slots=True)
class Handles:
    """Shortens results and names files, for one step."""

    window: int
    reader: str
    unseen: tuple[str, ...]

    @classmethod
    def of(cls, ref: PromptRef) -> Handles | None:
        """`None` for a step of format 1, which was shown everything."""
        if ref.layout == 1:
            return None
        return cls(ref.window, ref.reader, ref.unseen)

    @property
    def large(self) -> int:
        return large_in(self.window)

    def result(self, text: str, call: Call, turn: Turn) -> str:
        """What a call of this turn gave, or a preview if that is large."""
        if loads_a_skill(call):  # it may take a third of any window
            return self.cut_result(text, call.id, max(self.window, self.large))
        if _fits(text, self.most_of(call)):
            return text
        preview = _preview(text, _query(call, turn), min(PREVIEW_BYTES, self.large // 2))
        offer = self._offer(f"The whole, of {len(text)} characters,", call.id)
        return f"{preview}\n[{offer}]"

    def most_of(self, call: Call) -> int:
        """The bytes up to which a call's result is shown whole."""
        return self.large if call.name == self.reader else large_result_in(self.window)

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
            if _is_undecodable(file) or kind_key(file) in self.unseen or size > room[is_text]:
                named.append(file)
            else:
                shown.append(file)
                room[is_text] -= size
        return shown, named

    def file_note(self, file: FileRef, opening: str) -> str:
        """Says what can be done with a file that is only named."""
        note = f"{opening} {described(file)}. It is not shown here, but tools have it."
        if _has_text(file):
            note += f" {self._offer('Its text', file_handle(file))}"
        if _is_undecodable(file):
            note += " It is not in UTF-8, so some of its characters may be lost there."
        return f"[{note}]"

    def reading_note(self, files: Sequence[FileRef]) -> str:
        """For files that were made by another, and have just been named."""
        if not any(map(_has_text, files)):
            return ""
        return f"\n[A file's text {MARK}, call {self.reader} with its name as the id.]"

    def _offer(self, what: str, handle: str) -> str:
        return f"{what} {MARK}, call {self.reader} with id {to_json(handle)}."


def large_in(window: int) -> int:
    """The bytes above which a text is large. In a small window, that is about a third of it."""
    return min(LARGE_BYTES, max(window, LEAST_OLD_BYTES))


def large_result_in(window: int) -> int:
    return min(LARGE_RESULT_BYTES, large_in(window))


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


def loads_a_skill(call: Call) -> bool:
    """Its result is instructions, which must hold for all of the task that they were loaded for."""
    return call.name in _SKILL_TOOLS and not (call.arguments or {}).get("file")


def _preview(text: str, query: str, size: int) -> str:
    """The start, which shows the text's form. Then excerpts, or else the end, as of a log."""
    start = first_bytes(text, size // 2)
    found = excerpts(text, query, start=len(start), size=size // 2)
    lines = [_EXCERPTS, *(f"[at {place}] {excerpt}" for place, excerpt in found)]
    if not found:
        start = first_bytes(text, size * 3 // 4)
        lines = [_END, _last_bytes(text, size // 4)]
    return "\n".join([start.removesuffix("\n"), *lines])


def _last_bytes(text: str, size: int) -> str:
    """From the start of a line, if one starts near there."""
    end = text.rstrip()[-size:].encode()[-size:].decode(errors="ignore")
    return end[end.find("\n", 0, len(end) // 2) + 1 :]


def _query(call: Call, turn: Turn) -> str:
    """What the agent may look for in a result: what it was asked, and what it asked for."""
    texts = [value for value in (call.arguments or {}).values() if isinstance(value, str)]
    return " ".join([turn.task, *texts])


def _has_text(file: FileRef) -> bool:
    return "hash" in file and can_read(file["media_type"])


def _is_undecodable(file: FileRef) -> bool:
    return is_text_type(file["media_type"]) and file.get("size", 0) > 0 and not file.get("is_text")


def _fits(text: str, size: int) -> bool:
    return len(text) * 4 <= size or (len(text) <= size and len(text.encode()) <= size)
