"""Route: the lead picks one member, whose answer is returned unchanged.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_route.py`.
"""

from teamgraph import Agent, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel, call

billing = Agent("billing", role="Invoices and refunds")
technical = Agent("technical", role="Faults and set-up")
team = Team("helpdesk", [billing, technical], mode="route", model=DefaultModel())

if __name__ == "__main__":
    scripts = {
        "lead": ScriptedModel([call("delegate", member="technical", task="The router is offline")]),
        "technical": ScriptedModel(["Hold its reset button for ten seconds."]),
    }
    team.replace(model=scripts).print_response("My router shows a red light")
