# /// script
# dependencies = ["openai-agents==0.30.0"]
# ///
"""OpenAI Agents trims the results of older turns. Its tool search needs OpenAI's own servers."""

from typing import Any

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from agents.extensions import ToolOutputTrimmer
from openai import AsyncOpenAI
from research import LEAD, MEMBERS, Send, main, search_attachment, tools_of
from workloads import INSTRUCTIONS

set_tracing_disabled(True)


def build() -> Send:
    client, session = AsyncOpenAI(), SQLiteSession("t")
    config = RunConfig(call_model_input_filter=ToolOutputTrimmer())

    def agent(name: str, model: str, tools: list[Any]) -> Agent:
        chat = OpenAIChatCompletionsModel(model, client)
        return Agent(name, model=chat, instructions=INSTRUCTIONS, tools=tools)

    members = [
        agent(name, model, [*map(function_tool, [search_attachment, *tools_of(name)])])
        for name, model in MEMBERS.items()
    ]
    tools = [one.as_tool(one.name, one.name, max_turns=1000, run_config=config) for one in members]
    lead = agent("lead", LEAD, tools)

    async def send(message: str, _: bytes | None) -> str:
        return (await Runner.run(lead, message, session=session, run_config=config)).final_output

    return send


main(build)
