# /// script
# dependencies = ["teamgraph"]
# [tool.uv.sources]
# teamgraph = { path = "..", editable = true }
# ///
"""teamgraph on the shared workloads, through its public API and with its default durability."""

from itertools import pairwise
from pathlib import Path

from workloads import INSTRUCTIONS, TASK, Run, Workload, lookup, main

from teamgraph import Agent, History, Limits, Team


def member_for(name: str, part: str | Workload, tools: list) -> Agent | Team:
    if isinstance(part, Workload):
        return team_for(part, None, name)
    return Agent(name, instructions=INSTRUCTIONS, model=f"openai:{part}", tools=tools)


def team_for(work: Workload, database: Path | None, name: str = "team") -> Team:
    tools = [lookup] if work.lead else []
    members = [member_for(*named, tools) for named in work.members.items()]
    options = {
        "limits": Limits(steps=None, handoffs=None, tokens=None, parallel=None),
        "history": History(turns=0, summary=False),  # the peers' members see only their task too
        "store": database,
    }
    if work.lead:
        lead = f"openai:{work.lead}"
        return Team(name, members, model=lead, instructions=INSTRUCTIONS, **options)
    names = list(work.members)
    chain = {sender: [to] for sender, to in pairwise(names)} | {names[-1]: []}
    return Team(name, members, mode="swarm", handoffs=chain, **options)


async def build(work: Workload, database: Path | None) -> Run:
    team = team_for(work, database)

    async def run(thread: str) -> str:
        if not work.stream:
            return (await team.arun(TASK, thread_id=thread)).content
        return "".join([event.content async for event in team.astream(TASK, thread_id=thread)])

    return run


if __name__ == "__main__":
    main(build)
