"""500 research jobs with typed output, a cost budget, a progress bar and a clean restart.

Each job has a `run_id`, so running the batch again returns finished jobs from the store, goes on
with any that were cut off, and pays only for what is left. The model here needs no key.
"""

import asyncio
import tempfile
from pathlib import Path

from pydantic import BaseModel
from rich.progress import track

from teamgraph import Agent, Limits, RunFailed, Team, Usage
from teamgraph.testing import AutoModel


class Profile(BaseModel):
    sector: str
    employees: int


async def research(team: Team, companies: list[str], budget: float) -> dict[str, Profile]:
    profiles, spent, places = {}, Usage(), asyncio.Semaphore(20)

    async def one(company: str) -> None:
        async with places:
            if (spent.cost or 0) >= budget:  # only the jobs in flight can overshoot
                return
            try:
                result = await team.arun(
                    f"Profile {company}", run_id=company, output_schema=Profile
                )
            except RunFailed as error:  # the next batch tries its failed step again
                spent.add(error.usage or Usage())
                return
            spent.add(result.usage)  # all of the job, whichever batch paid for it
            if result.status == "completed":
                profiles[company] = result.output

    jobs = [asyncio.create_task(one(company)) for company in companies]
    for job in track(asyncio.as_completed(jobs), "Researching", total=len(jobs)):
        await job
    print(f"{len(profiles)} of {len(companies)} done, for ${spent.cost:.2f}")
    return profiles


if __name__ == "__main__":
    model = AutoModel(price=(10, 40))
    team = Team(
        "research",
        [Agent("searcher"), Agent("analyst")],
        mode="pipeline",
        model=model,
        limits=Limits(cost=0.05, on_limit="stop"),
        store=Path(tempfile.mkdtemp(), "batch.db"),
    )
    companies = [f"company-{number}" for number in range(500)]

    assert len(asyncio.run(research(team, companies, budget=0.5))) < 500
    assert len(asyncio.run(research(team, companies, budget=5))) == 500
    assert len(model.requests) == 2 * 500  # no step was paid for twice
