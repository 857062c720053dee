"""Workers to test with: on a thread, or in processes that can be killed and frozen."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path

from teamgraph import Agent, Team, tool
from teamgraph.background import wait
from teamgraph.testing import ScriptedModel, call
from teamgraph.workers import Worker

PATIENCE = 60


def until(is_so, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (found := is_so()):
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.02)
    return found


def sql(team, statement, *values):
    return wait(team.storage.db.rows(statement, *values))


def solo(store, replies=lambda request: "Done.", *, name="solo", tools=(), **options):
    """A team of one agent."""
    agent = Agent("clerk", tools=tools, model=ScriptedModel(replies))
    return Team(name, [agent], mode="pipeline", store=store, **options)


def results_in(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


@contextlib.contextmanager
def working(teams, **options):
    """A worker on a thread of this process."""
    worker = Worker(teams, **options)
    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join(PATIENCE)
        assert not thread.is_alive()


class Shop:
    """A team that charges and ships each order, and notes in a folder what it has done.

    An order that starts with "refund" needs an approval, and one that starts with "poison" kills
    its process. While a worker is told to `hold` its model or tool calls, they do not return.
    """

    def __init__(self, store, folder):
        self.store, self.folder = store, Path(folder)

        async def charge(order: str) -> str:
            """Take the money."""
            return await self._do("charge", order)

        async def ship(order: str) -> str:
            """Send the goods."""
            return await self._do("ship", order)

        @tool(approval=True)
        async def refund(order: str) -> str:
            """Give the money back."""
            return await self._do("refund", order)

        self.team = solo(store, self._reply, name="shop", tools=[charge, ship, refund])
        self._processes = []

    async def _reply(self, request):
        order = request.messages[1]["content"].split()[-1]
        await self._wait_if_held("model", order)
        if order.startswith("poison"):
            self._note("crash", order)
            os.kill(os.getpid(), signal.SIGKILL)
        steps = ["charge", "refund" if order.startswith("refund") else "ship"]
        done = len(results_in(request))
        return call(steps[done], order=order) if done < 2 else f"Order {order} is done."

    async def _do(self, action, order):
        self._note(action, order)
        await self._wait_if_held("tool", order)
        await asyncio.sleep(0.02)
        return "ok"

    async def _wait_if_held(self, kind, order):
        holds = [self.folder / f"{kind} {who}" for who in (os.getpid(), order)]
        if any(hold.exists() for hold in holds):
            self._note("held", order)
        while any(hold.exists() for hold in holds):
            await asyncio.sleep(0.02)

    def _note(self, action, order):
        with (self.folder / "notes").open("a") as notes:
            notes.write(f"{action} {order} {os.getpid()}\n")

    def noted(self, action, by=None):
        """The orders for which this was done, by any process or by one."""
        path = self.folder / "notes"
        notes = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return [o for a, o, pid in notes if a == action and (by is None or int(pid) == by.pid)]

    def hold(self, kind, who):
        """Hold the "model" or "tool" calls of an order, or of a process id. Returns the release."""
        (path := self.folder / f"{kind} {who}").touch()
        return path.unlink

    def submit(self, order):
        return self.team.submit(order, thread_id=order)

    def start_worker(self, **options):
        return self.start(_work, options)

    def start(self, function, *arguments):
        """Call `function(shop, *arguments)` in a new process."""
        context = multiprocessing.get_context("forkserver")  # it spares each one a slow import
        context.set_forkserver_preload([__name__, "teamgraph.runs.graph_run", "procrastinate"])
        where = (self.store, self.folder)
        process = context.Process(target=_in_process, args=(where, function, arguments))
        process.start()
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()


def _in_process(where, function, arguments):
    function(Shop(*where), *arguments)


def _work(shop, options):
    class Noting(Worker):
        def stop(self):
            super().stop()
            shop._note("stop", "worker")

    Noting(shop.team, **options).run()


def run_directly(shop, order):
    shop.team.run(order, thread_id=order)
