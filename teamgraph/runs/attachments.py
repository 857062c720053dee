"""The check that a task and its files can be sent to the team's models."""

from teamgraph.errors import InvalidInput, ModelError
from teamgraph.models.messages import decode_text, kind_of
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.context_window import MOST_BYTES_A_TOKEN, too_long
from teamgraph.runs.request import RunRequest
from teamgraph.state.files import File

_FITS_ANY_WINDOW = 4000


async def check_sendable(root: BoundTeam, request: RunRequest) -> None:
    for file in request.files:
        _check_kind(root, file)
    files_size = sum(map(_text_size, request.files))
    task_size = len((request.text or "").encode())
    if files_size + task_size <= _FITS_ANY_WINDOW:
        return
    if any(part.hooks.pre for _, part in root.spec.walk()):  # a hook may shorten the task
        task_size = 0
    models = [agent.model for agent in root.agents()]
    for model in models:
        await model.prepare()
    # Any agent whose window is smaller than the largest fails when its turn comes.
    largest = max(models, key=lambda model: model.context_window)
    size, window = files_size + task_size, largest.context_window
    if size > window * MOST_BYTES_A_TOKEN:
        what = "The task and its files are" if files_size else "The task is"
        raise InvalidInput(too_long(what, size, largest, window))


def _check_kind(root: BoundTeam, file: File) -> None:
    for agent in root.agents():
        for model in filter(None, (agent.model, agent.planner)):
            if not model.accepts(file.media_type, by_url=not file.data):
                how = "" if file.data else " by URL"
                raise InvalidInput(
                    f"{model.name}, the model of {agent.spec.name!r}, cannot take "
                    f"{file.name!r} ({file.media_type}){how}."
                )


def _text_size(file: File) -> int:
    if not file.data or kind_of(file.media_type) != "text":
        return 0
    try:
        return len(decode_text(file.name, file.data).encode())
    except ModelError as error:
        raise InvalidInput(str(error)) from None
