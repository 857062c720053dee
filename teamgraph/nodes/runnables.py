"""A LangChain `Runnable` as a member. A LangGraph graph pauses and goes on at its checkpoints."""

from collections.abc import Mapping
from typing import Any, cast

import ormsgpack
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.errors import GraphDrained
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl, get_runtime
from langgraph.types import Command

from teamgraph.errors import Blocked, InvalidInput, TeamGraphError
from teamgraph.langgraph_internals import dump_saver, own_settings, saver_for
from teamgraph.nodes.live_step import LiveStep, is_counted
from teamgraph.nodes.questions import Interrupted, Question
from teamgraph.nodes.runtime import TurnError
from teamgraph.spec.assignment import Assignment
from teamgraph.spec.context import RunContext
from teamgraph.spec.reported_usage import read_usage
from teamgraph.state.values import Json

_ONE_MORE_CALL = {"steps": 1, "tokens": 0, "cost": 0}
_BREAKPOINT = ""
"""Stands for the id of an interrupt, at an `interrupt_before` or `interrupt_after`."""


async def run_runnable(runnable: Runnable[Any, Any], given: Assignment, ctx: RunContext) -> Any:
    step = cast(LiveStep, ctx.step)
    counter = _UsageCounter(step)
    messages = [*convert_to_messages(given.history), HumanMessage(given.text)]
    config = merge_configs(var_child_runnable_config.get(), {"callbacks": [counter]})
    if isinstance(runnable, Pregel):
        output = await _GraphRun(runnable, ctx, counter).run({"messages": messages}, config)
    else:
        output = await runnable.ainvoke({"messages": messages}, config)
    if counter.problem:
        raise counter.problem
    return _result_in(output)


def _result_in(output: Any) -> Any:
    if isinstance(output, BaseMessage):
        return str(output.text)
    if isinstance(output, Mapping) and output.get("structured_response") is not None:
        return output["structured_response"]
    messages = output.get("messages") if isinstance(output, Mapping) else None
    if messages is None:
        messages = getattr(output, "messages", None)
    if messages is None and not isinstance(output, Mapping | None):
        return output
    last = convert_to_messages(messages[-1:] if isinstance(messages, list) else [])
    if not last or isinstance(last[0], HumanMessage) or not last[0].text:
        raise InvalidInput(
            'A runnable member gets and gives {"messages": [...]}, and this one added no text. '
            "For a graph with other keys, call it from a function member."
        )
    return str(last[0].text)


class _UsageCounter(BaseCallbackHandler):
    """Reports each model call, and has a graph stop at its next checkpoint once a limit is met."""

    run_inline = True

    def __init__(self, step: LiveStep) -> None:
        self._step = step
        self.control = RunControl()
        self.problem: TeamGraphError | None = None

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        if is_counted.get():
            return
        generation = next((one for choices in response.generations for one in choices), None)
        message = generation.message if isinstance(generation, ChatGeneration) else None
        reported, model = (response.llm_output or {}).get("token_usage"), None
        if isinstance(message, AIMessage):
            reported = message.usage_metadata or reported
            model = message.response_metadata.get("model_name")
        try:
            self._step.add_usage(read_usage(reported, {"requests": 1}, model))
        except TeamGraphError as problem:
            self.problem = problem
        if self.problem or self._step.overrun(_ONE_MORE_CALL):
            self.control.request_drain()


class _GraphRun:
    """One try of a graph. Its checkpoints are kept in the step's note, so any process goes on."""

    def __init__(
        self, graph: Pregel[Any, Any, Any, Any], ctx: RunContext, counter: _UsageCounter
    ) -> None:
        assert ctx.step
        self._ctx, self._counter, self._resumption = ctx, counter, ctx.step.resumption
        note = ormsgpack.unpackb(self._resumption.note) if self._resumption else {}
        self._thread_id: str = note.get("thread_id", ctx.call_id)
        self._answers = self._resumption.answer_count if self._resumption else 0
        is_answered = self._answers > note.get("answers", 0)  # a cancel voids a question
        self._asked: str | None = note.get("asked") if is_answered else None
        self._saver = saver_for(graph, note.get("checkpoints"))
        self._began_at = self._latest_checkpoint()
        store = graph.store or get_runtime().store
        self._graph = graph.copy({"checkpointer": self._saver, "store": store})

    async def run(self, messages: Json, config: RunnableConfig) -> Any:
        config["configurable"] = own_settings(config) | {"thread_id": self._thread_id}
        config.pop("recursion_limit", None)  # the graph's own applies
        token = var_child_runnable_config.set(None)  # or it would be a subgraph of the team's
        try:
            return await self._invoke(messages, config)
        except GraphDrained:
            if self._counter.problem:
                raise self._failure(self._counter.problem) from self._counter.problem
            raise Interrupted(None, self._note(None)) from None
        except Blocked:
            raise
        except Exception as error:
            raise self._failure(error) from error
        finally:
            var_child_runnable_config.reset(token)

    async def _invoke(self, messages: Json, config: RunnableConfig) -> Any:
        graph = self._graph
        given: Any = None if self._resumption else messages
        if self._resumption and self._asked:
            given = Command(resume={self._asked: self._resumption.answer})
        context = self._ctx.deps if graph.context_schema else None
        control = self._counter.control
        output = await graph.ainvoke(
            given, config, context=context, control=control, durability="exit", version="v2"
        )
        if output.interrupts:
            first = output.interrupts[0]
            question = Question(first.value, cast(Json | None, first.response_schema))
            raise Interrupted(question, self._note(first.id))
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            waiting = (await graph.aget_state(config)).next
            if waiting:
                question = Question(f"It has paused before {', '.join(waiting)}. Go on?")
                raise Interrupted(question, self._note(_BREAKPOINT))
        return output.value

    def _failure(self, error: Exception) -> TurnError:
        """The next try repeats no finished node. If none finished, it asks its question again."""
        failure = TurnError(f"{type(error).__name__}: {error}")
        latest = self._latest_checkpoint()
        if latest and not (self._asked and latest == self._began_at):
            failure.note = self._note(None)
        return failure

    def _latest_checkpoint(self) -> str | None:
        saved = self._saver.get_tuple({"configurable": {"thread_id": self._thread_id}})
        return saved.checkpoint["id"] if saved else None

    def _note(self, asked: str | None) -> bytes:
        note = {"thread_id": self._thread_id, "asked": asked, "answers": self._answers}
        return ormsgpack.packb(note | {"checkpoints": dump_saver(self._saver)})
