"""The team as a LangGraph graph, and as a drawing."""

from __future__ import annotations

import pathlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Unpack, overload

from teamgraph.runs.options import Schema
from teamgraph.state.results import Output
from teamgraph.team_methods.base import FilePath
from teamgraph.team_methods.threads import ThreadMethods
from teamgraph.thread import Thread

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph
    from langgraph.types import Checkpointer

    from teamgraph.embedded.graph import GraphOptions
    from teamgraph.views.drawing import View


class GraphMethods(ThreadMethods[Output]):
    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        deps: object = None,
        output_schema: Schema = None,
        shares: Collection[str] = (),
        **options: Unpack[GraphOptions],
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """Make the team's LangGraph graph, to invoke alone or to use as a node in your own.

        It takes `messages`, and optionally `state`. It pauses with an interrupt whose value lists
        the requirements, and is resumed with a decision or a list of them.

        Args:
            checkpointer: Any LangGraph saver. As a node, `None` makes each visit a new thread, and
                `True` keeps one thread across visits.
            deps: For `RunContext.deps`. By default, tools get the invocation's `context`.
            output_schema: What each answer must be, as for `run`. The state's `output` is the
                validated object.
            shares: As a node, the keys that it shares with its parent besides `messages`, such as
                `["state"]`.
            **options: LangGraph's own: `store`, `interrupt_before`, `interrupt_after`, `name` and
                `debug`.

        Raises:
            DefinitionError: A function lists the members, so the team has no one graph.

        Examples:
            >>> from langgraph.checkpoint.memory import InMemorySaver
            >>> from teamgraph import Agent, Team
            >>> from teamgraph.testing import AutoModel
            >>> team = Team("support", [Agent("billing")], model=AutoModel())
            >>> graph = team.compile(InMemorySaver())
            >>> config = {"configurable": {"thread_id": "1"}}
            >>> graph.invoke({"messages": [("user", "Hello")]}, config)["messages"][-1].content
            'Done by lead.'
        """
        from teamgraph.embedded.graph import compile_team
        from teamgraph.embedded.invocation import CompiledTeam

        compiled = CompiledTeam(self.storage, self.bound, deps, output_schema, tuple(shares))
        return compile_team(compiled, checkpointer, **options)

    @overload
    def draw(
        self, path: None = None, *, view: View = "team", thread: Thread | str | None = None
    ) -> str: ...
    @overload
    def draw(
        self, path: FilePath, *, view: View = "team", thread: Thread | str | None = None
    ) -> pathlib.Path: ...
    def draw(
        self,
        path: FilePath | None = None,
        *,
        view: View = "team",
        thread: Thread | str | None = None,
    ) -> pathlib.Path | str:
        """Draw the team, on this machine and with no key.

        Args:
            path: A file whose name ends in `.mmd` (Mermaid), `.dot`, `.svg` or `.png`. The last two
                need the `draw` extra.
            view: `"team"` shows members, tools and the handoff map. `"graph"` shows the nodes and
                edges of the compiled graph.
            thread: A thread or its id, to show the way that it took, and where it failed or waits.

        Returns:
            The file's path or, with no `path`, Mermaid text. A notebook shows that as a picture.

        Raises:
            InvalidInput: The file has another ending or cannot be written, or the map has more than
                20,000 edges.

        Examples:
            >>> from teamgraph import Agent, Team
            >>> team = Team("desk", [Agent("writer"), Agent("editor")], mode="pipeline")
            >>> "writer" in team.draw()
            True
            >>> team.draw("desk.dot").name
            'desk.dot'
        """
        from teamgraph.views.drawing import draw

        if isinstance(thread, str):
            thread = self.thread(thread)
        return draw(self._bound, path, view=view, journal=thread.read() if thread else None)
