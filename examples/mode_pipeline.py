"""Pipeline: members work in order, and the last result is the answer.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_pipeline.py`.
"""

from teamgraph import Agent, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel

writer = Agent("writer", instructions="Write a first draft.")
editor = Agent("editor", instructions="Halve it.")
team = Team("desk", [writer, editor], mode="pipeline", model=DefaultModel())

if __name__ == "__main__":
    model = ScriptedModel(["Please be aware that we are closed on Monday.", "Closed on Monday."])
    team.replace(model=model).print_response("A sign for the door", show_members=True)
