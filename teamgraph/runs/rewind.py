"""An edit or a regenerate: a new run that takes the place of one message and all after it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.runs.options import RunOptions
from teamgraph.runs.request import Rewind, RunRequest
from teamgraph.spec.limits import Limits
from teamgraph.spec.output import OutputSchema
from teamgraph.state.files import File
from teamgraph.state.records import FileRef
from teamgraph.state.run_results import messages_of
from teamgraph.state.tree import Message, Run

_UNANSWERED = "[The user wrote again before this was answered.]"


def edit_request(team: str, index: int, text: Any, **options: Unpack[RunOptions]) -> RunRequest:
    if type(index) is not int:
        raise InvalidInput(f"An edit takes the index of a message, not {index!r}.")
    if not isinstance(text, str):
        raise InvalidInput(f"An edit takes the message's new text, not {text!r:.80}.")
    return dataclasses.replace(_checked(team, text, **options), rewind=Rewind(index))


def regenerate_request(team: str, **options: Unpack[RunOptions]) -> RunRequest:
    return dataclasses.replace(_checked(team, None, **options), rewind=Rewind(None))


def _checked(team: str, text: str | None, **options: Unpack[RunOptions]) -> RunRequest:
    request = RunRequest.read(team, text, **options)
    if request.if_busy != "refuse":
        raise InvalidInput("An edit or a regenerate cannot wait. Cancel a running thread first.")
    return request


def as_steering(journal: Journal, request: RunRequest) -> RunRequest:
    """A message that was only answered while the run waited is replaced alone. What waits stays."""
    assert request.rewind
    run, messages, place = _find(journal, request.rewind.index)
    if run is not journal.thread.run or journal.row.status != "paused" or request.files:
        return request
    later = [message.content for message in messages[place:] if message.role == "user"]
    last = run.messages[-len(later) :]
    are_unread = all(message.id in journal.thread.inbox for message in last)
    if not (are_unread and [message.text for message in last] == later):
        return request
    text = last[0].received.opened.task if request.text is None else request.text
    steering = dataclasses.replace(request, text=text, rewind=None, if_busy="steer", answerable=())
    return dataclasses.replace(steering, replaces_message=last[0].id)


async def as_new_run(journal: Journal, request: RunRequest) -> RunRequest:
    """With all that the message first came with, unless the request gives something else."""
    assert request.rewind
    run, messages, place = _find(journal, request.rewind.index)
    opened, kept = run.opened, messages[:place]
    if request.text is not None:
        text = request.text
    elif place == len(opened.kept):
        text = opened.task  # as it was before pre-hooks, which get it again
    else:
        text = messages[place].content
    own_exchanges = len(_exchanges([Message(role=r, content=c) for r, c, _ in opened.kept]))
    before = opened.before[: len(opened.before) - own_exchanges]
    schema, limits = request.schema, request.limits
    if not schema and opened.schema:
        schema = OutputSchema.recall(opened.schema)
    if not limits and opened.limits:
        limits = Limits(**opened.limits)
    return dataclasses.replace(
        request,
        text=text,
        replaces=run.key,
        kept=[(message.role, message.content, message.name) for message in kept],
        before=[*before, *_exchanges(kept)],
        files=request.files or await _files(journal, opened.files),
        schema=schema,
        limits=limits,
        metadata=run.metadata | (request.metadata or {}),
    )


def _find(journal: Journal, index: int | None) -> tuple[Run, list[Message], int]:
    """The run that has a user's message, that run's messages, and its place among them."""
    places = []
    for run in [journal.thread.run] if index is None else journal.thread.current_runs:
        messages = messages_of(run)
        places += [(run, messages, place) for place in range(len(messages))]
    users = [n for n, (_, messages, place) in enumerate(places) if messages[place].role == "user"]
    if index is None:
        return places[users[-1]]
    if not -len(places) <= index < len(places):
        raise InvalidInput(f"The thread has no message {index}. It has 0 to {len(places) - 1}.")
    if index % len(places) not in users:
        raise InvalidInput(
            f"Message {index} is an answer, and only the user's can be edited. "
            "Edit the one before it, or call regenerate()."
        )
    return places[index]


def _exchanges(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """As questions and answers, which is how models are shown them."""
    exchanges: list[tuple[str, list[str]]] = []
    for message in messages:
        if message.role == "user":
            exchanges.append((message.content, []))
        else:
            exchanges[-1][1].append(message.content)
    return [(asked, "\n\n".join(answers) or _UNANSWERED) for asked, answers in exchanges]


async def _files(journal: Journal, refs: Sequence[FileRef]) -> list[File]:
    await journal.load_files(refs)
    return [
        File(journal.blobs.get(ref.get("hash", "")), ref["name"], ref["media_type"], ref.get("url"))
        for ref in refs
    ]
