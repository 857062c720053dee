"""A thread's timeline, with each step's exact input and output."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.prompts.inputs import input_of
from teamgraph.prompts.system import Prompt
from teamgraph.state.activity import is_in_progress
from teamgraph.state.outputs import item_label
from teamgraph.state.records import (
    CallStarted,
    ModelStarted,
    StepKind,
    StepOutput,
    SummaryStarted,
    ToolFinished,
    blobs_used,
)
from teamgraph.state.stored_files import StoredFile
from teamgraph.state.tree import RecordedStep
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path, storable

Origin = Literal["made", "edited", "carried", "given"]


@dataclass(frozen=True, eq=False)
class Step:
    """One model call, tool call, function member's turn, summary, plan, hook or look-up.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import ScriptedModel
        >>> clerk = Agent("clerk", model=ScriptedModel(["It has shipped."]))
        >>> result = clerk.run("Where is order 17?")
        >>> [step] = clerk.thread(result.thread_id).steps()
        >>> step.member, step.kind, step.output["text"]
        ('clerk', 'model', 'It has shipped.')
    """

    index: int
    """Its place in `Thread.steps()`, from 0. `fork` and `try_step` take it."""
    kind: StepKind
    """`model`, `tool`, `function`, `summary`, `reasoning`, `hook` or `memory`."""
    name: str
    """Of the model, tool, member or hook."""
    path: Path
    """The names from the outer team down to its member."""
    run_id: str
    """The run that it is part of."""
    started_at: datetime = field(repr=False)
    """When its first try began, in UTC."""
    duration: float | None = field(repr=False)
    """Seconds from the start of its first try to the end of its last."""
    usage: Usage = field(repr=False)
    """The tokens and cost of its model requests."""
    error: str | None
    """Why it failed, or that it was cut off. A failed tool's `output` is what the model got."""
    key: str = field(repr=False)
    """Its place in the tree of work. Events carry it as `step`."""
    origin: Origin = field(repr=False)
    """Of its output: `made` by the step itself, `edited` in a fork, `carried` from the same call in
    the original thread, or `given` as the answer to a requirement."""
    copied: bool = field(repr=False)
    """In a fork: it is from before the cut."""
    _recorded: RecordedStep = field(repr=False)
    _journal: Journal = field(repr=False)

    @property
    def member(self) -> str:
        """The name of the member that made it: the last of `path`."""
        return self.path[-1]

    @property
    def item(self) -> str | None:
        """Inside a `Map`: the start of the item that it worked on."""
        turn = self._recorded.turn.item
        return item_label(turn.opened.task) if turn else None

    @property
    def replaced(self) -> bool:
        """Whether an edit or a regenerate has taken its run out of the conversation."""
        return self._recorded.turn.run.replaced_by is not None

    @property
    def aside(self) -> bool:
        """Whether it answered the user while the run waited for a decision."""
        return self._recorded.turn.opened.aside

    @property
    def heard(self) -> list[str]:
        """The steering messages that came into its model's request since the turn's last reply."""
        step = self._recorded
        if not step.turn.heard or self.kind != "model":
            return []
        return [one.text for one in step.turn.heard if one.replies == step.key.number - 1]

    @property
    def marks(self) -> list[str]:
        """A word for each way in which it is no ordinary step of the conversation."""
        marks = {self.origin: self.origin != "made", "replaced": self.replaced, "aside": self.aside}
        marks["waiting"] = self.is_waiting
        return [mark for mark, holds in marks.items() if holds]

    @property
    def is_waiting(self) -> bool:
        """Whether it stopped to ask a question, and runs again once that is answered.

        Such a step called `interrupt`, and has no `error`.
        """
        failure = self._recorded.failure
        return bool(failure and failure.interrupted)

    @property
    def is_running(self) -> bool:
        """Whether it has begun, and has neither ended nor been cut off."""
        return self.duration is None and self.error is None

    @property
    def instructions(self) -> str | None:
        """A model's own instructions. For a summary, or in format 1, its whole system prompt."""
        started = self._recorded.started
        if not isinstance(started, ModelStarted | SummaryStarted):
            return None
        prompt = Prompt.read(self._journal.blobs[started.prompt])
        if prompt.profile is None:
            return prompt.system
        if started.ref.instructions is not None:
            return started.ref.instructions
        return "\n\n".join(filter(None, prompt.profile.instructions))

    @cached_property
    def input(self) -> Any:
        """A model's `{"messages", "tools"}` as sent, a tool's arguments, or a hook's text."""
        step = self._recorded
        return storable(input_of(self._journal, step.turn, step.key, step.started))

    @property
    def output(self) -> Any:
        """A model's `{"text", "calls"}`, or any other step's text. `fork` takes the same."""
        return output_of(self.kind, self._recorded.output)

    @property
    def files(self) -> list[StoredFile]:
        """Those that a tool or a function returned."""
        output = self._recorded.output
        refs = output.files if isinstance(output, ToolFinished) else []
        return [*map(self._journal.open_file, refs)]

    @property
    def has_raised(self) -> bool:
        """Whether it is a call that ended in an error, so that a fork from it makes it again."""
        if self.kind == "function":
            return self._recorded.failure is not None and not self.is_waiting
        return has_raised(self._recorded.output)

    def to_dict(self, *, whole: bool = True) -> Json:
        """Give this step as JSON.

        Args:
            whole: With `False`, its input and output are left out.
        """
        names: tuple[str, ...] = (
            "index",
            "kind",
            "name",
            "run_id",
            "duration",
            "error",
            "key",
            "origin",
            "copied",
        )
        names += ("replaced", "aside", "heard", "item")
        described = {name: getattr(self, name) for name in names} | {"path": list(self.path)}
        described |= {"started_at": self.started_at.isoformat(), "usage": self.usage.to_dict()}
        described["files"] = [file.to_dict() for file in self.files]
        if whole:
            described |= {"input": self.input, "output": self.output}
        return described


