"""LangGraph's `interrupt()` in a tool or a hook, as an `input` requirement."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from teamgraph.nodes.runtime import Output, Runtime
from teamgraph.state.keys import Key
from teamgraph.state.records import RequirementOpened, StepStarted
from teamgraph.state.tree import Turn
from teamgraph.state.values import storable, to_text


class Interrupted(BaseException):
    """A function called `interrupt`. It is no `Exception`, so is never taken for its failure."""

    def __init__(self, value: Any) -> None:
        super().__init__("It waits for an answer, and then runs again from its top.")
        self.value = value


class InterruptRejected(Exception):
    """A person would not answer an interrupt. The message is their reason."""


def as_interrupted(error: BaseException) -> Interrupted | None:
    errors = sys.modules["langgraph.errors"]
    if isinstance(error, errors.GraphInterrupt) and error.args and error.args[0]:
        return Interrupted(error.args[0][0].value)
    return None


async def run_interruptible(
    runtime: Runtime,
    turn: Turn,
    key: Key,
    started: StepStarted,
    work: Callable[[], Awaitable[Output]],
    *,
    sync: bool = False,
) -> Output:
    """Make a step of the user's code, in which `interrupt` returns each answer given so far."""
    from teamgraph.langgraph_internals import resuming_with

    answers: list[Any] = []
    while runtime.run.asked and (key.interrupt(len(answers)), "input") in runtime.run.asked:
        answers.append(_answer(runtime, turn, key.interrupt(len(answers)), None))
    while True:
        try:
            with resuming_with(answers):
                return await runtime.effects.run(turn, key, started, work, sync=sync)
        except Interrupted as interrupted:
            value = interrupted.value
        answers.append(_answer(runtime, turn, key.interrupt(len(answers)), value))


def _answer(runtime: Runtime, turn: Turn, key: Key, value: Any) -> Any:
    asked = RequirementOpened(
        requirement_kind="input",
        path=turn.path,
        message=to_text(value),
        arguments={"value": storable(value)},
    )
    decision = runtime.gates.decision(turn, key, asked)
    if decision.action == "reject":
        raise InterruptRejected(to_text(decision.value or ""))
    return storable(decision.value)
