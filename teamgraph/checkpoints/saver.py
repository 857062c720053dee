"""LangGraph checkpointers over a teamgraph store."""

from __future__ import annotations

import builtins
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
    get_checkpoint_metadata,
    writes_sort_key,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from teamgraph.background import iterate, wait
from teamgraph.checkpoints import saver_sql as sql
from teamgraph.checkpoints.connect import Location, driver_for
from teamgraph.checkpoints.driver import Driver, Row, Statement
from teamgraph.checkpoints.saver_deletion import delete_runs, team_thread_of
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.errors import InvalidInput, suggest

Writes = Sequence[tuple[str, Any]]

_STRICT = JsonPlusSerializer(allowed_msgpack_modules=None)
_PAGE = 50
_ANCESTORS_IN_A_PAGE = 200
_STRATEGIES = ("keep_latest", "delete")


class _Address(NamedTuple):
    thread_id: str
    namespace: str
    checkpoint_id: str

    @classmethod
    def of(cls, config: RunnableConfig, checkpoint_id: str | None = None) -> _Address:
        given = config["configurable"]
        return cls(
            str(given["thread_id"]),
            given.get("checkpoint_ns") or "",
            checkpoint_id or given.get("checkpoint_id") or "",
        )

    @property
    def config(self) -> RunnableConfig:
        keys = ("thread_id", "checkpoint_ns", "checkpoint_id")
        return {"configurable": dict(zip(keys, self, strict=True))}


