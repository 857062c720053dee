"""The teams on offer: those that were given, and those made in the browser."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import orjson

from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, suggest
from teamgraph.spec.definition import ModelSource, find_name, first_clash, loosely
from teamgraph.state.values import Json, to_json
from teamgraph.team import Team
from teamgraph.web.building import Builder
from teamgraph.web.problems import Problem
from teamgraph.web.runner import log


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
        return dict(orjson.loads(self.body))


class Roster:
    """Made teams belong to their maker, and are read afresh so that replicas agree."""

    def __init__(self, teams: Iterable[Team], store: Location | Store, model: ModelSource) -> None:
        teams = list(teams)
        for team in teams:
            if not isinstance(team, Team):
                raise DefinitionError(f"Only a Team can be served, not {team!r}.")
        if clash := first_clash(team.name for team in teams):
            raise DefinitionError(f"Two teams are named {clash[0]!r}. Rename one.")
        self.store = Store.at(store)
        self.given = {
            team.name: Listed(
                team if store is None or team.store else team.replace(store=self.store)
            )
            for team in teams
        }
        self.builder = Builder(model, teams)
        self._built = cache(self._build)
        self._usable = cache(self._build_if_valid)

    def _build(self, version: int, body: str) -> Listed:
        return Listed(self.builder.team(orjson.loads(body), self.store), version, body)

    def _build_if_valid(self, name: str, version: int, body: str) -> Listed | None:
        """One team that can no longer be built must not take the others with it."""
        try:
            return self._built(version, body)
        except DefinitionError as error:
            log.warning("The stored team %r is left out: %s", name, error)
            return None

    @property
    def stores(self) -> set[Store]:
        return {self.store, *(listed.team.storage for listed in self.given.values())}

    async def check_stores(self) -> None:
        for store in self.stores:
            await store.rows(limit=1)

    async def all(self, user: str | None) -> list[Listed]:
        """One user's teams, or with `None`, everyone's."""
        rows = await self.store.db.rows(
            "select name, version, body from web_teams t where ? in ('', owner) and version ="
            " (select max(version) from web_teams where name = t.name) order by name",
            user or "",
        )
        teams = dict(self.given)
        for name, version, body in rows:
            if name not in teams and (listed := self._usable(name, version, body)):
                teams[name] = listed
        return list(teams.values())

    async def get(self, user: str | None, name: str, *, field: str = "team") -> Listed:
        if listed := self.given.get(name):
            return listed
        teams = {listed.name: listed for listed in await self.all(user)}
        if found := find_name(name, teams):
            return teams[found]
        raise Problem(404, f"There is no team {name!r}. {suggest(name, teams)}", field=field)

    async def earlier(self, listed: Listed, version: int | None) -> Listed:
        """That version of a team, or with none, the team as it is."""
        if version is None or not listed.is_editable:
            return listed
        sql = "select version, body from web_teams where name = ? and version = ?"
        rows = await self.store.db.rows(sql, listed.name, version)
        return self._built(*rows[0]) if rows else listed

    async def check_name(self, name: str) -> None:
        """Whether a new team can have it."""
        if not name.strip("."):
            raise Problem(400, "Give the team a name.", field="name")
        stored = await self.store.db.rows("select distinct name from web_teams")
        if loosely(name) in map(loosely, [*self.given, *(row[0] for row in stored)]):
            raise Problem(409, f"There is already a team {name!r}. Choose another name.")

    async def save(self, user: str | None, data: Json, *, after: int = 0) -> Listed:
        """Store a new team, or the version that follows `after`."""
        listed = self._built(after + 1, to_json(data))
        if not after:
            await self.check_name(listed.name)
        if not await self.store.db.rows(
            "insert into web_teams values (?, ?, ?, ?) on conflict do nothing returning version",
            *(user or "", listed.name, listed.version, listed.body),
        ):
            raise Problem(409, "Someone changed this team meanwhile. Reload to see the change.")
        return listed

    async def delete(self, listed: Listed) -> None:
        await self.store.db.rows("delete from web_teams where name = ?", listed.name)
