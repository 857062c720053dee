"""A new thread, cut from another before one of its steps."""

import dataclasses
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.debug.steps import blobs_used
from teamgraph.errors import InvalidInput, suggest
from teamgraph.models.base import Reply, ToolCall
from teamgraph.nodes.asking import reply_record
from teamgraph.spec.team import TeamSpec
from teamgraph.state.records import Record
from teamgraph.state.reducer import ThreadState, signature
from teamgraph.state.tree import RecordedStep
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, to_text

UNCHANGED: Any = type("Unchanged", (), {"__repr__": lambda _: "UNCHANGED"})()


def live_names(
    live: str | Collection[str], team: TeamSpec | None, thread: ThreadState
) -> frozenset[str]:
    """Check names of tools, hooks and agents that are really to run."""
    names = frozenset([live] if isinstance(live, str) else live)
    effects = thread.effects.values()
    known = {effect.input["name"] for effect in effects if effect.kind in ("tool", "hook")}
    known |= {name for effect in effects for name in effect.path}
    if team:
        known |= {part.name for _, part in team.walk()} | {tool.name for tool in team.all_tools()}
    for name in names - known:
        raise InvalidInput(
            f"`live` names {name!r}, which is no tool or agent. {suggest(name, known)}"
        )
    return names


async def fork(
    parent: Journal, index: int, output: Any, live: frozenset[str], thread_id: str | None
) -> str:
    effects = list(parent.thread.effects.values())
    if type(index) is not int or not -len(effects) <= index < len(effects):
        there = f"Its steps are 0 to {len(effects) - 1}." if effects else "It has none yet."
        raise InvalidInput(f"The thread has no step {index!r}. {there}")
    step = effects[index]
    records = await parent.read(0, parent.seq)
    cut = next(i for i, r in enumerate(records) if (r.key, r.kind) == (step.key, "started"))
    kept = _without_unfinished(records[:cut])
    stand_in = None if output is UNCHANGED else _stand_in(parent.thread, step, output)
    await parent.load()

    child, row = Journal(parent.store, thread_id or uuid.uuid4().hex[:20]), parent.row
    columns = {"team": row.team, "user_id": row.user_id, "title": row.title, "origin": row.origin}
    async with child.locked(columns | {"parent": row.id, "named": int(thread_id is not None)}):
        if child.seq:
            raise InvalidInput(f"There is already a thread {child.thread.id!r}.")
        for name in blobs_used([*kept, records[cut]]):  # a later run's files stay behind
            child.keep(parent.blobs[name], name)
        for record in kept:
            child.add(record.kind, record.key, record.body, at=record.at)
        origin = {"parent": row.id, "step": index % len(effects)}
        known = _known_calls(parent.thread, child.thread, records, live)
        child.add("forked", child.thread.run.key, origin | known)
        if stand_in is not None:
            child.add("started", step.key, records[cut].body | {"carried": False, "edited": True})
            child.add("finished", step.key, stand_in)
        child.release("running")  # with no runner, so it reads `interrupted`
    for (number, name), guest in list(parent.store.guests.items()):
        if number == row.number:
            parent.store.guests[child.row.number, name] = guest
    return child.thread.id


def _without_unfinished(records: list[Record]) -> list[Record]:
    """Leave out the steps of the open run that were in flight at the cut. They are made afresh."""
    in_flight: dict[str, int] = {}
    for place, record in enumerate(records):
        if record.kind == "started":
            in_flight[record.key] = place
        elif record.kind == "finished":
            in_flight.pop(record.key, None)
        elif record.kind in ("ended", "continued", "run"):  # those were cut off, and stay in doubt
            in_flight.clear()
    dropped = set(in_flight.values())
    return [record for place, record in enumerate(records) if place not in dropped]


def _known_calls(
    parent: ThreadState, child: ThreadState, records: list[Record], live: frozenset[str]
) -> Json:
    """What the forked run must know, so as not to do the same thing again.

    These are the parent's calls, and those that it knew of from its own parent. `names` keeps the
    tool and the callers of each, for the `live` of a later fork.
    """
    names = _names_by_call(parent, records)
    before: dict[str, list[Json]] = {}
    after: dict[str, list[Json]] = defaultdict(list)
    in_doubt = set(parent.in_doubt)
    called = []
    for effect in _tool_steps(parent):
        call = signature(effect.input)
        is_before_cut = effect.key in child.effects and not child.effects[effect.key].is_open
        if not (is_before_cut or effect.error):
            called.append(call)
        if effect.is_open or (effect.output or {}).get("timed_out"):
            in_doubt.add(call)
        elif effect.output and effect.key in child.effects:
            before[call] = [effect.output]
        elif effect.output:
            after[call].append(effect.output)
    for run_key, inherited in parent.inherited.items():
        if int(run_key) >= int(child.run.key):
            called += inherited.called
            for call, results in inherited.results.items():
                after[call] += results
    taken = {call: sorted(by) for call, by in names.items() if live.isdisjoint(by)}
    known = before | after
    return {
        "carried": {call: known[call] for call in taken if call in known},
        "in_doubt": [call for call in taken if call in in_doubt and call not in known],
        "called": list(dict.fromkeys(called)),
        "live": sorted(live),
        "names": taken,
    }


def _tool_steps(thread: ThreadState) -> list[RecordedStep]:
    return [effect for effect in thread.effects.values() if effect.kind == "tool"]


def _names_by_call(thread: ThreadState, records: list[Record]) -> dict[str, set[str]]:
    names: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if record.kind == "forked":
            for call, known in record.body["names"].items():
                names[call].update(known)
    for effect in _tool_steps(thread):
        names[signature(effect.input)].update([effect.input["name"], *effect.path])
    return names


def _stand_in(thread: ThreadState, step: RecordedStep, output: Any) -> Json:
    """The `finished` record for an edited output."""
    if step.kind == "tool":
        return {"result": to_text(output)}
    if step.kind != "model":
        return {} if output is None and step.kind == "hook" else {"text": to_text(output)}
    reply = dataclasses.replace(_as_reply(output), usage=Usage())
    if not (reply.text.strip() or reply.calls):
        raise InvalidInput("A model's output needs some text or a call.")
    return reply_record(thread, reply)


def _as_reply(output: Any) -> Reply:
    if isinstance(output, Reply) or output is None:
        return output or Reply()
    parts = output if isinstance(output, list | tuple) else [output]
    if isinstance(output, Mapping) and output and output.keys() <= {"text", "calls", "reasoning"}:
        calls = output.get("calls") or []
        calls = calls if isinstance(calls, list | tuple) else [calls]
        parts = [output.get("text") or "", *map(_as_call, calls)]
    text = "".join(to_text(part) for part in parts if not isinstance(part, ToolCall))
    return Reply(text, [part for part in parts if isinstance(part, ToolCall)])


def _as_call(given: Any) -> ToolCall:
    match given:
        case ToolCall():
            return given
        case {"name": str(name)} if isinstance(given.get("arguments"), dict | None):
            return ToolCall(name, given.get("arguments", {}))
    raise InvalidInput(f'Each of "calls" is {{"name": ..., "arguments": {{...}}}}, not {given!r}.')
