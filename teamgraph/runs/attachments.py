"""The check that a task can be sent to the team's models. Any file can go to tools instead."""

from teamgraph.errors import InvalidInput
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.context_window import MOST_BYTES_A_TOKEN, too_long
from teamgraph.runs.request import RunRequest

_FITS_ANY_WINDOW = 4000


async def check_sendable(root: BoundTeam, request: RunRequest) -> None:
    size = len((request.text or "").encode())
    if size <= _FITS_ANY_WINDOW:
        return
    if any(part.hooks.pre for _, part in root.spec.walk()):  # a hook may shorten the task
        return
    models = [agent.model for agent in root.agents()]
    if not models:
        return
    for model in models:
        await model.prepare()
    # Any agent whose window is smaller than the largest fails when its turn comes.
    largest = max(models, key=lambda model: model.context_window)
    if size > largest.context_window * MOST_BYTES_A_TOKEN:
        raise InvalidInput(too_long("The task is", size, largest, largest.context_window))
