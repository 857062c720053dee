"""Uploaded documents and skills, as agents read them from a store. Calls block."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from teamgraph.background import wait
from teamgraph.checkpoints.driver import Driver
from teamgraph.errors import InvalidInput, refuse_unknown
from teamgraph.tools.documents import Unreadable
from teamgraph.tools.skill_format import SKILL_FILE, Skill, is_skill_file, parse_skill

MAX_SKILL_FILES = 1000
MAX_UNPACKED_SKILL_BYTES = 50 * 2**20


class UploadedFile(NamedTuple):
    """A row of `uploads`."""

    name: str
    url: str
    """Another name or content has another URL."""
    db: Driver

    @property
    def stamp(self) -> str:
        return self.url

    def read(self) -> bytes:
        rows = wait(self.db.rows("select data from uploads where url = ?", self.url))
        if not rows:
            raise Unreadable(self.name, "it has been removed or replaced")
        return bytes(rows[0][0])


@dataclass(frozen=True)
class UploadedDocuments:
    """A source for `knowledge=`: what was uploaded for one member, or for a whole team."""

    db: Driver
    owner: str
    team: str
    member: str

    def files(self) -> list[UploadedFile]:
        sql = (
            "select name, url from uploads"
            " where owner = ? and team = ? and kind = 'document' and member = ? order by name"
        )
        rows = wait(self.db.rows(sql, self.owner, self.team, self.member))
        return [UploadedFile(name, url, self.db) for name, url in rows]


class SkillArchive:
    """A skill's files in a zip, which is never unpacked onto a disk."""

    def __init__(self, data: bytes, name: str) -> None:
        self._name = name
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise Unreadable(name, f"it is not a readable zip file ({error})") from error
        entries = [entry for entry in self._zip.infolist() if not entry.is_dir()]
        if len(entries) > MAX_SKILL_FILES:
            raise Unreadable(name, f"it has more than the limit of {MAX_SKILL_FILES:,} files")
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED_SKILL_BYTES:
            limit = MAX_UNPACKED_SKILL_BYTES >> 20
            raise Unreadable(name, f"it unpacks to more than the limit of {limit} MB")
        by_path = {PurePosixPath(entry.filename.replace("\\", "/")): entry for entry in entries}
        paths = sorted(filter(_is_visible, by_path), key=lambda path: (len(path.parts), path))
        self._main = self._main_file(paths)
        top = self._main.parent
        inside = (path for path in paths if path.is_relative_to(top))
        self._entries = {str(path.relative_to(top)): by_path[path] for path in inside}

    @classmethod
    def packed(cls, skill_file: bytes) -> bytes:
        """A zip that has only this SKILL.md."""
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            archive.writestr(zipfile.ZipInfo(SKILL_FILE), skill_file)
        return data.getvalue()

    def skill(self) -> Skill:
        return parse_skill(self.read(self._main.name), self._name)

    def paths(self) -> Iterator[str]:
        return iter(self._entries)

    def read(self, path: str) -> bytes:
        path = str(PurePosixPath(path))
        refuse_unknown([path], self._entries, InvalidInput, "The skill has no file")
        entry = self._entries[path]
        if entry.flag_bits & 1:
            raise Unreadable(self._name, "it needs a password")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unreadable(self._name, "it is not an ordinary zip file. Zip the folder again")
        try:
            with self._zip.open(entry) as file:
                return file.read(entry.file_size + 1)  # without a size, a false one is no limit
        except Exception as error:  # zipfile and zlib raise many kinds
            raise Unreadable(self._name, f"{path} in it is damaged ({error})") from error

    def _main_file(self, paths: list[PurePosixPath]) -> PurePosixPath:
        found = [path for path in paths if is_skill_file(path.name)]
        if not found:
            raise Unreadable(self._name, f"it has no {SKILL_FILE}")
        if not all(path.is_relative_to(found[0].parent) for path in found):
            raise Unreadable(self._name, "it holds several skills. Add them one at a time")
        return found[0]


def _is_visible(path: PurePosixPath) -> bool:
    return not any(name.startswith((".", "__MACOSX")) for name in path.parts)
