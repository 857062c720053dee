"""The graph that `team.compile` returns. Each call of it gets an invocation of its own."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore
from langgraph.types import All, Checkpointer, Command, StateUpdate

from teamgraph.background import iterate, wait
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.embedded import inputs
from teamgraph.embedded.addresses import at_parents_pause, check_address
from teamgraph.embedded.checkpoint import KEYS, Saver, address, snapshot_of
from teamgraph.embedded.interrupts import resume_value
from teamgraph.embedded.invocation import Caller, CompiledTeam, GraphInvocation
from teamgraph.embedded.state_updates import checked_update, edits_after
from teamgraph.embedded.threaded_saver import ThreadedSaver
from teamgraph.errors import DefinitionError, InvalidInput, refuse_unknown, suggest
from teamgraph.graphs.compile import attributes_of, team_graph
from teamgraph.graphs.invocation import INVOCATION
from teamgraph.graphs.nodes import SUPERSTEPS
from teamgraph.graphs.shape import shape_of
from teamgraph.graphs.state import OUTPUT_KEYS
from teamgraph.langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    ensure_config,
    is_task_config,
)
from teamgraph.spec.output import OutputSchema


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
    if compiled.output_schema is not None:
        OutputSchema.of(compiled.output_schema)  # so that another process's answers get this type
    shared = team_graph(shape_of(compiled.team))
    _check_static_interrupts(options, shared.nodes)
    own = {
        "checkpointer": checkpointer,
        "store": options.get("store"),
        "interrupt_before_nodes": options.get("interrupt_before") or [],
        "interrupt_after_nodes": options.get("interrupt_after") or [],
        "name": options.get("name") or shared.name,
        "debug": options.get("debug", False),
        "config": {"recursion_limit": SUPERSTEPS},
        "output_channels": shared.stream_channels,  # LangGraph's server streams only these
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
        if not _is_called_as_a_node(config, options):
            if options.get("output_keys") is None:
                options["output_keys"] = list(OUTPUT_KEYS)
            return await super().ainvoke(input, config, **options)
        assert config
        config = await at_parents_pause(config, self, self._saver(config))
        # A parent that streams its subgraphs is shown these keys.
        state = await super().ainvoke(input, config, output_keys=self.stream_channels)
        return self._shared(state)

    def _shared(self, state: Any) -> dict[str, Any]:
        """What it writes to a parent graph."""
        return {key: state[key] for key in ("messages", *self.compiled.shares) if key in state}

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        chunks = self.astream(input, self._for_sync_caller(config), **options)
        return iterate(_one_a_batch(chunks))

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        merged = ensure_config(self.config, config)
        is_a_node = _is_called_as_a_node(config, options)  # as under a parent's `astream_events`
        saver, is_nested = self._saver(merged), is_task_config(merged)
        self._check_call(merged, options)
        if config and is_a_node:
            config = await at_parents_pause(config, self, saver)
        names_a_checkpoint = bool(merged["configurable"].get("checkpoint_id"))
        invocation = GraphInvocation(self.compiled, Caller(saver, is_nested, names_a_checkpoint))
        if saver and not is_nested:  # the default can lose a finished superstep in a crash
            options["durability"] = options.get("durability") or "sync"
        try:
            await invocation.begin(merged)
            if saver and not is_nested:
                await _check_owner(merged, saver, has_input=not isinstance(input, Command | None))
            if isinstance(input, Command):
                config, invocation.resume_value = await self._take_command(
                    input, config or merged, saver
                )
                input = None
            elif input is not None:
                input = await self._own_input(input, merged, saver)
                inputs.redact_messages(input, self.compiled.team.redact)
            chunks: Any = super().astream(input, _with(config, INVOCATION, invocation), **options)
            async with contextlib.aclosing(_with_store_calls(chunks)) as chunks:
                async for chunk in chunks:
                    yield self._shared(chunk) if is_a_node else chunk
        finally:
            with _store_calls():
                await asyncio.shield(invocation.release())

    def _check_call(self, config: RunnableConfig, options: Mapping[str, Any]) -> None:
        check_address(config, self)
        if self._saver(config) and "thread_id" not in config["configurable"]:
            raise InvalidInput('A checkpointer needs {"configurable": {"thread_id": ...}}.')
        _check_static_interrupts(options, self.nodes)

    async def _own_input(self, given: Any, config: RunnableConfig, saver: Saver | None) -> Any:
        if is_task_config(config):
            return inputs.parents_input(given, config, self.compiled.shares)
        writes = inputs.callers_input(given)
        removed = inputs.removed_ids(writes)
        added = inputs.added_messages(writes)
        if removed or not added or any(message.id for message in added):  # it may be an edit
            current = (await self._snapshot(config, saver)).values if saver else {}
            added = edits_after(current, writes, opens_a_run=True).new_messages
        with _store_calls():
            await inputs.check_task(self.compiled.team, added)
        return writes

    async def _take_command(
        self, command: Command[Any], config: RunnableConfig, saver: Saver | None
    ) -> tuple[RunnableConfig, Any]:
        """Its resume value goes straight to the run, so LangGraph can never deliver it again."""
        if command.goto:
            raise InvalidInput(
                "A team's records decide its next node, so it takes no `goto`. To change what a "
                "model or a tool gave, use `thread.fork`."
            )
        if saver is None:
            raise InvalidInput("A Command needs a checkpointer: use team.compile(checkpointer).")
        resume = command.resume
        if resume is not None:
            resume = resume_value(resume, await self.aget_state(config))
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
        check_address(config, self)
        saver = self._saver(config)
        if saver is None:
            raise ValueError("No checkpointer set")
        for update in (update for superstep in supersteps for update in superstep):
            snapshot = await self._snapshot(config, saver)
            latest = await saver.aget_tuple(address(config, saver, None))
            at = snapshot.config["configurable"].get("checkpoint_id")
            is_latest = latest is not None and latest.checkpoint["id"] == at
            checked = checked_update(snapshot, StateUpdate(*update), is_latest=is_latest)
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
        check_address(merged, self)
        saver = self._saver(merged)
        if saver is None or isinstance(saver, ThreadedSaver):
            return config or {}
        return _with(config, CONFIG_KEY_CHECKPOINTER, ThreadedSaver(saver))


def _with(config: RunnableConfig | None, name: str, value: Any) -> RunnableConfig:
    config = config or {}
    return {**config, "configurable": {**config.get("configurable", {}), name: value}}


async def _check_owner(config: RunnableConfig, saver: Saver, *, has_input: bool) -> None:
    latest = await saver.aget_tuple(address(config, saver, None))
    if latest:
        inputs.check_owner(latest.checkpoint["channel_values"], config, has_input=has_input)


def _is_called_as_a_node(config: RunnableConfig | None, options: Mapping[str, Any]) -> bool:
    return is_task_config(config) and not options


def _check_static_interrupts(options: Mapping[str, Any], nodes: Collection[str]) -> None:
    for option in ("interrupt_before", "interrupt_after"):
        for name in options.get(option) or ():
            if name != "*" and name not in nodes:
                raise InvalidInput(
                    f"`{option}` names {name!r}, which is no node of this graph. "
                    f"{suggest(name, nodes)} LangGraph cannot stop inside a member's subgraph: "
                    "use `interrupt()` in a hook, or `thread.fork`."
                )


def _store_calls() -> contextlib.AbstractContextManager[None]:
    """LangGraph's server forbids blocking calls, so there alone SQLite is used from threads."""
    return off_the_loop() if "langgraph_api" in sys.modules else contextlib.nullcontext()


async def _with_store_calls(chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """The graph's tasks inherit the setting. Whoever reads the chunks does not."""
    async with contextlib.aclosing(chunks):
        while True:
            try:
                with _store_calls():
                    chunk = await anext(chunks)
            except StopAsyncIteration:
                return
            yield chunk


async def _one_a_batch(chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[list[Any], None]:
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            yield [chunk]
