"""A recorded thread as a regression test."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from teamgraph.agent import Agent
    from teamgraph.debug.replay import Replay
    from teamgraph.team import Team
    from teamgraph.thread import Thread


def assert_replays(
    team: Team | Agent,
    source: Thread | str | os.PathLike[str],
    *,
    live: str | Collection[str] = (),
    strict: bool = True,
    deps: object = None,
) -> Replay:
    """Fail, with a diff, unless a team still does what a thread recorded.

    Args:
        team: Today's team or agent.
        source: A thread, a thread's id, or the path of an export.
        live: As for `Team.replay`.
        strict: As for `Team.replay`.
        deps: As for `Team.replay`.

    Raises:
        AssertionError: With the first step that differs.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import ScriptedModel, assert_replays
        >>> clerk = Agent("clerk", model=ScriptedModel(["Shipped."]))
        >>> path = clerk.thread(clerk.run("Where is order 17?").thread_id).export("ticket.json")
        >>> assert_replays(clerk, path).result.content
        'Shipped.'
    """
    __tracebackhide__ = True
    replay = team.replay(source, live=live, strict=strict, deps=deps)
    if not replay.matches:
        raise AssertionError(
            f"{team.name} no longer does what {source} recorded.\n{replay.divergence}"
        )
    return replay
