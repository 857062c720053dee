"""Recording what happens to a thread while nothing runs it, so that `notify` hooks are told."""

from collections.abc import Callable, Mapping

from teamgraph.checkpoints.driver import among
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.errors import TeamGraphError
from teamgraph.runs.cut_off_calls import cut_off_calls
from teamgraph.runs.decisions import expire
from teamgraph.runs.delivery import TeamHooks
from teamgraph.runs.notices import set_receivers
from teamgraph.runs.waiting import cut_off_in
from teamgraph.workers.jobs import unleased


async def record_expiries(store: Store, teams: Mapping[str, TeamHooks]) -> None:
    """Even those of runs that no worker can go on with."""
    expired = await store.db.rows(
        "select distinct t.id, t.team from waiting w cross join threads t where t.number = w.thread"
        f" and w.expires_at <= (select {store.db.now}) and t.team in {among(teams)}",
        *teams,
    )
    for thread_id, team in expired:
        await _record(Journal(store, thread_id), teams[team], expire)


async def record_cut_off_calls(store: Store, teams: Mapping[str, TeamHooks]) -> None:
    """Those of processes that died inside their own `run`."""
    own_runs = "status = 'running' and tries is null and owner is not null"
    for row in await unleased(store, teams, own_runs):
        if await cut_off_in(store, row):
            await _record(Journal(store, row.id), teams[row.team], _ask_about_calls)


def _ask_about_calls(journal: Journal) -> None:
    calls = cut_off_calls(journal)
    for call in calls:
        journal.add(call.step.key, call.opened)
    if calls:
        journal.release("running")  # a runner that was only frozen must not go on past the question


async def _record(journal: Journal, hooks: TeamHooks, add: Callable[[Journal], None]) -> None:
    try:
        await journal.refresh()
        async with journal.locked():
            set_receivers(journal, hooks)
            add(journal)
    except TeamGraphError as error:
        if error.thread_id is None:  # else it is gone or corrupt, which must hold up no other
            raise
