"""The graph that `team.compile` returns. Each call of it gets an invocation of its own."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, TypedDict, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore
from langgraph.types import All, Checkpointer, Command, StateUpdate

from teamgraph.background import iterate, wait
from teamgraph.embedded.checkpoint import KEYS, Saver, address, snapshot_of
from teamgraph.embedded.invocation import Caller, CompiledTeam, GraphInvocation
from teamgraph.embedded.state_updates import checked_update
from teamgraph.embedded.threaded_saver import ThreadedSaver
from teamgraph.errors import DefinitionError, InvalidInput, StaleDecision, refuse_unknown
from teamgraph.graphs.compile import INSIDE_A_MEMBER, attributes_of, team_graph
from teamgraph.graphs.invocation import INVOCATION
from teamgraph.graphs.nodes import SUPERSTEPS
from teamgraph.graphs.shape import shape_of
from teamgraph.graphs.state import OUTPUT_KEYS
from teamgraph.langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    NS_SEP,
    ensure_config,
    is_a_tasks,
    read_channels,
)
from teamgraph.runs.request import read_state


class GraphOptions(TypedDict, total=False):
    """LangGraph's own options for `compile`."""

    store: BaseStore | None
    interrupt_before: All | list[str] | None
    interrupt_after: All | list[str] | None
    name: str | None
    debug: bool


def compile_team(
    compiled: CompiledTeam, checkpointer: Checkpointer, **options: Unpack[GraphOptions]
) -> "TeamGraph":
    refuse_unknown(options, GraphOptions.__optional_keys__, TypeError, "compile has no option")
    refuse_unknown(compiled.shares, OUTPUT_KEYS, DefinitionError, "The graph has no key")
    for _, part in compiled.team.spec.walk():
        if part.as_team and not part.as_team.members:
            raise DefinitionError(
                f"The members of {part.name!r} are chosen at run time, so it has no one graph."
            )
    shared = team_graph(shape_of(compiled.team))
    own = {
        "checkpointer": checkpointer,
        "store": options.get("store"),
        "interrupt_before_nodes": options.get("interrupt_before") or [],
        "interrupt_after_nodes": options.get("interrupt_after") or [],
        "name": options.get("name") or shared.name,
        "debug": options.get("debug", False),
        "config": {"recursion_limit": SUPERSTEPS},
    }
    return TeamGraph(compiled=compiled, **attributes_of(shared) | own).validate()


class TeamGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """Nodes are async, so the sync methods run the async ones on a background loop."""

    def __init__(self, *, compiled: CompiledTeam, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.compiled = compiled

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return wait(self.ainvoke(input, self._for_sync_caller(config), **options))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        if is_a_tasks(config) and options.get("output_keys") is None:  # it is a node
            options["output_keys"] = list(dict.fromkeys(["messages", *self.compiled.shares]))
        return await super().ainvoke(input, config, **options)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        chunks = self.astream(input, self._for_sync_caller(config), **options)
        return iterate(_one_a_batch(chunks))

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        merged = ensure_config(self.config, config)
        _check_address(merged)
        saver, is_nested, resume = self._saver(merged), is_a_tasks(merged), None
        if isinstance(input, Command):
            config, resume = await self._take_command(input, config or merged, saver)
            input = None
        elif input is not None:
            input = self._own_input(input, merged)
        names_a_checkpoint = bool(merged["configurable"].get("checkpoint_id"))
        caller = Caller(saver, resume, is_nested, names_a_checkpoint)
        invocation = GraphInvocation(self.compiled, caller)
        if saver and not is_nested:  # the default can lose a finished superstep in a crash
            options["durability"] = options.get("durability") or "sync"
        chunks: Any = super().astream(input, _with(config, INVOCATION, invocation), **options)
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        finally:
            await asyncio.shield(invocation.release())

    def _own_input(self, given: Any, config: RunnableConfig) -> Any:
        if not isinstance(given, dict):
            raise InvalidInput(f'The graph takes {{"messages": [...]}}, not {given!r:.80}.')
        if "state" not in given:
            return given
        parents = read_channels(config, ["state"]) if is_a_tasks(config) else {}
        is_the_parents = "state" in parents and parents["state"] is given["state"]
        if is_the_parents and "state" not in self.compiled.shares:
            return {"messages": given.get("messages", [])}
        return given | {"state": read_state(given["state"]) or {}}

    async def _take_command(
        self, command: Command[Any], config: RunnableConfig, saver: Saver | None
    ) -> tuple[RunnableConfig, Any]:
        """Its resume value goes straight to the run, so LangGraph can never deliver it again."""
        if command.goto:
            raise InvalidInput("A team's records decide its next node, so it takes no `goto`.")
        if saver is None:
            raise InvalidInput("A Command needs a checkpointer: use team.compile(checkpointer).")
        resume = command.resume
        if resume is not None:
            snapshot = await self.aget_state(config)
            if not snapshot.next and not snapshot.interrupts:
                raise StaleDecision("Nothing waits for a decision at this checkpoint.")
            for pause in snapshot.interrupts:
                if isinstance(resume, dict) and resume.keys() == {pause.id}:
                    resume = resume[pause.id]
        if command.update:
            updated = await self.aupdate_state(config, command.update)
            if config["configurable"].get("checkpoint_id"):
                config = _with(config, "checkpoint_id", updated["configurable"]["checkpoint_id"])
        return config, resume

    def bulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        return wait(self.abulk_update_state(self._for_sync_caller(config), supersteps))

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        _check_address(config)
        saver = self._saver(config)
        if saver is None:
            raise ValueError("No checkpointer set")
        for update in (update for superstep in supersteps for update in superstep):
            snapshot = await self._snapshot(config, saver)
            checked = checked_update(snapshot, StateUpdate(*update))
            own = _with(config, CONFIG_KEY_CHECKPOINTER, saver)
            config = await super().abulk_update_state(own, [[checked]])
        return config

    async def _snapshot(self, config: RunnableConfig, saver: Saver) -> Any:
        """Of the checkpoint itself, without the writes of a superstep that was cut off."""
        given = config["configurable"].get("checkpoint_id")
        saved = await saver.aget_tuple(address(config, saver, given))
        at = address(config, saver, saved.checkpoint["id"] if saved else given)
        return await snapshot_of(self, at, [*KEYS, "output", "usage", "steps"])

    def _saver(self, config: RunnableConfig) -> Saver | None:
        if self.checkpointer is False:
            return None
        saver = config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        return saver if isinstance(saver, BaseCheckpointSaver) else None

    def _for_sync_caller(self, config: RunnableConfig | None) -> RunnableConfig:
        merged = ensure_config(self.config, config)
        _check_address(merged)
        saver = self._saver(merged)
        if saver is None or isinstance(saver, ThreadedSaver):
            return config or {}
        return _with(config, CONFIG_KEY_CHECKPOINTER, ThreadedSaver(saver))


def _with(config: RunnableConfig | None, name: str, value: Any) -> RunnableConfig:
    config = config or {}
    return {**config, "configurable": {**config.get("configurable", {}), name: value}}


def _check_address(config: RunnableConfig) -> None:
    """LangGraph would restart the member, and its siblings, and drop any edit."""
    settings = config.get("configurable", {})
    namespace = settings.get("checkpoint_ns") or ""
    is_from_a_parent = CONFIG_KEY_CHECKPOINTER in settings and (is_a_tasks(config) or namespace)
    inner = (other for other in settings.get("checkpoint_map") or () if other != namespace)
    if is_from_a_parent:
        is_inside = any(other.startswith(namespace + NS_SEP) for other in inner)
    else:
        is_inside = bool(namespace)
    if is_inside:
        raise InvalidInput(INSIDE_A_MEMBER)


async def _one_a_batch(chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[list[Any], None]:
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            yield [chunk]
