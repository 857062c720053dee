"""Words for a terminal. What comes from a model, a tool or a store stays text."""

import json
import re
from typing import Any

from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path

_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and moves of the cursor
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links and the clipboard
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]"
)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")


def printable(text: str) -> str:
    """Text without anything that a terminal would obey, other than new lines and tabs."""
    return _CONTROLS.sub("", text)


def one_line(text: str, width: int = 100) -> str:
    """The start of a text, on one line."""
    line = " ".join(printable(text[: width * 8]).split())
    if len(line) <= width:
        return line
    return f"{line[: width - 1]}…"


def json_text(value: Any, indent: int | None = None) -> str:
    """JSON that loses nothing, with each character that cannot be seen spelt out."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=str)
    return _BEYOND_ASCII.sub(_visible, text)


def _visible(character: re.Match[str]) -> str:
    if character[0].isprintable():
        return character[0]
    return json.dumps(character[0])[1:-1]


def call_text(tool: str, arguments: Json) -> str:
    """A call on one line, with all of its arguments."""
    pairs = (f"{_name(name)}={json_text(value)}" for name, value in arguments.items())
    return f"{_name(tool)}({', '.join(pairs)})"


def _name(name: str) -> str:
    if re.fullmatch(r"[\w.-]+", name):
        return name
    return json_text(name)


def who(path: Path) -> str:
    """A member's place in the outer team, such as `research/writer`."""
    return "/".join(path[1:] or path)


def counted(number: float, noun: str) -> str:
    if number != 1:
        noun += "s"
    return f"{number:,.0f} {noun}"


def dollars(cost: float) -> str:
    """A cost that is not nothing never reads as nothing."""
    if 0 < cost < 0.0001:
        return "under $0.0001"
    if 0 < cost < 0.1:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"


def usage_text(usage: Usage) -> str:
    tokens = counted(usage.total_tokens, "token")
    if usage.estimated:
        tokens = f"about {tokens}"
    text = f"{counted(usage.requests, 'model call')}, {tokens}"
    if usage.cost:
        text += f", {dollars(usage.cost)}"
    return text


def requirement_text(requirement: Requirement) -> str:
    """What is asked. A call is never cut short, since a person decides on what they read."""
    member = who(requirement.path)
    if requirement.tool is None:
        if requirement.kind == "input":
            return f"{member} asks: {requirement.message}"
        return requirement.message
    call = call_text(requirement.tool, requirement.arguments)
    asked = {
        "approval": f"{member} wants to run {call}",
        "input": f"{member} needs {', '.join(requirement.fields)} for {call}",
        "external": f"{member} needs the result of {call}",
        "uncertain": f"{member} was cut off in {call}, which may have taken effect or still be "
        "running",
    }[requirement.kind]
    notes = requirement.message.split("\n")[1:]
    return ". ".join([asked, *notes])


def ending_text(result: RunResult) -> str:
    """How a run ended, what it spent, and in which thread."""
    spent = f"{usage_text(result.usage)}, {result.duration:.1f} s, thread {result.thread_id}"
    ending = result.status.capitalize()
    if result.stop_reason and result.status in ("completed", "stopped"):
        ending += f": {result.stop_reason}"
    return f"{ending} ({spent})"
