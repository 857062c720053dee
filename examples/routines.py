"""A task that starts a new thread each weekday morning."""

import tempfile
from pathlib import Path

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel
from teamgraph.workers import Routines

with tempfile.TemporaryDirectory() as folder:
    writer = Agent("writer", model=ScriptedModel(["Nothing broke overnight."]))
    team = Team("news", [writer], mode="pipeline", store=Path(folder) / "news.db")

    routines = Routines(team)
    routine = routines.add("0 9 * * mon-fri", "Sum up the night", timezone="Europe/Paris")
    print(f"{routine.schedule}, first on {routine.next_at:%A %d %B}")

    # A worker would do this when the time comes.
    for thread in routines.fire_due(routine.next_at):
        print(team.run(None, thread_id=thread.id).content)
