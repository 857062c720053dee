"""Routers. Each reads `next` from the state, and takes only edges that its graph declares."""

from collections.abc import Collection, Hashable
from typing import Any

from langgraph.constants import END, START
from langgraph.graph.state import StateGraph
from langgraph.types import Send

from teamgraph.errors import DefinitionError
from teamgraph.graphs.shape import APPROVAL, CLOSE, DISPATCH, OPEN
from teamgraph.graphs.state import Next, NodeInput, NodeMove
from teamgraph.state.values import USER

Builder = StateGraph[Any, Any, Any, Any]
ROUTER = "next"


def targets_of(builder: Builder, source: str) -> Collection[Hashable]:
    """Where a node's conditional edges lead."""
    return builder.branches[source][ROUTER].ends or ()


def route_agent(state: NodeInput) -> str:
    return str(state.get("next") or END)


def route_after_close(state: NodeInput) -> str:
    return APPROVAL if state.get("next") else END


class TeamRouter:
    """Sends each turn that can go on to its node. With none, the team is done or must wait."""

    def __init__(self, builder: Builder, team: str, *, is_outermost: bool) -> None:
        self._builder, self._team = builder, team
        self._last = CLOSE if is_outermost else END
        self._resumer = APPROVAL if is_outermost else DISPATCH

    def __call__(self, state: NodeInput) -> str | list[Send]:
        upcoming: Next | None = state.get("next")
        if not upcoming:
            return []  # the last node of this superstep routes for all
        if upcoming["status"] == "done":
            return self._last
        if upcoming["status"] != "working":
            return APPROVAL
        indirect = [move for move in upcoming["moves"] if not self._is_direct(move, upcoming)]
        if indirect and upcoming["resumed"]:
            return self._resumer
        for move in indirect:
            self._check_deferred(move, upcoming)
        if indirect:
            return DISPATCH
        superstep = upcoming["superstep"]
        moves = upcoming["moves"]
        return [Send(move["to"], {"turn": move["turn"], "superstep": superstep}) for move in moves]

    def _is_direct(self, move: NodeMove, upcoming: Next) -> bool:
        sources = [move["source"]] if move["source"] else upcoming["after"]
        return any(self._has_edge(source, move["to"]) for source in sources)

    def _check_deferred(self, move: NodeMove, upcoming: Next) -> None:
        """Work that was passed some turns ago comes by `dispatch`, if its sender has the edge."""
        source, sender = move["source"] or upcoming["after"][-1], move["sender"]
        if sender is None:  # a member goes on with its own work, or the lead collects results
            may_pass = source not in (START, OPEN)
        else:
            may_pass = sender == USER or self._has_edge(sender, move["to"])
        if not (may_pass and self._has_edge(source, DISPATCH)):
            raise DefinitionError(
                f"The graph of {self._team!r} has no edge from {source!r} to {move['to']!r}. "
                "A mode can only use its `starters` and the edges of the handoff map."
            )

    def _has_edge(self, source: str, target: str) -> bool:
        return target in targets_of(self._builder, source)
