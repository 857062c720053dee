"""From YAML or JSON text to plain data that knows the line of each value."""

from __future__ import annotations

import contextlib
import functools
import json
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from teamgraph.errors import DefinitionError
from teamgraph.library.pasted_text import has_odd_layout, json_as_yaml, tidied
from teamgraph.state.store_files import REFUSAL, is_store_file
from teamgraph.state.values import Json, storable

MAX_BYTES = 1_000_000
MAX_DEPTH = 80
MAX_VALUES = 50_000
MAX_TEXT = 10_000_000
"""The last three count an alias as all that it stands for."""

Key = tuple[str | int, ...]
"""Where a value is: keys and list positions, from the top down."""

# YAML 1.2. By PyYAML's older rules `no` is false, `030` is 24 and `1:30` is 90.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"[-+]?[0-9](_?[0-9]){0,30}")
_NUMBER = re.compile(
    r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?P<exponent>[eE][-+]?[0-9]{1,2})?"
)
_TOO_DEEP = f"A team file can nest at most {MAX_DEPTH} levels deep."
SLASHES = "In YAML a comment starts with #, not with // or /*."
CURLY_QUOTES = 'Use straight quotes ("), not curly ones.'
_ADVICE = {
    r"^ *\t": "Indent with plain spaces, not tabs.",
    r"^ *(```|~~~)": "Take out the lines of ``` around it.",
    r"(^|\s)/[/*]": SLASHES,
    r"[“”]": CURLY_QUOTES,
    r"": "Check the indentation, and put quotes around text that has `: ` or starts with a sign.",
}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class TeamFileError(DefinitionError):
    """A team file cannot be used. `file`, `line` and `key` say where, as far as they are known."""

    def __init__(self, problem: str, file: str = "", line: int | None = None, key: Key = ()):
        self.problem = problem
        self.file = file
        self.line = line
        self.key = dotted(key)
        place = ", ".join(filter(None, (file, f"line {line}" if line else "", self.key)))
        super().__init__(f"{place}: {problem}" if place else problem)


@dataclass
class Document:
    """A file's data, and where each value was written."""

    name: str
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    unquoted: dict[Key, str] = field(default_factory=dict)
    """Each value that had no quotes, as it was typed."""
    has_misread_layout: bool = False

    def value_at(self, key: Key) -> Any:
        return functools.reduce(operator.getitem, key, self.data)

    def rename(self, key: Key, name: str) -> None:
        """Give a mapping's key another name. It keeps its place, and its lines."""
        mapping = self.value_at(key[:-1])
        items = [(name if old == key[-1] else old, value) for old, value in mapping.items()]
        mapping.clear()
        mapping.update(items)
        self._move(key, (*key[:-1], name))

    def _move(self, old: Key, new: Key) -> None:
        if old in self.lines:
            self.lines[new] = self.lines[old]
        if old in self.unquoted:
            self.unquoted[new] = self.unquoted[old]
        value = self.value_at(new)
        if isinstance(value, dict | list):
            for part in value if isinstance(value, dict) else range(len(value)):
                self._move((*old, part), (*new, part))

    def error(self, key: Key, problem: str) -> TeamFileError:
        return TeamFileError(problem, self.name, self.lines.get(key), key)


def dotted(key: Iterable[str | int]) -> str:
    """A key as people write it, such as `members[0].tools`."""
    text = ""
    for part in key:
        if isinstance(part, str) and part.isidentifier():
            text += f".{part}"
        else:
            text += f"[{part!r:.60}]"
    return text.removeprefix(".")


