"""What a function member is given, and a mode's `input`, read from the tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from teamgraph.prompts.attribution import Attributor, Screen, is_remembered
from teamgraph.spec.assignment import Assignment
from teamgraph.spec.output import parse_output
from teamgraph.state.order import earlier_turns
from teamgraph.state.outputs import item_of, read_output, stored_output, with_output
from teamgraph.state.records import FunctionStarted
from teamgraph.state.tree import Message, Outcome, ThreadState, Turn
from teamgraph.state.values import USER, Json, digest, storable


def recorded_assignment(thread: ThreadState, turn: Turn, started: FunctionStarted) -> Assignment:
    """With each text as the pre-hooks of nested teams left it."""

    def screen(text: str, source: Turn) -> str:
        return turn.screened.get(digest(text.encode()), text) if turn.screened else text

    return screened_assignment(thread, turn, started, screen)


def as_json(assignment: Assignment) -> Json:
    """As a step's `input` shows it."""
    results = [
        {"member": result.member, "status": result.status, "content": result.content}
        for result in assignment.results
    ]
    texts = {"request": assignment.request, "task": assignment.task}
    return texts | {"results": results, "input": storable(assignment.input)}


def screened_assignment(
    thread: ThreadState, turn: Turn, started: FunctionStarted, screen: Screen
) -> Assignment:
    return _AssignmentReader(Attributor(screen, edits=started.edits)).read(thread, turn, started)


def input_for(team: Turn, edits: int) -> Any:
    """`Work.input`."""
    return _AssignmentReader(Attributor(edits=edits)).input(team)


@dataclass(frozen=True, slots=True)
class _AssignmentReader:
    attributor: Attributor

    def read(self, thread: ThreadState, turn: Turn, started: FunctionStarted) -> Assignment:
        assert turn.team
        shown = list(_shown_to(turn))
        task = self._task(turn)
        return Assignment(
            request=self._task(turn.team),
            task=task,
            results=[self._outcome(source) for source in shown],
            input=self.input(turn),
            text=self._text(turn, task, shown, with_request=started.turns > 0),
            history=[] if turn.item else self._history(thread, turn, started.turns),
        )

    def input(self, turn: Turn) -> Any:
        team, delegation = turn.team, turn.delegation
        if team is None or delegation is None or turn.opened.sender == USER or turn.rewritten:
            return self._task(turn)
        if not turn.opens_delegation:
            previous = delegation.turns[delegation.turns.index(turn) - 1]
            return self.input(previous) if previous.function_step else self._value(previous)
        if turn.opened.is_item:
            task = self._task(turn)
            return item_of(turn, parse_output) if task == turn.opened.task else task
        if turn.opened.redo:
            return self.input(delegation.needs[0].turns[-1])
        if delegation.needs:
            return self._value(delegation.needs[-1].turns[-1])
        return self._task(turn) if turn.opened.task else self.input(team)

    def _task(self, turn: Turn) -> str:
        return self.attributor.screen(turn.task, turn.team or turn)

    def _outcome(self, source: Turn) -> Outcome:
        """If a hook has changed its text, its output is withheld."""
        outcome = source.outcome
        assert outcome
        text = self.attributor.screen(outcome.content, source)
        if text == outcome.content:
            return with_output(source, parse_output)
        return Outcome(outcome.member, outcome.status, text, outcome.error, outcome.key)

    def _value(self, source: Turn) -> Any:
        assert source.outcome
        text = self.attributor.screen(source.outcome.content, source)
        stored = stored_output(source) if text == source.outcome.content else None
        return text if stored is None else read_output(stored, parse_output)

    def _text(self, turn: Turn, task: str, shown: list[Turn], *, with_request: bool) -> str:
        outermost_first = reversed(list(turn.upward())) if with_request else ()
        requests = dict.fromkeys(map(self._task, outermost_first))
        requests.pop(task, None)
        results = [self.attributor.result(source) for source in shown]
        if not (requests or results):
            return task
        if not requests:
            return "\n\n".join([f"Request: {task}", *results])
        request = "\n\n".join(requests)
        return "\n\n".join([f"Request: {request}", *results, f"Task: {task}"])

    def _history(self, thread: ThreadState, turn: Turn, turns: int) -> list[Message]:
        earlier = earlier_turns(thread, turn.run.root)[-turns:] if turns else []
        messages = []
        for team in earlier:
            for is_users, text in self._exchange(team):
                messages.append(Message(role="user" if is_users else "assistant", content=text))
        return messages

    def _exchange(self, team: Turn) -> Iterator[tuple[bool, str]]:
        edit = self.attributor.replacement_of(team)
        if edit:
            yield from self.attributor.edited_messages(team, edit)
        elif team.outcome and is_remembered(team):
            yield True, self._task(team)
            yield False, self.attributor.screen(team.outcome.content, team)


def _shown_to(turn: Turn) -> Iterator[Turn]:
    """The ended turns whose results a turn is shown: its teams', and then its own."""
    team, delegation = turn.team, turn.delegation
    if team is None or delegation is None:
        return
    if not delegation.opened.is_item:
        yield from _shown_to(team)
    if delegation.opened.sees_all:
        before = team.delegations[: team.delegations.index(delegation)]
        turns = [other for work in before for other in work.turns]
    else:
        turns = [need.turns[-1] for need in delegation.needs]
    turns += delegation.turns[: delegation.turns.index(turn)]
    yield from (other for other in turns if other.outcome and not other.opened.review)
