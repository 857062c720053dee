"""The teams that were made in the browser, as any process reads them from a store."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError
from teamgraph.spec.options import ModelSource
from teamgraph.state.values import Json, from_json
from teamgraph.team import Team

if TYPE_CHECKING:
    from teamgraph.library.builder import Builder

log = logging.getLogger("teamgraph")


@dataclass(frozen=True)
class Listed:
    """A team, and for one made in the browser, the version of its file."""

    team: Team
    version: int = 0
    body: str = ""

    @property
    def name(self) -> str:
        return self.team.name

    @property
    def is_editable(self) -> bool:
        return bool(self.version)

    @property
    def data(self) -> Json:
        return dict(from_json(self.body))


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

    def _build(self, version: int, body: str) -> Listed:
        return Listed(self.builder.team(from_json(body), self.store), version, body)

    def _build_if_valid(self, name: str, version: int, body: str) -> Listed | None:
        """One team that can no longer be built must not hide the others."""
        try:
            return self.build(version, body)
        except DefinitionError as error:
            log.warning("The stored team %r is left out: %s", name, error)
            return None

    async def all(self, user: str | None = None) -> list[Listed]:
        """One user's teams, or with `None`, everyone's."""
        rows = await self.store.db.rows(
            "select name, version, body from web_teams t where ? in ('', owner) and version ="
            " (select max(version) from web_teams where name = t.name) order by name",
            user or "",
        )
        usable = (self._usable(*row) for row in rows)
        return [listed for listed in usable if listed]

    async def get(self, name: str, version: int | None = None) -> Listed | None:
        """That version of a team, or with none, the latest."""
        rows = await self.store.db.rows(
            "select version, body from web_teams where name = ? and ? in (0, version)"
            " order by version desc limit 1",
            name,
            version or 0,
        )
        if not rows:
            return None
        return self.build(*rows[0])

    async def delete(self, name: str) -> None:
        """Delete every version of a team, from the disk too."""
        await self.store.db.rows("delete from web_teams where name = ?", name)
        await self.store.db.purge()
