"""How a checkpoint's `messages` and `state` differ from what its records say."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage

from teamgraph.embedded.checkpoint import CheckpointValues
from teamgraph.errors import InvalidInput
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.message_stream import run_id_in
from teamgraph.nodes.runtime import Runtime
from teamgraph.runs.messages import read_messages
from teamgraph.runs.request import read_state
from teamgraph.state.keys import Key
from teamgraph.state.records import FileRef, HookStarted, MessagesEdited
from teamgraph.state.stored_files import file_id
from teamgraph.state.tree import Run, ThreadState
from teamgraph.state.values import Json, digest, storable, to_bytes


@dataclass
class Edits:
    runs: dict[Key, MessagesEdited] = field(default_factory=dict)
    new_messages: list[BaseMessage] = field(default_factory=list)
    """Those that follow all that the thread has had."""
    state: Json = field(default_factory=dict)
    removed_state: list[str] = field(default_factory=list)


def edits_in(checkpoint: CheckpointValues, thread: ThreadState, *, opens_a_run: bool) -> Edits:
    """Raises `InvalidInput` for an edit that cannot be honoured."""
    edits = Edits()
    given, recorded = read_state(checkpoint.state) or {}, checkpoint.thread.state()
    for name, value in given.items():
        if name not in recorded or to_bytes(value) != to_bytes(recorded[name]):
            edits.state[name] = value
    edits.removed_state = [name for name in recorded if name not in given]

    answered = checkpoint.answered
    groups = _Groups(thread, checkpoint.messages, answered)
    is_unfinished = bool(thread.runs) and not opens_a_run and thread.run.id not in answered
    if is_unfinished:
        groups.inputs[thread.run] += groups.rest
    else:
        edits.new_messages = groups.rest
    for run in thread.runs:
        if run.opened.message_ids:
            whole = not (is_unfinished and run is thread.run)
            edit = _edit_of(run, groups.inputs[run], groups.answers.get(run), whole=whole)
            if edit.source != _known_source(thread, run, is_answered=run.id in answered):
                edits.runs[run.key] = edit
    return edits


class _Groups:
    """Messages by the run that they belong to. One that no run knows goes with the next run's."""

    def __init__(
        self, thread: ThreadState, messages: Sequence[BaseMessage], answered: set[str]
    ) -> None:
        self.inputs: dict[Run, list[BaseMessage]] = defaultdict(list)
        self.answers: dict[Run, str] = {}
        self.rest: list[BaseMessage] = []
        asked = {name: run for run in thread.runs for name in run.opened.message_ids}
        last: Run | None = None
        for message in messages:
            run = asked.get(message.id or "") or thread.requests.get(run_id_in(message.id))
            lacks_its_answer = last and last.id in answered and last not in self.answers
            if run is None and message.type == "ai" and lacks_its_answer and not self.rest:
                run = last
            if run is None:
                self.rest.append(message)
                continue
            if last and run.number < last.number:
                raise InvalidInput("Earlier messages can be edited or removed, but not reordered.")
            self.inputs[run] += self.rest
            self.rest, last = [], run
            if message.id in asked:
                self.inputs[run].append(message)
            else:
                self.answers[run] = storable(str(message.text))


def _edit_of(
    run: Run, inputs: list[BaseMessage], answer: str | None, *, whole: bool
) -> MessagesEdited:
    given = read_messages(inputs)
    task, before = storable(given.text), [*map(tuple, storable(given.before))]
    stored = {file_id(ref): ref for ref in run.opened.files}
    ids = [file_id(file.reference()) for file in given.files]
    if not stored.keys() >= set(ids):
        raise InvalidInput("An edit cannot add a file to a message. Send it in a new message.")
    files = [stored[one] for one in ids]
    if not whole and not (task.strip() or files):
        raise InvalidInput(
            "The team is still working on these messages, so they cannot all be removed. "
            "Edit them, or invoke the graph with a new message."
        )
    edit = MessagesEdited(source=_source(before, task, files, answer), files=files, whole=whole)
    edit.task, edit.answer = task if inputs else None, answer
    if whole:
        edit.before = before
    elif before != run.opened.before:
        raise InvalidInput(
            "Earlier messages that came with an unfinished task cannot be edited. Edit them at "
            "the checkpoint before `open`, or once the task is answered."
        )
    return edit


def _source(before: object, task: str, files: list[FileRef], answer: str | None) -> str:
    return f"{digest(to_bytes([before, task, files], sort_keys=True))} {digest(to_bytes(answer))}"


def _known_source(thread: ThreadState, run: Run, *, is_answered: bool) -> str:
    """Of the run's messages as the thread last knew them."""
    edit, opened = run.edit_as_of(thread.edits), run.opened
    if edit and edit.whole:
        return edit.source
    answer = None
    if is_answered and run.ended:
        answer = run.root.outcome.content if run.root.outcome else run.ended.content or ""
    inputs, answers = _source(opened.before, opened.task, opened.files, answer).split()
    return f"{edit.source.split()[0] if edit else inputs} {answers}"


async def record_edits(runtime: Runtime, edits: Edits) -> None:
    """Pass the edited texts through the team's pre-hooks, as any from outside, and record them."""
    root, hooks = runtime.run.root, runtime.root.spec.hooks.pre

    async def passed(text: str) -> str:
        started = (step.started for step in runtime.thread.steps.values() if step.turn is root)
        earlier = [one for one in started if isinstance(one, HookStarted) and one.when == "edited"]
        number = max((one.message + 1 for one in earlier), default=0)
        return await through_hooks(runtime, root, "edited", hooks, text, message=number)

    for key, edit in edits.runs.items():
        if hooks:
            edit.before = [(await passed(one), await passed(other)) for one, other in edit.before]
            edit.task = edit.task and await passed(edit.task)
            edit.answer = edit.answer and await passed(edit.answer)
        runtime.journal.add(key, edit)
