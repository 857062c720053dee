"""What type checkers must make of the public API. It is checked, and never run.

A line that ends in `# error` must be refused, and no other line may be.
"""

from collections.abc import Coroutine
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, assert_never, assert_type

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from teamgraph import (
    Agent,
    Assignment,
    Case,
    Checkpointer,
    Event,
    File,
    Hooks,
    Judge,
    Knowledge,
    Limits,
    Loop,
    Member,
    RemoteAgent,
    Requirement,
    Rules,
    RunContext,
    RunResult,
    Tasks,
    Team,
    Thread,
    Tool,
    Toolbox,
    evaluate,
    load_team,
    save_team,
    tool,
)
from teamgraph.models import Fallback, OpenAIChat
from teamgraph.testing import AutoModel, ScriptedModel, assert_replays, call
from teamgraph.tools import Files, MCPTools, WebSearch, web_search
from teamgraph.web import create_app, serve
from teamgraph.workers import Worker


class Verdict(BaseModel):
    refund: bool


@dataclass
class Shop:
    prices: dict[str, float]


writer = Agent("writer")
judge = Agent("judge", output_schema=Verdict)
team = Team("desk", [writer, judge], model=AutoModel())


def an_agents_output_has_the_type_of_its_schema(asked: Requirement) -> None:
    assert_type(judge, Agent[Verdict])
    assert_type(judge.run("Go").output, Verdict)
    assert_type(judge.resume("t", asked.approve()).output, Verdict)
    assert_type(judge.print_response("Go").output, Verdict)
    assert_type(judge.submit("Go").wait().output, Verdict)
    assert_type(Agent("a", output_schema=list[str]).run("Go").output, list[str])
    assert_type(Agent("a", output_schema=Verdict | Shop).run("Go").output, Verdict | Shop)
    assert_type(Agent("a", output_schema=Literal["y", "n"]).run("Go").output, Literal["y", "n"])
    print(judge.run("Go").output.refnud)  # error


def one_run_may_ask_for_another_type(asked: Requirement) -> None:
    assert_type(team.run("Go", output_schema=Verdict).output, Verdict)
    assert_type(team.run("Go", output_schema=int | None).output, int | None)
    assert_type(judge.run("Go", output_schema=Shop).output, Shop)
    assert_type(team.resume("t", [asked.reject()], output_schema=Verdict).output, Verdict)
    assert_type(team.submit("Go", output_schema=Verdict), Thread[Verdict])
    assert_type(team.thread("t").edit(0, "Go", output_schema=Verdict).output, Verdict)


def with_no_type_the_output_is_any() -> None:
    assert_type(writer.run("Go").output, Any)
    assert_type(team.run("Go").output, Any)
    assert_type(Agent("a", output_schema={"type": "object"}).run("Go").output, Any)
    assert_type(judge.run("Go", output_schema={"type": "object"}).output, Any)


async def async_methods_have_the_same_types(asked: Requirement) -> None:
    assert_type((await judge.arun("Go")).output, Verdict)
    assert_type((await team.arun("Go", output_schema=Shop)).output, Shop)
    assert_type((await judge.aresume("t", asked.approve())).output, Verdict)
    assert_type((await judge.thread("t").aregenerate()).output, Verdict)
    async for event in judge.astream("Go"):
        if event.type == "run_completed":
            assert_type(event.result.output, Verdict)
    await team.arun("Go", thread="t")  # error
    await team.aresume("t", depz=1)  # error


def copies_keep_or_change_the_type() -> None:
    assert_type(judge.replace(role="Decides"), Agent[Verdict])
    assert_type(judge.replace(output_schema=Shop), Agent[Shop])
    assert_type(judge.replace(output_schema=None), Agent[Any])
    assert_type(team.replace(model={"writer": AutoModel()}, store=None), Team)
    team.replace(modle=AutoModel())  # error
    judge.replace(modle=AutoModel())  # error
    team.replace(mode="cordinate")  # error


def a_thread_may_have_no_result_yet() -> None:
    thread = judge.thread("t")
    assert_type(thread.result, RunResult[Verdict] | None)
    assert_type(thread.fork(0).wait().output, Verdict)
    assert_type(judge.threads()[0], Thread[Verdict])
    print(thread.result.content)  # error


def events_narrow_on_their_type() -> None:
    for event in team.stream("Go", events="all", output_schema=Verdict):
        any_event: Event = event
        print(any_event.content)
        if event.type == "tool_completed":
            assert_type(event.failed, bool)
        elif event.type == "requirement":
            assert_type(event.requirement, Requirement)
        elif event.type == "run_completed":
            assert_type(event.result.output, Verdict)
        elif event.type == "run_failed":
            assert_type(event.result, None)
        elif event.type == "handoff":
            print(event.result)  # error
    for stored in judge.thread("t").events():
        if stored.type == "run_completed":
            assert_type(stored.result.output, Verdict)


def statuses_can_be_matched_to_the_end(result: RunResult) -> None:
    match result.status:
        case "completed" | "paused" | "stopped" | "cancelled":
            pass
        case other:
            assert_never(other)


def misspelt_choices_are_refused() -> None:
    Team("desk", [writer], mode="cordinate")  # error
    team.run("Go", if_busy="wait")  # error
    team.stream("Go", events="everything")  # error
    team.draw(view="teams")  # error
    team.threads(status="done")  # error
    team.requirements(kind="approve")  # error
    Limits(per="day")  # error
    WebSearch("bing")  # error


