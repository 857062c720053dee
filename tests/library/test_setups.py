import random

import pytest

from teamgraph import Agent, DefinitionError, Team
from teamgraph.graphs.modes import MODES
from teamgraph.library.files import team_from_dict
from teamgraph.library.setups import Setup
from teamgraph.state.values import USER, from_json
from teamgraph.testing import AutoModel


def pipeline(order, **handoffs):
    return Team("t", [*map(Agent, order)], mode="pipeline", handoffs=handoffs)


def test_a_pipeline_that_reaches_a_member_only_backward_is_refused():
    with pytest.raises(DefinitionError, match=r"reach 'c'.*comes before it"):
        pipeline("acb", a=["b"], b=["c"])
    assert pipeline("abc", a=["b", "c"], b=[], c=["a"]).handoffs["b"] == ()


def change_at_random(setup, chance, name):
    parts, drawn = setup.parts, setup.map
    match chance.choice(["add", "remove", "shuffle", "lead", "mode", "draw", "draw"]):
        case "add":
            setup.add({"name": name})
        case "remove" if len(parts) > 2:
            setup.remove(chance.choice(parts))
        case "shuffle":
            chance.shuffle(setup.data["members"])
        case "lead":
            setup.set_parts(parts, chance.choice([None, *parts]))
        case "mode":
            setup.data["mode"] = {"name": chance.choice([*MODES]), "review": chance.random() < 0.3}
        case "draw":
            sender, to = chance.sample([*drawn.edges], 2)
            to, is_on = chance.choice([to, to, USER]), chance.random() < 0.4
            drawn.set_edge(sender, to, is_on)
            assert (to in setup.map.edges[sender]) == is_on


@pytest.mark.parametrize("seed", range(10))
def test_after_any_edits_the_team_builds_with_the_map_that_is_shown(seed):
    chance = random.Random(seed)
    setup = Setup({"name": "t", "instructions": "Go.", "members": [{"name": n} for n in "abc"]})
    for number in range(30):
        change_at_random(setup, chance, f"m{number}")
        saved = Setup.saved(from_json(str(setup)))
        saved.map.reconnect()
        team = team_from_dict(saved.file(), model=AutoModel())
        shown = saved.named(saved.map.edges)
        again = Setup(saved.file())
        for edges in (team.handoffs, again.named(again.map.edges)):
            assert {s: {*to} for s, to in edges.items()} == {s: {*to} for s, to in shown.items()}
    assert setup.data["instructions"] == "Go."
