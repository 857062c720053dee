"""Load a team from YAML, run it to an approval, and draw where it waits.

A scripted model stands in for the one in the file, so no key is needed.
"""

from pathlib import Path

from teamgraph import load_team, tool
from teamgraph.library.files import TrustNeeded
from teamgraph.testing import ScriptedModel, call

FILE = Path(__file__).with_suffix(".yaml")


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded order {order}."


def main() -> None:
    try:
        load_team(FILE)
    except TrustNeeded as error:
        print(error, end="\n\n")

    script = [
        call("delegate", member="billing", task="Refund order 17"),
        call("refund", order="17"),
        "It is refunded.",
        "Order 17 is refunded.",
    ]
    team = load_team(FILE, trust=True, model=ScriptedModel(script))
    paused = team.run("Refund order 17", thread_id="t1")
    print(team.draw(thread="t1"))  # Mermaid text; team.draw("support.svg") writes a picture
    print(team.resume("t1", paused.requirements[0].approve()).content)


if __name__ == "__main__":
    main()
