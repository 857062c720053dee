"""teamgraph on the shared workloads, through its public API and with its default durability."""

from itertools import pairwise
from pathlib import Path

from workloads import INSTRUCTIONS, TASK, Run, Workload, lookup, main

from teamgraph import Agent, History, Limits, Team


def team_for(work: Workload, database: Path | None) -> Team:
    tools = [lookup] if work.lead else []
    members = [
        Agent(name, instructions=INSTRUCTIONS, model=f"openai:{model}", tools=tools)
        for name, model in work.members.items()
    ]
    options = {
        "limits": Limits(steps=None, handoffs=None, tokens=None, parallel=None),
        "history": History(turns=0, summary=False),  # the peers' members see only their task too
        "store": database,
    }
    if work.lead:
        lead = f"openai:{work.lead}"
        return Team("team", members, model=lead, instructions=INSTRUCTIONS, **options)
    names = list(work.members)
    chain = {sender: [to] for sender, to in pairwise(names)} | {names[-1]: []}
    return Team("team", members, mode="swarm", handoffs=chain, **options)


async def build(work: Workload, database: Path | None) -> Run:
    team = team_for(work, database)

    async def run(thread: str) -> str:
        if not work.stream:
            return (await team.arun(TASK, thread_id=thread)).content
        return "".join([event.content async for event in team.astream(TASK, thread_id=thread)])

    return run


if __name__ == "__main__":
    main(build)
