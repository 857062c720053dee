"""Teams that the wizard has not finished. They are stored, so that a reload loses nothing."""

import secrets
from dataclasses import dataclass, field

from teamgraph.checkpoints.driver import Driver
from teamgraph.state.values import Json, from_json, to_json

_LISTED = 20


@dataclass
class Draft:
    setup: Json
    section: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    changed_at: float | None = None
    """`None` until it is stored."""


class Drafts:
    """One user's."""

    def __init__(self, db: Driver, user: str | None) -> None:
        self._db, self._owner = db, user or ""

    async def latest(self) -> list[Draft]:
        return await self._where(f"true order by changed_at desc limit {_LISTED}")

    async def get(self, id: str) -> Draft | None:
        return next(iter(await self._where("id = ?", id)), None)

    async def _where(self, condition: str, *values: str) -> list[Draft]:
        rows = await self._db.rows(
            f"select body, section, id, changed_at from web_drafts where owner = ? and {condition}",
            self._owner,
            *values,
        )
        return [Draft(from_json(body), *others) for body, *others in rows]

    async def save(self, draft: Draft) -> None:
        [(draft.changed_at,)] = await self._db.rows(
            f"insert into web_drafts values (?, ?, ?, ?, {self._db.now}) on conflict (owner, id)"
            " do update set section = excluded.section, body = excluded.body,"
            " changed_at = excluded.changed_at returning changed_at",
            *(self._owner, draft.id, draft.section, to_json(draft.setup)),
        )

    async def delete(self, id: str) -> None:
        await self._db.rows("delete from web_drafts where owner = ? and id = ?", self._owner, id)
        await self._db.purge()
