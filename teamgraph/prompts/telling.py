"""Others' work as attributed text. No agent sees another's prompt or raw tool calls."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from teamgraph.state.values import USER, clip, to_json
from teamgraph.state.work import Call, Outcome, Run, Slot, Turn

_ARGUMENT_BYTES = 500


def result_of_call(call: Call) -> str:
    """What a call gives back: its own result, and the outcomes of the work that it passed on."""
    if not call.slots:
        return call.result or ""
    return "\n\n".join(filter(None, [*map(_report, call.slots), call.result]))


def _report(slot: Slot) -> str:
    outcome = slot.outcome
    assert outcome
    if label := slot.terms.get("label"):
        return f"[{label}, {outcome.member}, {outcome.status}] {_text(outcome)}"
    if outcome.status == "finished" and len(slot.turns) == 1:
        return outcome.content
    return _attributed(outcome)


def _text(outcome: Outcome) -> str:
    return "\n".join(filter(None, [outcome.content, outcome.error]))


def _attributed(outcome: Outcome) -> str:
    status = "" if outcome.status == "finished" else f", {outcome.status}"
    return f"[{outcome.member}{status}] {_text(outcome)}"


def _calls_made(turn: Turn) -> Iterator[tuple[str, Call]]:
    for reply in turn.replies:
        for call in reply.calls:
            if call.slots or not call.is_control:
                shown = clip(to_json(call.arguments), _ARGUMENT_BYTES)
                yield f"{call.name} {shown}", call


def prompted(turn: Turn) -> list[str]:
    """What the user said to set a waiting assignment going again, if that opened this turn."""
    reopened = turn.slot and turn is not turn.slot.turns[0] and turn.terms.get("task")
    return [f"[{USER}] {reopened}"] if reopened else []


def told(turn: Turn) -> Iterator[str]:
    """A finished turn, for whoever comes next. One that passed its work on shows its working."""
    assert turn.outcome
    if "then" in turn.ending:
        for described, call in _calls_made(turn):
            yield f"[{turn.member} used {described}] {result_of_call(call)}"
        aside = turn.replies[-1].text if turn.replies and turn.replies[-1].calls else ""
        if aside and aside != turn.outcome.content and not turn.ending.get("hooked"):
            yield f"[{turn.member}] {aside}"
    if to := turn.ending.get("to"):
        yield f"[{turn.member} to {to}] {turn.outcome.content}"
    else:
        yield _attributed(turn.outcome)


def cut_off(team: Turn) -> str:
    """What became of a team's turn that never ended."""
    lines = ["[This was cut off before it was answered.]"]
    for turn in team.downward():
        for described, call in _calls_made(turn):
            if call.slots:
                continue  # that work is told in its own turn
            if call.result is not None:
                lines.append(f"[{turn.member} used {described}] {call.result}")
            elif call.effect and call.effect.is_open:
                lines.append(f"[{turn.member} began {described}] Cut off: its effect is unknown.")
            else:
                lines.append(f"[{turn.member} asked for {described}] Not run.")
        if turn.outcome and not turn.ending.get("hidden"):
            lines.append(_attributed(turn.outcome))
    return "\n".join(lines)


def is_remembered(team: Turn) -> bool:
    """A task that a pre-hook did not pass must not reach a model by way of the history."""
    blocked = (team.run.ending or {}).get("blocked") == "pre"
    passed = bool(team.run.root.slots or team.run.root.outcome)
    return passed and (team.outcome is not None or (bool(team.slots) and not blocked))


def task_as_given(team: Turn, reader: str) -> str:
    """A team's task, or what this member's own pre-hooks made of it."""
    for turn in (slot.turns[0] for slot in team.slots if "task" not in slot.terms):
        if turn.member == reader and (turn.rewritten or turn.unvetted):
            return "[Withheld.]" if turn.unvetted else turn.task
    return team.task


