"""The teams on offer: those that were given, and those made in the browser."""

from collections.abc import Iterable

from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, suggest
from teamgraph.library.made_teams import Listed, MadeTeams
from teamgraph.library.thread_options import copy_options
from teamgraph.spec.names import find_name, first_clash, loosely
from teamgraph.spec.options import ModelSource
from teamgraph.state.values import Json, to_json
from teamgraph.team import Team
from teamgraph.web.problems import Problem


class TeamRegistry:
    """Made teams belong to their maker."""

    def __init__(self, teams: Iterable[Team], store: Location | Store, model: ModelSource) -> None:
        teams = list(teams)
        for team in teams:
            if not isinstance(team, Team):
                raise DefinitionError(f"Only a Team can be served, not {team!r}.")
        clash = first_clash(team.name for team in teams)
        if clash:
            raise DefinitionError(f"Two teams are named {clash[0]!r}. Rename one.")
        self.store = Store.at(store)
        self.given: dict[str, Listed] = {}
        for team in teams:
            if store is not None and not team.store:
                team = team.replace(store=self.store)
            self.given[team.name] = Listed(team)
        self.made = MadeTeams(self.store, model, teams)
        self.builder = self.made.builder

    @property
    def stores(self) -> set[Store]:
        return {self.store, *(listed.team.storage for listed in self.given.values())}

    async def check_stores(self) -> None:
        for store in self.stores:
            await store.rows(limit=1)

    async def copy_options(self) -> None:
        """Put the options of each given team's threads beside those threads."""
        for listed in self.given.values():
            own = listed.team.storage
            if own is not self.store:
                await copy_options(listed.name, self.store.db, own.db)

    async def all(self, user: str | None) -> list[Listed]:
        """One user's teams, or with `None`, everyone's."""
        made = [listed for listed in await self.made.all(user) if listed.name not in self.given]
        return [*self.given.values(), *made]

    async def get(self, user: str | None, name: str, *, field: str = "team") -> Listed:
        if name in self.given:
            return self.given[name]
        teams = {listed.name: listed for listed in await self.all(user)}
        found = find_name(name, teams)
        if found:
            return teams[found]
        raise Problem(404, f"There is no team {name!r}. {suggest(name, teams)}", field=field)

    async def earlier(self, listed: Listed, version: int | None) -> Listed:
        """That version of a team, or with none, the team as it is."""
        if version is None or not listed.is_editable:
            return listed
        return await self.made.get(listed.name, version) or listed

    def shared(self, listed: Listed) -> str:
        """A team's file, for anyone. It names a model only if the team itself does."""
        if listed.is_editable:
            return self.builder.shared(self.builder.sketch(listed.data))
        return self.builder.shared(listed.team)

    async def check_name(self, name: str) -> None:
        """Whether a new team can have it."""
        if not name.strip("."):
            raise Problem(400, "Give the team a name.", field="name")
        stored = await self.store.db.rows("select distinct name from web_teams")
        if loosely(name) in map(loosely, [*self.given, *(row[0] for row in stored)]):
            raise Problem(409, f"There is already a team {name!r}. Choose another name.")

    async def save(self, user: str | None, data: Json, *, after: int = 0) -> Listed:
        """Store a new team, or the version that follows `after`."""
        listed = self.made.build(after + 1, to_json(data))
        if not after:
            await self.check_name(listed.name)
        if not await self.store.db.rows(
            "insert into web_teams values (?, ?, ?, ?) on conflict do nothing returning version",
            *(user or "", listed.name, listed.version, listed.body),
        ):
            raise Problem(409, "Someone changed this team meanwhile. Reload to see the change.")
        return listed

    async def delete(self, listed: Listed) -> None:
        await self.made.delete(listed.name)
