"""Steps as lines of text, and the differences between them."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from teamgraph.debug.steps import Step
from teamgraph.state.values import Json, digest

_WIDTH = 160
_MOST_CHARACTERS = 100_000
_SENTENCE = re.compile(rf".{{1,{_WIDTH}}}?(?:[.!?;] |$)|.{{1,{_WIDTH}}}")


def readable(value: Any) -> list[str]:
    """A step's input or output as lines, with texts unescaped so that they diff line by line."""
    match value:
        case {"messages": [{"role": "system"}, *_] as messages, "tools": tools}:
            lines = [line for message in messages for line in _message_lines(message)]
            lines += [f"offered: {_dumped(tool['function'])}" for tool in tools]
            if "schema" in value:
                lines.append(f"schema: {_dumped(value['schema'])}")
            return lines
        case "":
            return []
        case str():
            return value.split("\n")
    return _dumped(value, 2).split("\n")


def _message_lines(message: Json) -> list[str]:
    calls = (call["function"] for call in message.get("tool_calls", ()))
    lines = readable(message.get("content", ""))
    lines += (f"-> {call['name']} {call['arguments']}" for call in calls)
    return [f"{message['role']}:", *(f"  {line}" for line in lines)]


def output_text(output: Json | str | None) -> str | None:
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
    lines = difflib.unified_diff(_split(old), _split(new), old_name, new_name, lineterm="", n=2)
    return "\n".join(map(escaped, lines))


def _split(lines: Sequence[str]) -> list[str]:
    pieces = []
    for line in lines:
        if len(line) > _WIDTH:
            pieces += _SENTENCE.findall(line)
        else:
            pieces.append(line)
    return pieces


@dataclass(frozen=True)
class Entry:
    """What the user said, or what a step gave. Two are equal if they read the same."""

    maker: str
    """The user, or a member and its kind of step."""
    heading: str
    lines: tuple[str, ...]
    step: Step | None = field(default=None, compare=False)
    is_replaced: bool = field(default=False, compare=False)
    """For a task: an edit or a regenerate took its run out of the conversation."""


def entries_of(steps: Sequence[Step]) -> list[Entry]:
    """Each task and step, in the order asked, so that timing cannot show."""
    entries, run = [], None
    for step in sorted(steps, key=lambda step: step._recorded.key.position):
        if step._recorded.turn.run is not run:
            run = step._recorded.turn.run
            entries.append(_said(run.opened.task, is_replaced=step.replaced))
        entries += map(_said, step.heard)
        entries.append(_entry(step))
    return entries


def _said(text: str, *, is_replaced: bool = False) -> Entry:
    return Entry("user", "user:", tuple(readable(text)), is_replaced=is_replaced)


def _entry(step: Step) -> Entry:
    maker = f"{'/'.join(step.path)}: {step.kind}"
    if step.kind in ("tool", "hook"):
        maker += f" {step.name}"
    heading = maker
    if step.kind == "tool":
        heading += f" {_dumped(step.input)}"
    output = output_text(step.output)
    if output is None and step.error:
        output = f"Error: {step.error}"
    lines = readable(_start_of(output or ""))
    lines += (f"file {file.name}: {file.id}" for file in step.files)
    return Entry(maker, heading, tuple(lines), step)


def _start_of(text: str) -> str:
    """The hash stands for the rest, so that a difference there still shows."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    rest = text[_MOST_CHARACTERS:]
    return f"{text[:_MOST_CHARACTERS]}\n[{len(rest):,} more characters: {digest(rest.encode())}]"


def timeline(steps: Sequence[Step]) -> list[str]:
    lines = []
    for entry in entries_of(steps):
        heading = "user, since replaced:" if entry.is_replaced else entry.heading
        lines += [heading, *(f"  {line}" for line in entry.lines)]
    return lines
