"""Invoking a team's graph for our own runs."""

from collections.abc import Sequence

from langchain_core.runnables import RunnableConfig
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import interrupt

from teamgraph.checkpoints.driver import Statement
from teamgraph.checkpoints.saver import DeferredCheckpointer
from teamgraph.graphs.blocks import HOST, SUPERSTEPS
from teamgraph.graphs.building import run_graph
from teamgraph.graphs.shape import shape_of
from teamgraph.nodes.runtime import Runtime
from teamgraph.runs.ending import go_on
from teamgraph.state.values import Json


class LoopHost:
    """The host of a graph whose run we have already opened, and hold the lease of."""

    def __init__(self, attempt: Runtime) -> None:
        self._attempt = attempt
        self._saver: DeferredCheckpointer | None = None

    async def drive(self) -> None:
        """Run until the graph ends or is interrupted: from its checkpoint if it was paused."""
        attempt = self._attempt
        db, run = attempt.journal.store.db, attempt.run
        settings: Json = {"thread_id": attempt.thread.id, HOST: self}
        config: RunnableConfig = {"configurable": settings, "recursion_limit": SUPERSTEPS}
        saver, place = DeferredCheckpointer(db, stored=True), None
        saved = run.has_paused and self._saver is None and await saver.aget_tuple(config)
        if not saved or saved.checkpoint["channel_values"].get("turn") != run.key:
            # A new run, a fork or a crash: the journal alone says where the graph stands.
            saver = DeferredCheckpointer(db, stored=False)
            place = {"thread": attempt.thread.id, "turn": run.key}
            await go_on(attempt)
        self._saver = settings[CONFIG_KEY_CHECKPOINTER] = saver
        await run_graph(shape_of(attempt.root)).ainvoke(place, config, durability="exit")

    def checkpoint(self) -> Sequence[Statement]:
        return self._saver.statements() if self._saver else ()

    async def attempt(self, state: Json, config: RunnableConfig) -> Runtime:
        return self._attempt

    async def approval(self, state: Json, config: RunnableConfig) -> None:
        attempt = self._attempt
        if attempt.held:  # it has just come to rest; a resumed attempt has tried nothing yet
            interrupt([requirement.id for requirement in attempt.run.requirements])
        await go_on(attempt)

    def abandon(self, state: Json) -> None:
        """The run loop sees the error itself."""
