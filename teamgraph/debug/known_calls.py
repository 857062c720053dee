"""What a fork must know of its parent's calls, so as not to do the same thing again."""

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

from teamgraph.debug.steps import has_raised
from teamgraph.state.inherited import is_call_to, signature, signature_of
from teamgraph.state.records import CallStarted, Record, ThreadForked, ToolFinished
from teamgraph.state.tree import RecordedStep, ThreadState


def add_known_calls(
    forked: ThreadForked, parent: ThreadState, child: ThreadState, records: list[Record]
) -> None:
    """These are the parent's calls, and those that it knew of from its own parent."""
    before: dict[str, list[ToolFinished]] = {}
    after: dict[str, list[ToolFinished]] = defaultdict(list)
    in_doubt = set(parent.in_doubt)
    called = []
    for call, step in _call_steps(parent):
        output = cast(ToolFinished | None, step.output)
        is_before_cut = step.key in child.steps and not child.steps[step.key].is_open
        if not (is_before_cut or step.failure):
            called.append(call)
        is_half_done = output is None and step.note is not None  # a runnable paused or failed
        if step.is_open or is_half_done or (output and output.timed_out):
            in_doubt.add(call)
        elif step.failure and step.kind == "function":
            forked.retried.append(call)
        elif output and step.key in child.steps:
            before[call] = [output]
        elif output:
            after[call].append(output)
    _add_decided_calls(forked, parent)
    for run_key, inherited in parent.inherited.items():
        if run_key.number >= child.run.number:
            called += inherited.called
            forked.edited |= inherited.edited
            forked.waiting += inherited.waiting
            for call, results in inherited.results.items():
                after[call] += results
    names = _names_by_call(parent, records).items()
    known = before | after
    forked.names = {call: sorted(by) for call, by in names if by.isdisjoint(forked.live)}
    forked.carried = {call: known[call] for call in forked.names if call in known}
    forked.in_doubt = [call for call in forked.names if call in in_doubt and call not in known]
    forked.called = list(dict.fromkeys(called))


def _add_decided_calls(forked: ThreadForked, parent: ThreadState) -> None:
    """The calls that a person changed, and those that a person may yet let through."""
    for asked in parent.requirements.values():
        opened, call = asked.opened, parent.calls.get(asked.key)
        if call is None or opened.requirement_kind not in ("approval", "external"):
            continue
        shown = signature_of(call.name, opened.arguments)
        if call.started and call.started.arguments != opened.arguments:
            forked.edited[shown] = signature(call.started)
        elif call.step is None and call.result is None and asked.key.run == parent.run.key:
            forked.waiting.append(shown)


def retry_failed_calls(forked: ThreadForked, tool: str) -> None:
    """Have a mended tool's failed calls run again. One that later worked keeps that result."""
    for call in [call for call in forked.carried if is_call_to(tool, call)]:
        forked.carried[call] = [one for one in forked.carried[call] if not has_raised(one)]
        if not forked.carried[call]:
            del forked.carried[call]
            forked.retried.append(call)


def _call_steps(thread: ThreadState) -> Iterator[tuple[str, RecordedStep]]:
    """Each with its call's signature."""
    for step in thread.steps.values():
        if isinstance(step.started, CallStarted):
            yield signature(step.started), step


def _names_by_call(thread: ThreadState, records: list[Record]) -> dict[str, set[str]]:
    names: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if isinstance(record.body, ThreadForked):
            for call, known in record.body.names.items():
                names[call].update(known)
    for call, step in _call_steps(thread):
        names[call].update([step.name, *step.path])
    return names
