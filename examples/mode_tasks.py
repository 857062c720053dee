"""Tasks: the lead plans a board, and each task starts once its dependencies are done.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_tasks.py`.
"""

from teamgraph import Agent, Tasks, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel, call

researcher = Agent("researcher", role="Finds facts")
writer = Agent("writer", role="Writes from facts")
team = Team("report", [researcher, writer], mode=Tasks(max_iterations=3), model=DefaultModel())

if __name__ == "__main__":
    plan = [
        call("add_task", id="wind", member="researcher", task="Costs of wind power"),
        call("add_task", id="sun", member="researcher", task="Costs of solar power"),
        call("add_task", id="text", member="writer", task="Compare", depends_on=["wind", "sun"]),
    ]
    scripts = {
        "lead": ScriptedModel([plan, "Both have grown cheaper; the site decides."]),
        "researcher": ScriptedModel(lambda request: "Its cost has fallen for ten years."),
        "writer": ScriptedModel(["Both costs have fallen."]),
    }
    team.replace(model=scripts).print_response("Compare wind and solar power")
