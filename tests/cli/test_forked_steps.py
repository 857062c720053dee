"""`fork` and `show`, on a step that a person edited."""

from pathlib import Path

TEAM = """
from teamgraph import Agent, Hooks, Team
from teamgraph.testing import AutoModel

hooks = Hooks(redact=[lambda text: text.replace("4242", "####")])
team = Team("desk", [Agent("clerk")], mode="pipeline", model=AutoModel(), hooks=hooks)
"""


def test_an_edit_is_redacted_and_marked(cli):
    Path("desk.py").write_text(TEAM)
    thread = cli.json("run", "desk.py", "Go")["thread_id"]
    fork = cli("fork", thread, "--step", 0, "--output", "Card 4242.").stdout.strip()
    assert "(edited) Card ####." in cli("show", fork).stdout
    assert ", edited" in cli("show", fork, "--step", 0).stdout
    assert "edited" not in cli("show", thread).stdout
