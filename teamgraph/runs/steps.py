"""A thread's timeline, with each step's exact input and output."""

from __future__ import annotations

import difflib
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts.inputs import input_of
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path, storable
from teamgraph.state.work import Effect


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
    """Why it has no output, if it failed or was cut off."""
    key: str = field(repr=False)
    """Its place in the tree of work. Events carry it as `step`."""
    _effect: Effect = field(repr=False)
    _journal: Journal = field(repr=False)

    @property
    def member(self) -> str:
        return self.path[-1]

    @cached_property
    def input(self) -> Any:
        """A model's `{"messages", "tools"}` as sent, a tool's arguments, or a hook's text."""
        return storable(input_of(self._journal, self._effect.turn, self.key, self._effect.input))

    @property
    def output(self) -> Any:
        """A model's `{"text", "calls"}`, or any other step's text. `fork` takes the same."""
        return output_of(self.kind, self._effect.output)

    def to_dict(self, *, whole: bool = True) -> Json:
        names = ("index", "kind", "name", "run_id", "duration", "error", "key")
        described = {name: getattr(self, name) for name in names} | {"path": list(self.path)}
        described |= {"started_at": self.started_at.isoformat(), "usage": self.usage.to_dict()}
        return described | ({"input": self.input, "output": self.output} if whole else {})


def output_of(kind: str, output: Json | None) -> Any:
    if output is None or kind != "model":
        return output and output.get("result", output.get("text"))
    reasoning = {"reasoning": output["reasoning"]} if "reasoning" in output else {}
    return storable({"text": output.get("text", ""), "calls": output.get("calls", [])} | reasoning)


async def load_prompts(journal: Journal) -> None:
    inputs = (effect.input for effect in journal.thread.effects.values())
    await journal.load(name for i in inputs if (name := i.get("prompt") or i.get("messages")))


def steps_of(journal: Journal) -> list[Step]:
    return [_step(i, effect, journal) for i, effect in enumerate(journal.thread.effects.values())]


def _step(index: int, effect: Effect, journal: Journal) -> Step:
    error = effect.error and effect.error["error"]
    if effect.is_open and not (journal.exists and journal.row.is_leased):
        error = "It was cut off."
    ended = None if effect.is_open else effect.finished_at
    return Step(
        index,
        effect.kind,
        effect.input["name"],
        effect.path,
        effect.turn.run.id,
        datetime.fromtimestamp(effect.started_at, UTC),
        ended and max(ended - effect.started_at, 0),
        (effect.usage or Usage()) + Usage(),
        error or None,
        effect.key,
        effect,
        journal,
    )


def readable(value: Any) -> list[str]:
    """A step's input or output as lines, with texts unescaped so that they diff line by line."""
    if not isinstance(value, dict) or "messages" not in value:
        return value.splitlines() if isinstance(value, str) else _dumped(value, 2).splitlines()
    lines = []
    for message in value["messages"]:
        calls = [call["function"] for call in message.get("tool_calls", ())]
        lines += [
            f"{message['role']}:",
            *(f"  {line}" for line in readable(message.get("content", ""))),
        ]
        lines += [f"  -> {call['name']} {call['arguments']}" for call in calls]
    lines += [f"offered: {_dumped(tool['function'])}" for tool in value["tools"]]
    return lines + ([f"schema: {_dumped(value['schema'])}"] if "schema" in value else [])


def _dumped(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def difference(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(old, new, old_name, new_name, lineterm="", n=2))


def timeline(steps: Sequence[Step]) -> list[str]:
    """What each step gave, in the order asked, so that the timing of parallel work cannot show."""
    lines = []
    for step in sorted(steps, key=_asked_order):
        output = step.output if step.error is None else f"Error: {step.error}"
        name = "" if step.kind == "model" else step.name
        given = _dumped(step.input) if step.kind == "tool" else ""
        lines.append(f"{'/'.join(step.path)}: {step.kind} {name} {given}".rstrip())
        if isinstance(output, dict):
            calls = (f"-> {call['name']} {_dumped(call['arguments'])}" for call in output["calls"])
            output = "\n".join(itertools.chain(output["text"].splitlines(), calls))
        lines += (f"  {line}" for line in (output or "").splitlines())
    return lines


def _asked_order(step: Step) -> list[tuple[float, ...]]:
    def place(part: str) -> tuple[float, ...]:
        if part[0].isdigit():
            return tuple(map(int, part.split(".")))
        return (float("inf") if part.startswith("post") else 0,)

    return [place(part) for part in step.key.split("/")]
