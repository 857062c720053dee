"""What a trial's agents remember when it begins. It blocks."""

import os

from teamgraph.background import wait
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.recorded_thread import RecordedThread
from teamgraph.evaluation.trial_run import AnyTeam


def may_remember(team: AnyTeam) -> bool:
    return team.is_dynamic or any(part.memory for _, part in team.walk())


def fill_memories(scratch: AnyTeam, team: AnyTeam, case: Case) -> None:
    """Replace what an earlier trial left in the scratch store with this case's facts."""
    for table in ("memory_shares", "memories"):
        wait(scratch.storage.db.rows(f"delete from {table}"))
    if case.recording:
        _add_recorded_facts(scratch, case.recording)
    elif _has_stored_anything(team):
        memories = scratch.memories(user_id=case.user_id)
        agents = _agents_with_a_memory(team)
        for fact in team.memories(user_id=case.user_id):
            if fact.agent is None or fact.shared:
                memories.add(fact.text)
            elif fact.agent in agents:
                memories.add(fact.text, agent=fact.agent)


def _add_recorded_facts(scratch: AnyTeam, recording: RecordedThread) -> None:
    """Today's facts would not do: the thread itself may have added its answer to them."""
    memories = scratch.memories(user_id=recording.user_id)
    agents = _agents_with_a_memory(scratch)
    for text, seen_by in recording.facts().items():
        is_one_agents_own = len(seen_by) == 1 and seen_by <= agents
        memories.add(text, agent=min(seen_by) if is_one_agents_own else None)


def _agents_with_a_memory(team: AnyTeam) -> set[str]:
    return {part.name for _, part in team.walk() if part.as_agent and part.memory}


def _has_stored_anything(team: AnyTeam) -> bool:
    """To read a SQLite store that is not there would make it."""
    store = team.storage
    return store.in_memory or store.db.dialect != "sqlite" or os.path.exists(store.db.name)
