"""A thread's timeline, with each step's exact input and output."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts.inputs import input_of
from teamgraph.state.records import Record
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
    _effect: RecordedStep = field(repr=False)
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
    if output is None:
        return None
    if kind != "model":
        return output.get("result", output.get("text"))
    reasoning = {"reasoning": output["reasoning"]} if "reasoning" in output else {}
    return storable({"text": output.get("text", ""), "calls": output.get("calls", [])} | reasoning)


async def load_prompts(journal: Journal) -> None:
    inputs = (effect.input for effect in journal.thread.effects.values())
    await journal.load(name for i in inputs if (name := i.get("prompt")))


def blobs_used(records: Iterable[Record]) -> set[str]:
    """The hash of each setup, file and prompt that these records point to."""
    names = set()
    for record in records:
        body = record.body
        if record.kind == "run":
            names |= {body["setup"], *(file.get("hash") for file in body.get("files", ()))}
        elif record.kind == "started":
            names.add(body.get("prompt"))
    return names - {None}


def steps_of(journal: Journal) -> list[Step]:
    return [_step(i, effect, journal) for i, effect in enumerate(journal.thread.effects.values())]


def _error_of(effect: RecordedStep, journal: Journal) -> str | None:
    if effect.error is not None:
        return str(effect.error["error"]) or "It failed."
    if effect.output is None:
        is_running = effect.turn.run is journal.thread.run and journal.row.is_leased
        return None if is_running else "It was cut off."
    if effect.output.get("failed"):
        return str(effect.output["result"])
    if effect.output.get("timed_out"):  # a hook gave the model something in place of the error
        return "It timed out."
    return None


def _step(index: int, effect: RecordedStep, journal: Journal) -> Step:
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
        _error_of(effect, journal),
        effect.key,
        effect,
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
    for step in sorted(steps, key=_asked_order):
        if step._effect.turn.run is not run:
            run = step._effect.turn.run
            lines += _message_lines({"role": "user", "content": run.terms["task"]})
        name = step.name if step.kind in ("tool", "hook") else ""
        given = _dumped(step.input) if step.kind == "tool" else ""
        lines.append(f"{'/'.join(step.path)}: {step.kind} {name} {given}".rstrip())
        output = said(step.output)
        if output is None and step.error:
            output = f"Error: {step.error}"
        lines += (f"  {line}" for line in readable(output or ""))
    return lines


def _asked_order(step: Step) -> list[tuple[float, ...]]:
    def place(part: str) -> tuple[float, ...]:
        if part[0].isdigit():
            return tuple(map(int, part.split(".")))
        return (float("inf") if part.startswith(("post", "heard")) else 0,)

    return [place(part) for part in step.key.split("/")]
