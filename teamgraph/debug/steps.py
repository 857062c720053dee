"""A thread's timeline, with each step's exact input and output."""

from __future__ import annotations

import dataclasses
import difflib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts.inputs import input_of
from teamgraph.state.records import StepOutput, ToolFinished, blobs_used
from teamgraph.state.tree import RecordedStep
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path, storable

_WIDTH = 160
_SENTENCE = re.compile(rf".{{1,{_WIDTH}}}?(?:[.!?;] |$)|.{{1,{_WIDTH}}}")


@dataclass(frozen=True, eq=False)
class Step:
    """One model call, tool call, summary, plan, hook or look-up of facts."""

    index: int
    kind: str
    """`model`, `tool`, `summary`, `reasoning`, `hook` or `memory`."""
    name: str
    """Of the model, tool or hook."""
    path: Path
    run_id: str
    started_at: datetime = field(repr=False)
    duration: float | None = field(repr=False)
    usage: Usage = field(repr=False)
    error: str | None
    """Why it failed, or that it was cut off. A failed tool's `output` is what the model got."""
    key: str = field(repr=False)
    """Its place in the tree of work. Events carry it as `step`."""
    _recorded: RecordedStep = field(repr=False)
    _journal: Journal = field(repr=False)

    @property
    def member(self) -> str:
        return self.path[-1]

    @cached_property
    def input(self) -> Any:
        """A model's `{"messages", "tools"}` as sent, a tool's arguments, or a hook's text."""
        step = self._recorded
        return storable(input_of(self._journal, step.turn, step.key, step.started))

    @property
    def output(self) -> Any:
        """A model's `{"text", "calls"}`, or any other step's text. `fork` takes the same."""
        return output_of(self.kind, self._recorded.output)

    def to_dict(self, *, whole: bool = True) -> Json:
        names = ("index", "kind", "name", "run_id", "duration", "error", "key")
        described = {name: getattr(self, name) for name in names} | {"path": list(self.path)}
        described |= {"started_at": self.started_at.isoformat(), "usage": self.usage.to_dict()}
        return described | ({"input": self.input, "output": self.output} if whole else {})


def output_of(kind: str, output: StepOutput | None) -> Any:
    if output is None:
        return None
    if isinstance(output, ToolFinished):
        return output.result
    if kind != "model":
        return output.text
    reply = {"text": output.text or "", "calls": [*map(dataclasses.asdict, output.calls)]}
    if output.reasoning:
        reply["reasoning"] = output.reasoning
    return reply


async def load_prompts(journal: Journal) -> None:
    await journal.load(blobs_used(step.started for step in journal.thread.steps.values()))


def steps_of(journal: Journal) -> list[Step]:
    return [_step(i, recorded, journal) for i, recorded in enumerate(journal.thread.steps.values())]


def _error_of(recorded: RecordedStep, journal: Journal) -> str | None:
    output = recorded.output
    if recorded.failure:
        return recorded.failure.error or "It failed."
    if output is None:
        is_running = recorded.turn.run is journal.thread.run and journal.row.is_leased
        return None if is_running else "It was cut off."
    if isinstance(output, ToolFinished) and output.failed:
        return output.result
    if isinstance(output, ToolFinished) and output.timed_out:  # a hook replaced the error
        return "It timed out."
    return None


def _step(index: int, recorded: RecordedStep, journal: Journal) -> Step:
    ended = None if recorded.is_open else recorded.finished_at
    return Step(
        index,
        recorded.kind,
        recorded.name,
        recorded.path,
        recorded.turn.run.id,
        datetime.fromtimestamp(recorded.started_at, UTC),
        ended and max(ended - recorded.started_at, 0),
        (recorded.usage or Usage()) + Usage(),
        _error_of(recorded, journal),
        str(recorded.key),
        recorded,
        journal,
    )


def readable(value: Any) -> list[str]:
    """A step's input or output as lines, with texts unescaped so that they diff line by line."""
    match value:
        case {"messages": [{"role": "system"}, *_] as messages, "tools": tools}:
            lines = [line for message in messages for line in _message_lines(message)]
            lines += [f"offered: {_dumped(tool['function'])}" for tool in tools]
            return lines + ([f"schema: {_dumped(value['schema'])}"] if "schema" in value else [])
        case str():
            return value.split("\n") if value else []
    return _dumped(value, 2).split("\n")


def _message_lines(message: Json) -> list[str]:
    calls = (call["function"] for call in message.get("tool_calls", ()))
    lines = readable(message.get("content", ""))
    lines += (f"-> {call['name']} {call['arguments']}" for call in calls)
    return [f"{message['role']}:", *(f"  {line}" for line in lines)]


def said(output: Json | str | None) -> str | None:
    """A step's output as text, without the ids that differ on every run."""
    if not isinstance(output, dict):
        return output
    calls = (f"-> {call['name']} {_dumped(call['arguments'])}" for call in output["calls"])
    return "\n".join(filter(None, [output["text"], *calls]))


def _dumped(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def escaped(line: str) -> str:
    """With each character that a terminal would hide, or obey, spelt out."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)


def difference(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str) -> str:
    """A unified diff. A long line goes sentence by sentence, so that a small change shows."""

    def pieces(lines: Sequence[str]) -> list[str]:
        cut = (_SENTENCE.findall(line) if len(line) > _WIDTH else [line] for line in lines)
        return [piece for line in cut for piece in line]

    lines = difflib.unified_diff(pieces(old), pieces(new), old_name, new_name, lineterm="", n=2)
    return "\n".join(map(escaped, lines))


def timeline(steps: Sequence[Step]) -> list[str]:
    """Each task and what each step gave, in the order asked, so that timing cannot show."""
    lines, run = [], None
    for step in sorted(steps, key=lambda step: step._recorded.key.position):
        if step._recorded.turn.run is not run:
            run = step._recorded.turn.run
            lines += _message_lines({"role": "user", "content": run.opened.task})
        name = step.name if step.kind in ("tool", "hook") else ""
        given = _dumped(step.input) if step.kind == "tool" else ""
        lines.append(f"{'/'.join(step.path)}: {step.kind} {name} {given}".rstrip())
        output = said(step.output)
        if output is None and step.error:
            output = f"Error: {step.error}"
        lines += (f"  {line}" for line in readable(output or ""))
    return lines
