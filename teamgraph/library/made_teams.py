"""The teams that were made in the browser, as any process reads them from a store."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError
from teamgraph.library.setups import Setup
from teamgraph.spec.options import ModelSource
from teamgraph.state.values import from_json
from teamgraph.team import Team

if TYPE_CHECKING:
    from teamgraph.library.builder import Builder
    from teamgraph.recall.uploads import Uploads

log = logging.getLogger("teamgraph")


@dataclass(frozen=True)
class Listed:
    """A team, and for one made in the browser, the version of its setup and its maker."""

    team: Team
    version: int = 0
    body: str = ""
    owner: str | None = None

    @property
    def name(self) -> str:
        return self.team.name

    @property
    def is_editable(self) -> bool:
        return bool(self.version)

    @property
    def setup(self) -> Setup:
        return Setup.saved(from_json(self.body))

    @cached_property
    def upload_keys(self) -> dict[str, str]:
        """By each member's path, such as "research/writer", what its uploads are kept under."""
        if self.is_editable:
            return self.setup.keys
        takers = [path for path, part in self.team.walk() if not part.as_function]
        return {"/".join(path[1:]): "/".join(path[1:]) for path in takers[1:]}

    def uploads(self, user_id: str | None) -> Uploads:
        """A made team's are its maker's. For any other team, each user has their own."""
        from teamgraph.recall.uploads import Uploads  # slow to import, and often not needed

        return Uploads(self.team.storage, self.name, self.owner if self.is_editable else user_id)

    async def with_uploads(self, user_id: str | None) -> Listed:
        """The team as it runs for this user."""
        team = await self.uploads(user_id).given_to(self.team, self.upload_keys)
        if team is self.team:
            return self
        if _count_knowledge(team) > _count_knowledge(self.team):
            team = _guarded(team)
        return replace(self, team=team)


def _count_knowledge(team: Team) -> int:
    return sum(len(part.knowledge) for _, part in team.walk())


@lru_cache(maxsize=128)  # each copy of a team compiles its own graph
def _guarded(team: Team) -> Team:
    from teamgraph.library.trust import guarded_against_leaks

    return guarded_against_leaks(team)


class MadeTeams:
    """They are read afresh, so that processes agree. `model` and `given` are the `Builder`'s."""

    def __init__(self, store: Store, model: ModelSource, given: Sequence[Team] = ()) -> None:
        self.store = store
        self._model, self._given = model, given
        self.build = cache(self._build)
        self._usable = cache(self._build_if_valid)

    @cached_property
    def builder(self) -> Builder:
        from teamgraph.library.builder import Builder  # slow to import, and often not needed

        return Builder(self._model, self._given)

    def _build(self, owner: str, version: int, body: str) -> Listed:
        team = self.builder.team(Setup.saved(from_json(body)), self.store)
        return Listed(team, version, body, owner or None)

    def _build_if_valid(self, name: str, owner: str, version: int, body: str) -> Listed | None:
        """One team that can no longer be built must not hide the others."""
        try:
            return self.build(owner, version, body)
        except DefinitionError as error:
            log.warning("The stored team %r is left out: %s", name, error)
            return None

    async def all(self, user: str | None = None) -> list[Listed]:
        """One user's teams. With `None`, a team for each name that anyone has used."""
        rows = await self.store.db.rows(
            "select name, owner, version, body from web_teams t where ? in ('', owner) and version"
            " = (select max(version) from web_teams where name = t.name and owner = t.owner)"
            " order by name, owner",
            user or "",
        )
        by_name: dict[str, Listed] = {}
        for row in rows:
            listed = by_name.get(row[0]) or self._usable(*row)
            if listed:
                by_name[listed.name] = listed
        return list(by_name.values())

    async def get(
        self, name: str, version: int | None = None, *, user_id: str | None = None
    ) -> Listed | None:
        """That version, or the latest, of the team that this user's threads run under.

        It is the user's own, or else the one that has no owner. With no user, it may be anyone's.
        """
        user = user_id or ""
        rows = await self.store.db.rows(
            "select owner, version, body from web_teams where name = ? and ? in (0, version)"
            " and owner = (select owner from web_teams where name = ?"
            " and (owner in (?, '') or ? = '') order by owner != ?, owner limit 1)"
            " order by version desc limit 1",
            *(name, version or 0, name, user, user, user),
        )
        if not rows:
            return None
        return self.build(*rows[0])

    async def names(self, user: str | None) -> list[str]:
        """Those of `all`, and of teams that can no longer be built."""
        sql = "select distinct name from web_teams where ? in ('', owner)"
        return [name for (name,) in await self.store.db.rows(sql, user or "")]

    async def add(self, listed: Listed) -> bool:
        """Store a version. False if that version is there already."""
        stored = await self.store.db.rows(
            "insert into web_teams values (?, ?, ?, ?) on conflict do nothing returning version",
            *(listed.owner or "", listed.name, listed.version, listed.body),
        )
        return bool(stored)

    async def delete(self, name: str, owner: str | None = None) -> None:
        """Delete every version of a team, from the disk too."""
        sql = "delete from web_teams where name = ? and owner = ?"
        await self.store.db.rows(sql, name, owner or "")
        await self.store.db.purge()