def scalar(text: str) -> Any:
    """What a value without quotes means."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    found = _NUMBER.fullmatch(text)
    if not found:
        return text
    number = float(text)
    # 200.000 stays a fraction, since it may mean 200,000.
    is_written_as_whole = bool(found["exponent"]) or text.endswith(".0")
    if is_written_as_whole and number.is_integer():
        return int(number)
    return number


def from_data(data: Json, name: str) -> Document:
    """Data that was never text. It has the same limits, and no lines."""
    try:
        document = parse(json.dumps(data, allow_nan=False, ensure_ascii=False), name)
    except TeamFileError as error:
        raise TeamFileError(error.problem, name) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise TeamFileError(f"A team's data must be plain JSON: {error}.", name) from None
    return Document(name, document.data)


def file_bytes(file: Path, name: str) -> bytes:
    """Enough of a file for `parse`, which refuses one that is too large. Errors call it `name`."""
    if is_store_file(file):
        raise TeamFileError(f"It cannot be read: {REFUSAL}.", name)
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise TeamFileError(f"It cannot be read: {error.strerror}.", name) from error


def parse(source: str | bytes, name: str) -> Document:
    if len(source) > MAX_BYTES:
        raise TeamFileError(f"A team file can have at most {MAX_BYTES:,} bytes.", name)
    try:
        text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    except UnicodeError as error:
        line = error.object[: error.start].count(b"\n") + 1  # type: ignore[attr-defined]
        raise TeamFileError("This is not UTF-8 text. Save it as UTF-8.", name, line) from None
    text = storable(text).removeprefix("\ufeff")
    try:
        document = _read(text, name)
    except TeamFileError:
        if tidied(text) == text:
            raise
        return _read(tidied(text), name)
    # Text that reads well as it is keeps its no-break spaces and slashes.
    if document.has_misread_layout or not isinstance(document.data, dict):
        with contextlib.suppress(TeamFileError):
            return _read(tidied(text), name)
    return document


def _read(text: str, name: str) -> Document:
    text = json_as_yaml(text)
    try:
        return _Reader(text, name).read()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except yaml.reader.ReaderError as error:
        line = text[: text.find(chr(error.character))].count("\n") + 1
        problem = f"Take out the control character U+{error.character:04X}."
        raise TeamFileError(problem, name, line) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> TeamFileError:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    lines = text.splitlines()
    at, since = (min(mark.line + 1, len(lines)) for mark in (marks[0], marks[-1]))
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and has a limit of its own
        return TeamFileError(_TOO_DEEP, name, at)
    context = ""
    if error.context and since != at:
        context = f" ({error.context} from line {since})"
    # A comment or a fence on the first line may trip the parser only much later.
    nearby = "\n".join(lines[:1] + lines[max(min(since, at - 1) - 1, 0) : at])
    advice = next(words for sign, words in _ADVICE.items() if re.search(sign, nearby, re.MULTILINE))
    return TeamFileError(f"This is not YAML or JSON: {error.problem}{context}. {advice}", name, at)


class _Reader:
    """Builds data from the parser's events. An alias reads its anchor's events again."""

    def __init__(self, text: str, name: str) -> None:
        self.document = Document(name)
        self.events: list[Any] = []
        self.targets: dict[int, int] = {}
        self.values = self.characters = 0
        anchors: dict[str, int] = {}
        depth = 0
        for at, event in enumerate(yaml.parse(text, _LOADER)):
            self.events.append(event)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._check_size(at, depth, at // 3)
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise self._error(at, f"There is no &{event.anchor} above this alias.")
                self.targets[at] = anchors[event.anchor]
            elif isinstance(event, yaml.NodeEvent) and event.anchor:
                anchors[event.anchor] = at

    def read(self) -> Document:
        starts = [
            at + 1
            for at, event in enumerate(self.events)
            if isinstance(event, yaml.DocumentStartEvent)
            and getattr(self.events[at + 1], "value", None) != ""
        ]
        if not starts:
            raise self._error(0, "It is empty. A team needs a `name` and `members`.")
        if len(starts) > 1:
            raise self._error(starts[1], "A file holds one team, and a second one starts here.")
        self.document.lines[()] = self._line(starts[0])
        self.document.data, _ = self._value(starts[0], (), 0)
        return self.document

    def _value(self, at: int, key: Key, depth: int) -> tuple[Any, int]:
        """The value that starts at this event, and the event after it."""
        event = self.events[at]
        self.values += 1
        self._check_size(at, depth, self.values)
        if at in self.targets:
            return self._value(self.targets[at], key, depth + 1)[0], at + 1
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(at, f"A team file takes no tags, such as {event.tag!r}.", key)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(at + 1, key, depth + 1)
        if isinstance(event, yaml.SequenceStartEvent):
            return self._list(at + 1, key, depth + 1)
        self.characters += len(event.value)
        if event.style or event.tag:
            self.document.unquoted.pop(key, None)
            return event.value, at + 1
        if key[-1:] in (("name",), ("model",)) and " //" in event.value:
            raise self._error(at, SLASHES, key)
        self.document.unquoted[key] = event.value
        self.document.has_misread_layout |= has_odd_layout(event.value)
        return scalar(event.value), at + 1

    def _list(self, at: int, key: Key, depth: int) -> tuple[list[Any], int]:
        items: list[Any] = []
        while not isinstance(self.events[at], yaml.SequenceEndEvent):
            self.document.lines[*key, len(items)] = self._line(at)
            item, at = self._value(at, (*key, len(items)), depth)
            items.append(item)
        return items, at + 1

    def _mapping(self, at: int, key: Key, depth: int) -> tuple[Json, int]:
        own: Json = {}
        merged: Json = {}
        seen: dict[str, int] = {}
        while not isinstance(self.events[at], yaml.MappingEndEvent):
            event = self.events[at]
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(at, "A key must be text. Put quotes around `{` and `[`.", key)
            name, inner = event.value, (*key, event.value)
            if not event.style and (name.startswith("//") or has_odd_layout(name)):
                self.document.has_misread_layout = True
            if name in seen:
                raise self._error(at, f"This key is already on line {seen[name]}.", inner)
            seen[name] = self.document.lines[inner] = self._line(at)
            self.characters += len(name)
            if name == "<<" and not event.style:
                merged, at = self._merged(at + 1, inner, depth)
            else:
                own[name], at = self._value(at + 1, inner, depth)
        for name in merged.keys() - own.keys():
            self.document.lines[*key, name] = seen["<<"]
        return merged | own, at + 1

    def _merged(self, at: int, key: Key, depth: int) -> tuple[Json, int]:
        value, after = self._value(at, key, depth)
        parts = value if isinstance(value, list) else [value]
        if not all(isinstance(part, dict) for part in parts):
            raise self._error(at, "Only mappings can be merged.", key)
        merged: Json = {}
        for part in reversed(parts):  # an earlier mapping wins
            merged |= part
        return merged, after

    def _check_size(self, at: int, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(at, _TOO_DEEP)
        if values > MAX_VALUES or self.characters > MAX_TEXT:
            raise self._error(
                at,
                f"With its aliases written out, a team file can have at most {MAX_VALUES:,} "
                f"values and {MAX_TEXT:,} characters.",
            )

    def _line(self, at: int) -> int:
        return int(self.events[at].start_mark.line) + 1

    def _error(self, at: int, problem: str, key: Key = ()) -> TeamFileError:
        return TeamFileError(problem, self.document.name, self._line(at), key)
