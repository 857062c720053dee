"""Noticing that a fact which a conversation still holds has been deleted."""

from collections.abc import Collection

from teamgraph.checkpoints.driver import Driver
from teamgraph.recall.memory import _Scope


async def any_deleted(
    db: Driver, *, team: str, agent: str | None, user_id: str | None, lines: Collection[str]
) -> bool:
    """Whether some of these lines, which `facts_for` gave earlier, are no longer remembered."""
    facts = await _Scope(db, team, [agent] if agent else [], user_id).facts()
    return not {f"[{fact.id}] {fact.text}" for fact in facts}.issuperset(lines)
