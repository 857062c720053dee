# /// script
# dependencies = ["agno==3.1.10", "openai", "sqlalchemy[asyncio]", "aiosqlite"]
# ///
"""Agno offloads large results. It has no tool search."""

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.team import Team
from research import LEAD, MEMBERS, Send, main, search_attachment, tools_of
from workloads import INSTRUCTIONS


def build() -> Send:
    members = [
        Agent(
            id=name,
            name=name,
            model=OpenAIChat(id=model),
            instructions=INSTRUCTIONS,
            tools=[search_attachment, *tools_of(name)],
            telemetry=False,
        )
        for name, model in MEMBERS.items()
    ]
    team = Team(
        members=members,
        model=OpenAIChat(id=LEAD),
        instructions=INSTRUCTIONS,
        db=SqliteDb(db_file="agno.db"),
        add_history_to_context=True,
        offload_tool_results=True,
        telemetry=False,
    )

    async def send(message: str, _: bytes | None) -> str:
        return (await team.arun(message, session_id="t")).content

    return send


main(build)
