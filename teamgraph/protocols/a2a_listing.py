"""The A2A method that lists a caller's tasks."""

from a2a import types as a2a
from a2a.utils import task as paging
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE

from teamgraph.errors import InvalidInput
from teamgraph.protocols.a2a_tasks import STATES, task_id_of, task_of
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.views.run_lookup import RunView

MOST_THREADS = 200
"""Each is read whole, so without a context only the newest are listed."""


async def list_tasks(served: ServedTeam, params: a2a.ListTasksRequest) -> a2a.ListTasksResponse:
    """The latest change first."""
    size = DEFAULT_LIST_TASKS_PAGE_SIZE
    if params.HasField("page_size"):
        size = params.page_size
    paging.validate_page_size(size)
    paging.validate_history_length(params)
    matching = [run for run in await _runs(served, params.context_id) if _matches(run, params)]
    matching.sort(key=lambda run: _place(run).sort_key(), reverse=True)
    rest = _after(matching, params.page_token)
    page = a2a.ListTasksResponse(page_size=size, total_size=len(matching))
    for run in rest[:size]:
        task = await task_of(served, run, with_artifacts=params.include_artifacts)
        page.tasks.append(paging.apply_history_length(task, params))
    if len(rest) > size:
        page.next_page_token = paging.encode_list_tasks_cursor(_place(rest[size - 1]))
    return page


async def _runs(served: ServedTeam, context_id: str) -> list[RunView]:
    thread_ids = [context_id]
    if not context_id:
        thread_ids = [row.id for row in await served.rows(MOST_THREADS)]
    runs = []
    for thread_id in thread_ids:
        found = await served.find(thread_id)
        if found:
            runs += found.all()
    return runs


def _matches(run: RunView, params: a2a.ListTasksRequest) -> bool:
    if params.status and params.status != STATES[run.status]:
        return False
    return round(run.changed_at * 1e6) >= params.status_timestamp_after.ToMicroseconds()


def _place(run: RunView) -> paging.ListTasksCursor:
    return paging.ListTasksCursor(round(run.changed_at * 1e9), task_id_of(run))


def _after(runs: list[RunView], page_token: str) -> list[RunView]:
    if not page_token:
        return runs
    cursor = paging.decode_list_tasks_cursor(page_token)
    if cursor is None:
        raise InvalidInput("That pageToken did not come from this server.")
    return [run for run in runs if _place(run).sort_key() < cursor.sort_key()]
