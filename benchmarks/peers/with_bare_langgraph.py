# /// script
# dependencies = ["langgraph==1.3.6", "openai[aiohttp]==3.77.0", "orjson"]
# ///
"""The floor: LangGraph graphs of the shape that teamgraph makes, with nothing stored or checked.

It calls the openai SDK in its cheapest public way, with a ready body and a raw response.
"""

import functools
import operator
from pathlib import Path
from typing import Annotated, Any, TypedDict

import httpx2
import openai
import orjson
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from workloads import INSTRUCTIONS, TASK, Run, Workload, lookup, main, schema

Json = dict[str, Any]
SYSTEM = {"role": "system", "content": INSTRUCTIONS}


class State(TypedDict):
    messages: Annotated[list[Json], operator.add]


@functools.cache
def client() -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient())


class Models:
    def __init__(self, *, stream: bool) -> None:
        self._stream = stream

    def node(self, model: str, tools: list[Json]) -> Any:
        async def ask(state: State) -> State:
            body = {"model": model, "messages": [SYSTEM, *state["messages"]], "tools": tools}
            return {"messages": [await self._reply(body | {"stream": self._stream})]}

        return ask

    async def _reply(self, body: Json) -> Json:
        response = await client().post(
            "/chat/completions",
            cast_to=httpx2.Response,
            content=orjson.dumps(body),
            stream=self._stream,
        )
        if not self._stream:
            return orjson.loads(response.content)["choices"][0]["message"]
        pieces, calls = [], []
        async for line in response.aiter_lines():
            if line.startswith("data: {"):
                for choice in orjson.loads(line[6:])["choices"]:
                    pieces.append(choice["delta"].get("content", ""))
                    calls += choice["delta"].get("tool_calls", ())
        return {"role": "assistant", "content": "".join(pieces), "tool_calls": calls}


def calls_of(state: State) -> list[Json]:
    return state["messages"][-1].get("tool_calls") or []


def arguments_of(call: Json) -> Json:
    return orjson.loads(call["function"]["arguments"])


def result_of(call: Json, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


def question(text: str) -> Json:
    return {"role": "user", "content": text}


async def run_tools(state: State) -> State:
    results = [result_of(call, await lookup(**arguments_of(call))) for call in calls_of(state)]
    return {"messages": results}


async def after_model(state: State) -> str:
    return "tools" if calls_of(state) else END


async def after_lead(state: State) -> list[Send] | str:
    return [Send(call["function"]["name"], call) for call in calls_of(state)] or END


def agent_graph(models: Models, model: str) -> Any:
    graph = StateGraph(State)
    graph.add_node("model", models.node(model, [schema("lookup", "key")]))
    graph.add_node("tools", run_tools)
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", after_model).compile()


def member_node(subgraph: Any) -> Any:
    async def work(call: Json) -> State:
        state = await subgraph.ainvoke({"messages": [question(arguments_of(call)["task"])]})
        return {"messages": [result_of(call, state["messages"][-1]["content"])]}

    return work


def team_graph(models: Models, work: Workload) -> Any:
    graph = StateGraph(State)
    graph.add_node("lead", models.node(work.lead, [schema(name, "task") for name in work.members]))
    for name, part in work.members.items():
        make = agent_graph if isinstance(part, str) else team_graph
        graph.add_node(name, member_node(make(models, part))).add_edge(name, "lead")
    return graph.add_edge(START, "lead").add_conditional_edges("lead", after_lead).compile()


def relay_node(ask: Any) -> Any:
    async def relay(state: State) -> State:
        return await ask({"messages": state["messages"][:1]})

    return relay


def chain_graph(models: Models, work: Workload) -> Any:
    names, nodes = list(work.members), []
    for place, name in enumerate(names, 1):
        tools = [schema(to, "task") for to in names[place : place + 1]]
        nodes.append((name, relay_node(models.node(work.members[name], tools))))
    return StateGraph(State).add_sequence(nodes).add_edge(START, names[0]).compile()


async def build(work: Workload, database: Path | None) -> Run | None:
    if database:
        return None
    graph = (team_graph if work.lead else chain_graph)(Models(stream=work.stream), work)
    histories: dict[str, list[Json]] = {}

    async def run(thread: str) -> str:
        messages = [*histories.get(thread, ()), question(TASK)]
        state = await graph.ainvoke({"messages": messages}, {"recursion_limit": 10_000})
        if work.one_thread:
            histories[thread] = state["messages"]
        return state["messages"][-1]["content"]

    return run


if __name__ == "__main__":
    main(build)
