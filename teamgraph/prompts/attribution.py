"""Others' work as attributed text. No agent sees another's prompt or raw tool calls.

Old steps' inputs are shown again with these same words, so a change to them needs a new layout.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from teamgraph.prompts.handles import Handles
from teamgraph.state.keys import Key
from teamgraph.state.order import comes_after
from teamgraph.state.records import MessagesEdited
from teamgraph.state.stored_files import described, files_made
from teamgraph.state.tree import Call, Delegation, Heard, Outcome, Run, Turn
from teamgraph.state.values import USER, clip, to_json

Screen = Callable[[str, Turn], str]
"""From a text, and the turn that it comes from, to what the reader may see of it."""

_ARGUMENT_BYTES = 500
_ALREADY_DONE_BYTES = 20_000
_ALREADY_DONE = (
    "[This message replaces an earlier try, for which these tools had already run. What they did "
    "stands, so do not do it again.]"
)
_MOST_FILES_NAMED = 20


def result_of_call(call: Call) -> str:
    """What a call gives back: its own result, and the outcomes of the work that it passed on."""
    if not call.delegations:
        return call.result or ""
    return "\n\n".join(filter(None, [*map(_report, call.delegations), call.result]))


def _report(delegation: Delegation) -> str:
    outcome = delegation.outcome
    assert outcome
    label, made = delegation.opened.label, _files_line(delegation.turns[0].run, delegation.key)
    if label:
        return f"[{label}, {outcome.member}, {outcome.status}] {_text(outcome)}{made}"
    if outcome.status == "finished" and len(delegation.turns) == 1:
        return outcome.content + made
    return f"{_label(outcome)} {_text(outcome)}{made}"


def _files_line(run: Run, work: Key) -> str:
    """Names what was made in a piece of work, for an agent that sees only its result."""
    files = files_made(run, work)
    if not files:
        return ""
    names = [*map(described, files[:_MOST_FILES_NAMED])]
    if len(files) > len(names):
        names.append(f"and {len(files) - len(names)} more")
    return f"\n[Files made, which the user gets and tools have: {', '.join(names)}]"


def _text(outcome: Outcome) -> str:
    return "\n".join(filter(None, [outcome.content, outcome.error]))


def _label(outcome: Outcome) -> str:
    if outcome.status == "finished":
        return f"[{outcome.member}]"
    return f"[{outcome.member}, {outcome.status}]"


def _calls_made(turn: Turn) -> Iterator[Call]:
    for reply in turn.replies:
        yield from (call for call in reply.calls if call.delegations or not call.is_control)


def _text_beside_calls(turn: Turn) -> str:
    """Of the turn's last reply."""
    if turn.replies and turn.replies[-1].calls:
        return turn.replies[-1].text
    return ""


def is_remembered(team: Turn) -> bool:
    """A task that a pre-hook did not pass must not reach a model by way of the history."""
    root = team.run.root
    if not (root.delegations or root.outcome):
        return False
    was_blocked = team.run.ended is not None and team.run.ended.blocked == "pre"
    return team.outcome is not None or (bool(team.delegations) and not was_blocked)


def heard_text(heard: Heard) -> str:
    if heard.answer is None:
        return heard.text
    return f"[Earlier, while the work waited] {heard.text}\n[They were told then: {heard.answer}]"


def faces_user(turn: Turn) -> bool:
    """Whether the user, or the team's own mode, gave the agent this turn, and not another agent."""
    if turn.delegation and turn.delegation.opened.is_item:
        return False
    return turn.sender == USER or turn.opened.lead


def _asker(team: Turn) -> str:
    """Whose words a team's task is. With no task of its own, it was passed its outer team's."""
    if team.team and team.task == team.team.task:
        return _asker(team.team)
    return team.sender


def newest_within(texts: Sequence[str], size: int) -> list[str]:
    """The latest texts that fit in `size` bytes. The very latest is cut down if it must be."""
    kept: list[str] = []
    for text in reversed(texts):
        size_left = size - len(text.encode()) - 2
        if size_left < 0:
            if not kept:
                return [clip(text, size)]
            kept.append("[Earlier messages left out.]")
            break
        size = size_left
        kept.append(text)
    return kept[::-1]


def _unscreened(text: str, source: Turn) -> str:
    return text


