"""Finding a store, and a thread in it."""

import os
import re
from collections.abc import Iterable

from teamgraph.background import wait
from teamgraph.checkpoints.store import Store
from teamgraph.cli.options import Options
from teamgraph.cli.output import short_path
from teamgraph.cli.teams import Source, names_a_place
from teamgraph.errors import InvalidInput, ThreadNotFound
from teamgraph.team import Team
from teamgraph.thread import Thread
from teamgraph.views.run_requests import identifier

DEFAULT_STORE = os.path.join(".teamgraph", "threads.db")
_MADE_UP_ID = re.compile(r"[0-9a-f]{20}")


def store_for(options: Options, team: Team | None = None) -> Store:
    """`--store`, else the team's own, else the default. Nothing is made until it is used."""
    if options.store is not None:
        return Store.at(options.store)
    if team and team.store is not None and not team.storage.in_memory:
        return team.storage
    return Store.at(DEFAULT_STORE)


def open_team(options: Options, given: str) -> tuple[Team, Source]:
    """A team, on the store that the options choose."""
    source = Source.find(given, options)
    team = source.load()
    return team.replace(store=store_for(options, team)), source


def team_to_read(options: Options, given: str) -> Team:
    """As `open_team`, but a store that does not exist reads as empty, and is not made."""
    team, _ = open_team(options, given)
    if exists(team.storage):
        return team
    return team.replace(store=None)


def scope(options: Options) -> tuple[Store, str | None]:
    """The store to read, and the name of `--team`."""
    store, team = scope_with_team(options)
    return store, team.name if isinstance(team, Team) else team


def scope_with_team(options: Options) -> tuple[Store, Team | str | None]:
    """The store to read, and `--team`, which is loaded only if it is more than a name."""
    if options.team and names_a_place(options.team):
        team = Source.find(options.team, options).load()
        return store_for(options, team), team
    return store_for(options), options.team and options.team.removeprefix("@")


def exists(store: Store) -> bool:
    return store.db.dialect != "sqlite" or os.path.exists(store.db.name)


def existing(store: Store) -> Store:
    if not exists(store):
        raise InvalidInput(f"There is no store at {place_of(store)}. Name one with --store.")
    return store


def place_of(store: Store) -> str:
    """A store's path, or its URL without the password."""
    return short_path(store.db.name)


def store_arguments(store: Store) -> list[str]:
    """What a later command needs to be told, to find this store."""
    usual = Store.at(os.environ.get("TEAMGRAPH_STORE") or DEFAULT_STORE)
    if store.db.name == usual.db.name:
        return []
    return ["--store", place_of(store)]


def find_thread(store: Store, given: str) -> Thread:
    """A thread by its id or, if nobody chose that id, by the start of it.

    A chosen id must be given whole, or `order-1` could approve for `order-17`.
    """
    row = wait(existing(store).row(str(identifier("A thread's id", given))))
    if row:
        return Thread(store, row)
    longer = ids_starting(store, given)
    made_up = [id for id in longer if _MADE_UP_ID.fullmatch(id)]
    if made_up:
        return find_thread(store, with_id(given, made_up, "thread"))
    help = f"Did you mean {longer[0]!r}?" if longer else "Is it in another --store?"
    raise ThreadNotFound(f"There is no thread {given!r} in {place_of(store)}. {help}")


def thread_id_for(store: Store, given: str | None) -> str | None:
    """`--thread` may name a new thread, so only six hex digits or more count as a shortened id."""
    given = identifier("thread_id", given)
    if given and re.fullmatch(r"[0-9a-f]{6,19}", given) and exists(store):
        found = ids_starting(store, given)
        if given not in found and any(map(_MADE_UP_ID.fullmatch, found)):
            return find_thread(store, given).id
    return given


def ids_starting(store: Store, start: str) -> list[str]:
    sql = "select id from threads where substr(id, 1, ?) = ? order by id limit 10"
    return [id for (id,) in wait(store.db.rows(sql, len(start), start))]


def with_id(start: str, among: Iterable[str], noun: str) -> str:
    """The one id that starts so."""
    ids = [id for id in among if start and id.startswith(start)]
    if not ids:
        raise InvalidInput(f"There is no {noun} {start!r}.")
    if len(ids) > 1:
        raise InvalidInput(f"More than one {noun} starts with {start!r}: {', '.join(ids)}.")
    return ids[0]
