"""What reading a file gives, and its limits."""

from dataclasses import dataclass
from typing import NamedTuple

from teamgraph.errors import InvalidInput

MAX_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_CHARACTERS = 100_000_000
MAX_PAGES = 10_000
MAX_DEPTH = 1000
MAX_MEMORY = 2_000_000_000
MAX_SECONDS = 300

SOFT_HYPHEN = "\xad"


class Refusal(Exception):
    """Why a reader cannot read its bytes, in words that follow a file's name."""


class Unreadable(InvalidInput):
    """A file cannot be turned into text. `reason` says why, without the file's name."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot read {name!r}: {reason}.")
        self.reason = reason


class Part(NamedTuple):
    """A page or a slide, or all of a document that has none."""

    page: int | None
    text: str
    """A word that was split over two lines has a soft hyphen there."""


@dataclass(frozen=True)
class Document:
    """The text of a file, with headings, lists and tables as in Markdown."""

    parts: tuple[Part, ...]
    left_out: tuple[str, ...] = ()
    """What the file shows and the text lacks, such as "2 pictures"."""
    is_csv: bool = False

    @classmethod
    def of(cls, text: str, *, is_csv: bool = False) -> "Document":
        return cls((Part(None, text),), is_csv=is_csv)

    @property
    def text(self) -> str:
        """All of it, and then what was left out."""
        pieces = [part.text for part in self.parts if part.text]
        if self.left_out:
            pieces.append(f"[Left out: {'; '.join(self.left_out)}.]")
        text = "\n\n".join(pieces)
        has_pages = any(part.page for part in self.parts)
        return text.replace(SOFT_HYPHEN, "") if has_pages else text
