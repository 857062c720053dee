"""Broadcast: every member gets the task at once, and the lead merges their views.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_broadcast.py`.
"""

from teamgraph import Agent, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel

security = Agent("security", instructions="Look for ways to abuse the change.")
speed = Agent("speed", instructions="Look for work that the change adds.")
team = Team("review", [security, speed], mode="broadcast", model=DefaultModel())

if __name__ == "__main__":
    scripts = {
        "security": ScriptedModel(["One user's page could be served to another."]),
        "speed": ScriptedModel(["It saves a query on each request."]),
        "lead": ScriptedModel(["Worth doing, once the cache key includes the user."]),
    }
    team.replace(model=scripts).print_response("Cache account pages by URL", show_members=True)
