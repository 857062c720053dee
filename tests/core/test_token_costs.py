"""What long work costs in input tokens, on the benchmark's workload and by its count."""

import asyncio
import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.teams import delegate, first, results_in

from teamgraph import Agent, File, History, Hooks, Limits, Team, Toolbox
from teamgraph.testing import ScriptedModel, call


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    names = ("billing", "research", "research_model")
    modules = SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    modules.meter = modules.billing.Meter()
    return modules


def metered(bench, name, script):
    def reply(request):
        bench.meter.count({"model": name, "messages": request.messages, "tools": request.tools})
        return script(request)

    return ScriptedModel(reply)


def research(bench, **options):
    def lead(request):
        text, tasks = bench.research_model.lead(request.messages)
        return [text, *(delegate(member, task) for member, task in tasks.items())]

    def member(request):
        tools = [tool["function"] for tool in request.tools]
        text, calls = bench.research_model.Member(request.messages, tools).reply()
        return [text, *(call(name, **arguments) for name, arguments in calls)]

    members = [
        Agent(
            name, model=metered(bench, name, member), tools=[Toolbox(bench.research.tools_of(name))]
        )
        for name in bench.research.MEMBERS
    ]
    team = Team("team", members, model=metered(bench, "lead", lead), **options)

    async def send(message, attachment):
        files = [File(attachment, "suppliers.csv")] if attachment else []
        return (await team.arun(message, thread_id="t", files=files)).content

    asyncio.run(bench.research.converse(send))


@pytest.mark.parametrize("size", [20_000, 50_000])
def test_research_reaches_every_fact_on_few_tokens(bench, monkeypatch, size):
    monkeypatch.setattr(bench.research, "RESULT_BYTES", size)
    research(bench)

    assert bench.meter.totals["billed_tokens"] < 31_000


def test_research_reaches_every_fact_when_the_excerpts_mislead(bench, monkeypatch):
    report = bench.research._report

    def with_decoys(topic):
        decoy = f"See the audit codes of {topic} elsewhere.".replace("audit codes", "codes, audit")
        lines = report(topic).splitlines()
        return "\n".join([*lines[:20], decoy, *lines[20:30], decoy, *lines[30:]])

    monkeypatch.setattr(bench.research, "_report", with_decoys)
    research(bench)

    assert bench.meter.totals["model_calls"] > 55
    assert bench.meter.totals["billed_tokens"] < 42_000


def test_research_fails_if_results_lose_their_middle(bench):
    def cut(ctx, call, proceed):
        return proceed()[:2000]

    with pytest.raises(SystemExit, match="out of reach"):
        research(bench, hooks=Hooks(tool=[cut]))


@pytest.mark.parametrize(
    ("calls", "messages"), [(100, 1), (1, 60)], ids=["tool loop", "long thread"]
)
def test_nine_tenths_of_the_input_repeats_the_request_before(bench, calls, messages):
    def lookup(key: int) -> str:
        return f"{key}: " + "some detail, " * 80

    def work(request):
        done = len(results_in(request))
        return call("lookup", key=done) if done < calls else "done " * 40

    member = Agent("a", model=metered(bench, "a", work), tools=[lookup])
    lead = metered(bench, "lead", first(delegate("a"), then="done " * 40))
    unlimited = Limits(steps=None, tokens=None)
    team = Team(
        "t", [member], model=lead, limits=unlimited, history=History(turns=0, summary=False)
    )
    for _ in range(messages):
        team.run("Find out what happened.", thread_id="t")

    assert bench.meter.totals["repeated_tokens"] > 0.9 * bench.meter.totals["input_tokens"]


def test_a_repeated_start_is_billed_at_a_tenth(bench):
    def count(model, *texts):
        messages = [{"role": "user", "content": text} for text in texts]
        return bench.meter.count({"model": model, "messages": messages})

    long = "x" * (8192 - len('{"content":"","role":"user"}'))
    assert count("a", long) == count("b", long) == (2048, 0)
    assert count("a", long, long) == (4096, 2048)
    assert bench.meter.totals["billed_tokens"] == 3 * 2048 + 205
    assert count("a", "y" + long[1:], long) == (4096, 0)
    assert count("c", "short") == count("c", "short") == (8, 0)