def _asker(team: Turn) -> str:
    """Whose words a team's task is. With no task of its own, it was passed its outer team's."""
    if team.team and team.task == team.team.task:
        return _asker(team.team)
    return str(team.terms.get("sender", USER))


def _exchange_lines(team: Turn) -> dict[str, str]:
    """One earlier turn of a team, in short: each thing that was said, and its attributed line."""
    if not is_remembered(team):
        return {}
    files = "".join(f" (attached: {file['name']})" for file in team.files)
    lines = {f"asked {team.task}": f"[{_asker(team)}] {team.task}{files}"}
    for slot in team.slots:
        for question, answer in itertools.pairwise(slot.turns):
            if question.outcome and answer.terms.get("sender") == USER:
                lines[answer.key] = f"{_attributed(question.outcome)}\n[{USER}] {answer.task}"
    if team.outcome is None:
        return lines | {"cut off": cut_off(team)}
    said = _text(team.outcome)
    return lines | {f"said {said}": f"[{team.ending.get('speaker', team.member)}] {said}"}


def exchange(team: Turn) -> str:
    return "\n".join(_exchange_lines(team).values())


def exchanges(outer: Sequence[Turn], inner: Sequence[Turn], *, inner_known: bool) -> list[str]:
    """Turns of the thread and of a nested team, in order, with nothing said twice.

    With `inner_known`, the reader already has the nested team's turns as its own history.
    """
    inside: dict[Run, dict[str, str]] = defaultdict(dict)
    for team in inner:
        inside[team.run] |= _exchange_lines(team)
    told = []
    for team in outer:
        lines = _exchange_lines(team)
        nested = inside.pop(team.run, {}) if team is team.run.root else {}
        if inner_known:
            lines = {said: line for said, line in lines.items() if said not in nested}
        else:
            lines = dict(itertools.islice(lines.items(), 1)) | nested | lines
        told.append((int(team.run.key), "\n".join(lines.values())))
    if not inner_known:
        told += ((int(run.key), "\n".join(lines.values())) for run, lines in inside.items())
    return [text for _, text in sorted(told, key=lambda pair: pair[0]) if text]


def newest_within(texts: Sequence[str], size: int) -> list[str]:
    """The latest texts that fit in `size` bytes. The very latest is cut down if it must be."""
    kept: list[str] = []
    for text in reversed(texts):
        needed = len(text.encode()) + 2
        if needed > size:
            return [
                *(["[Earlier messages left out.]"] if kept else [clip(text, size)]),
                *kept[::-1],
            ]
        size -= needed
        kept.append(text)
    return kept[::-1]


def brief(turn: Turn, *, with_request: bool, size: int) -> str:
    """A turn's assignment: the request, the results that it needs, its task, and who passed it on.

    What others said on the way is kept within `size` bytes.
    """
    team, slot = turn.team, turn.slot
    if team is None or slot is None:
        return turn.task
    hops = slot.turns[: slot.turns.index(turn)]
    before = team.slots[: team.slots.index(slot)] if slot.terms.get("sees_all") else ()
    talk = [t for s in before for t in s.turns if not t.terms.get("review")] + hops
    said = [line for t in talk for line in (*prompted(t), *told(t))] + prompted(turn)
    results = [_attributed(need.outcome) for need in slot.needs if need.outcome and not before]
    # The last line is the very work that was passed on, so is never what gives way.
    said, last = newest_within(said[:-1], size), said[-1:]
    if turn.rewritten:
        return "\n\n".join([*results, *said, *([] if hops else last), turn.task])
    request = brief(team, with_request=with_request, size=size)
    task = "" if hops and slot.terms.get("review") else slot.terms.get("task", "")
    if task and (task == request or not with_request):
        request, task = task, ""
    if not (results or said or task or last):
        return request
    label = "" if request.startswith("Request: ") else "Request: "
    return "\n\n".join(
        [label + request, *results, *([f"Task: {task}"] if task else []), *said, *last]
    )
