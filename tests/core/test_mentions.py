"""Mentions are read as Markdown shows them."""

import pytest

from teamgraph import Agent, Team
from teamgraph.spec.mentions import after_mention
from teamgraph.testing import ScriptedModel


def answered(task, said="Mine.", mode="open_table"):
    checker = Agent("fact_checker", model=ScriptedModel(["Checked."]))
    team = Team("team", [checker], mode=mode, model=ScriptedModel([said]))
    return team.run(task).content == "Checked."


WRITTEN = [
    "@fact_checker",
    r"@fact\_checker",
    "**@fact_checker**",
    "_@fact_checker_",
    r"__@fact\_checker__",
    "@**fact_checker**",
    "[@fact_checker](https://example.com)",
]


@pytest.mark.parametrize("mention", WRITTEN)
def test_markup_hides_no_mention(mention):
    assert answered("Go", f"- Draft\n  - Over to {mention}, please.")
    assert answered(f" {mention} look", mode="coordinate")


@pytest.mark.parametrize(
    "said",
    [
        "Write `@fact_checker`.",
        "``a ` @fact_checker``",
        "```python\n@fact_checker\ndef f(): ...\n```",
        "~~~\n@fact_checker",
        "So:\n\n    @fact_checker",
        "[a link](https://example.com/@fact_checker)",
        "me@fact_checker.org",
    ],
)
def test_code_and_addresses_mention_nobody(said):
    assert not answered("Go", said)


def test_a_lone_backtick_starts_no_code():
    assert answered("Go", "It is 5` long.\n\n@fact_checker, is `that` so?")


@pytest.mark.parametrize(
    "task", ["`x` @fact_checker", "```\nx\n```\n@fact_checker", "> @fact_checker"]
)
def test_only_the_very_start_of_a_message_addresses_it(task):
    assert not answered(task, mode="coordinate")


@pytest.mark.parametrize("mention", WRITTEN)
def test_the_rest_of_a_message_has_none_of_the_mention(mention):
    assert after_mention(f" {mention}: *look*", "fact_checker") == "*look*"


def test_a_mention_of_oneself_gives_no_turn(stage, way):
    team = stage.team("team", [stage.agent("a", "I, @a, am done.")], mode="open_table")
    assert way(team, "@a go").content == "I, @a, am done."


def test_a_double_mention_gives_one_turn(stage, way):
    members = [stage.agent("a", "@b and again @b, @B"), stage.agent("b", "Once.")]
    assert way(stage.team("team", members, mode="open_table"), "@a @a go").content == "Once."
