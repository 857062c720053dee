"""Documents and skills that are kept in the store, so that every process has them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, TypeVar
from weakref import WeakKeyDictionary

from teamgraph.background import call
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput
from teamgraph.recall.documents import Documents
from teamgraph.recall.index import Hit
from teamgraph.recall.knowledge import RESULTS, search_sources
from teamgraph.recall.upload_sources import SkillArchive, UploadedDocuments, UploadedFile
from teamgraph.recall.with_uploads import WHOLE_TEAM, Given, UploadedSkill, with_uploads
from teamgraph.spec.team import TeamSpec
from teamgraph.state.files import File
from teamgraph.state.values import digest, storable, to_json
from teamgraph.tools.skill_format import parse_skill

MAX_UPLOAD_BYTES = 20 * 2**20
MAX_TEAM_BYTES = 200 * 2**20
MAX_UPLOADS = 500
_MAX_NAME = 200
_OWN = "owner = ? and team = ?"
_ONE = f"{_OWN} and kind = ? and member = ? and name = ?"

Kind = Literal["document", "skill"]
AnyTeam = TypeVar("AnyTeam", bound=TeamSpec)

_copies: WeakKeyDictionary[TeamSpec, tuple[Given, TeamSpec]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Upload:
    kind: Kind
    member: str
    """Whom it is for. Empty for the whole team."""
    name: str
    size: int
    note: str
    """A skill's description, or what cannot be searched in a document."""
    added_at: datetime
    url: str = field(default="", repr=False)


