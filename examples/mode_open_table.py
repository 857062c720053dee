"""Open table: whoever is @mentioned speaks next.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_open_table.py`.
"""

from teamgraph import Agent, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel

design = Agent("design", role="How it looks")
engineering = Agent("engineering", role="What it takes to build")
team = Team("stand_up", [design, engineering], mode="open_table", model=DefaultModel())

if __name__ == "__main__":
    replies = [
        "@design, are the colours ready?",
        "They are. @engineering, how long to build it?",
        "Two days, so we can ship on Thursday.",
    ]
    scripted = team.replace(model=ScriptedModel(replies))
    scripted.print_response("Can we ship dark mode this week?", show_members=True)
