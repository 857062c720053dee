"""A team that `teamgraph mcp` serves to whoever started it."""

import shlex
from collections.abc import Sequence
from typing import Unpack

from teamgraph.cli.options import Options
from teamgraph.cli.origins import origin_of
from teamgraph.cli.stores import open_team
from teamgraph.cli.teams import chosen_model
from teamgraph.library.made_teams import MadeTeams
from teamgraph.library.thread_options import team_for_thread
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.state.files import File
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.views.run_lookup import RunLookup
from teamgraph.views.run_requests import PreparedRun, RunOptions, Task, identifier
from teamgraph.views.thread_reader import ThreadReader
from teamgraph.workers.runner import Job, Runner


class LocalTeam(ServedTeam):
    """Its caller may decide all that `teamgraph approve` could."""

    def __init__(self, options: Options, given: str) -> None:
        team, source = open_team(options, given)
        super().__init__(team, options.user, Runner())
        self._options, self._origin = options, origin_of(source)
        self._made = MadeTeams(team.storage, chosen_model(options.model, options.base_url))

    async def find(self, thread_id: str) -> RunLookup | None:
        row = await self.team.storage.row(str(identifier("thread_id", thread_id)))
        if row is None or row.team != self.team.name or row.user_id != self.user:
            return None
        reader = ThreadReader(self.team.storage, row)
        await reader.refresh()
        return RunLookup(reader)

    async def start(
        self,
        task: str | None,
        thread_id: str | None,
        *,
        files: Sequence[File] = (),
        run_id: str | None = None,
    ) -> Job:
        return await self._start(task, thread_id=thread_id, files=list(files), run_id=run_id)

    async def decide(self, thread_id: str, decisions: Sequence[Decision]) -> Job:
        signed = [Decision.read(one | {"by": self._options.decider}) for one in decisions]
        return await self._start(signed, thread_id=thread_id)

    async def _start(self, task: Task, **options: Unpack[RunOptions]) -> Job:
        team, thread_id = self.team, identifier("thread_id", options["thread_id"])
        if thread_id:
            team = await team_for_thread(team, thread_id, self._made)
        options["user_id"] = self.user
        return await self.runner.start_prepared(PreparedRun(team, task, self._origin, **options))

    async def may_decide(self, requirement: Requirement) -> bool:
        return True

    def where_to_decide(self, thread_id: str) -> str:
        words = ["teamgraph", "continue", thread_id, "--store", self.team.storage.db.name]
        return f"in a terminal, with: {shlex.join(words)}"