class Uploads:
    """A team's documents and skills, kept in the store so that every process has them.

    A file has at most 20 MB, and a team at most 500 files of 200 MB in all.

    Args:
        store: The store that the team runs in.
        team: Its name, or any key that stays with it.
        owner: The id of the user that it belongs to. Only that user's runs are given these.

    Examples:
        >>> import asyncio
        >>> from teamgraph import Uploads
        >>> uploads = Uploads("support.db", "support")
        >>> added = asyncio.run(uploads.add_document("refunds.md", b"A refund takes five days."))
        >>> [hit.source for hit in asyncio.run(uploads.search("refund"))]
        ['refunds.md']
    """

    def __init__(self, store: Location | Store, team: str, owner: str | None = None) -> None:
        self._store = Store.at(store)
        self._db = self._store.db
        self._key = (owner or "", team)

    async def add_document(self, filename: str, data: bytes, member: str = WHOLE_TEAM) -> Upload:
        """Index a file and keep it, in place of one of that name.

        Args:
            filename: Its name, of up to 200 characters.
            data: Its bytes.
            member: Whom it is for: a name, or inside a nested team a path such as
                `"research/writer"`. By default, the whole team.

        Raises:
            InvalidInput: It cannot be read, or is past a limit. Nothing was stored.
        """
        name = _checked_name(filename, data)
        url = self._url("document", member, name, data)
        try:
            document, _ = await call(Documents(self._db).add, url, url, name, data)
            return await self._save("document", member, name, document.left_out, data)
        finally:
            await drop_unused_passages(self._db)

    async def add_skill(self, filename: str, data: bytes, member: str = WHOLE_TEAM) -> Upload:
        """Keep a skill, in place of one of that name.

        Args:
            filename: The file's name, for errors.
            data: A SKILL.md, or a zip of a skill's folder.
            member: As for `add_document`.

        Raises:
            InvalidInput: It breaks the format, or is past a limit.
        """
        name = _checked_name(filename, data)
        if data.startswith(b"PK"):
            skill = await call(lambda: SkillArchive(data, name).skill())
        else:
            skill = await call(parse_skill, data, name)
            data = SkillArchive.packed(data)
        upload = await self._save("skill", member, skill.name, skill.description, data)
        await self._db.purge()
        return upload

    async def all(self) -> list[Upload]:
        """List them. Each has `kind`, `member`, `name`, `size`, `note` and `added_at`."""
        rows = await self._db.rows(
            f"select kind, member, name, size, note, added_at, url from uploads where {_OWN}",
            *self._key,
        )
        return [
            Upload(kind, member, name, size, note, datetime.fromtimestamp(at, UTC), url)
            for kind, member, name, size, note, at, url in sorted(rows)
        ]

    async def search(self, query: str, member: str | None = None) -> list[Hit]:
        """Find the five best passages, each with its `source`, `page` and `text`.

        Args:
            query: Keywords.
            member: Search only what this member would be given. By default, all documents.
        """
        members = {upload.member for upload in await self.all()}
        if member is not None:
            members &= {WHOLE_TEAM, member}
        sources = [self._documents_of(each) for each in sorted(members)]
        hits: list[Hit] = await call(search_sources, self._db, sources, query, RESULTS)
        return hits

    async def file(self, kind: Kind, name: str, member: str = WHOLE_TEAM) -> File:
        """Give a document as it was uploaded, or a skill as a zip.

        Args:
            kind: Which of the two it is.
            name: As `all` lists it.
            member: Whom it was added for. By default, the whole team.

        Raises:
            InvalidInput: There is no such upload.
        """
        sql = f"select data from uploads where {_ONE}"
        rows = await self._db.rows(sql, *self._key, kind, member, _plain_name(name))
        if not rows:
            raise InvalidInput(f"There is no {kind} {name!r}.")
        return File(bytes(rows[0][0]), f"{name}.zip" if kind == "skill" else name)

    async def remove(self, kind: Kind, name: str, member: str = WHOLE_TEAM) -> bool:
        """Remove one, from the disk too, and say whether it was there.

        Args:
            kind: Which of the two it is.
            name: As `all` lists it.
            member: Whom it was added for. By default, the whole team.
        """
        return await self._delete(_ONE, kind, member, _plain_name(name))

    async def remove_member(self, member: str) -> None:
        """Remove all that were added for one member.

        Args:
            member: Its name or path.
        """
        await self._delete(f"{_OWN} and member = ?", member)

    async def clear(self) -> None:
        """Remove all of the team's."""
        await self._delete(_OWN)

    async def given_to(self, team: AnyTeam, keys: Mapping[str, str] | None = None) -> AnyTeam:
        """Make a copy of a team whose agents have the documents and skills that are there now.

        Args:
            team: It is returned as it is if nothing was uploaded.
            keys: For a member's path, such as `"research/writer"`, the `member` of its uploads. By
                default that is the path.
        """
        uploads = await self.all()
        if not uploads:
            return team
        documents = [upload.member for upload in uploads if upload.kind == "document"]
        skills = [
            UploadedSkill(each.member, each.note, UploadedFile(each.name, each.url, self._db))
            for each in uploads
            if each.kind == "skill"
        ]
        given = Given(
            {each: self._documents_of(each) for each in documents}, skills, {**(keys or {})}
        )
        known = _copies.get(team)
        if known is None or known[0] != given:
            known = _copies[team] = given, with_uploads(team, given)
        assert isinstance(known[1], type(team))
        return known[1]

    def _documents_of(self, member: str) -> UploadedDocuments:
        return UploadedDocuments(self._db, *self._key, member)

    def _url(self, kind: Kind, member: str, name: str, data: bytes) -> str:
        return f"upload:{digest(to_json([*self._key, kind, member, name, digest(data)]).encode())}"

    async def _save(self, kind: Kind, member: str, name: str, note: str, data: bytes) -> Upload:
        url = self._url(kind, member, name, data)
        async with self._db.transaction() as tx:
            [(at,)] = await tx.rows(
                "insert into uploads (owner, team, kind, member, name, url, size, note, added_at,"
                f" data) values (?, ?, ?, ?, ?, ?, ?, ?, {self._db.now}, ?)"
                " on conflict (owner, team, kind, member, name) do update set url = excluded.url,"
                " size = excluded.size, note = excluded.note, added_at = excluded.added_at,"
                " data = excluded.data returning added_at",
                *(*self._key, kind, member, name, url, len(data), note, data),
            )
            sql = f"select count(*), sum(size) from uploads where {_OWN}"
            [(count, size)] = await tx.rows(sql, *self._key)
            if count > MAX_UPLOADS or size > MAX_TEAM_BYTES:
                raise InvalidInput(
                    f"A team can have {MAX_UPLOADS} documents and skills, of "
                    f"{MAX_TEAM_BYTES >> 20} MB in all. Remove some to add {name!r}."
                )
        return Upload(kind, member, name, len(data), note, datetime.fromtimestamp(at, UTC), url)

    async def _delete(self, condition: str, *values: str) -> bool:
        sql = f"delete from uploads where {condition} returning 1"
        deleted = await self._db.rows(sql, *self._key, *values)
        await drop_unused_passages(self._db)
        if deleted:
            await self._db.purge()
        return bool(deleted)


async def drop_unused_passages(db: Driver) -> None:
    """Take every upload that has been deleted out of the index."""
    rows = await db.rows(
        "select path from knowledge_files f where substr(path, 1, 7) = 'upload:'"
        " and not exists (select 1 from uploads where url = f.path)"
    )
    await call(Documents(db).drop, [url for (url,) in rows])


def _checked_name(filename: str, data: bytes) -> str:
    name = _plain_name(filename)
    if not name or len(name) > _MAX_NAME:
        raise InvalidInput(f"Give the file a name of up to {_MAX_NAME} characters.")
    if not data:
        raise InvalidInput(f"{name!r} is empty.")
    if len(data) > MAX_UPLOAD_BYTES:
        raise InvalidInput(f"{name!r} is over the limit of {MAX_UPLOAD_BYTES >> 20} MB.")
    return name


def _plain_name(filename: str) -> str:
    """Without folders, and on one line."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", storable(filename))[-1])
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", name).split())
