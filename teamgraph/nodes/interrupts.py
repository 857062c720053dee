"""LangGraph's `interrupt()` in a tool or a hook, as an `input` requirement."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from teamgraph.nodes.questions import Interrupted, InterruptRejected, Question
from teamgraph.nodes.runtime import Output, Runtime
from teamgraph.state.keys import Key
from teamgraph.state.records import RequirementOpened, StepStarted
from teamgraph.state.tree import Turn
from teamgraph.state.values import storable, to_text


async def run_interruptible(
    runtime: Runtime,
    turn: Turn,
    key: Key,
    started: StepStarted,
    work: Callable[[], Awaitable[Output]],
    *,
    sync: bool = False,
    answers: "Answers | None" = None,
) -> Output:
    """Make a step of the user's code, in which `interrupt` returns each answer given so far."""
    from teamgraph.langgraph_internals import resuming_with

    answers = answers or Answers(runtime, turn, key)
    if runtime.run.asked:
        answers.take_recorded()
    while True:
        try:
            with resuming_with(answers.values):
                return await runtime.effects.run(turn, key, started, work, sync=sync)
        except Interrupted as interrupted:
            question = interrupted.question
        if question:
            answers.ask(question)


class Answers:
    """What a person has told one step. Its methods raise `Suspended` while an answer is due."""

    def __init__(self, runtime: Runtime, turn: Turn, key: Key) -> None:
        self._runtime, self._turn, self._key = runtime, turn, key
        self._questions: list[Question] = []
        self.values: list[Any] = []

    @property
    def _next_key(self) -> Key:
        return self._key.interrupt(len(self._questions))

    def take_recorded(self) -> None:
        recorded = self._runtime.run.asked
        while (self._next_key, "input") in recorded:
            self.ask(Question(**recorded[self._next_key, "input"].requirement.arguments))

    def ask(self, question: Question) -> None:
        if question.problem and self.values:
            question = replace(self._questions[-1], problem=question.problem)
            self.values.pop()
        asked = _requirement(self._turn, question)
        decision = self._runtime.gates.decision(self._turn, self._next_key, asked)
        if decision.action == "reject":
            raise InterruptRejected(to_text(decision.value or ""))
        self._questions.append(question)
        self.values.append(storable(decision.value))


def _requirement(turn: Turn, question: Question) -> RequirementOpened:
    message, arguments = to_text(question.value), {"value": question.value}
    if question.response_schema:
        arguments["response_schema"] = question.response_schema
    if question.problem:
        arguments["problem"] = question.problem
        message += f"\nThe last answer did not fit: {question.problem}"
    return RequirementOpened(
        requirement_kind="input", path=turn.path, message=message, arguments=storable(arguments)
    )
