"""From all that can be given as cases to a list of `Case`s, each with a name of its own."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from teamgraph.checkpoints.new_thread import title_of
from teamgraph.checkpoints.store import Store
from teamgraph.debug import export
from teamgraph.errors import InvalidInput, TeamGraphError
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.case_files import cases_at
from teamgraph.evaluation.matching import canonical_json
from teamgraph.evaluation.recorded_thread import RecordedThread
from teamgraph.evaluation.trial_run import request_of
from teamgraph.runs.request import RunRequest
from teamgraph.spec.inferred import MixedList
from teamgraph.state.values import digest
from teamgraph.thread import Thread

CaseSource = Case | Thread | str | os.PathLike[str]
Cases = CaseSource | Iterable[CaseSource] | MixedList


async def read_cases(sources: Cases) -> list[Case]:
    """Each is checked here, so that a mistake is found before anything is spent."""
    is_several = isinstance(sources, Iterable) and not isinstance(sources, str)
    listed = cast(Iterable[object], sources) if is_several else [sources]
    given = [case for source in listed for case in _cases_in(source)]
    if not given:
        raise InvalidInput("There are no cases to evaluate.")
    cases = [await _prepared(case) for case in given]
    return _with_distinct_names(cases, chosen=[case.name is not None for case in given])


def _cases_in(source: object) -> list[Case]:
    if isinstance(source, Case):
        return [source]
    if isinstance(source, Thread):
        return [Case(source)]
    if isinstance(source, str | os.PathLike):
        return cases_at(source)
    raise InvalidInput(f"A case is a Thread, a Case or a path, not {source!r:.80}.")


async def _prepared(case: Case) -> Case:
    if isinstance(case.task, os.PathLike):
        case = dataclasses.replace(case, task=await _imported(Path(case.task)))
    if isinstance(case.task, Thread):
        return from_recording(await RecordedThread.read(case.task), case)
    if case.recording:
        return case
    try:
        request = request_of(case, "check")
        if request.text is None:
            raise InvalidInput("It needs a task.")
    except TeamGraphError as error:
        raise InvalidInput(
            f"The case {case.name or case.task!r:.80} cannot run. {error}"
        ) from error
    name = _default_name(request.text, request) if case.name is None else str(case.name)
    return dataclasses.replace(case, name=name or "Untitled")


def _default_name(task: str, request: RunRequest) -> str:
    """Cases that begin alike must keep their names in any order, or a baseline mixes them up."""
    title = title_of(task)
    files = [file.url or digest(file.data or b"") for file in request.files]
    inputs = [request.before, files, request.user_id, request.state]
    if title.split() == task.split() and not any(inputs):
        return title
    return f"{title} #{digest(canonical_json([task, *inputs]))[:8]}"


def from_recording(recording: RecordedThread, given: Case) -> Case:
    if given.user_id or given.state or given.files or given.output_schema:
        raise InvalidInput("A case that is made from a thread takes only `expected` and `name`.")
    expected, result = given.expected, recording.result
    if expected is None and result:
        expected = result.content
    return Case(
        recording.task,
        expected,
        str(given.name or recording.thread.id),
        user_id=recording.user_id,
        recording=recording,
    )


async def _imported(path: Path) -> Thread:
    store = Store.at(None)
    journal = await export.import_export(store, export.read_export(path), None)
    return Thread(store, journal.row)


def _with_distinct_names(cases: list[Case], chosen: list[bool]) -> list[Case]:
    """A second case with the same task is `task (2)`."""
    counts: dict[str | None, int] = {}
    named: dict[str | None, Case] = {}
    for case, is_chosen in zip(cases, chosen, strict=True):
        if is_chosen and case.name in named:
            raise InvalidInput(f"Two cases are named {case.name!r}. A baseline needs them apart.")
        name = case.name
        while name in named:
            counts[case.name] = counts.get(case.name, 1) + 1
            name = f"{case.name} ({counts[case.name]})"
        named[name] = dataclasses.replace(case, name=name)
    return list(named.values())
