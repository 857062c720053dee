"""Coordinate: the lead delegates to two members at once, and writes one answer.

The model is scripted, so this runs with no key. For a real one, set a provider's key and use
`teamgraph chat examples/mode_coordinate.py`.
"""

from teamgraph import Agent, Team
from teamgraph.models import DefaultModel
from teamgraph.testing import ScriptedModel, call


def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return f"Rain in {city}, 14 °C."


weather = Agent("weather", role="Forecasts", tools=[forecast])
guide = Agent("guide", role="Things to do")
team = Team("day_out", [weather, guide], model=DefaultModel())

if __name__ == "__main__":
    both = [
        call("delegate", member="weather", task="Forecast for Porto"),
        call("delegate", member="guide", task="Sights in Porto"),
    ]
    scripts = {
        "lead": ScriptedModel([both, "It will rain, so visit the port cellars."]),
        "weather": ScriptedModel([call("forecast", city="Porto"), "Rain, 14 °C."]),
        "guide": ScriptedModel(["The riverside, or the port cellars."]),
    }
    team.replace(model=scripts).print_response("Plan tomorrow in Porto", show_members=True)
