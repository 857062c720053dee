"""A team's handbook that all its members search, beside files that only one of them has.

The script stands in for a model. With a real one, write `model="provider:id"`.
"""

import tempfile
from pathlib import Path

from teamgraph import Agent, Knowledge, Team
from teamgraph.testing import ScriptedModel, call

FILES = {
    "handbook/refunds.md": "# Refunds\n\nA refund takes five working days.",
    "handbook/shipping.html": "<h1>Shipping</h1><p>Orders over 50 euros ship free.</p>",
    "finance/limits.txt": "Refunds over 500 euros need a second signature.",
}


def search_and_quote(request):
    last = request.messages[-1]
    return last["content"] if last["role"] == "tool" else call("search_knowledge", query="refund")


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)

    handbook, store = Knowledge(folder / "handbook"), folder / "support.db"
    handbook.index(store, progress=lambda done, total, name: print(f"{done}/{total} {name}"))

    model = ScriptedModel(search_and_quote)
    clerk = Agent("clerk", model=model)
    accountant = Agent("accountant", knowledge=Knowledge(folder / "finance"), model=model)
    team = Team("support", [clerk, accountant], mode="pipeline", knowledge=handbook, store=store)

    for response in team.run("What are the rules for refunds?").member_responses:
        print(f"\nThe {response.member} found:\n{response.content}")
