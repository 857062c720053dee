"""The CPU time of `run`, of the commands that only read on 10,000 threads, and of printing.

python benchmarks/cli_speed.py [--threads N] [--only run]

`run` has a lead delegate to one member, in three requests to a server on loopback. Its baseline is
`python -c "import langgraph.graph, openai"`, which makes no client and no request. The command
collects garbage rarely, so the same imports are also timed with the collector off.
"""

import argparse
import asyncio
import contextlib
import io
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import model_server

from teamgraph import Agent, Team
from teamgraph.debug.export import import_export, read_export
from teamgraph.testing import AutoModel, ScriptedModel

REPEATS = 7
IMPORTS = "import langgraph.graph, openai"
TEAM_FILE = """
name: desk
model: openai:lead,to=m1
members: [{name: m1, model: "openai:worker"}]
"""
TEAM_CODE = """
from teamgraph import Agent, Team
team = Team("desk", [Agent("m1", model="openai:worker")], model="openai:lead,to=m1")
"""


def look_up(order: str) -> str:
    """Look up an order."""
    return "It was shipped."


async def fill(folder: Path, threads: int) -> None:
    """One real run, stored again under many ids."""
    members = [Agent("billing", tools=[look_up])]
    team = Team("support", members, model=AutoModel(), store=folder / ".teamgraph/threads.db")
    result = await team.arun("Where is order 17?")
    content = read_export(team.thread(result.thread_id).export(folder / "thread.json"))
    for number in range(1, threads):
        await import_export(team.storage, content, None, f"{number:05}".ljust(20, "a"))


def cpu_seconds(arguments: list[str], folder: Path) -> float:
    """Of a whole process, with its bytecode cached as it is after an install."""
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    command = [sys.executable, *arguments]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=os.environ | cached, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def teamgraph(words: str) -> list[str]:
    return ["-m", "teamgraph", *words.split()]


def time_run(folder: Path) -> None:
    """The programs take turns, so that a change in the machine's load reaches them all."""
    (folder / "desk.yaml").write_text(TEAM_FILE)
    (folder / "desk.py").write_text(TEAM_CODE)
    programs = {
        IMPORTS: ["-c", IMPORTS],
        "the same, with no collector": ["-c", f"import gc; gc.disable(); {IMPORTS}; gc.freeze()"],
        "teamgraph run desk.py": teamgraph("run desk.py Go. --store runs.db"),
        "teamgraph run desk.yaml": teamgraph("run desk.yaml Go. --store runs.db"),
    }
    with model_server() as environment:
        server = {name: value for name, value in environment.items() if name.startswith("OPENAI")}
        os.environ.update(server, XDG_CONFIG_HOME=str(folder))
        rounds = [[cpu_seconds(p, folder) for p in programs.values()] for _ in range(REPEATS + 1)]
    medians = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    for name, seconds in zip(programs, medians, strict=True):
        print(f"{seconds:6.2f} s  {name} ({seconds / medians[0]:.2f} of the first)", flush=True)


def time_reading(folder: Path, threads: int) -> None:
    asyncio.run(fill(folder, threads))
    for words in (
        "--help",
        "threads",
        "threads --status paused",
        "threads --limit 0",
        "show 00007",
        "show 00007 --step 2",
        "diff 00007 00008",
        "export 00007 -o out.json",
    ):
        times = [cpu_seconds(teamgraph(words), folder) for _ in range(REPEATS + 1)][1:]
        print(f"{statistics.median(times):6.2f} s  teamgraph {words}")


class Terminal(io.StringIO):
    def isatty(self) -> bool:
        return True


def printing_seconds(words: int) -> float:
    answer = "This is **one** of many short paragraphs in a `row`.\n\n" * (words // 10)
    team = Team("desk", [Agent("writer")], mode="pipeline", model=ScriptedModel([answer]))
    began = time.process_time()
    with contextlib.redirect_stdout(Terminal()):
        team.print_response("Write.")
    return time.process_time() - began


def time_printing() -> None:
    os.environ["TERM"] = "xterm"
    printing_seconds(10)
    for size in (10_000, 40_000, 160_000):
        print(f"{printing_seconds(size):6.2f} s  print_response, {size:,} words, in a terminal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=10_000)
    parser.add_argument("--only", choices=["run", "reading", "printing"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only in (None, "run"):
            time_run(Path(folder))
        if arguments.only in (None, "reading"):
            time_reading(Path(folder), arguments.threads)
    if arguments.only in (None, "printing"):
        time_printing()


if __name__ == "__main__":
    main()
