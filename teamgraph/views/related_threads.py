"""The threads that one is most likely to be compared with."""

from teamgraph.checkpoints.rows import ThreadRow, select_rows
from teamgraph.checkpoints.store import Store

_MOST_FORKS = 50


async def related_threads(
    store: Store, row: ThreadRow, user: str | None
) -> dict[str, list[ThreadRow]]:
    """Its original, its forks and its original's other forks, of those that `user` may see."""
    sql = f"{select_rows(store.db)} where team = ? and number != ?"
    values: list[object] = [row.team, row.number]
    if user is not None:
        sql += " and user_id = ?"
        values.append(user)

    async def having(column: str, value: str | None) -> list[ThreadRow]:
        if value is None:
            return []
        query = f"{sql} and {column} = ? order by number desc limit {_MOST_FORKS}"
        return [ThreadRow(*found) for found in await store.db.rows(query, *values, value)]

    return {
        "Its original": await having("id", row.parent),
        "Its forks": await having("parent", row.id),
        "Other forks of its original": await having("parent", row.parent),
    }
