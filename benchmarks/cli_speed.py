"""The CPU time of the commands that only read, on a store of 10,000 threads, and of printing.

python benchmarks/cli_speed.py [--threads N]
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

from teamgraph import Agent, Team
from teamgraph.debug.export import import_export, read_export
from teamgraph.testing import AutoModel, ScriptedModel

REPEATS = 7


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


def cpu_seconds(words: str, folder: Path) -> float:
    """Of a whole process, with its bytecode cached as it is after an install."""
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    command = [sys.executable, "-m", "teamgraph", *words.split()]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=os.environ | cached, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=10_000)
    threads = parser.parse_args().threads
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(fill(folder := Path(name), threads))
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
            times = [cpu_seconds(words, folder) for _ in range(REPEATS + 1)][1:]
            print(f"{statistics.median(times):6.2f} s  teamgraph {words}")
    os.environ["TERM"] = "xterm"
    printing_seconds(10)
    for size in (10_000, 40_000, 160_000):
        print(f"{printing_seconds(size):6.2f} s  print_response, {size:,} words, in a terminal")


if __name__ == "__main__":
    main()
