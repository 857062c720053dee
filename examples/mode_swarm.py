"""Swarm: handoffs move the conversation, to the user too.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_swarm.py`.
"""

from teamgraph import Agent, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel, call

desk = Agent("desk", role="Greets, and finds the right colleague")
flights = Agent("flights", role="Changes bookings")
team = Team("airline", [desk, flights], mode="swarm", model=DefaultModel())

if __name__ == "__main__":
    replies = [
        call("handoff", to="flights", message="A change of date."),
        call("handoff", to="user", message="What is your booking number?"),
        "Booking K7Q2 now flies on Friday.",
    ]
    airline = team.replace(model=ScriptedModel(replies))
    airline.print_response("I need to fly on Friday instead", thread_id="t1")
    airline.print_response("K7Q2", thread_id="t1")  # plain text answers the question
