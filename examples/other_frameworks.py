"""A LangGraph agent and a Pydantic AI agent as members of one team, under one budget.

Needs `pip install langchain pydantic-ai-slim`. Each has its own framework's test model.
"""

import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.models.test import TestModel

from teamgraph import Agent, Assignment, Limits, Member, RunContext, Team
from teamgraph.testing import ScriptedModel

usage = {"input_tokens": 400, "output_tokens": 50, "total_tokens": 450}
findings = AIMessage("Tides are steady.", usage_metadata=usage)
graph = create_agent(GenericFakeChatModel(messages=iter([findings])))

writing = pydantic_ai.Agent(TestModel(custom_output_text="Tidal power is steady."))


async def writer(given: Assignment, ctx: RunContext) -> str:
    """Writes from the findings."""
    written = await writing.run(given.text)
    ctx.add_usage(written.usage)
    return written.output


researcher = Member(graph, name="researcher", role="Finds the facts")
editor = Agent("editor", model=ScriptedModel(["Tidal power is steady, day and night."]))
team = Team("desk", [researcher, writer, editor], mode="pipeline", limits=Limits(steps=2))

paused = team.run("Write about tides")
print(paused.stop_reason)
assert [response.member for response in paused.member_responses] == ["researcher", "writer"]

result = team.resume(paused.thread_id, paused.requirements[0].extend(steps=1))
print(result.content)
for member, spent in result.usage.by_member.items():
    print(f"{member}: {spent.total_tokens} tokens")
assert (result.usage.requests, len(result.usage.by_member)) == (3, 3)
