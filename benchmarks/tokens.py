#!/usr/bin/env python3
"""Print a Markdown table of the input tokens that each framework is billed for.

The counts do not depend on the machine, so each workload is run once. `billing.py` counts them.
"""

import argparse
from pathlib import Path

from compare import HERE, model_server, sample
from workloads import WORKLOADS

FRAMEWORKS = {
    "teamgraph": "teamgraph",
    "agno": "Agno",
    "autogen": "AutoGen",
    "langchain": "LangChain",
    "openai_agents": "OpenAI Agents",
    "pydantic_team": "Pydantic AI",
}
DETAILS = {
    "billed_with_no_minimum": "if any start were cached",
    "input_tokens": "with no cache",
    "model_calls": "model calls",
}
SMALLER_RESULTS = (20_000, 12_000)
LIKE_DELEGATE = ("eight", "nested", "deep", "load")
LONG_WORKLOADS = ("tool_loop", "long_thread")


def adapter(framework: str, workload: str) -> Path:
    is_research = workload == "research"
    if framework == "teamgraph":
        return HERE / ("research_with_teamgraph.py" if is_research else "with_teamgraph.py")
    return HERE / ("peers/research" if is_research else "peers") / f"with_{framework}.py"


def print_row(title: str, counts: list[float | None]) -> None:
    ours, *peers = (count for count in counts if count is not None)
    cells = ["-" if count is None else f"{count:,.0f}" for count in counts]
    ratio = f"{ours / min(peers):.2f}" if peers else "-"
    print("|", " | ".join([title, *cells, ratio]), "|", flush=True)


def print_workload(workload: str, samples: list[dict[str, float]]) -> None:
    print_row(f"`{workload}`", [figures.get("billed_tokens") for figures in samples])
    if workload == "research":
        for name, title in DETAILS.items():
            print_row(f"`{workload}`, {title}", [figures[name] for figures in samples])
    if workload in LONG_WORKLOADS:
        shares = [f"{f['repeated_tokens'] / f['input_tokens']:.0%}" if f else "-" for f in samples]
        print("|", " | ".join([f"`{workload}`, repeated", *shares]), "| |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = ["research", *(name for name in WORKLOADS if name not in LIKE_DELEGATE)]
    peers = list(FRAMEWORKS)[1:]
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    args = parser.parse_args()
    frameworks = ["teamgraph", *args.peers]
    titles = ["Workload", *(FRAMEWORKS[name] for name in frameworks), "To the best peer"]
    print("|", " | ".join(titles), "|\n|---" + "|--:" * (len(titles) - 1) + "|")
    with model_server() as env:
        for workload in args.workloads:
            adapters = [adapter(name, workload) for name in frameworks]
            arguments = [workload, "memory", "once"]
            print_workload(workload, [sample(one, arguments, env) for one in adapters])
            for size in SMALLER_RESULTS if workload == "research" else ():
                smaller = env | {"RESULT_BYTES": str(size)}
                bills = [sample(one, arguments, smaller)["billed_tokens"] for one in adapters]
                print_row(f"`research`, results of {size // 1000} kB", [*bills])


if __name__ == "__main__":
    main()
