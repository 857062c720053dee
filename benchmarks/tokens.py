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


def adapter(framework: str, workload: str) -> Path:
    is_research = workload == "research"
    if framework == "teamgraph":
        return HERE / ("research_with_teamgraph.py" if is_research else "with_teamgraph.py")
    return HERE / ("peers/research" if is_research else "peers") / f"with_{framework}.py"


def cell(figures: dict[str, float]) -> str:
    if not figures:
        return "-"
    repeated = figures["repeated_tokens"] / figures["input_tokens"]
    return f"{figures['billed_tokens']:,.0f} ({repeated:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = ["research", *WORKLOADS]
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument(
        "--peers", nargs="*", choices=list(FRAMEWORKS)[1:], default=list(FRAMEWORKS)[1:]
    )
    args = parser.parse_args()
    frameworks = ["teamgraph", *args.peers]
    print(
        "| Workload |", " | ".join(FRAMEWORKS[name] for name in frameworks), "| To the best peer |"
    )
    print("|---" + "|--:" * (len(frameworks) + 1) + "|")
    with model_server() as env:
        for workload in args.workloads:
            row = [sample(adapter(name, workload), workload, "memory", env) for name in frameworks]
            ours, *peers = (figures["billed_tokens"] for figures in row if figures)
            ratio = f"{ours / min(peers):.2f}" if peers else "-"
            print(f"| `{workload}` |", " | ".join(map(cell, row)), f"| {ratio} |", flush=True)


if __name__ == "__main__":
    main()
