"""The teams on offer: those that were given, and those made in the browser."""

from collections.abc import Iterable

from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, suggest
from teamgraph.library.made_teams import Listed, MadeTeams
from teamgraph.library.setups import Setup
from teamgraph.library.thread_options import copy_options
from teamgraph.spec.names import find_name, first_clash, loosely
from teamgraph.spec.options import ModelSource
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.web.problems import Problem


class TeamChanged(Problem):
    def __init__(self) -> None:
        super().__init__(409, "Someone changed this team meanwhile.")


class TeamRegistry:
    """Made teams belong to their maker, and so do their names."""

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
        """One user's teams. With `None`, a team for each name: `of_thread` finds a thread's own."""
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

    async def of_user(self, listed: Listed, user_id: str | None) -> Listed:
        """The team of this name that a user's threads and routines run under."""
        if not listed.is_editable or listed.owner == user_id:
            return listed
        return await self.made.get(listed.name, user_id=user_id) or listed

    async def of_thread(self, listed: Listed, row: ThreadRow) -> Listed:
        return await self.of_user(listed, row.user_id)

    async def earlier(self, listed: Listed, version: int | None) -> Listed:
        """That version of a team, or with none, the team as it is."""
        if version is None or not listed.is_editable:
            return listed
        return await self.made.get(listed.name, version, user_id=listed.owner) or listed

    def shared(self, listed: Listed) -> str:
        """A team's file, for anyone. It names a model only if the team itself does."""
        if listed.is_editable:
            return self.builder.shared(self.builder.sketch(listed.setup.file()))
        return self.builder.shared(listed.team)

    async def check_name(self, user: str | None, name: str) -> None:
        """Whether a new team of this user's can have it."""
        if not name.strip("."):
            raise Problem(400, "Give the team a name.", field="name")
        if loosely(name) in map(loosely, [*self.given, *await self.made.names(user)]):
            message = f"There is already a team {name!r}. Choose another name."
            raise Problem(409, message, field="name")

    async def save(self, owner: str | None, data: Json, *, after: int = 0) -> Listed:
        """Store a setup as a new team, or as the version that follows `after`."""
        listed = self.made.build(owner or "", after + 1, str(Setup.saved(data)))
        if not after:
            await self.check_name(owner, listed.name)
        if not await self.made.add(listed):
            raise TeamChanged
        return listed

    async def delete(self, listed: Listed) -> None:
        await self.made.delete(listed.name, listed.owner)
