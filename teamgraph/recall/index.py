"""Keeping the store in step with some files and uploads, and searching them."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from teamgraph.recall.documents import PLACE_BITS, Document, Documents
from teamgraph.recall.files import Listing, Source, covers, find_sources
from teamgraph.recall.search import Searcher
from teamgraph.recall.upload_sources import UploadedDocuments, UploadedFile
from teamgraph.tools.documents import Unreadable

Progress = Callable[[int, int, str], object]
"""Called after each file with the number done, the number in all, and the file's name."""

_OTHER_KIND = "all of it, since its kind is not read"
_LOGGED_GAPS = 50
_MANY_FILES = 200
_RECHECK = 2.0  # seconds for which a listing of that many files is trusted

logger = logging.getLogger("teamgraph")


@dataclass(frozen=True)
class Indexed:
    """What the index holds after an update, and what that took."""

    files: int
    passages: int
    read: int
    """Files whose content was new."""
    removed: int
    """Files that are gone."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By file, what cannot be searched in it: its pictures, say, or all of it."""


@dataclass(frozen=True)
class Hit:
    """A passage that a search found."""

    source: str
    page: int | None
    text: str

    def __str__(self) -> str:
        page = "" if self.page is None else f", page {self.page}"
        return f"[Source: {self.source}{page}]\n{self.text}"


class Index:
    """What this process knows of some paths and uploads, in one store. Its methods block."""

    def __init__(self, paths: Sequence[Path], uploads: Sequence[UploadedDocuments]) -> None:
        self.problems: dict[str, str] = {}
        """Why each file that is left out could not be indexed."""
        self.left_out: dict[str, str] = {}
        self.names: dict[int, str] = {}
        """The name of each document that can be searched, by id."""
        self._paths, self._uploads = paths, uploads
        self._lock = threading.RLock()
        self._listing: object = None
        self._good_until = 0.0
        self._documents: list[Document] = []
        self._searcher: Searcher | None = None
        self._unreadable: dict[Source | UploadedFile, str] = {}

    def search(self, store: Documents, query: str, limit: int) -> list[Hit]:
        """Catch up with the files, and return the best passages."""
        with self._lock:
            known = self.problems
            if not self._is_current(store):
                self.update(store)
            for name, why in self.problems.items() - known.items():
                logger.warning("Knowledge leaves out %r: %s.", name, why)
            if self._searcher is None:
                self._searcher = Searcher(store, self._documents)
            searcher, names = self._searcher, self.names
        ids = searcher.best(store, query, limit)
        passages = store.passages(ids)
        return [Hit(names[id >> PLACE_BITS], *passages[id]) for id in ids if id in passages]

    def update(self, store: Documents, progress: Progress | None = None) -> Indexed:
        """Index what is new or changed, and drop what is gone."""
        with self._lock:
            listing = self._list()
            sources, problems = listing.sources, dict(listing.problems)
            stored = store.files()
            read = 0
            names: dict[Document, str] = {}
            for done, source in enumerate(sources, start=1):
                stamp, document = stored.pop(source.url, ("", None))
                try:
                    if not (document and stamp and stamp == source.stamp):
                        document, is_new = self._read(store, source)
                        read += is_new
                    names.setdefault(document, source.name)
                except Unreadable as error:
                    problems[source.name] = error.reason
                if progress:
                    progress(done, len(sources), source.name)
            gone = [url for url in stored if self._is_gone(url)]
            store.drop(gone)
            if list(names) != self._documents:
                self._documents, self._searcher = list(names), None
            self.names = {document.id: name for document, name in names.items()}
            self.problems, self._listing = problems, listing
            left_out = {name: each.left_out for each, name in names.items() if each.left_out}
            self._note_left_out(left_out | dict.fromkeys(listing.passed_over, _OTHER_KIND))
            passages = sum(document.passages for document in names)
            files = sum(source.name not in problems for source in sources)
            return Indexed(files, passages, read, len(gone), self.left_out)

    def gaps(self, most: int) -> str:
        """A line that names what cannot be searched, in up to `most` files."""
        named = [
            name if what == _OTHER_KIND else f"{what} in {name}"
            for name, what in self.left_out.items()
        ]
        if len(named) > most:
            named[most:] = [f"and {len(named) - most} more"]
        return f"Not searched: {', '.join(named)}."

    def _note_left_out(self, left_out: dict[str, str]) -> None:
        is_news = left_out and left_out != self.left_out
        self.left_out = left_out
        if is_news:
            logger.warning("Knowledge: %s", self.gaps(_LOGGED_GAPS))

    def _list(self) -> Listing:
        listing = find_sources(self._paths)
        for uploaded in self._uploads:
            listing.sources.extend(uploaded.files())
        return listing

    def _is_current(self, store: Documents) -> bool:
        if time.monotonic() > self._good_until:
            listing = self._list()
            has_fresh_files = not all(source.stamp for source in listing.sources)
            if has_fresh_files or listing != self._listing:
                return False
            if len(listing.sources) + len(listing.passed_over) > _MANY_FILES:
                self._good_until = time.monotonic() + _RECHECK
        return store.all_present(self._documents)

    def _read(self, store: Documents, source: Source | UploadedFile) -> tuple[Document, bool]:
        """A file's document, and whether its content had to be indexed."""
        if source.stamp and source in self._unreadable:
            raise Unreadable(source.name, self._unreadable[source])
        data = source.read()
        try:
            return store.add(source.url, source.stamp, source.name, data)
        except Unreadable as error:
            self._unreadable[source] = error.reason
            raise

    def _is_gone(self, url: str) -> bool:
        from urllib.request import url2pathname

        path = Path(url2pathname(url.removeprefix("file://")))
        if not url.startswith("file:") or not covers(self._paths, path):
            return False
        return not os.path.isfile(path) or os.path.getsize(path) == 0
