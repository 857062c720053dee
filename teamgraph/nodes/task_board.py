"""The task board: a lead's plan, checked as a whole and then run in dependency order."""

import dataclasses
import graphlib
from typing import Any

from teamgraph.nodes.approval import Refused
from teamgraph.nodes.handoffs import accepted, member_argument, refused, text_argument
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.turns import open_turn, with_post_hooks
from teamgraph.prompts import templates
from teamgraph.state.keys import Key
from teamgraph.state.records import BoardChanged, BoardTask, TurnEnded, TurnOpened
from teamgraph.state.tree import Call, ThreadState, Turn
from teamgraph.state.values import from_json

Tasks = dict[str, BoardTask]
USABLE = ("finished", "partial")
"""A task runs only if each of its dependencies ended in one of these."""


async def change_board(runtime: Runtime, lead: Turn, calls: list[Call]) -> None:
    most_rounds = getattr(runtime.agent(lead).team.spec.mode, "max_iterations", 6)
    rounds = lead.board.rounds if lead.board else 0
    if rounds >= most_rounds:
        await _out_of_rounds(runtime, lead, calls, most_rounds)
        return
    try:
        tasks = _after_calls(runtime, lead, calls)
        due = _due(runtime.thread, tasks)
    except Refused as refusal:
        why = f"The plan was refused, and nothing changed. {refusal}"
        for call in calls:
            runtime.journal.add(call.key, refused(why))
        return
    _run_round(runtime, lead, calls, tasks, due, rounds + 1 if due else rounds)
    if not due:
        runtime.journal.add(calls[-1].key, accepted("Done."))
    elif rounds + 1 == most_rounds:
        runtime.journal.add(calls[-1].key, accepted(templates.LAST_ROUND))


def _run_round(
    runtime: Runtime, lead: Turn, calls: list[Call], tasks: Tasks, due: list[str], rounds: int
) -> None:
    """Open a turn for each task that is due. All their results go to the last call."""
    assert lead.team
    reply = lead.replies[-1]
    keys = {name: reply.key.call(place) for place, name in enumerate(due, len(reply.calls))}
    runtime.gates.admit_handoffs(lead.team, [key.turn(0) for key in keys.values()])
    for name, key in keys.items():
        tasks[name] = dataclasses.replace(tasks[name], slot=key)
    runtime.journal.add(lead.key, BoardChanged(tasks=tasks, rounds=rounds))
    for call in calls[:-1]:
        runtime.journal.add(call.key, accepted("Done."))
    for name, key in keys.items():
        task = tasks[name]
        opened = TurnOpened(member=task.member, task=task.task, label=name, sender=lead.member)
        opened.call, opened.chosen, opened.lead_reads = calls[-1].key, True, True
        opened.needs = [Key(tasks[need].slot) for need in task.depends_on]
        open_turn(runtime, lead.team, key.turn(0), opened)


async def _out_of_rounds(runtime: Runtime, lead: Turn, calls: list[Call], most: int) -> None:
    """Refuse once. A lead that still will not answer has only partly done its job."""
    earlier_calls = (call for reply in lead.replies[:-1] for call in reply.calls)
    was_told = any(call.failed and call.result == templates.LAST_ROUND for call in earlier_calls)
    answers = [(call, refused(templates.LAST_ROUND)) for call in calls]
    if not was_told:
        for call, answer in answers:
            runtime.journal.add(call.key, answer)
        return
    error = f"The plan needs more than max_iterations ({most}) rounds."
    ended = TurnEnded(status="partial", error=error)
    ended = await with_post_hooks(runtime, lead, lead.replies[-1].text, ended)
    runtime.gates.end_turn(lead, ended, answers)


def _after_calls(runtime: Runtime, lead: Turn, calls: list[Call]) -> Tasks:
    tasks = dict(lead.board.tasks) if lead.board else {}
    members = runtime.agent(lead).member_targets
    for call in calls:
        name = _task_id((call.arguments or {}).get("id"))
        old = tasks.get(name)
        if call.name == "add_task":
            if old and _status(runtime.thread, old) in (None, "finished"):
                raise Refused(f"There is already a task {name!r}. Use change_task, or another id.")
            tasks[name] = _read_task(call, members, None)
        elif old is None:
            raise Refused(f"There is no task {name!r}. The ids are: {', '.join(tasks) or 'none'}.")
        elif call.name == "drop_task":
            del tasks[name]
        else:
            tasks[name] = _read_task(call, members, old)
    return tasks


def _read_task(call: Call, members: list[str], old: BoardTask | None) -> BoardTask:
    """What a call leaves out stays as it is in `old`."""
    arguments = call.arguments or {}
    if old and arguments.get("member") is None:
        member = old.member
    else:
        member = member_argument(call, "member", members)
    task = text_argument(call, "task", old.task if old else None)
    needs = arguments.get("depends_on")
    if needs is None:
        needs = old.depends_on if old else []
    ids = map(_task_id, _as_list(needs))
    return BoardTask(member=member, task=task, depends_on=list(dict.fromkeys(ids)))


def _as_list(written: Any) -> list[Any]:
    """Models also write one id alone, and a list as JSON text."""
    if isinstance(written, str) and written.startswith("["):
        try:
            written = from_json(written)
        except ValueError:
            raise Refused(f"depends_on must be a list of ids, not {written!r}.") from None
    return written if isinstance(written, list) else [written]


def _task_id(written: Any) -> str:
    if not isinstance(written, str | int) or not str(written).strip():
        raise Refused(f"A task's id must be a string that is not empty, not {written!r}.")
    return str(written).strip()


def _status(thread: ThreadState, task: BoardTask) -> str | None:
    outcome = thread.delegations[task.slot].outcome if task.slot else None
    return outcome.status if outcome else None


def _due(thread: ThreadState, tasks: Tasks) -> list[str]:
    """What must run, each after its dependencies: the changed, and the skipped that they free."""
    _check_dependencies(tasks)
    due: dict[str, None] = {}
    seen: set[str] = set()
    stack = list(reversed(tasks))  # depth first, so that the order asked is kept where it can be
    while stack:
        name = stack.pop()
        task = tasks[name]
        unseen = [need for need in task.depends_on if need not in seen]
        if unseen:
            stack += [name, *reversed(unseen)]
        elif name not in seen:
            seen.add(name)
            status = _status(thread, task)
            is_freed = status == "skipped" and any(need in due for need in task.depends_on)
            if status is None or is_freed:
                due[name] = None
    return list(due)


def _check_dependencies(tasks: Tasks) -> None:
    for name, task in tasks.items():
        for need in task.depends_on:
            if need not in tasks:
                raise Refused(f"Task {name!r} depends on {need!r}, which is an unknown id.")
    needs = {name: task.depends_on for name, task in tasks.items()}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        raise Refused(f"The dependencies form a cycle: {' -> '.join(error.args[1])}.") from None
