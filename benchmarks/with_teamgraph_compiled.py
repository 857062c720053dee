# /// script
# dependencies = ["teamgraph", "langgraph-checkpoint-sqlite"]
# [tool.uv.sources]
# teamgraph = { path = "..", editable = true }
# ///
"""The graph of `team.compile`, on LangGraph's SQLite saver, called as LangChain's agents are."""

from pathlib import Path

import aiosqlite
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from with_teamgraph import team_for
from workloads import Run, Workload, graph_runner, main


async def build(work: Workload, database: Path | None) -> Run | None:
    if database is None:
        return None
    saver = AsyncSqliteSaver(await aiosqlite.connect(database))
    return graph_runner(team_for(work, None).compile(saver), work)


main(build)
