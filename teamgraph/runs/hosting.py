"""A team's graph in a user's own LangGraph program, with their checkpointer or none."""

import dataclasses
import json
from collections import OrderedDict
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import END
from langgraph.errors import GraphInterrupt
from langgraph.runtime import get_runtime
from langgraph.types import Checkpointer, interrupt

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, InvalidInput, TeamGraphError, ThreadNotFound
from teamgraph.graphs.blocks import HOST, SUPERSTEPS
from teamgraph.graphs.building import Graph, message_graph
from teamgraph.graphs.shape import APPROVAL, shape_of
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.tracing import trace
from teamgraph.runs.decisions import expire
from teamgraph.runs.ending import go_on, let_go, result_or_raise
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import admit
from teamgraph.spec.team import TeamSpec
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import Run
from teamgraph.state.values import Json, to_json
from teamgraph.tools import resources

_MOST_LIVE = 10_000
"""A caller may drop a stream between two nodes, and then nothing tells us."""


def compile_team(store: Store, team: BoundTeam, checkpointer: Checkpointer, deps: Any) -> Graph:
    for _, part in team.spec.walk():
        if isinstance(part, TeamSpec) and not part.members:
            raise DefinitionError(
                f"The members of {part.name!r} are chosen at run time, so it has no one graph."
            )
    graph = message_graph(shape_of(team)).copy({"checkpointer": checkpointer})
    host = GraphHost(store, team, deps)
    return graph.with_config(configurable={HOST: host}, recursion_limit=SUPERSTEPS)


def _for_interrupt(requirement: Requirement) -> Json:
    """LangGraph saves a resume value before we can refuse it, so say beforehand not to give one."""
    described = requirement.to_dict()
    if secret := requirement.secret_fields:
        described["message"] += (
            f"\nDo not resume with {', '.join(secret)}: LangGraph stores resume values, so a "
            "secret is refused. Let the tool take it from `deps`."
        )
    return described


