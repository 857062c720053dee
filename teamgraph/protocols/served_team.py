"""What a protocol needs of a team. The web app and the terminal each say who may do what."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import ThreadNotFound
from teamgraph.state.files import File
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.team import Team
from teamgraph.views.run_lookup import RunLookup
from teamgraph.workers.runner import Job, Runner


class ServedTeam(ABC):
    """A team, as one caller may use it."""

    def __init__(self, team: Team, user: str | None, runner: Runner) -> None:
        self.team, self.user, self.runner = team, user, runner

    @property
    def description(self) -> str:
        """For the model or the person that chooses whom to ask."""
        if self.team.role:
            return self.team.role
        members = [
            f"{part.name} ({part.role})" if part.role else part.name for part in self.team.members
        ]
        if not members:
            return f"The team {self.team.name}."
        return f"The team {self.team.name}: {'; '.join(members)}."

    @abstractmethod
    async def find(self, thread_id: str) -> RunLookup | None:
        """A thread of this team, freshly read, if the caller may see it."""

    async def read(self, thread_id: str) -> RunLookup:
        runs = await self.find(thread_id)
        if runs is None:
            raise ThreadNotFound(f"There is no thread {thread_id!r}.", thread_id=thread_id)
        return runs

    async def rows(self, limit: int) -> list[ThreadRow]:
        """The caller's newest threads."""
        return await self.team.storage.rows(team=self.team.name, user_id=self.user, limit=limit)

    @abstractmethod
    async def start(
        self,
        task: str | None,
        thread_id: str | None,
        *,
        files: Sequence[File] = (),
        run_id: str | None = None,
    ) -> Job:
        """Returns once the thread has taken the task, and raises if it refuses."""

    @abstractmethod
    async def decide(self, thread_id: str, decisions: Sequence[Decision]) -> Job:
        """Raises for a decision that is not the caller's to make."""

    @abstractmethod
    async def may_decide(self, requirement: Requirement) -> bool: ...

    @abstractmethod
    def where_to_decide(self, thread_id: str) -> str:
        """The end of "A person can decide it ..."."""
