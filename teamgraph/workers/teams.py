"""The teams that a worker works for, and how each thread has its team."""

import logging
from collections.abc import Awaitable, Callable
from functools import cached_property

from teamgraph.background import call
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, TeamGraphError
from teamgraph.library.defaults import check_default_model
from teamgraph.library.made_teams import MadeTeams
from teamgraph.library.thread_options import team_for_thread
from teamgraph.spec.options import ModelSource
from teamgraph.team import Team

TeamFor = Callable[[Team, str], Team | Awaitable[Team]]

log = logging.getLogger("teamgraph.workers")


class CannotBuild(TeamGraphError):
    """This worker cannot build the team that a thread must run under."""


class WorkerTeams:
    """Those that it was given, and those that were made in the browser."""

    def __init__(
        self, store: Store, given: dict[str, Team], model: ModelSource, team_for: TeamFor | None
    ) -> None:
        self.given = given
        self.by_name = given
        self._store, self._model, self._team_for = store, model, team_for
        self._warned: set[str] = set()

    @cached_property
    def _made(self) -> MadeTeams:
        return MadeTeams(self._store, self._model, list(self.given.values()))

    async def refresh(self) -> None:
        made = [listed.team for listed in await self._made.all()]
        self.by_name = self.given | {team.name: team for team in made if self._can_take(team)}

    def _can_take(self, made: Team) -> bool:
        if made.name in self.given:
            self._warn(f"The given team {made.name!r} hides the one made in the browser.")
            return False
        try:
            check_default_model(made)
        except DefinitionError as error:
            self._warn(f"The work of {made.name!r} is left for another worker. {error}")
            return False
        return True

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    async def for_thread(self, team: Team, thread_id: str) -> Team:
        is_given = team.name in self.given
        if is_given and self._team_for:
            team = await call(self._team_for, team, thread_id)
        try:
            team = await team_for_thread(team, thread_id, self._made, is_made=not is_given)
            check_default_model(team)
        except DefinitionError as error:
            raise CannotBuild(str(error)) from error
        return team

    async def of_user(self, name: str, user_id: str | None) -> Team:
        """The names of teams made in the browser are each user's own."""
        if name in self.given:
            return self.given[name]
        listed = await self._made.get(name, user_id=user_id)
        if listed is None:
            raise DefinitionError(f"Its owner has no team {name!r}.")
        return listed.team