class GraphHost:
    """Keeps each invocation's attempt between its nodes, and finds it again after a pause."""

    def __init__(self, store: Store, team: BoundTeam, deps: Any) -> None:
        self._store, self._team, self._deps = store, team, deps
        self._live: OrderedDict[str, Runtime] = OrderedDict()

    async def open(self, state: Json, config: RunnableConfig) -> Json:
        """Start a run. It joins the thread of the last one, if the messages carry on from there."""
        messages, thread_id = state["messages"], None
        if "thread" in state:
            ids = [message.id for message in messages]
            journal = await self._journal(state)
            last = journal.thread.run if journal.exists else None
            if last and last.key == state["turn"] and last.id in ids[:-1]:
                messages, thread_id = messages[ids.index(last.id) + 1 :], state["thread"]
        if not messages:
            raise InvalidInput('The graph takes {"messages": [...]} with at least one message.')
        user_id = config["configurable"].get("user_id")
        order = RunRequest.read(
            self._team.spec.name, messages, thread_id=thread_id, user_id=user_id
        )
        attempt = await self._admit(order)
        assert attempt
        await go_on(attempt)
        return {"thread": attempt.thread.id, "turn": attempt.run.key}

    async def attempt(self, state: Json, config: RunnableConfig) -> Runtime:
        attempt = self._live.get(state["thread"]) or await self._admit(
            RunRequest(state["thread"]), state
        )
        return attempt or await self._finished(state)

    async def approval(self, state: Json, config: RunnableConfig) -> None:
        thread_id = state["thread"]
        attempt = self._live.get(thread_id)
        if (
            attempt
            and attempt.run.ending is None
            and not (attempt.held and await self._let_go(attempt))
        ):
            await go_on(attempt)  # it is being retried, or a decision came by another way
            return
        journal = await self._journal(state, required=True)
        run = journal.thread.runs[int(state["turn"]) - 1]
        if run.requirements:
            attempt = await self._admit_decisions(state, journal, run)
        else:
            attempt = await self._admit(RunRequest(thread_id), state)
        await go_on(attempt or await self._finished(state))

    async def _admit_decisions(self, state: Json, journal: Journal, run: Run) -> Runtime | None:
        """LangGraph hands back every earlier resume value too, so only the last one may raise."""
        refusal: TeamGraphError | None = None
        while True:
            try:
                value = interrupt(_for_checkpoint([*map(_for_interrupt, run.requirements)]))
            except GraphInterrupt:
                if refusal is None:
                    raise
                async with journal.locked():
                    expire(journal)  # so that `invoke(None)` goes on after a late decision
                raise refusal from None
            try:
                order = RunRequest.read(self._team.spec.name, value, thread_id=state["thread"])
                if order.text is not None:
                    raise InvalidInput("Resume with a decision, or a list of them.")
                return await self._admit(order, state)
            except TeamGraphError as error:
                refusal = error

    async def close(self, state: Json, config: RunnableConfig) -> Json:
        attempt = await self.attempt(state, config)
        if attempt.run.ending is None:
            if not (attempt.halt or attempt.held or attempt.run.root.outcome):
                return {}  # this node raised before, so the caller is retrying the run
            await self._let_go(attempt)
        self.abandon(state)
        run = attempt.thread.runs[int(state["turn"]) - 1]
        result = result_or_raise(run, attempt.thread.id, attempt.cause)
        usage = result.usage
        answer = AIMessage(
            result.content,
            id=result.run_id,
            name=self._team.spec.name,
            response_metadata={
                k: getattr(result, k) for k in ("status", "stop_reason", "thread_id")
            },
            usage_metadata={
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "total_tokens": usage.total_tokens,
            },
        )
        return {"messages": [answer]}

    async def after_close(self, state: Json, config: RunnableConfig) -> str:
        return APPROVAL if state["thread"] in self._live else END

    def abandon(self, state: Json) -> None:
        if (attempt := self._live.pop(state.get("thread", ""), None)) and attempt.tracer:
            attempt.tracer.close(failed=attempt.run.ending is None)

    async def _let_go(self, attempt: Runtime) -> bool:
        if ended := await let_go(attempt):
            self._live.pop(attempt.thread.id, None)
            await resources.release(attempt.scope, paused=attempt.run.status == "paused")
        return ended

    async def _journal(self, state: Json, *, required: bool = False) -> Journal:
        journal = Journal(self._store, state["thread"])
        await journal.refresh()
        if required and not journal.exists:
            raise ThreadNotFound(
                f"This checkpoint's journal is not in the team's store ({self._store.db.name}). "
                "To resume in another process, give the team a `store` as well as a checkpointer.",
                thread_id=state["thread"],
            )
        return journal

    async def _admit(self, order: RunRequest, state: Json | None = None) -> Runtime | None:
        journal = (
            await self._journal(state, required=True)
            if state
            else Journal(self._store, order.thread_id)
        )
        context = get_runtime().context
        order = dataclasses.replace(order, deps=context if self._deps is None else self._deps)
        admitted = await admit(journal, self._team, order, "no lease")
        if not admitted.is_claimed:
            return None
        if shape_of(admitted.root).nodes != shape_of(self._team).nodes:
            raise DefinitionError("This thread has guests, who are not in the compiled graph.")
        attempt = Runtime(journal, admitted.root, deps=order.deps, user_id=journal.row.user_id)
        trace(attempt)
        self._live[attempt.thread.id] = attempt
        if len(self._live) > _MOST_LIVE:
            self._live.popitem(last=False)
        return attempt

    async def _finished(self, state: Json) -> Runtime:
        """An attempt that only reads, for a run that is over or still waits."""
        journal = await self._journal(state, required=True)
        attempt = self._live[journal.thread.id] = Runtime(
            journal, self._team, deps=None, user_id=None
        )
        return attempt


def _for_checkpoint(value: Any) -> Any:
    """LangGraph's checkpoints stop at 64 bits, so a longer integer is shown as text."""

    def integer(text: str) -> int | str:
        return int(text) if -(2**63) <= int(text) < 2**64 else text

    return json.loads(to_json(value), parse_int=integer)
