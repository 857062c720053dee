# /// script
# dependencies = ["pydantic-ai-harness==0.81.0", "pydantic-ai-slim[openai]==2.81.0"]
# ///
"""Pydantic AI defers tools behind a search, and its harness spills large results to files.

pydantic-team holds no conversation, so the lead delegates as Pydantic AI's own manual does.
"""

from typing import Any

from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import LocalWorkspace, ToolSearch
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai_harness import ToolOutputLimits
from research import LEAD, MEMBERS, Send, main, search_attachment, tools_of
from workloads import INSTRUCTIONS


def agent(model: str, tools: list[Any], **options: Any) -> Agent:
    return Agent(OpenAIChatModel(model), instructions=INSTRUCTIONS, tools=tools, **options)


def as_tool(name: str, model: str) -> Tool:
    tools = [Tool(function, defer_loading=True) for function in tools_of(name)]
    capabilities = [LocalWorkspace("."), ToolOutputLimits(), ToolSearch(max_results=1)]
    member = agent(model, [search_attachment, *tools], capabilities=capabilities)

    async def delegate(task: str) -> str:
        return (await member.run(task)).output

    return Tool(delegate, name=name)


def build() -> Send:
    lead = agent(LEAD, [as_tool(name, model) for name, model in MEMBERS.items()])
    history: list[Any] = []

    async def send(message: str, _: bytes | None) -> str:
        result = await lead.run(message, message_history=history)
        history.extend(result.new_messages())
        return result.output

    return send


main(build)
