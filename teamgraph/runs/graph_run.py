"""Invoking a team's graph for a run that is already open: under `team.run`, or in a replay."""

from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from teamgraph.graphs.compile import quiet_team_graph
from teamgraph.graphs.invocation import INVOCATION, Invocation
from teamgraph.graphs.nodes import SUPERSTEPS
from teamgraph.graphs.shape import shape_of
from teamgraph.graphs.state import Status, Update
from teamgraph.nodes.runtime import Runtime


async def invoke_graph(runtime: Runtime) -> None:
    """Run until the graph ends or interrupts. The journal has its records, so it has no saver."""
    # Naming a thread keeps it out of any graph whose node has called `team.run`.
    settings = {"thread_id": runtime.thread.id, INVOCATION: _OpenRun(runtime)}
    config: RunnableConfig = {"configurable": settings, "recursion_limit": SUPERSTEPS}
    await quiet_team_graph(shape_of(runtime.root)).run({}, config)


class _OpenRun(Invocation):
    """The caller has claimed the thread, and records how the run ends."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime

    async def open(self, config: RunnableConfig) -> Runtime:
        return self._runtime

    async def resume(self, config: RunnableConfig) -> Runtime:
        return self._runtime

    async def wait_for_decisions(self, config: RunnableConfig, status: Status) -> Runtime:
        if status == "waiting":
            interrupt([requirement.id for requirement in self._runtime.run.requirements])
        return self._runtime

    async def come_to_rest(self) -> Status:
        run = self._runtime.run
        is_over = self._runtime.ending or run.root.outcome
        return "waiting" if run.asked and not is_over else "done"

    async def close(self, config: RunnableConfig) -> Update:
        return {}
