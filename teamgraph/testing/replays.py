"""A recorded thread as a regression test."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from teamgraph.debug.replay import Replay
    from teamgraph.team import Team
    from teamgraph.thread import Thread


def assert_replays(team: Team, source: Thread | str | os.PathLike[str], **options: Any) -> Replay:
    """Fail, with a diff, unless the team does what an export recorded. Takes `replay`'s options."""
    __tracebackhide__ = True
    replay = team.replay(source, **options)
    if not replay.matches:
        raise AssertionError(
            f"{team.name} no longer does what {source} recorded.\n{replay.divergence}"
        )
    return replay