class Checkpointer(BaseCheckpointSaver[int]):
    """A checkpointer for any LangGraph graph, sync or async, on SQLite or PostgreSQL.

    It serves any thread or event loop, and need not be closed. Each method that uses the store also
    has an async form, whose name starts with `a`.

    Args:
        store: A path, a `postgresql://` URL, or by default memory. It is set up on first use.
        types: Your own classes that appear in the state. Reading a checkpoint builds only these and
            LangGraph's safe types; any other object comes back as its plain data.

    Examples:
        >>> from teamgraph import Agent, Checkpointer
        >>> from teamgraph.testing import AutoModel
        >>> agent = Agent("writer", model=AutoModel())
        >>> config = {"configurable": {"thread_id": "1"}}
        >>> done = agent.compile(Checkpointer("graphs.db")).invoke({"messages": ["Hi"]}, config)
        >>> later = agent.compile(Checkpointer("graphs.db"))
        >>> later.get_state(config).values["messages"][-1].content
        'Done by writer.'
    """

    def __init__(self, store: Location | Driver = None, *, types: Iterable[type] = ()) -> None:
        self.serde = _STRICT.with_msgpack_allowlist(types) if types else _STRICT
        self._db = store if isinstance(store, Driver) else driver_for(store)

    def close(self) -> None:
        """Give up the store's connections. The next use opens new ones."""
        self._db.close()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        conditions = _conditions(_Address.of(config).config)
        query, values = sql.find_checkpoints(conditions, limit=1)
        rows = await self._rows(query, *values)
        return await self._with_writes(self._decode(rows[0])) if rows else None

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        conditions = _conditions(config)
        if before and (before_id := get_checkpoint_id(before)):
            conditions.append(("checkpoint_id < ?", [before_id]))
        found = 0
        after: list[Statement] = []
        while True:
            query, values = sql.find_checkpoints(conditions + after, _PAGE)
            rows = await self._rows(query, *values)
            for saved in map(self._decode, rows):
                if limit is not None and found >= limit:
                    return
                if all(saved.metadata.get(key) == value for key, value in (filter or {}).items()):
                    found += 1
                    yield await self._with_writes(saved)
            if len(rows) < _PAGE:
                return
            after = [("(checkpoint_id, thread_id, namespace) < (?, ?, ?)", rows[-1][:3])]

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories = {channel: DeltaChannelHistory(writes=[]) for channel in channels}
        unseeded = set(channels)
        async with aclosing(self._ancestors(config, channels)) as ancestors:
            while unseeded and (saved := await anext(ancestors, None)):
                for write in reversed(saved.pending_writes or []):
                    if write[1] in unseeded:
                        histories[write[1]]["writes"].append(write)
                values = saved.checkpoint["channel_values"]
                for channel in unseeded & values.keys():
                    histories[channel]["seed"] = values[channel]
                unseeded -= values.keys()
        for history in histories.values():
            history["writes"].reverse()
        return histories

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await self._commit([self._encode(config, checkpoint, metadata)])
        return _Address.of(config, checkpoint["id"]).config

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        await self._commit(self._encode_writes(_Address.of(config), writes, task_id, task_path))

    async def adelete_thread(self, thread_id: str) -> None:
        await self.aprune([thread_id], strategy="delete")

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        with off_the_loop():
            await delete_runs(self._db, map(str, run_ids))
        await self._purge()

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._commit(sql.copy_thread(str(source_thread_id), str(target_thread_id)))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in _STRATEGIES:
            raise InvalidInput(
                f"There is no strategy {strategy!r}. {suggest(strategy, _STRATEGIES)}"
            )
        for thread_id in map(str, thread_ids):
            if strategy == "delete":
                await self._commit(sql.forget_statements(thread_id))
                continue
            for (namespace,) in await self._rows(sql.GET_NAMESPACES, thread_id):
                oldest = await self._oldest_needed(_Address(thread_id, namespace, ""))
                await self._commit(sql.forget_before(*oldest))
        await self._purge()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return wait(self.aget_tuple(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        async def batches() -> AsyncGenerator[list[CheckpointTuple], None]:
            async for saved in self.alist(config, filter=filter, before=before, limit=limit):
                yield [saved]

        return iterate(batches())

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return wait(self.aget_delta_channel_history(config=config, channels=channels))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return wait(self.aput(config, checkpoint, metadata, new_versions))

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        wait(self.aput_writes(config, writes, task_id, task_path))

    def delete_thread(self, thread_id: str) -> None:
        """Delete all of a thread's checkpoints.

        Args:
            thread_id: As in the graph's config.
        """
        wait(self.adelete_thread(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints of some runs.

        Those that a `DeltaChannel` of another run still needs stay, and go with the last such run.

        Args:
            run_ids: Each is matched against the `run_id` in a checkpoint's metadata.
        """
        wait(self.adelete_for_runs(run_ids))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy all of a thread's checkpoints, with their writes.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: The copy's id.
        """
        wait(self.acopy_thread(source_thread_id, target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Delete the old checkpoints of some threads.

        Args:
            thread_ids: The threads.
            strategy: `"keep_latest"` keeps the latest checkpoint of each graph and subgraph, and
                the earlier ones that a `DeltaChannel` still needs. `"delete"` keeps none.
        """
        wait(self.aprune(thread_ids, strategy=strategy))

    async def _rows(self, query: str, *values: Any) -> Sequence[Row]:
        with off_the_loop():
            return await self._db.rows(query, *values)

    async def _commit(self, statements: Iterable[Statement]) -> None:
        statements = [*statements]
        if statements:
            with off_the_loop():
                await self._db.batch(statements)

    async def _purge(self) -> None:
        with off_the_loop():
            await self._db.purge()

    async def _ancestors(
        self, config: RunnableConfig, channels: Sequence[str]
    ) -> AsyncGenerator[CheckpointTuple, None]:
        """From its parent back, with their writes to these channels. It reads a page at a time."""
        saved = await self.aget_tuple(config)
        while saved and saved.parent_config:
            parent = _Address.of(saved.parent_config)
            conditions = _conditions(parent._replace(checkpoint_id="").config)
            conditions.append(("checkpoint_id <= ?", [parent.checkpoint_id]))
            query, values = sql.find_checkpoints(conditions, limit=_ANCESTORS_IN_A_PAGE)
            rows = await self._rows(query, *values)
            if not rows or rows[0][0] != parent.checkpoint_id:
                return
            query, values = sql.find_writes(*parent, oldest=rows[-1][0], channels=channels)
            writes = defaultdict(list)
            for checkpoint_id, *write in await self._rows(query, *values):
                writes[checkpoint_id].append(write)
            wanted = parent.checkpoint_id
            for row in rows:
                if row[0] == wanted:  # the others are of other branches
                    saved = self._decode(row)
                    yield saved._replace(pending_writes=self._decode_writes(writes[wanted]))
                    wanted = row[3]

    async def _oldest_needed(self, latest: _Address) -> _Address:
        """A `DeltaChannel` is rebuilt from the writes since its last snapshot, so those stay."""
        saved = await self.aget_tuple(latest.config)
        if saved is None:
            return latest
        deltas = saved.metadata.get("counters_since_delta_snapshot") or {}
        missing = deltas.keys() & saved.checkpoint["channel_versions"].keys()
        while (missing := missing - saved.checkpoint["channel_values"].keys()) and (
            parent := saved.parent_config and await self.aget_tuple(saved.parent_config)
        ):
            saved = parent
        return _Address.of(saved.config)

    def _encode(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> Statement:
        metadata = get_checkpoint_metadata(config, metadata)
        run_id = metadata.get("run_id")
        return sql.PUT_CHECKPOINT, (
            *_Address.of(config, checkpoint["id"]),
            get_checkpoint_id(config),
            str(run_id) if run_id else None,
            team_thread_of(checkpoint["channel_values"]),
            *self.serde.dumps_typed([checkpoint, metadata]),
        )

    def _encode_writes(
        self, address: _Address, writes: Writes, task_id: str, task_path: str
    ) -> Iterator[Statement]:
        for index, (channel, value) in enumerate(writes):
            slot = WRITES_IDX_MAP.get(channel, index)
            encoded = self.serde.dumps_typed(value)
            yield sql.PUT_WRITE, (*address, task_id, slot, task_path, channel, *encoded)

    def _decode(self, row: Row) -> CheckpointTuple:
        checkpoint_id, thread_id, namespace, parent_id, kind, data = row
        checkpoint, metadata = self.serde.loads_typed((kind, data))
        parent = _Address(thread_id, namespace, parent_id).config if parent_id else None
        config = _Address(thread_id, namespace, checkpoint_id).config
        return CheckpointTuple(config, checkpoint, metadata, parent)

    async def _with_writes(self, saved: CheckpointTuple) -> CheckpointTuple:
        rows = await self._rows(sql.GET_WRITES, *_Address.of(saved.config))
        return saved._replace(pending_writes=self._decode_writes(rows))

    def _decode_writes(self, rows: Iterable[Sequence[Any]]) -> builtins.list[PendingWrite]:
        in_order = sorted(rows, key=lambda row: writes_sort_key(*row[:3]))
        return [
            (task_id, channel, self.serde.loads_typed((kind, data)))
            for _, task_id, _, channel, kind, data in in_order
        ]


def _conditions(config: RunnableConfig | None) -> list[Statement]:
    """What a config selects. A key that it leaves out matches everything."""
    given = (config or {}).get("configurable", {})
    wanted = {
        "thread_id": given.get("thread_id"),
        "namespace": given.get("checkpoint_ns"),
        "checkpoint_id": given.get("checkpoint_id") or None,
    }
    return [(f"{key} = ?", [str(value)]) for key, value in wanted.items() if value is not None]
