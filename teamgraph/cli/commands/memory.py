"""`memory`: what a team remembers of a user."""

from typing import TYPE_CHECKING

import click

from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command, epilog
from teamgraph.cli.output import note, print_json, print_result, print_table
from teamgraph.cli.questions import confirm
from teamgraph.cli.stores import open_team, team_to_read, with_id
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.recall.memory import Fact, Memories

_SCOPE = (shared.STORE, shared.USER, *shared.LOAD_OPTIONS)
_TEAM = click.argument("team")
_ID = click.argument("id")


@click.group(epilog=epilog("memory list support.yaml --user u17"))
def memory() -> None:
    """See and change what a team remembers of a user."""


def _memories(options: Options, given: str) -> "Memories":
    return team_to_read(options, given).memories(user_id=options.user)


def _described(fact: "Fact") -> Json:
    described = {name: getattr(fact, name) for name in ("id", "text", "agent", "shared")}
    return described | {"created_at": fact.created_at.isoformat()}


def _fact_id(memories: "Memories", start: str) -> str:
    return with_id(start, [fact.id for fact in memories], "fact")


@command(*_SCOPE, shared.JSON, group=memory, name="list", examples="memory list support.yaml")
@_TEAM
def list_facts(options: Options, team: str) -> None:
    """List the facts, the oldest first."""
    facts = _memories(options, team).list()
    if options.json:
        print_json([_described(fact) for fact in facts])
    elif facts:
        rows = ([f.id, f.agent or "(team)", "yes" if f.shared else "", f.text] for f in facts)
        print_table(["FACT", "OF", "SHARED", "TEXT"], rows)
    else:
        note("Nothing is remembered.")


@command(*_SCOPE, shared.JSON, group=memory, examples='memory add support.yaml "Prefers email"')
@_TEAM
@click.argument("fact")
@click.option("--agent", metavar="NAME", help="For this agent only, not the whole team.")
def add(options: Options, team: str, fact: str, agent: str | None) -> None:
    """Remember a fact, and print its id."""
    added = open_team(options, team)[0].memories(user_id=options.user).add(fact, agent=agent)
    print_result(added.id, _described(added), as_json=options.json)


@command(
    *_SCOPE, shared.JSON, group=memory, examples='memory update support.yaml 5d1e "Prefers calls"'
)
@_TEAM
@_ID
@click.argument("fact")
def update(options: Options, team: str, id: str, fact: str) -> None:
    """Change what a fact says, and print its id."""
    memories = _memories(options, team)
    updated = memories.update(_fact_id(memories, id), fact)
    print_result(updated.id, _described(updated), as_json=options.json)


@command(*_SCOPE, group=memory, examples="memory delete support.yaml 5d1e")
@_TEAM
@_ID
def delete(options: Options, team: str, id: str) -> None:
    """Forget one fact."""
    memories = _memories(options, team)
    memories.delete(_fact_id(memories, id))
    note("Forgotten.")


@command(*_SCOPE, group=memory, examples="memory clear support.yaml --user u17 --yes")
@_TEAM
@click.option("--yes", is_flag=True, help="Do not ask first.")
def clear(options: Options, team: str, yes: bool) -> None:
    """Forget all of one user's facts."""
    memories = _memories(options, team)
    confirm(options, yes, f"Forget all {len(memories)} facts?")
    memories.clear()
    note("Forgotten.")


@command(*_SCOPE, group=memory, examples="memory share support.yaml 5d1e")
@_TEAM
@_ID
def share(options: Options, team: str, id: str) -> None:
    """Let the whole team see an agent's fact."""
    memories = _memories(options, team)
    memories.share(_fact_id(memories, id))
    note("Shared.")


@command(*_SCOPE, group=memory, examples="memory unshare support.yaml 5d1e")
@_TEAM
@_ID
def unshare(options: Options, team: str, id: str) -> None:
    """Keep a shared fact to its agent again."""
    memories = _memories(options, team)
    memories.unshare(_fact_id(memories, id))
    note("No longer shared.")
