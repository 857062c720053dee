"""How fast a long thread opens, and whether many live streams lose anything.

    python benchmarks/web_threads.py

The server runs in a process of its own, on SQLite. Exits 1 if a target is missed.
"""

import asyncio
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import httpx

from teamgraph import Agent, Limits, Team
from teamgraph.testing import ScriptedModel, call

STEPS, STREAMS, TARGET_SECONDS = 1000, 200, 0.5
TOKEN = "benchmark"
NOTE = "I will check **the next order** against [the policy](https://example.com), as asked."


def run_server(store):
    from teamgraph.web import serve

    go = asyncio.Event()

    async def look_up(order: int) -> str:
        """Find an order."""
        return f"Order {order}: a kettle, delivered three days ago. " * 4

    async def wait_for_all() -> str:
        """Wait until every reader is there."""
        await go.wait()
        return "Go."

    async def reply(request):
        task = request.messages[1]["content"]
        done = sum(message["role"] == "tool" for message in request.messages)
        if task == "go":
            go.set()
            return "Gone."
        if task == "short" and not done:
            return call("wait_for_all")
        rounds = STEPS // 2 if task == "long" else 5
        return [f"{done}. {NOTE}", call("look_up", order=done)] if done < rounds else NOTE

    model = ScriptedModel(reply, context_window=10**7)
    limits = Limits(steps=None, tokens=None)
    team = Team("desk", [Agent("a")], tools=[look_up, wait_for_all], model=model, limits=limits)
    serve(team, port=0, store=store, token=TOKEN)


async def run(client, task, thread_id):
    body = {"task": task, "thread_id": thread_id}
    (await client.post("/api/teams/desk/runs", json=body)).raise_for_status()


async def open_long_thread(client):
    """Median seconds until the HTML has come, and until Chromium has loaded and drawn it."""
    from playwright.async_api import async_playwright

    await run(client, "long", "long")
    path, served, drawn = "/teams/desk/threads/long", [], []
    for _ in range(7):
        start = time.perf_counter()
        html = (await client.get(path)).text
        served.append(time.perf_counter() - start)
    assert f"Order {STEPS // 2 - 1}:" in html
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page()
        for _ in range(7):
            await page.goto(f"{client.base_url}/?token={TOKEN}")
            await page.wait_for_timeout(500)
            await page.goto(f"{client.base_url}{path}")
            painted = "new Promise(r => requestAnimationFrame(() => r(performance.now())))"
            drawn.append(await page.evaluate(painted) / 1000)
    return served[0], statistics.median(served), statistics.median(drawn)


async def read_events(client, thread_id, connected=None):
    events = []
    async with client.stream("GET", f"/api/threads/{thread_id}/events") as response:
        async for line in response.aiter_lines():
            if line.startswith("data:"):
                events.append(json.loads(line[5:]))
                if connected and events[-1].get("tool") == "wait_for_all":
                    connected.release()
                    connected = None
    return events


def is_whole(live, stored):
    """Every stored event once and in order, and pieces that add up to each message."""
    pieces = "".join(event["content"] for event in live)
    texts = "".join(event["text"] for event in stored if event["type"] == "content_completed")
    kept = [event for event in live if event["type"] not in ("content", "discarded")]
    return kept == stored and pieces == texts


async def follow_many(client):
    """Half of the streams follow a thread each, and the other half share one more."""
    ids = [*map(str, range(STREAMS // 2)), *["shared"] * (STREAMS // 2)]
    for thread_id in set(ids):
        body = {"task": "short", "thread_id": thread_id, "stream": True}
        async with client.stream("POST", "/api/teams/desk/runs", json=body):
            pass
    connected = asyncio.Semaphore(0)
    readers = [asyncio.create_task(read_events(client, id, connected)) for id in ids]
    for _ in ids:
        await connected.acquire()
    start = time.perf_counter()
    await run(client, "go", "go")
    streams = await asyncio.gather(*readers)
    seconds = time.perf_counter() - start
    stored = {thread_id: await read_events(client, thread_id) for thread_id in set(ids)}
    broken = sum(not is_whole(live, stored[id]) for id, live in zip(ids, streams, strict=True))
    return sum(map(len, streams)), broken, seconds


async def measure(url):
    options = {"timeout": 300, "limits": httpx.Limits(max_connections=None), "trust_env": False}
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with httpx.AsyncClient(base_url=url, headers=headers, **options) as client:
        first, served, drawn = await open_long_thread(client)
        print(
            f"A thread of {STEPS:,} steps: served in {served:.2f} s ({first:.2f} s the first time),"
            f" drawn in {drawn:.2f} s."
        )
        events, broken, seconds = await follow_many(client)
        print(f"{STREAMS} live streams: {events:,} events in {seconds:.1f} s; {broken} lost any.")
    return drawn <= TARGET_SECONDS and not broken


def main():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, f"{folder}/threads.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
                return asyncio.run(measure(url))
            finally:
                server.terminate()


if __name__ == "__main__":
    if sys.argv[1:]:
        run_server(sys.argv[1])
    else:
        sys.exit(not main())
