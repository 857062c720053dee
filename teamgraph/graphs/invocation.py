"""One invocation of a team's graph, as its nodes see it."""

from abc import ABC, abstractmethod

from langchain_core.runnables import RunnableConfig

from teamgraph.graphs.state import Status, Update
from teamgraph.graphs.superstep import Superstep
from teamgraph.nodes.runtime import Runtime
from teamgraph.state.tree import Turn

INVOCATION = "__teamgraph"
"""Its key in `configurable`. LangGraph saves no key that starts with two underscores."""


class Invocation(ABC):
    """The part that differs between `team.run` and a graph that a LangGraph program invokes."""

    def __init__(self) -> None:
        self.supersteps: dict[int, Superstep] = {}
        """The current one of each team at work, by its id."""
        self.is_fresh = True
        """Whether no superstep has begun, so that any send must come from a checkpoint."""

    @abstractmethod
    async def open(self, config: RunnableConfig) -> Runtime:
        """Start the run that the graph's input asks for."""

    @abstractmethod
    async def resume(self, config: RunnableConfig) -> Runtime | None:
        """The run at work, taken up from a checkpoint if need be. `None` if it has ended."""

    @abstractmethod
    async def wait_for_decisions(self, config: RunnableConfig, status: Status) -> Runtime | None:
        """Interrupt while a person is needed. Then as `resume`."""

    @abstractmethod
    async def come_to_rest(self) -> Status:
        """Hear that no node has work, and say whether the run waits for a person or is done."""

    @abstractmethod
    async def close(self, config: RunnableConfig) -> Update | None:
        """The graph's output. `None` if a failed run is being tried again."""

    def mark(self) -> int:
        """Where the records stand now, for `update`."""
        return 0

    def update(self, turn: Turn | None, since: int, *, is_outermost: bool) -> Update:
        """A node's new records, and what they say it did. Empty if the journal alone keeps them."""
        return {}

    def progress(self) -> Update:
        """The changes to the graph's output keys since the last superstep."""
        return {}
