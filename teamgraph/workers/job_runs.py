"""One job, from its reservation until its run ends or is handed over."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from typing import Any

from teamgraph.checkpoints.store import Store
from teamgraph.errors import RateLimited, StoreError, TeamGraphError, ThreadBusy, ThreadNotFound
from teamgraph.nodes.runtime import Runtime
from teamgraph.runs import runner
from teamgraph.runs.ending import HANDED_OVER
from teamgraph.runs.event_stream import EventStream
from teamgraph.runs.request import RunRequest
from teamgraph.team import Team
from teamgraph.workers.jobs import Job, fail, leave, reason_for
from teamgraph.workers.teams import CannotBuild, WorkerTeams

log = logging.getLogger("teamgraph.workers")


class JobRun(EventStream):
    """Runs a job as a stream, so that those who follow its thread get text."""

    def __init__(self, job: Job, *, seconds: float | None = None) -> None:
        """With `seconds`, the run is handed over that long after it has begun."""
        super().__init__("content")
        self.job = job
        self._seconds = seconds

    def attach(self, runtime: Runtime) -> None:
        super().attach(runtime)
        if self._seconds == 0:
            self.hand_over()
        elif self._seconds:
            asyncio.get_running_loop().call_later(self._seconds, self.hand_over)

    def hand_over(self) -> None:
        """Let the calls in progress finish, start no more, and queue the thread again."""
        self._seconds = 0
        if self.runtime:
            self.runtime.end(HANDED_OVER)

    async def work(self, store: Store, team: Team, deps: Any, teams: WorkerTeams) -> None:
        thread_id = self.job.thread_id
        request = RunRequest(thread_id, deps=deps, fence=self.job.fence)
        try:
            team = await teams.for_thread(team, thread_id)
            result = await runner.run(store, team.bound, request, self)
        except CannotBuild as error:
            log.warning("The thread %r is left for another worker. %s", thread_id, error)
            with contextlib.suppress(StoreError):
                await leave(store, self.job)
        except (ThreadBusy, ThreadNotFound):
            self._log_release()
        except StoreError as error:
            log.warning("The thread %r will be taken up when its lease ends. %s", thread_id, error)
        except Exception as error:
            is_a_bug = not isinstance(error, TeamGraphError)
            log.error("The thread %r failed: %r", thread_id, reason_for(error), exc_info=is_a_bug)
            if self.runtime is None:  # a run that has begun records its own failure
                with contextlib.suppress(StoreError, ThreadNotFound):
                    await fail(store, self.job, reason_for(error))
        else:
            log.info("The thread %r is %s.", thread_id, result.status)

    def _log_release(self) -> None:
        thread_id = self.job.thread_id
        cause = self.runtime and self.runtime.cause
        if isinstance(cause, RateLimited):
            log.warning("The thread %r met a rate limit, and is put back. %s", thread_id, cause)
        else:
            log.info("The thread %r has passed out of this worker's hands.", thread_id)