def output_of(kind: str, output: StepOutput | None) -> Any:
    if output is None:
        return None
    if isinstance(output, ToolFinished):
        return output.result
    if kind != "model":
        return output.text if output.retry is None else f"Sent back: {output.retry}"
    reply = {"text": output.text or "", "calls": [*map(dataclasses.asdict, output.calls)]}
    if output.reasoning:
        reply["reasoning"] = output.reasoning
    return reply


def has_raised(output: StepOutput | None) -> bool:
    """Whether a tool ended in an error. One that timed out or went stale may still be at work."""
    if not isinstance(output, ToolFinished):
        return False
    return output.failed and not (output.timed_out or output.stale)


async def load_prompts(journal: Journal) -> None:
    await journal.load(blobs_used(step.started for step in journal.thread.steps.values()))


def steps_of(journal: Journal) -> list[Step]:
    answered = _answered_calls(journal)
    return [
        _step(index, recorded, journal, _origin_of(recorded, answered))
        for index, recorded in enumerate(journal.thread.steps.values())
    ]


def step_at(journal: Journal, index: int) -> Step:
    steps = steps_of(journal)
    if type(index) is not int or not -len(steps) <= index < len(steps):
        there = f"Its steps are 0 to {len(steps) - 1}." if steps else "It has none yet."
        raise InvalidInput(f"The thread has no step {index!r}. {there}")
    return steps[index]


def _answered_calls(journal: Journal) -> set[str]:
    """The keys of the calls whose latest decision gave their result."""
    actions = {
        asked.key: asked.decision.action
        for asked in journal.thread.decided.values()
        if asked.decision and asked.requirement.kind != "input"
    }
    return {key for key, action in actions.items() if action == "answer"}


def _origin_of(recorded: RecordedStep, answered: set[str]) -> Origin:
    started = recorded.started
    if started.edited:
        return "edited"
    if isinstance(started, CallStarted) and started.carried:
        return "carried"
    return "given" if recorded.key in answered else "made"


def _error_of(recorded: RecordedStep, journal: Journal) -> str | None:
    output = recorded.output
    if recorded.failure and recorded.failure.interrupted:
        return None
    if recorded.failure:
        return recorded.failure.error or "It failed."
    if output is None:
        if is_in_progress(journal.thread, recorded) and journal.row.is_leased:
            return None
        return "It was cut off."
    if isinstance(output, ToolFinished) and output.failed:
        return output.result
    if isinstance(output, ToolFinished) and output.timed_out:  # a hook replaced the error
        return "It timed out."
    return None


def _step(index: int, recorded: RecordedStep, journal: Journal, origin: Origin) -> Step:
    duration = None
    if not recorded.is_open and recorded.finished_at is not None:
        duration = max(recorded.finished_at - recorded.started_at, 0)
    return Step(
        index,
        recorded.kind,
        recorded.name,
        recorded.path,
        recorded.turn.run.id,
        datetime.fromtimestamp(recorded.started_at, UTC),
        duration,
        (recorded.usage or Usage()).copy(),
        _error_of(recorded, journal),
        str(recorded.key),
        origin,
        recorded.copied,
        recorded,
        journal,
    )
