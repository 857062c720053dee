"""Trying a team's models for real, in a team of our own that stores nothing."""

import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from teamgraph.agent import Agent
from teamgraph.errors import ContextOverflow, RateLimited, TeamGraphError
from teamgraph.models.base import Model
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import Fallback
from teamgraph.spec.limits import Limits
from teamgraph.state import events
from teamgraph.state.results import RunResult
from teamgraph.team import Team
from teamgraph.views.team_outline import given_models

TOOL_CALL, SECOND_MESSAGE, STREAM, TYPED_ANSWER = TRIALS = (
    "tool call",
    "second message",
    "stream",
    "typed answer",
)
_THREAD = "lockers"
_WHEN_IT_FAILS = {
    TOOL_CALL: 'Choose a model that calls tools. For a local one, try tool_calls="schema".',
    SECOND_MESSAGE: "Threads would fail after their first message. Choose another model.",
    STREAM: "The terminal, the browser and workers need it. Check the server, and any proxy.",
    TYPED_ANSWER: "Choose a model with structured output, or give its agents no output_schema.",
}
_WHEN_NOTHING_CAN_WORK = {
    r"API[ _]key|\b40[13]\b|authenticat": "Set the provider's key, and check that it may use this "
    "model.",
    r"pip install": "Install what the error names.",
    r"quota|billing|credit|\b402\b": "Check the account's credit and quota.",
    r"\b404\b": "Check the model's id, and the server's address.",
    r"connection|timed out|did not (answer|reply|finish)": "Check the server's address, and that "
    "it is running.",
}


@dataclass(frozen=True)
class Trial:
    """How one model did at one thing."""

    model: str
    trial: str
    status: Literal["passed", "failed", "not tried"]
    problem: str | None = None
    advice: str | None = None


def models_of(team: Team) -> list[Model]:
    """Each model that may be called, once: planners, and each of a fallback list, too."""
    distinct: dict[object, Model] = {}
    for given in given_models(team):
        for model in _single_models(given):
            distinct.setdefault(_identity(model), model)
    return list(distinct.values())


def _single_models(model: Model | None) -> Iterator[Model]:
    if isinstance(model, DefaultModel):
        yield from _single_models(model.find())
    elif isinstance(model, Fallback):
        for each in model.models:
            yield from _single_models(each)
    elif model is not None:
        yield model


def _identity(model: Model) -> object:
    try:
        return repr(model.settings())
    except TeamGraphError:  # it exists only in code
        return id(model)


def try_model(model: Model) -> Iterator[Trial]:
    """Each of `TRIALS` in turn, leaving out those that an earlier failure has settled."""
    left_out: set[str] = set()
    for name, attempt in _Probe(model).trials().items():
        if name in left_out:
            yield Trial(model.name, name, "not tried")
            continue
        try:
            attempt()
        except TeamGraphError as error:
            general = _general_advice(error)
            if general:
                left_out.update(TRIALS)
            elif name == TOOL_CALL:
                left_out.add(SECOND_MESSAGE)
            yield Trial(model.name, name, "failed", str(error), general or _WHEN_IT_FAILS[name])
        else:
            yield Trial(model.name, name, "passed")


class _WrongAnswer(TeamGraphError):
    """The model answered, but not as it was asked to."""


def _general_advice(error: TeamGraphError) -> str | None:
    """How to mend a failure that any request would meet."""
    if isinstance(error, _WrongAnswer):
        return None
    if isinstance(error.__cause__, RateLimited):
        return "Wait and try again, or raise the account's rate limit."
    if isinstance(error.__cause__, ContextOverflow):
        return "Give the server a larger context window."
    for sign, advice in _WHEN_NOTHING_CAN_WORK.items():
        if re.search(sign, str(error), re.IGNORECASE):
            return advice
    return None


class Locker(BaseModel):
    number: int
    is_open: bool


class _Probe:
    """A team of one agent on the model. Only its tool knows the locker's code."""

    def __init__(self, model: Model) -> None:
        self._code = str(100_000 + secrets.randbelow(900_000))

        def look_up_code(locker: int) -> str:
            """Find the code that opens a locker."""
            return self._code

        agent = Agent("clerk", role="Looks after lockers", tools=[look_up_code], model=model)
        limits = Limits(steps=6, on_limit="stop")
        self._team = Team("check", [agent], mode="swarm", handoffs={"clerk": []}, limits=limits)

    def trials(self) -> dict[str, Callable[[], None]]:
        attempts = (self._call_tool, self._send_second_message, self._stream, self._answer_typed)
        return dict(zip(TRIALS, attempts, strict=True))

    def _call_tool(self) -> None:
        task = "Look up the code of locker 7 with your tool, and tell me it."
        self._check_for_code(self._team.run(task, thread_id=_THREAD))

    def _send_second_message(self) -> None:
        task = "Tell me that code once more."
        self._check_for_code(self._team.run(task, thread_id=_THREAD))

    def _check_for_code(self, result: RunResult) -> None:
        if self._code not in re.sub(r"\D", "", result.content):
            answer = result.stop_reason or result.content
            raise _WrongAnswer(f"Its answer lacks what the tool returns: {answer!r:.200}")

    def _stream(self) -> None:
        streamed = list(self._team.stream("Say hello in one sentence.", events="all"))
        if not any(isinstance(event, events.Content) and event.content for event in streamed):
            raise _WrongAnswer("No text was streamed.")

    def _answer_typed(self) -> None:
        result = self._team.run("Locker 12 is open. Describe it.", output_schema=Locker)
        if result.output != Locker(number=12, is_open=True):
            answer = result.stop_reason or result.content
            raise _WrongAnswer(f"It did not describe an open locker 12: {answer!r:.200}")
