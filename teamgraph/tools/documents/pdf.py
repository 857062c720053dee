"""The text of a PDF, page by page."""

import io
import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pypdf

from teamgraph.state.values import storable
from teamgraph.tools.documents.document import MAX_PAGES, SOFT_HYPHEN, Document, Part, Refusal

_LIGATURE = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]")  # Arabic's joined letters too
_HYPHEN = f"[-\u2010{SOFT_HYPHEN}]"
_SPLIT_WORD = re.compile(rf"\b([^\W\d_]++) ?{_HYPHEN} *\n *([^\W\d_]++)")
_HYPHENATED = re.compile(r"\b(?=(\w++-\w++))")
_LAST_PIECE = re.compile(rf"[^\W\d_]{_HYPHEN}\Z")
_FIRST_PIECE = re.compile(r"[^\W\d_]+")
_SHOWN_WITH_TEXT = ("/FreeText", "/Text", "/Highlight", "/Underline", "/StrikeOut", "/Stamp")
_LINE = 80  # characters. A scan may have a stamp or a page number as text.
_DRAWS_PICTURE = re.compile(rb"\b(Do|BI)\b")
_POWER = re.compile(r"[-\u2212]?\d+")

Matrix = list[float]


class _Piece(NamedTuple):
    text: str
    height: float
    size: float


def read_pdf(data: bytes) -> Document:
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        if len(pages) > MAX_PAGES:
            raise Refusal(f"it has more than the limit of {MAX_PAGES:,} pages")
        texts = [_page_text(page) for page in pages]
        scans = [n + 1 for n, page in enumerate(pages) if _is_scan(page, texts[n])]
    except pypdf.errors.FileNotDecryptedError as error:
        raise Refusal("it needs a password") from error
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # pypdf raises many built-in errors on damaged files
        raise Refusal(f"it is not a readable PDF ({error})") from error
    if not any(texts):
        raise Refusal("it has no text (a scan needs OCR)")
    parts = tuple(itertools.starmap(Part, enumerate(_with_whole_words(texts), start=1)))
    if scans:
        return Document(parts, (f"the picture on {_page_list(scans)} (a scan needs OCR)",))
    return Document(parts)


def _page_text(page: pypdf.PageObject) -> str:
    text: str = storable("\n".join([_drawn_text(page), *_annotations(page)]))
    return _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).strip()


def _drawn_text(page: pypdf.PageObject) -> str:
    """A raised number is marked, or 10 to the power of 3 would read as 103."""
    pieces: list[_Piece] = []

    def note(text: str, outer: Matrix, inner: Matrix, _: object, font_size: float) -> None:
        if text:
            height = inner[4] * outer[1] + inner[5] * outer[3] + outer[5]
            pieces.append(_Piece(text, height, abs(font_size * inner[3] * outer[3])))

    text = page.extract_text(visitor_text=note)
    marked, position = [], 0
    for base, piece in itertools.pairwise(pieces):
        is_raised = piece.size < base.size * 0.9 and 0 < piece.height - base.height < base.size
        power = _POWER.match(piece.text)
        if is_raised and power and base.text[-1].isdigit():
            start = text.find(base.text + power[0], position)
            if start >= 0:
                marked += [text[position:start], base.text, f"^{power[0]}^"]
                position = start + len(base.text) + len(power[0])
    return "".join([*marked, text[position:]]).strip()


def _is_scan(page: pypdf.PageObject, text: str) -> bool:
    if len(text) >= _LINE:
        return False
    contents = page.get_contents()
    return contents is not None and _DRAWS_PICTURE.search(contents.get_data()) is not None


def _annotations(page: pypdf.PageObject) -> Iterator[str]:
    """What was typed into a form's fields, and comments."""
    for reference in page.annotations or ():
        annotation = reference.get_object()
        if not isinstance(annotation, pypdf.generic.DictionaryObject):
            continue
        if annotation.get("/Subtype") == "/Widget":
            value = annotation.get_inherited("/V")
            label = annotation.get_inherited("/TU") or annotation.get_inherited("/T", "Field")
            if isinstance(value, str) and value not in ("", "/Off"):
                yield f"{label}: {value.removeprefix('/')}"
        elif annotation.get("/Subtype") in _SHOWN_WITH_TEXT and annotation.get("/Contents"):
            yield f"Comment: {annotation['/Contents']}"


def _with_whole_words(pages: list[str]) -> list[str]:
    """Join each word that is split at the end of a line, or of a page."""
    hyphenated = {word.lower() for page in pages for word in _HYPHENATED.findall(page)}

    def joined(found: re.Match[str]) -> str:
        start, end = found.groups()
        starts_a_name = end[0].isupper() and not start.isupper()
        if starts_a_name or f"{start}-{end}".lower() in hyphenated:
            return f"{start}-{end}"
        return start + SOFT_HYPHEN + end

    pages = list(pages)
    for n in range(len(pages) - 1):
        rest = _FIRST_PIECE.match(pages[n + 1])
        if rest and rest[0].islower() and _LAST_PIECE.match(pages[n][-2:]):
            pages[n] += f"\n{rest[0]}"
            pages[n + 1] = pages[n + 1][rest.end() :].lstrip()
    return [_SPLIT_WORD.sub(joined, page) for page in pages]


def _page_list(numbers: list[int]) -> str:
    """Such as "pages 2, 5-9"."""
    ranges = []
    for _, group in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    noun = "page" if len(numbers) == 1 else "pages"
    return f"{noun} {', '.join(ranges)}"
