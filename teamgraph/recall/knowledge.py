"""Documents that agents can search."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from teamgraph.background import call
from teamgraph.checkpoints.connect import Location, driver_for
from teamgraph.checkpoints.driver import Driver
from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.recall.documents import Documents
from teamgraph.recall.index import Hit, Index, Indexed, Progress
from teamgraph.recall.upload_sources import UploadedDocuments
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.values import clip

PathLike = str | os.PathLike[str]

RESULTS = 5
"""Passages that one search of the files gives a model."""
_RETRIEVED_SIZE = 8000  # bytes of one document from a retriever
_NAMED_PROBLEMS = 10
_NAMED_GAPS = 5

_indexes: WeakKeyDictionary[Driver, dict[object, Index]] = WeakKeyDictionary()


@dataclass(frozen=True, init=False)
class Knowledge:
    """Documents that agents can search by keywords. Give it as `knowledge=` to an agent or a team.

    Nothing is read until the first search, or `index`. The index is kept in the team's store.

    Args:
        paths: Files, folders or glob patterns, or one of those.

    Examples:
        >>> from pathlib import Path
        >>> from teamgraph import Knowledge
        >>> size = Path("refunds.md").write_text("A refund takes five days.")
        >>> [hit] = Knowledge("refunds.md").search("support.db", "refunds")
        >>> hit.text
        'A refund takes five days.'
    """

    paths: tuple[Path, ...]

    def __init__(self, paths: PathLike | Iterable[PathLike]) -> None:
        many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
        given: list[Any] = [*paths] if many else [paths]  # type: ignore[misc]
        if not given:
            raise DefinitionError("Knowledge needs at least one file or folder.")
        object.__setattr__(self, "paths", tuple(dict.fromkeys(map(_absolute, given))))

    def index(self, store: Location | Driver, *, progress: Progress | None = None) -> Indexed:
        """Index what has changed now, so that no run has to wait for it.

        Args:
            store: The store of the teams that will search.
            progress: Called after each file, with `(done, total, name)`.

        Returns:
            The counts of `files` and `passages`, how many files were `read` and `removed`, and by
            file, what is `left_out`.

        Raises:
            InvalidInput: Names each file that could not be read. All the others are indexed.
        """
        with _opened(store) as db:
            index = _index_of(db, [self])
            indexed = index.update(Documents(db), progress)
        if index.problems:
            raise InvalidInput(f"{_problem_report(index, None)}\nFiles indexed: {indexed.files}.")
        return indexed

    def search(self, store: Location | Driver, query: str, *, limit: int = RESULTS) -> list[Hit]:
        """Find the passages that an agent would be given, best first.

        Args:
            store: Where the index is kept.
            query: Keywords.
            limit: The most passages to give. An agent gets 5.

        Returns:
            Passages, each with its `source`, `page` and `text`.
        """
        with _opened(store) as db:
            return search_sources(db, [self], query, limit)


INDEXED = (Knowledge, UploadedDocuments)
"""The sources that our own index searches. Any other is a retriever."""


def _absolute(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not text or "\0" in text:
        raise DefinitionError(f"Knowledge takes paths of files or folders, not {path!r}.")
    if "://" in text:
        raise DefinitionError("Knowledge takes paths, not URLs. Save the page to a file first.")
    return Path(os.path.abspath(os.path.expanduser(text)))


@contextmanager
def _opened(store: Location | Driver) -> Iterator[Driver]:
    if isinstance(store, Driver):
        yield store
    else:
        with closing(driver_for(store)) as db:
            yield db


def _index_of(db: Driver, sources: Sequence[Knowledge | UploadedDocuments]) -> Index:
    """It has each file once, though a team and its agent may both have given it."""
    paths = {path for each in sources if isinstance(each, Knowledge) for path in each.paths}
    uploads = {each: None for each in sources if isinstance(each, UploadedDocuments)}
    key = tuple(sorted(paths)), tuple(uploads)
    return _indexes.setdefault(db, {}).setdefault(key, Index(*key))


def search_sources(
    db: Driver, sources: Sequence[Knowledge | UploadedDocuments], query: str, limit: int
) -> list[Hit]:
    """The best passages of them all. It blocks."""
    index = _index_of(db, sources)
    hits = index.search(Documents(db), query, limit)
    if index.problems and not index.names:
        raise InvalidInput(_problem_report(index, _NAMED_PROBLEMS))
    return hits


def _problem_report(index: Index, most: int | None) -> str:
    lines = [f"- {name}: {why}." for name, why in index.problems.items()]
    if most and len(lines) > most:
        lines[most:] = [f"- and {len(lines) - most} more."]
    return "\n".join(["These could not be indexed:", *lines])


def check_knowledge(value: object) -> None:
    """Raise `DefinitionError` unless the value is a `Knowledge` or a LangChain retriever."""
    # A retriever with a config or retries is a plain Runnable. If none is loaded, this is not one.
    runnables = sys.modules.get("langchain_core.runnables.base")
    if isinstance(value, INDEXED) or (runnables and isinstance(value, runnables.Runnable)):
        return
    if isinstance(value, str | os.PathLike):
        raise DefinitionError(f"knowledge= takes no bare path. Write Knowledge({str(value)!r}).")
    kind = type(value).__name__
    message = f"knowledge= takes Knowledge(paths) or a LangChain retriever, not {kind}."
    if hasattr(value, "as_retriever"):
        message += " Call its as_retriever()."
    raise DefinitionError(message)


@cache
def _template() -> Tool:
    def search_knowledge(query: str) -> None:
        """Search the documents by keywords. Returns the best passages, each with its source."""

    return tool(search_knowledge, idempotent=True)


def knowledge_tool(db: Driver, sources: Sequence[Any]) -> Tool:
    """`search_knowledge` over `Knowledge`s, whose files are ranked together, and retrievers."""
    indexed = [source for source in sources if isinstance(source, INDEXED)]
    retrievers = {id(source): source for source in sources if not isinstance(source, INDEXED)}

    async def search_knowledge(query: str) -> str:
        searches = [_retrieve(retriever, query) for retriever in retrievers.values()]
        if indexed:
            searches.insert(0, call(search_sources, db, indexed, query, RESULTS))
        outcomes = await asyncio.gather(*searches, return_exceptions=True)
        failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
        if failures and len(failures) == len(outcomes):
            raise failures[0]
        found: list[str] = []
        for outcome in outcomes:
            if isinstance(outcome, list):
                found += map(str, outcome)
        notes = [f"One source could not be searched: {failure}" for failure in failures]
        index = _index_of(db, indexed)
        if index.problems and index.names:
            notes.append(_problem_report(index, _NAMED_PROBLEMS))
        if index.left_out:
            notes.append(index.gaps(_NAMED_GAPS))
        return "\n\n".join([*(found or ["Nothing matches. Try other words."]), *notes])

    return replace(_template(), function=search_knowledge)


async def _retrieve(retriever: Any, query: str) -> list[Hit]:
    return [
        Hit(
            source=str(document.metadata.get("source") or document.id or retriever.get_name()),
            page=document.metadata.get("page_label", document.metadata.get("page")),
            text=clip(document.page_content, _RETRIEVED_SIZE),
        )
        for document in await retriever.ainvoke(query)
    ]
