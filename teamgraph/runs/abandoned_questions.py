"""When a run ends for good, the members that still wait for an answer are told that none comes."""

import asyncio

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.tools.remote_agent import RemoteAgent


async def abandon_questions(journal: Journal, team: BoundTeam) -> None:
    """A remote agent would otherwise keep its task open, for anyone there to go on with."""
    waiting: list[tuple[RemoteAgent, str]] = []
    for turn in journal.thread.run.root.downward():
        step = turn.function_step
        if not (step and step.note and step.failure and step.failure.interrupted):
            continue
        member = team.find(turn.path)
        function = member.spec.as_function if member else None
        if function and isinstance(function.thing, RemoteAgent):
            waiting.append((function.thing, step.note))
    await journal.load(note for _, note in waiting)
    await asyncio.gather(
        *(agent.abandon(journal.blobs[note], journal.thread.id) for agent, note in waiting)
    )