def misspelt_keywords_are_refused(asked: Requirement) -> None:
    Agent("a", modle="openai:ID")  # error
    team.run("Go", thread="t")  # error
    team.resume("t", asked.approve(), depz=1)  # error
    team.submit("Go", deps=Shop({}))  # error
    team.compile(interupt_before=["open"])  # error
    team.thread("t").regenerate(depz=1)  # error
    tool(aproval=True)  # error
    load_team("desk.yaml", modle="openai:ID")  # error
    assert_replays(team, "t.json", stirct=False)  # error
    evaluate(team, [Case("Go")], [], repeat=3)  # error
    RemoteAgent.from_card("https://shop.example", timout=3)  # error
    Checkpointer().list(None, limt=3)  # error
    serve(team, orgins=[])  # error


def wrong_values_are_refused() -> None:
    Agent("a", model=123)  # error
    Team("desk", [writer], model=123)  # error
    Team("desk", [writer], model=AutoModel)  # error
    Team("desk", ["writer"])  # error
    Team("desk", [writer], lead=team)  # error
    Agent("a", tools=["web_search"])  # error
    Agent("a", knowledge=Path("docs"))  # error
    Agent("a", instructions=lambda ctx: 7)  # error
    Agent("a", output_schema=3)  # error
    team.run(17)  # error
    team.resume("t", "approve")  # error
    Hooks(pre=[lambda task: task])  # error
    Fallback("openai:ID", None)  # error


def look_up(order: int) -> str:
    return "Shipped."


@tool(approval=True, timeout=timedelta(seconds=5))
def refund(ctx: RunContext[Shop], order: str, amount: float = 0) -> bool:
    assert_type(ctx.deps, Shop)
    ctx.add_usage(input_tokens=3, cost=0.1)
    ctx.add_usage(input_tokns=3)  # error
    return True


@tool
async def track(order: str) -> list[str]:
    return []


class Till:
    tools = (look_up,)

    @tool(idempotent=True)
    def total(self, order: int) -> float:
        return 0


def a_tool_keeps_its_signature(ctx: RunContext[Shop], theirs: BaseTool) -> None:
    assert_type(refund(ctx, "17", amount=3), bool)
    assert_type(refund.name, str)
    tracking: Coroutine[Any, Any, list[str]] = track("17")
    tracking.close()
    assert_type(tool(look_up, name="find")(17), str)
    assert_type(tool(refund, approval=False)(ctx, "17"), bool)
    assert_type(Till().total(17), float)
    any_tools: list[Tool] = [refund, track, Till().total, tool(theirs, approval=True)]
    print(any_tools)
    refund(ctx, 17)  # error
    Till().total("17")  # error


def dedupe(given: Assignment) -> list[str]:
    return sorted(set(given.input))


def lists_of_unlike_things_are_taken(graph: CompiledStateGraph[Any], theirs: BaseTool) -> None:
    agents = [writer, judge]
    annotated: list[Agent] = [writer, judge]
    with_a_team = [writer, team]
    with_a_member = [writer, Member(dedupe)]
    with_code = [writer, dedupe, graph, RemoteAgent("https://shop.example")]
    Team("desk", agents)
    Team("desk", annotated, mode=Tasks(max_iterations=2), lead=judge)
    Team("desk", with_a_team)
    Team("desk", with_a_member)
    Team("desk", with_code)
    Team("desk", lambda ctx: [writer, dedupe])
    create_app(with_a_team)
    Worker(with_a_team)

    functions = [look_up, dedupe]
    guarded = [refund, track]
    mixed = [look_up, refund, theirs, Till(), Files(), web_search, MCPTools("server")]
    Agent("a", tools=functions, rules=Rules(ask=functions, never=["delete", refund]))
    Agent("a", tools=guarded)
    Agent("a", tools=mixed)
    Agent("a", tools=[look_up, theirs, Till(), Toolbox([refund, Files()])])
    Agent("a", tools=Files())
    Agent("a", tools=lambda ctx: [look_up, refund])

    replies = [call("look_up", order=17), "Shipped."]
    ScriptedModel(replies)
    ScriptedModel([[call("look_up", order=17), call("look_up", order=18)], "Shipped."])

    cases = [team.thread("t"), Case("Go"), "cases.yaml"]
    evaluate(team, cases, [lambda case, result: len(result.content), Judge("It is polite.")])


def every_kind_of_value_is_taken(chat: BaseChatModel, retriever: BaseRetriever) -> None:
    models = ["openai:ID", OpenAIChat("ID"), chat]
    Agent("a", model=models, reasoning="openai:ID", knowledge=[Knowledge("docs"), retriever])
    Agent("a", model=chat.with_fallbacks([chat]), knowledge=retriever, store=team.storage)
    Agent("a", model=["openai:ID", {"model": "openai:ID"}])
    Agent("a", model=OpenAIChat("ID").settings(), instructions=["Be brief.", "Be kind."])
    team.run([HumanMessage("Hi"), ("ai", "Hello"), {"role": "user", "content": "Go"}])
    team.run("Go", files=["a.txt", Path("b.txt"), b"c", File(b"d")], deps=Shop({}))
    team.run([("user", "Hi"), {"role": "user", "content": "Go"}], files=["a.txt", b"b"])
    team.run(None, thread_id="t", limits=Limits(steps=None))
    team.resume("t", {"id": "1", "action": "approve"})
    Loop(until=lambda work: work.last.output.approved)
    Hooks(pre=[lambda ctx, task: task.strip()], tool=[lambda ctx, call, proceed: proceed()])
    Hooks(notify=[lambda event: print(event.id)], redact=[str.lower])
    save_team(judge, "judge.yaml")
    assert_replays(judge, "t.json")


def parts_are_shown_as_agents_and_teams() -> None:
    assert_type(team.lead, Agent | None)
    assert_type(team.members[0], Agent | Team | Member)
    assert_type(team.thread("t").team, Team | Agent | None)
    assert_type(team.draw(), str)
    assert_type(team.draw("desk.svg"), Path)
