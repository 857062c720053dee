"""Documents and their passages in the store.

A document is known by its content, so a file that is moved, copied or given to two teams is
indexed once. Every write can be repeated, so processes may index side by side, or die halfway.
Calls block: they are for a worker thread.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from teamgraph.background import wait
from teamgraph.checkpoints.driver import Driver, Row
from teamgraph.recall.passages import Passage, passages_of
from teamgraph.recall.terms import indexed
from teamgraph.recall.word_forms import words_to_list
from teamgraph.state.media_types import type_by_name
from teamgraph.state.values import digest, to_json
from teamgraph.tools.documents import Unreadable, read_document
from teamgraph.tools.documents.document import SOFT_HYPHEN

VERSION = 2
"""Raise it when a file would get other passages or terms. Each is then indexed again."""
PLACE_BITS = 20
"""A passage's id is its document's id, shifted by this many bits, plus its place."""
_SLICE = 100  # passages to a commit, so that no run waits long for the database
_MERGED_PAGES = 200
_MERGE = "insert into knowledge_search (knowledge_search, rank) values ('merge', ?)"
_DOCUMENT = "id, digest, passages, left_out"

# The queries that differ. Lists of ids travel as one JSON value.
_IDS = {
    "sqlite": "(select value from json_each(?))",
    "postgres": "(select json_array_elements_text(?::json)::bigint)",
}
_MATCHING = {
    "sqlite": (
        "select id, terms from knowledge_passages where id in"
        " (select rowid from knowledge_search where knowledge_search match ?"
        f" and rowid >> {PLACE_BITS} in {_IDS['sqlite']} limit ?)"
    ),
    "postgres": "select id, terms from knowledge_matching(?::tsquery, ?::json, ?)",
}


class Document(NamedTuple):
    """A document whose passages are all stored."""

    id: int
    digest: str
    passages: int
    left_out: str
    """What the file shows and its passages lack."""

    @property
    def passage_ids(self) -> range:
        return range(self.id << PLACE_BITS, (self.id << PLACE_BITS) + self.passages)


class Documents:
    """The knowledge tables of one store."""

    def __init__(self, db: Driver) -> None:
        self._db = db
        self._ids = _IDS[db.dialect]
        self.dialect = db.dialect

    def files(self) -> dict[str, tuple[str, Document | None]]:
        """The stamp and document of every file that was ever read, by its URL."""
        rows = self._rows(
            "select path, stamp, id, digest, passages, left_out from knowledge_files"
            " left join knowledge_documents using (digest)"
        )
        files: dict[str, tuple[str, Document | None]] = {}
        for url, stamp, id, content, passages, left_out in rows:
            document = None
            if passages and content.endswith(f" {VERSION}"):
                document = Document(id, content, passages, left_out)
            files[url] = stamp, document
        return files

    def all_present(self, documents: Sequence[Document]) -> bool:
        """False once another process has dropped one of these, or the store was made anew."""
        sql = f"select {_DOCUMENT} from knowledge_documents where id in {self._ids}"
        return set(self._rows(sql, to_json([d.id for d in documents]))) == set(documents)

    def add(self, url: str, stamp: str, name: str, data: bytes) -> tuple[Document, bool]:
        """Index a file under a URL. Gives its document, and whether that had to be made."""
        content = f"{digest(data)} {type_by_name(name)} {VERSION}"
        known = self._register(url, stamp, content)
        if known.passages:
            return known, False
        read = read_document(data, name)
        passages = passages_of(read)
        if not passages:
            raise Unreadable(name, "it has no text")
        document = Document(known.id, content, len(passages), "; ".join(read.left_out))
        self._add_passages(document, passages)
        return document, True

    def _register(self, url: str, stamp: str, content: str) -> Document:
        """Record a file's content. Its document has no passages unless it is complete."""
        document = (
            "insert into knowledge_documents (digest) values (?)"
            f" on conflict (digest) do update set digest = excluded.digest returning {_DOCUMENT}"
        )
        file = (
            "insert into knowledge_files (path, stamp, digest) values (?, ?, ?)"
            " on conflict (path) do update set stamp = excluded.stamp, digest = excluded.digest"
        )
        [row] = wait(self._db.batch([(document, (content,)), (file, (url, stamp, content))]))
        return Document(*row)

    def _add_passages(self, document: Document, passages: Sequence[Passage]) -> None:
        numbered = list(zip(document.passage_ids, passages, strict=True))
        words: set[str] = set()
        for start in range(0, len(numbered), _SLICE):
            words |= self._insert(numbered[start : start + _SLICE])
        sql = "update knowledge_documents set passages = ?, left_out = ?, words = ? where id = ?"
        self._rows(sql, document.passages, document.left_out, " ".join(words), document.id)

    def _insert(self, passages: Sequence[tuple[int, Passage]]) -> set[str]:
        """Gives the words to list."""
        values: list[object] = []
        words: set[str] = set()
        for id, passage in passages:
            terms = indexed(passage.text)
            words |= words_to_list(terms)
            values += [id, passage.page, terms, passage.text.replace(SOFT_HYPHEN, "")]
        placeholders = ", ".join(["(?, ?, ?, ?)"] * len(passages))
        self._rows(
            "insert into knowledge_passages (id, page, terms, text)"
            f" values {placeholders} on conflict do nothing",
            *values,
        )
        return words

    def drop(self, urls: Sequence[str]) -> None:
        """Forget these files, and then every document that no file has any more."""
        for url in urls:
            self._rows("delete from knowledge_files where path = ?", url)
        self._rows(
            "update knowledge_documents as d set digest = null"
            " where not exists (select 1 from knowledge_files f where f.digest = d.digest)"
        )
        unused = self._rows("select id from knowledge_documents where digest is null")
        for (id,) in unused:
            while self._rows(
                "delete from knowledge_passages where id in (select id from knowledge_passages"
                " where id >= ? and id < ? limit ?) returning id",
                *(id << PLACE_BITS, (id + 1) << PLACE_BITS, _SLICE),
            ):
                pass
            self._rows("delete from knowledge_documents where id = ?", id)
        if unused and self.dialect == "sqlite":
            self._merge_index()
        if unused or urls:
            wait(self._db.purge())

    def _merge_index(self) -> None:
        """FTS5 keeps a deleted passage's words until all of its index has been merged into one."""
        pages = -_MERGED_PAGES  # below zero, it starts such a merge
        while wait(self._merge(pages)):
            pages = _MERGED_PAGES

    async def _merge(self, pages: int) -> bool:
        """Merge a slice of the index. False if there was nothing left to merge."""
        async with self._db.transaction() as tx:
            [(before,)] = await tx.rows("select total_changes()")
            await tx.rows(_MERGE, pages)
            [(after,)] = await tx.rows("select total_changes()")
        return bool(after - before > 1)

    def terms(self, ids: Sequence[int]) -> list[str]:
        """The indexed text of these passages."""
        sql = f"select terms from knowledge_passages where id in {self._ids}"
        return [terms for (terms,) in self._rows(sql, to_json(ids))]

    def words(self, documents: Sequence[int]) -> set[str]:
        """The words that were listed for these documents."""
        sql = f"select words from knowledge_documents where id in {self._ids}"
        words: set[str] = set()
        for (listed,) in self._rows(sql, to_json(documents)):
            words.update(listed.split())
        return words

    def passages(self, ids: Sequence[int]) -> dict[int, Passage]:
        """These passages, by id."""
        sql = f"select id, page, text from knowledge_passages where id in {self._ids}"
        return {id: Passage(page, text) for id, page, text in self._rows(sql, to_json(ids))}

    def matching(self, expression: str, documents: Sequence[int], limit: int) -> list[Row]:
        """The id and terms of some passages of these documents that match a full-text query."""
        return self._rows(_MATCHING[self.dialect], expression, to_json(documents), limit)

    def _rows(self, sql: str, *values: Any) -> list[Row]:
        return wait(self._db.rows(sql, *values))
