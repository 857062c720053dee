"""One call of one tool, through a whole run."""

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel, call


def told(source, /, **arguments):
    """What the model is told when it calls this tool."""
    agent = Agent("a", tools=[source])
    model = ScriptedModel([call(agent.tools[0].name, **arguments), "Done."])
    Team("team", [agent], mode="pipeline", model=model).run("Go")
    [result] = [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]
    return result
