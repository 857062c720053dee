# /// script
# dependencies = ["langchain==1.7.1", "langchain-openai", "deepagents==0.7.32"]
# ///
"""LangChain searches for tools, and Deep Agents' middleware moves large results into files."""

from typing import Any

from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import ToolSearchMiddleware
from langchain.agents.middleware.tool_search import BM25ToolRetriever
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from research import LEAD, MEMBERS, Send, main, search_attachment, tools_of
from workloads import INSTRUCTIONS


def agent(model: str, tools: list[Any], **options: Any) -> Any:
    chat = ChatOpenAI(model=model, use_responses_api=False)
    return create_agent(chat, tools, system_prompt=INSTRUCTIONS, **options)


def as_tool(name: str, model: str) -> BaseTool:
    tools = [tool(function, parse_docstring=True) for function in tools_of(name)]
    middleware = [
        # By default it would keep results of up to 20,000 tokens, and offer four more tools.
        FilesystemMiddleware(tool_token_limit_before_evict=2000, tools=["read_file", "grep"]),
        ToolSearchMiddleware(searchable_tools=tools, retriever=BM25ToolRetriever(k=1)),
    ]
    member = agent(model, [search_attachment, *tools], middleware=middleware, checkpointer=False)

    @tool(name, description=name)
    async def delegate(task: str) -> str:
        return (await member.ainvoke({"messages": [("user", task)]}))["messages"][-1].text

    return delegate


def build() -> Send:
    tools = [as_tool(name, model) for name, model in MEMBERS.items()]
    lead = agent(LEAD, tools, checkpointer=InMemorySaver())

    async def send(message: str, _: bytes | None) -> str:
        config = {"configurable": {"thread_id": "t"}, "recursion_limit": 10_000}
        return (await lead.ainvoke({"messages": [("user", message)]}, config))["messages"][-1].text

    return send


main(build)
