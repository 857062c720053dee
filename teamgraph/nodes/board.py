"""The task board: a lead's plan, checked as a whole and then run in dependency order."""

import graphlib
from typing import Any

from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.clearance import Refused
from teamgraph.nodes.controls import answer, member_argument, text_argument
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.turns import finish, open_turn
from teamgraph.prompts import templates
from teamgraph.state.records import Terms
from teamgraph.state.tree import Call, Turn
from teamgraph.state.values import Json

USABLE = ("finished", "partial")
"""A task runs only if each of its dependencies ended in one of these."""


async def run_board(attempt: Runtime, lead: Turn, seat: BoundAgent, calls: list[Call]) -> None:
    assert lead.team
    most = getattr(seat.team.spec.mode, "max_iterations", 6)
    rounds = lead.board.get("rounds", 0)
    if rounds >= most:
        await _out_of_rounds(attempt, lead, calls, most)
        return
    try:
        tasks = _changed(attempt, lead, seat, calls)
        due = _due(attempt, tasks)
    except Refused as refusal:
        for call in calls:
            answer(
                attempt, call, f"The plan was refused, and nothing changed. {refusal}", failed=True
            )
        return
    reply = lead.replies[-1]
    for place, name in enumerate(due, len(reply.calls)):
        tasks[name] = tasks[name] | {"slot": f"{reply.key}.{place}"}
    attempt.admit_handoffs(lead.team, [f"{tasks[name]['slot']}/0" for name in due])
    attempt.journal.add("plan", lead.key, {"tasks": tasks, "rounds": rounds + bool(due)})
    for call in calls[:-1]:
        answer(attempt, call, "Done.")
    for name in due:
        task = tasks[name]
        terms = Terms(task=task["task"], label=name, sender=lead.member, call=calls[-1].key)
        terms |= Terms(chosen=True, lead_reads=True)
        terms["needs"] = [tasks[need]["slot"] for need in task["depends_on"]]
        open_turn(attempt, lead.team, f"{task['slot']}/0", task["member"], **terms)
    if not due or rounds + 1 == most:
        answer(attempt, calls[-1], templates.LAST_ROUND if due else "Done.")


async def _out_of_rounds(attempt: Runtime, lead: Turn, calls: list[Call], most: int) -> None:
    """Refuse once. A lead that still will not answer has only partly done its job."""
    refused = (c for reply in lead.replies[:-1] for c in reply.calls if c.failed)
    outcome = None
    if any(call.result == templates.LAST_ROUND for call in refused):
        error = f"The plan needs more than max_iterations ({most}) rounds."
        outcome = await finish(attempt, lead, lead.replies[-1].text, status="partial", error=error)
    for call in calls:
        answer(attempt, call, templates.LAST_ROUND, failed=True)
    if outcome:
        attempt.journal.add("outcome", lead.key, outcome)


def _changed(attempt: Runtime, lead: Turn, seat: BoundAgent, calls: list[Call]) -> dict[str, Json]:
    """The board after these calls. A task that is new or changed has no slot."""
    tasks: dict[str, Json] = dict(lead.board.get("tasks", {}))
    members = seat.member_targets
    for call in calls:
        arguments = call.arguments or {}
        old = tasks.get(name := _task_id(arguments.get("id")))
        if call.name == "add_task":
            if old and _status(attempt, old) in (None, "finished"):
                raise Refused(f"There is already a task {name!r}. Use change_task, or another id.")
            old = {}
        elif old is None:
            raise Refused(f"There is no task {name!r}. The ids are: {', '.join(tasks) or 'none'}.")
        if call.name == "drop_task":
            del tasks[name]
            continue
        needs = arguments.get("depends_on")
        needs = old.get("depends_on", []) if needs is None else needs
        keeps_member = old and arguments.get("member") is None
        tasks[name] = {
            "member": old["member"] if keeps_member else member_argument(call, "member", members),
            "task": text_argument(call, "task", old.get("task")),
            "depends_on": [
                *dict.fromkeys(map(_task_id, needs if isinstance(needs, list) else [needs]))
            ],
        }
    return tasks


def _task_id(written: Any) -> str:
    if not isinstance(written, str | int) or not str(written).strip():
        raise Refused(f"A task's id must be a string that is not empty, not {written!r}.")
    return str(written).strip()


def _status(attempt: Runtime, task: Json) -> str | None:
    outcome = attempt.thread.slots[task["slot"]].outcome if "slot" in task else None
    return outcome.status if outcome else None


def _due(attempt: Runtime, tasks: dict[str, Json]) -> list[str]:
    """What must run, each after its dependencies: the changed, and the skipped that they free."""
    for name, task in tasks.items():
        for need in task["depends_on"]:
            if need not in tasks:
                raise Refused(f"Task {name!r} depends on {need!r}, which is an unknown id.")
    try:
        graphlib.TopologicalSorter({n: task["depends_on"] for n, task in tasks.items()}).prepare()
    except graphlib.CycleError as error:
        raise Refused(f"The dependencies form a cycle: {' -> '.join(error.args[1])}.") from None
    due: dict[str, None] = {}
    seen: set[str] = set()
    stack = list(reversed(tasks))  # depth first, so that the order asked is kept where it can be
    while stack:
        task = tasks[name := stack.pop()]
        if unseen := [need for need in task["depends_on"] if need not in seen]:
            stack += [name, *reversed(unseen)]
        elif name not in seen:
            seen.add(name)
            status = _status(attempt, task)
            if status is None or (status == "skipped" and due.keys() & {*task["depends_on"]}):
                due[name] = None
    return list(due)
