"""An agent that repeats a call and gets the same result is told so."""

from teamgraph.testing import call


def test_an_agent_that_goes_round_in_circles_is_told(stage):
    replies = *[call("look")] * 3, call("look", item="other"), "Done."
    stage.around("route", stage.agent("a", *replies, tools=[stage.tool("look")])).run("Go")
    assert ["three times" in result for result in stage.results("a")] == [False, False, True, False]


def test_the_same_call_with_a_new_result_is_not_a_circle(stage):
    poll = stage.tool("poll", lambda: f"{len(stage.ran)} of 3")
    replies = *[call("poll")] * 3, "Done."
    stage.around("route", stage.agent("a", *replies, tools=[poll])).run("Go")
    assert stage.results("a") == ["1 of 3", "2 of 3", "3 of 3"]
