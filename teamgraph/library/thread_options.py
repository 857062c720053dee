"""What one thread does differently from its team."""

import dataclasses
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError
from teamgraph.library.made_teams import Listed, MadeTeams
from teamgraph.spec.limits import Limits
from teamgraph.spec.mode import HandoffMap
from teamgraph.state.values import Json, from_json, to_json
from teamgraph.team import Team

_MODE_OPTIONS = ("mentions", "review", "guests")


@dataclass
class ThreadOptions:
    """They are kept in the thread's own store, where all that run the thread find them."""

    chatter: bool = False
    """Whether agent-to-agent messages are shown."""
    mode: Json = field(default_factory=dict)
    limits: Json = field(default_factory=dict)
    version: int | None = None
    """Of a team made in the browser, if the thread has kept an earlier setup."""
    guests: list[Json] = field(default_factory=list)
    """As in a team file, so that any process can build them again."""
    dismissed: int = 0
    """The `seq` at which its failure was dismissed from Needs you."""

    def switches(self, team: Team) -> dict[str, bool]:
        """How each option stands, given the team without them."""
        team = self.applied_to(team)
        shown = {"chatter": self.chatter, "parallel": team.limits.parallel != 1}
        return shown | {name: getattr(team.mode, name) for name in _MODE_OPTIONS}

    def switch(self, team: Team, on: set[str]) -> None:
        """Turn these options on and the others off. Only what differs from the team is kept."""
        self.chatter = "chatter" in on
        self.mode = {}
        for name in _MODE_OPTIONS:
            is_on = name in on
            if is_on != getattr(team.mode, name):
                self.mode[name] = is_on
        self.limits.pop("parallel", None)
        team_is_parallel = team.limits.parallel != 1
        if "parallel" in on and not team_is_parallel:
            self.limits["parallel"] = Limits().parallel
        elif "parallel" not in on and team_is_parallel:
            self.limits["parallel"] = 1

    @property
    def is_looser(self) -> bool:
        """Whether it lets a user past the team's lead, where the team does not."""
        return any(is_on != (name == "review") for name, is_on in self.mode.items())

    def applied_to(self, team: Team) -> Team:
        if not (self.mode or self.limits):
            return team
        try:
            return _changed(team, tuple(self.mode.items()), tuple(self.limits.items()))
        except TypeError as error:
            raise DefinitionError(f"The thread's options do not fit its team: {error}.") from error

    def restore_guests(self, team: Team, store: Store, number: int, made: MadeTeams) -> None:
        """Build again those that were invited in the browser, if not by this process."""
        for data in self.guests:
            place = (number, data["name"])
            if place not in store.guests:
                store.guests[place] = made.builder.guest(data, team)

    @classmethod
    def read(cls, body: str) -> Self:
        try:
            return cls(**from_json(body))
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"The thread's options cannot be read: {error}.") from error

    @classmethod
    async def load(cls, db: Driver, row: ThreadRow) -> Self:
        sql = "select body from web_threads where team = ? and id = ? and created_at = ?"
        found = await db.rows(sql, row.team, row.id, row.created_at)
        if not found:
            return cls()
        return cls.read(found[0][0])

    async def save(self, db: Driver, row: ThreadRow) -> None:
        await db.rows(
            "insert into web_threads values (?, ?, ?, ?) on conflict (team, id)"
            " do update set created_at = excluded.created_at, body = excluded.body",
            *(row.team, row.id, row.created_at, to_json(self)),
        )

    @staticmethod
    async def forget(db: Driver, row: ThreadRow) -> None:
        await db.rows("delete from web_threads where team = ? and id = ?", row.team, row.id)
        await db.purge()


async def team_for_thread(
    team: Team, thread_id: str, made: MadeTeams, *, is_made: bool = False
) -> Team:
    """The team as a thread in `made.store` has it: with its options, guests, setup and uploads.

    With `is_made`, that is the team of this name that the thread's owner made, as it is now.
    Raises `DefinitionError` if this process cannot build it.
    """
    found = await made.store.db.rows(
        "select t.number, t.user_id, o.body, exists (select 1 from uploads u"
        " where u.owner = coalesce(t.user_id, '') and u.team = t.team)"
        " from threads t left join web_threads o using (team, id, created_at)"
        " where t.id = ? and t.team = ?",
        thread_id,
        team.name,
    )
    if not found:
        return team
    [(number, user_id, body, has_uploads)] = found
    options = ThreadOptions.read(body or "{}")
    listed: Listed | None = Listed(team)
    if is_made or options.version is not None:
        listed = await made.get(team.name, options.version, user_id=user_id)
    if listed is None:
        raise DefinitionError(f"The thread keeps a setup of {team.name!r} that is gone.")
    if has_uploads or listed.is_editable:
        listed = await listed.with_uploads(user_id)
    team = options.applied_to(listed.team)
    options.restore_guests(team, made.store, number, made)
    return team


async def copy_options(team: str, source: Driver, target: Driver) -> None:
    """Earlier releases kept options in the server's store, even if the thread was in another."""
    # The old rows stay, since two URLs may be one database.
    sql = "select team, id, created_at, body from web_threads where team = ?"
    for row in await source.rows(sql, team):
        await target.rows(
            "insert into web_threads select ?, ?, ?, ? where exists"
            " (select 1 from threads where team = ? and id = ? and created_at = ?)"
            " on conflict do nothing",
            *row,
            *row[:3],
        )


@lru_cache(maxsize=128)  # each copy of a team compiles its own graph
def _changed(team: Team, mode_options: tuple[Any, ...], limit_options: tuple[Any, ...]) -> Team:
    mode = dataclasses.replace(team.mode, **dict(mode_options))
    changes: Json = {
        "mode": mode,
        "limits": dataclasses.replace(team.limits, **dict(limit_options)),
    }
    if team.lead and not (mode.has_lead or mode.review):  # its lead was there only to review
        changes |= dict.fromkeys(("lead", "instructions", "tools", "reasoning"))
        changes["handoffs"] = _map_without(team, team.lead.name)
    return team.replace(store=team.storage, **changes)


def _map_without(team: Team, lead: str) -> HandoffMap:
    """The map that the user gave, without the lead."""
    handoffs = {}
    for sender in team.given["handoffs"] or ():
        if sender not in ("lead", lead, team.name):
            handoffs[sender] = [to for to in team.handoffs[sender] if to != lead]
    return handoffs
