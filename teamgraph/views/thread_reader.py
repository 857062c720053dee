"""What a page needs of a stored thread, and neither its events nor `Thread` give."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionChanged, DefinitionError, ThreadNotFound
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.limits import limits_of
from teamgraph.runs.claim import bind_for_run
from teamgraph.runs.compatibility import check_unfinished_work
from teamgraph.runs.decisions import decidable
from teamgraph.runs.follow import Events
from teamgraph.runs.guests import guests_of, with_guests
from teamgraph.runs.request import RunRequest
from teamgraph.spec.limits import Limits
from teamgraph.spec.team import TeamSpec
from teamgraph.state.event_builder import STRIDE
from teamgraph.state.events import Event
from teamgraph.state.keys import Key
from teamgraph.state.requirements import MEASURES, Requirement
from teamgraph.state.secrets import MASK
from teamgraph.state.step_reducer import MODEL_KINDS
from teamgraph.state.stored_files import StoredFile, distinct, files_of
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path
from teamgraph.views.entries import DecisionMade
from teamgraph.views.sent_messages import SentMessages
from teamgraph.views.work_status import WorkStatus

if TYPE_CHECKING:
    from teamgraph.team import Team
    from teamgraph.thread import Thread

_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Meter:
    """How much of one limit is spent."""

    measure: str
    spent: float
    limit: float | None
    per: str


class ThreadReader:
    """One thread, as of the last `refresh`, for async code. It never blocks and never writes."""

    def __init__(self, store: Store, row: ThreadRow) -> None:
        self.row = row
        self.journal = Journal(store, row.id)
        self._work: tuple[tuple[int, str], WorkStatus] | None = None

    async def refresh(self) -> None:
        await self.journal.refresh()
        if not self.journal.exists or self.journal.row.number != self.row.number:
            raise ThreadNotFound(f"The thread {self.row.id!r} was deleted.", thread_id=self.row.id)
        self.row = self.journal.row

    @property
    def status(self) -> str:
        return self.row.true_status

    @property
    def version(self) -> int:
        """Rises with each change to the thread."""
        return self.journal.seq

    def is_withdrawn(self, step: str, text: str) -> bool:
        """Whether a step's text was its turn's result, and was taken back as the team's answer."""
        turn = self.journal.thread.steps[Key(step)].turn
        if turn.outcome is None or turn.outcome.content.strip() != text.strip():
            return False
        return any(one.ended and one.ended.hidden for one in turn.upward())

    def has_read(self, event_seq: int) -> bool:
        return event_seq // STRIDE <= self.journal.seq

    @property
    def run_count(self) -> int:
        return len(self.journal.thread.runs)

    @property
    def usage(self) -> Usage:
        return self.journal.thread.usage

    @property
    def guests(self) -> list[str]:
        return list(self.journal.thread.guests)

    @property
    def undecided(self) -> list[Requirement]:
        """The requirements that have no decision, expired or not."""
        return self.journal.thread.run.requirements

    @property
    def requirements(self) -> list[Requirement]:
        """Those that can still be decided, by the store's clock."""
        return decidable(self.journal)

    def ever_asked(self) -> dict[str, Requirement]:
        """By id, whatever became of them."""
        recorded = [asked.requirement for asked in self.journal.thread.requirements.values()]
        return {requirement.id: requirement for requirement in [*recorded, *self.requirements]}

    def decision(self, requirement_id: str) -> DecisionMade | None:
        asked = self.journal.thread.decided.get(requirement_id)
        if asked is None or asked.decision is None:
            return None
        return DecisionMade(asked.decision.action, asked.decision.value, asked.decision.by)

    def files(self) -> list[StoredFile]:
        """Those that were sent or made, the oldest first. Reading their `data` blocks."""
        refs = [*files_of(self.journal.thread.runs), *self.sent.waiting_files()]
        return [*map(self.journal.open_file, distinct(refs))]

    def files_sent_with(self, message_id: str) -> list[StoredFile]:
        return [*map(self.journal.open_file, self.sent.files(message_id))]

    @property
    def sent(self) -> SentMessages:
        return SentMessages(self.journal.thread)

    def masked(self, requirement: Requirement) -> Json:
        """Its arguments, with a mask for each secret. Format 1 has the secrets themselves."""
        same_tool = [one for one in self.ever_asked().values() if one.tool == requirement.tool]
        secret = {name for one in same_tool for name in one.secret_fields}
        return requirement.arguments | dict.fromkeys(secret & requirement.arguments.keys(), MASK)

    def allowance(self, limit: Requirement) -> float:
        """A limit that was reached, as it was before any extension."""
        thread, figures = self.journal.thread, limit.arguments
        counted = thread if figures["per"] == "thread" else thread.run
        return float(figures["limit"] - counted.extended[limit.path][figures["measure"]])

    @property
    def work(self) -> WorkStatus:
        moment = self.version, self.status
        if self._work is None or self._work[0] != moment:
            self._work = moment, WorkStatus(self.journal.thread, self.status)
        return self._work[1]

    def open_model_calls(self) -> dict[str, Path]:
        """Who is inside a model call of the latest run, by step."""
        steps = self.work.open_steps.items()
        return {key: step.path for key, step in steps if step.kind in MODEL_KINDS}

    def limits(self, team: Team) -> Limits:
        """The outermost team's, in the latest run."""
        limits = limits_of(self.journal.thread.run, team.bound, team.bound.path)
        assert limits
        return limits

    def meters(self, team: Team) -> list[Meter]:
        """For the outermost team. Cost is left out if it is unknown and has no limit."""
        thread, limits, path = self.journal.thread, self.limits(team), (team.name,)
        counted = thread if limits.per == "thread" else thread.run
        meters = []
        for measure in MEASURES:
            limit, spent = getattr(limits, measure), counted.spent[path][measure]
            if limit is not None:
                limit += counted.extended[path][measure]
            if measure != "cost" or spent or limit is not None:
                meters.append(Meter(measure, spent, limit, limits.per))
        return meters

    def with_guests(self, team: Team) -> TeamSpec:
        """The team with the thread's guests, as far as this process can build them."""
        return _bound_with_guests(self.journal, team).spec

    async def check_can_continue(self, team: Team, deps: Any) -> None:
        """Refuse a team with which the thread's unfinished work could not go on."""
        request = RunRequest(self.row.id, user_id=self.row.user_id, deps=deps)
        bound = await bind_for_run(self.journal, team.bound, request)
        await check_unfinished_work(self.journal, bound)

    async def follow(self) -> AsyncGenerator[list[Event], None]:
        """Batches of all the thread's events, through later runs too, whichever process runs it."""
        store, last_seq = self.journal.store, 0
        with store.notifier.follow(self.row.number) as commits:
            while True:
                await self.refresh()
                version = self.version
                batches = Events(store, self.row.id, last_seq, True).batches()
                async with contextlib.aclosing(batches):
                    async for batch in batches:
                        last_seq = batch[-1].seq
                        while not commits.empty():
                            commits.get_nowait()
                        yield batch
                await self.refresh()
                while self.version <= max(version, last_seq // STRIDE):
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(commits.get(), _POLL_SECONDS)
                    await self.refresh()


def _bound_with_guests(journal: Journal, team: Team) -> BoundTeam:
    with contextlib.suppress(DefinitionChanged, DefinitionError):
        guests = guests_of(journal, team)
        if guests:
            return BoundTeam(with_guests(team, guests))
    return team.bound


def svg_of(team: Team, thread: Thread, view: str, upto: int | None) -> str:
    """The team with its guests, and the way that the thread took up to a step. It blocks."""
    from teamgraph.views.drawing import render

    journal = thread.read()
    bound = _bound_with_guests(journal, team)
    return str(render(bound, "svg", view=view, journal=journal, upto=upto))
