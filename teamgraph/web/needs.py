"""All that only a person can settle, over every thread."""

from collections.abc import Iterable
from dataclasses import dataclass

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.views.finding import Waiting, find_threads, find_waiting
from teamgraph.web.site import Visitor


@dataclass(frozen=True)
class Needs:
    """What waits for one visitor."""

    teams: dict[str, Listed]
    requirements: list[Waiting]
    """Those that they may decide, the oldest first."""
    stalled: list[ThreadRow]
    """Their threads that ask nothing, and that no worker will go on with."""


def scope_of(teams: Iterable[Listed]) -> dict[Store, list[str]]:
    scope: dict[Store, list[str]] = {}
    for listed in teams:
        scope.setdefault(listed.team.storage, []).append(listed.name)
    return scope


def card_address(waiting: Waiting) -> tuple[str, ...]:
    return "inbox", waiting.row.team, waiting.row.id, waiting.requirement.id


async def needs_of(visitor: Visitor) -> Needs:
    teams = await visitor.teams_to_decide_for()
    waiting = await find_waiting(scope_of(teams), user_id=visitor.only_owner_to_decide_for)
    asking = {(one.row.team, one.row.id) for one in waiting}
    stalled = [row for row in await _stalled(visitor) if (row.team, row.id) not in asking]
    by_name = {listed.name: listed for listed in teams}
    return Needs(by_name, await decidable(visitor, teams, waiting), stalled)


async def decidable(
    visitor: Visitor, teams: list[Listed], waiting: list[Waiting], limit: int | None = None
) -> list[Waiting]:
    by_name = {listed.name: listed for listed in teams}
    allowed: list[Waiting] = []
    for one in waiting:
        if len(allowed) == limit:
            break
        if await visitor.may_decide(by_name[one.row.team], one.requirement):
            allowed.append(one)
    return allowed


async def waiting_for_others(visitor: Visitor, rows: list[ThreadRow]) -> list[ThreadRow]:
    """Those of these threads that are paused, but not for this visitor."""
    paused = [row for row in rows if row.status == "paused"]
    if not paused:
        return []
    names, ids = {row.team for row in paused}, {row.id for row in paused}
    teams = [listed for listed in await visitor.teams() if listed.name in names]
    found = await find_waiting(scope_of(teams), user_id=visitor.user)
    waiting = [one for one in found if one.row.id in ids]
    asking = {(one.row.team, one.row.id) for one in waiting}
    asking -= {(one.row.team, one.row.id) for one in await decidable(visitor, teams, waiting)}
    return [row for row in paused if (row.team, row.id) in asking]


async def _stalled(visitor: Visitor) -> list[ThreadRow]:
    stalled = []
    for store, names in scope_of(await visitor.teams()).items():
        scope, user = {store: names}, visitor.user
        interrupted = await find_threads(scope, user_id=user, status="interrupted")
        stalled += [row for row in interrupted if row.tries is None]
        paused = await find_threads(scope, user_id=user, status="paused")
        stalled += [row for row in paused if row.expires_at is None]
        failed = await find_threads(scope, user_id=user, status="failed")
        if failed:
            dismissed = await _dismissed(store, user)
            stalled += [row for row in failed if dismissed.get(row.number) != row.seq]
    return sorted(stalled, key=lambda row: -row.updated_at)


async def _dismissed(store: Store, user: str | None) -> dict[int, int]:
    """The `seq` at which each failed thread was last dismissed, by its number."""
    rows = await store.db.rows(
        "select t.number, o.body from threads t join web_threads o using (team, id, created_at)"
        " where t.status = 'failed' and ? in ('', t.user_id)",
        user or "",
    )
    return {number: ThreadOptions.read(body).dismissed for number, body in rows}
