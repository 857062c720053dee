"""Cases on disk: exported threads, lists in YAML, JSON or JSON Lines, and folders of those."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from teamgraph.debug import export
from teamgraph.debug.files import read_json_file, read_text
from teamgraph.errors import InvalidInput, refuse_unknown
from teamgraph.evaluation import report
from teamgraph.evaluation.case import Case
from teamgraph.library.document import Document, TeamFileError, parse
from teamgraph.state.values import from_json

_YAML, _LINES = (".yaml", ".yml"), (".jsonl", ".ndjson")
_TEXT_KEYS = ("task", "expected", "name", "user_id", "thread")
_KEYS = (*_TEXT_KEYS, "state", "files", "output_schema")


def cases_at(given: str | os.PathLike[str]) -> list[Case]:
    """The case for an export has the export's path as its task."""
    path = Path(given).expanduser()
    if os.path.isfile(path):
        return _cases_in_file(path)
    if not os.path.isdir(path):
        raise InvalidInput(
            f"There is no file or folder {os.fspath(given)!r:.200}. "
            "A task is given as Case(task), and a stored thread as team.thread(id)."
        )
    files = [file for file in sorted(path.iterdir()) if not file.name.startswith(".")]
    readable = [file for file in files if file.suffix.lower() in (".json", *_YAML, *_LINES)]
    return [case for file in readable for case in _cases_in_file(file)]


def _cases_in_file(path: Path) -> list[Case]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".xlsx", ".xls", ".ods"):
        raise InvalidInput(f"Cases are read from YAML, JSON or JSON Lines, and {path} is a table.")
    if suffix in _YAML:
        entries = _yaml_entries(path)
    elif suffix in _LINES:
        entries = _line_entries(path)
    else:
        data = read_json_file(path, "file of cases")
        kind = data.get("format") if isinstance(data, dict) else None
        if kind == export.FORMAT:
            return [Case(path)]
        if kind == report.FORMAT:  # a baseline may lie beside its cases
            return []
        entries = {f"case {n}": entry for n, entry in enumerate(_listed(data, path), 1)}
    return [_case_of(entry, path, place) for place, entry in entries.items()]


def _listed(data: Any, path: Path) -> list[Any]:
    if not isinstance(data, list):
        raise InvalidInput(f"{path} is not an export, nor a list of cases that each have a `task`.")
    return data


def _yaml_entries(path: Path) -> dict[str, Any]:
    try:
        document = parse(read_text(path, "file of cases"), str(path))
    except TeamFileError as error:
        problem = str(error).replace("team file", "YAML file")
        raise InvalidInput(problem.partition(" A team needs")[0]) from None
    entries = {}
    for index, entry in enumerate(_listed(document.data, path)):
        place = f"case {index + 1}, line {document.lines.get((index,))}"
        entries[place] = _as_typed(document, index) if isinstance(entry, dict) else entry
    return entries


def _as_typed(document: Document, index: int) -> Any:
    """An answer such as `007` or `1.50` is text."""
    entry = dict(document.data[index])
    for key in _TEXT_KEYS:
        if entry.get(key) is not None:
            entry[key] = document.unquoted.get((index, key), entry[key])
    return entry


def _line_entries(path: Path) -> dict[str, Any]:
    text = read_text(path, "file of cases")
    entries = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                entries[f"line {number}"] = from_json(line)
        except ValueError as error:
            raise InvalidInput(f"{path}, line {number}: This is not JSON: {error}") from None
    return entries


def _case_of(entry: Any, path: Path, place: str) -> Case:
    """The paths in it start at the file's own folder."""
    if isinstance(entry, str):
        return Case(entry)
    if not isinstance(entry, dict):
        raise InvalidInput(f"{path}, {place}: A case is a task, or an object with a `task`.")
    refuse_unknown(entry, _KEYS, InvalidInput, f"{path}, {place}: A case has no key")
    options = dict(entry)
    task, thread = options.pop("task", None), options.pop("thread", None)
    if (task is None) == (thread is None):
        raise InvalidInput(f"{path}, {place}: A case needs either a `task` or a `thread`.")
    if thread is not None:
        task = path.parent / str(thread)
    files = options.pop("files", None) or []
    if not isinstance(files, list):
        files = [files]
    return Case(task, files=[_file_beside(path, str(file)) for file in files], **options)


def _file_beside(path: Path, file: str) -> Path | str:
    if file.startswith(("http://", "https://")):
        return file
    return path.parent / Path(file).expanduser()