@dataclass(frozen=True, slots=True)
class Attributor:
    """Writes what others did, with their names, for one agent to read."""

    hooks: Screen = _unscreened
    """What the reader's pre-hooks made of a text."""
    omit: Collection[str] = ()
    """Keys of the runs whose words are left out."""
    edits: int = 0
    """How many of the edits to the thread's messages apply."""
    handles: Handles | None = None
    """Without these, others' results are shown whole, as pre-hooks must see them."""

    def screen(self, text: str, source: Turn) -> str:
        """A text as the reader gets it: edited if it is a run's task, and passed by hooks."""
        edit = self.edit_of(source)
        if edit and edit.task is not None and text == source.run.root.task:
            text = edit.task
        return self.hooks(text, source)

    def edit_of(self, turn: Turn) -> MessagesEdited | None:
        if not self.edits:
            return None
        return turn.run.edit_as_of(self.edits)

    def replacement_of(self, team: Turn) -> MessagesEdited | None:
        """The edit that stands for all that an earlier run did, if there is one."""
        edit = self.edit_of(team)
        if edit and edit.whole:
            return edit
        return None

    def edited_messages(self, team: Turn, edit: MessagesEdited) -> Iterator[tuple[bool, str]]:
        """Whether each is the user's, and its text. They stand for all that their run did."""
        if team is not team.run.root:
            return
        for question, answer in (*edit.before, (edit.task, edit.answer)):
            if question is not None:
                yield True, self.hooks(question, team)
            if answer:
                yield False, self.hooks(answer, team)

    def result(self, turn: Turn) -> str:
        assert turn.outcome
        return f"{_label(turn.outcome)} {self.screen(_text(turn.outcome), turn)}{self.made(turn)}"

    def made(self, turn: Turn) -> str:
        """Names the files that were made in a turn, if any were."""
        names = _files_line(turn.run, turn.key)
        if not names:
            return ""
        if self.handles is None:
            return self.screen(names, turn)
        return self.screen(names, turn) + self.handles.reading_note(files_made(turn.run, turn.key))

    def _call(self, turn: Turn, call: Call) -> str:
        arguments = self.screen(to_json(call.arguments), turn)
        return f"{call.name} {clip(arguments, _ARGUMENT_BYTES)}"

    def _used(self, turn: Turn, call: Call) -> str:
        result = self.screen(result_of_call(call), turn)
        if self.handles and not call.delegations:
            result = self.handles.result(result, call, turn)
        return f"[{turn.member} used {self._call(turn, call)}] {result}"

    def user_reply(self, turn: Turn) -> list[str]:
        """The user's answer to a question, if that is what opened this turn."""
        assert turn.delegation and turn.team
        if turn is turn.delegation.turns[0] or not turn.opened.task:
            return []
        return [f"[{USER}] {self.screen(turn.opened.task, turn.run.root)}"]

    def heard(self, turn: Turn) -> Iterator[str]:
        """The user's messages that steered a turn."""
        for heard in turn.heard:
            yield f"[{USER}] {self.screen(heard_text(heard), turn.run.root)}"

    def finished_calls(self, turn: Turn) -> Iterator[str]:
        calls = (call for call in _calls_made(turn) if call.result is not None)
        return (self._used(turn, call) for call in calls if not call.delegations)

    def _already_done(self, run: Run) -> str:
        """What the tools did for the messages that an edit or a regenerate dropped."""
        turns = (turn for old in run.replaced for turn in old.root.downward())
        calls = [(turn, call) for turn in turns for call in _calls_made(turn) if call.step]
        lines = [clip(self._unfinished(turn, call), 3 * _ARGUMENT_BYTES) for turn, call in calls]
        if not lines:
            return ""
        return "\n".join(["\n", _ALREADY_DONE, *newest_within(lines, _ALREADY_DONE_BYTES)])

    def ended_turn(self, turn: Turn) -> Iterator[str]:
        """For whoever comes next. A turn that passed its work on shows its calls too."""
        assert turn.outcome
        yield from self.heard(turn)
        if turn.ending.then is not None:
            yield from (self._used(turn, call) for call in _calls_made(turn))
            aside = _text_beside_calls(turn)
            if aside and aside != turn.outcome.content and not turn.ending.hooked:
                yield f"[{turn.member}] {self.screen(aside, turn)}"
        to = turn.ending.to
        if to:
            yield f"[{turn.member} to {to}] {self.screen(turn.outcome.content, turn)}"
        else:
            yield self.result(turn)

    def cut_off(self, team: Turn, *, known: Collection[Call] = ()) -> str:
        """What became of a team's turn that never ended, without the calls that are `known`."""
        lines = ["[This was cut off before it was answered.]"]
        for turn in team.downward():
            lines += self.heard(turn)
            for call in _calls_made(turn):
                # Work that was passed on has its own turn.
                if not (call.delegations or call in known):
                    lines.append(self._unfinished(turn, call))
            if turn.outcome and not turn.ending.hidden:
                lines.append(self.result(turn))
        for turn in team.run.asides[-1:] if team is team.run.root else ():
            lines += self.heard(turn)
        return "\n".join(lines)

    def _unfinished(self, turn: Turn, call: Call) -> str:
        if call.result is not None:
            return self._used(turn, call)
        if call.step and call.step.is_open:
            return f"[{turn.member} began {self._call(turn, call)}] Cut off: its effect is unknown."
        return f"[{turn.member} asked for {self._call(turn, call)}] Not run."

    def omitted(self, team: Turn) -> str:
        calls = (call for turn in team.downward() for call in _calls_made(turn) if call.step)
        tools = ", ".join(dict.fromkeys(call.name for call in calls))
        ran = f" These tools had already run for it: {tools}." if tools else ""
        return f"[A message failed here, and is left out because the model refuses it.{ran}]"

    def task_as_given(self, team: Turn, reader: str) -> str:
        """A team's task, or what this member's own pre-hooks made of it."""
        for delegation in team.delegations:
            turn = delegation.turns[0]
            if delegation.opened.task or turn.member != reader:
                continue
            if turn.unvetted:
                return "[Withheld.]"
            if turn.rewritten:
                return turn.task
        return self.screen(team.task, team)

    def _exchange_lines(self, team: Turn) -> dict[str, str]:
        """One earlier turn of a team, in short. Lines with the same key repeat each other."""
        edit = self.replacement_of(team)
        if edit:
            authors = {True: USER, False: team.member}
            messages = enumerate(self.edited_messages(team, edit))
            return {f"edited {n}": f"[{authors[users]}] {text}" for n, (users, text) in messages}
        if not is_remembered(team):
            return {}
        if team.run.key in self.omit:
            return {"omitted": self.omitted(team)}
        files = "".join(f" (attached: {file['name']})" for file in team.files)
        lines = {f"asked {team.task}": f"[{_asker(team)}] {self.screen(team.task, team)}{files}"}
        for delegation in team.delegations:
            for question, answer in itertools.pairwise(delegation.turns):
                if question.outcome and answer.opened.sender == USER:
                    answered = self.screen(answer.task, team.run.root)
                    lines[answer.key] = f"{self.result(question)}\n[{USER}] {answered}"
        for message in team.run.messages if team is team.run.root else ():
            if message.reader and team.outcome:
                lines[message.id] = f"[{USER}] {self.screen(message.text, team)}"
        if team.outcome is None:
            return lines | {"cut off": self.cut_off(team)}
        result, author = _text(team.outcome), team.ending.speaker or team.member
        ending = f"[{author}] {self.screen(result, team)}{self.made(team)}"
        return lines | {f"answered {result}": ending}

    def exchange(self, team: Turn) -> str:
        return "\n".join(self._exchange_lines(team).values())

    def exchanges(
        self,
        outer: Sequence[Turn],
        inner: Sequence[Turn],
        *,
        inner_known: bool,
        asked: Collection[Run] = (),
    ) -> list[str]:
        """Turns of the thread and of a nested team, in order, with nothing said twice.

        With `inner_known`, the reader already has the nested team's turns as its own history.
        It has also had the request of each run in `asked`.
        """
        inside: dict[Run, dict[str, str]] = defaultdict(dict)
        for team in inner:
            inside[team.run] |= self._exchange_lines(team)
        by_run: list[tuple[Run, dict[str, str]]] = []
        for team in outer:
            lines = self._exchange_lines(team)
            nested: dict[str, str] = {}
            if team is team.run.root:
                nested = inside.pop(team.run, {})
                if team.run in asked:
                    lines.pop(f"asked {team.task}", None)
            if inner_known:
                lines = {key: line for key, line in lines.items() if key not in nested}
            else:
                question = dict(itertools.islice(lines.items(), 1))
                lines = question | nested | lines
            by_run.append((team.run, lines))
        if not inner_known:
            by_run += inside.items()
        by_run.sort(key=lambda pair: pair[0].number)
        return ["\n".join(lines.values()) for _, lines in by_run if lines]

    def assignment(self, turn: Turn, *, with_request: bool, size: int) -> str:
        """The request, the results that a turn needs, its task, and what was said on the way.

        What was said is kept within `size` bytes.
        """
        team, delegation = turn.team, turn.delegation
        if team is None or delegation is None:
            return self.screen(turn.task, turn) + self._already_done(turn.run)
        is_first = turn is delegation.turns[0]
        results, earlier, last = self._context(turn, size)
        if turn.rewritten and self.hooks is _unscreened:  # the request has passed no hook
            if not is_first:
                last = []
            return "\n\n".join([*results, *earlier, *last, turn.task])
        if delegation.opened.is_item:
            request = self._request_alone(team)
        else:
            request = self.assignment(team, with_request=with_request, size=size)
        task = ""
        if is_first or not delegation.opened.review:
            task = self._delegated_task(turn)
        if task and (task == request or not with_request):
            request, task = task, ""
        if not (results or earlier or task or last):
            return request
        if not request.startswith("Request: "):
            request = f"Request: {request}"
        return "\n\n".join([request, *results, *_task_line(task), *earlier, *last])

    def _request_alone(self, team: Turn) -> str:
        """For one item of a fan-out. The results that its team was given hold all the others."""
        outermost_first = reversed(list(team.upward()))
        tasks = (self.screen(outer.task, outer) for outer in outermost_first)
        return "\n\n".join(dict.fromkeys(tasks))

    def assignment_since(self, turn: Turn, since: Turn, *, size: int) -> str:
        """A turn's assignment, without what its agent already knew in its turn `since`."""
        assert turn.delegation
        results, earlier, last = self._context(turn, size, since)
        parts = [*self._question(since), *results, *earlier, *last]
        if turn.opens_delegation:
            parts += _task_line(self._delegated_task(turn))
        return "\n\n".join(parts) or "It is your turn again."

    def _question(self, turn: Turn) -> list[str]:
        """What the user was asked, which post-hooks may have changed."""
        if turn.outcome is None or turn.ending.then != USER:
            return []
        return [f"[{turn.member} to {USER}] {turn.outcome.content}"]

    def _delegated_task(self, turn: Turn) -> str:
        assert turn.delegation and turn.team
        task = turn.delegation.opened.task
        if task and turn.rewritten and turn is turn.delegation.turns[0]:
            return self.screen(turn.task, turn)
        if turn.delegation.opened.review:
            return task
        return self.screen(task, turn.team)

    def _context(
        self, turn: Turn, size: int, since: Turn | None = None
    ) -> tuple[list[str], list[str], list[str]]:
        """The results that a turn needs, what was said before it, and the last thing said.

        The last is the work that was passed on, so it is never cut to fit `size`.
        """
        team, delegation = turn.team, turn.delegation
        assert team and delegation
        visible: list[Delegation] = []
        if delegation.opened.sees_all:
            visible = team.delegations[: team.delegations.index(delegation)]
        earlier = [other for work in visible for other in work.turns if not other.opened.review]
        earlier += delegation.turns[: delegation.turns.index(turn)]
        needed: list[Turn] = []
        has_results = bool(visible) or (since is not None and since.delegation is delegation)
        if not has_results:
            needed = [need.turns[-1] for need in delegation.needs if need.outcome]
        if since:
            earlier = [other for other in earlier if comes_after(other, since)]
            needed = [other for other in needed if other is not since]
        lines: list[str] = []
        for other in earlier:
            lines += self.user_reply(other)
            lines += self.ended_turn(other)
        lines += self.user_reply(turn)
        return [*map(self.result, needed)], newest_within(lines[:-1], size), lines[-1:]


def _task_line(task: str) -> list[str]:
    if not task:
        return []
    return [f"Task: {task}"]
