# /// script
# dependencies = ["autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5"]
# ///
"""AutoGen can only drop old messages. Each task gets a new member, which drops all that can go."""

import warnings
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from research import LEAD, MEMBERS, Send, Tool, main, search_attachment, tools_of
from workloads import INSTRUCTIONS

warnings.simplefilter("ignore")
FEATURES = ("function_calling", "json_output", "structured_output")
INFO = {"vision": False, "family": "unknown"} | dict.fromkeys(FEATURES, True)


def agent(name: str, model: str, tools: list[Any]) -> AssistantAgent:
    client = OpenAIChatCompletionClient(model=model, model_info=INFO)
    return AssistantAgent(
        name, client, system_message=INSTRUCTIONS, tools=tools, max_tool_iterations=1000
    )


def as_tool(name: str, model: str) -> Tool:
    async def delegate(task: str) -> str:
        member = agent(name, model, [search_attachment, *tools_of(name)])
        return (await member.run(task=task)).messages[-1].to_text()

    delegate.__name__ = name
    return delegate


def build() -> Send:
    lead = agent("lead", LEAD, [as_tool(name, model) for name, model in MEMBERS.items()])

    async def send(message: str, _: bytes | None) -> str:
        return (await lead.run(task=message)).messages[-1].to_text()

    return send


main(build)
