"""A user's own mode."""

from dataclasses import dataclass

import pytest
from support.teams import (
    restarted,
    shown,
)

from teamgraph import (
    Answer,
    Assign,
    Mode,
    RunFailed,
)
from teamgraph.testing import call


@dataclass(frozen=True, kw_only=True)
class Vote(Mode):
    parallel = True

    def next(self, work):
        if not work.outcomes:
            return [Assign(member) for member in work.members]
        votes = [outcome.content for outcome in work.outcomes]
        return Answer(max(votes, key=votes.count))


@dataclass(frozen=True, kw_only=True)
class RoundRobin(Mode):
    turns: int = 4

    def next(self, work):
        if len(work.outcomes) == self.turns:
            return Answer(work.last)
        return Assign(work.members[len(work.outcomes) % len(work.members)], sees_all=True)


def test_a_mode_of_ones_own_pauses_nests_and_streams(stage):
    careful = stage.agent("c", call("check"), "yes", tools=[stage.tool("check", approval=True)])
    voters = stage.team(
        "voters", [stage.agent("a", "no"), stage.agent("b", "yes"), careful], mode=Vote()
    )
    team = stage.around("route", voters)
    (wanted,) = team.run("Ship it?", thread_id="t").requirements
    events = list(restarted(team).stream(wanted.approve(), thread_id="t"))
    assert events[-1].result.content == shown(events) == "yes"


def test_a_relay_of_ones_own_streams_only_its_answer(stage):
    members = [stage.agent("a", "A1", "A2"), stage.agent("b", "B1", "B2")]
    events = list(stage.team("team", members, mode=RoundRobin()).stream("Debate"))
    assert shown(events) == "B2" and all(said in stage.told("b") for said in ("A1", "B1", "A2"))


def test_a_mode_of_ones_own_cannot_leave_the_map(stage):
    members = [stage.agent("a", "A1"), stage.agent("b"), stage.agent("c")]
    with pytest.raises(RunFailed, match="no edge from 'a' to 'b'"):
        stage.team("team", members, mode=RoundRobin(), handoffs={"a": ["c"]}).run("Go")


def test_a_mode_that_raises_fails_the_run(stage):
    class Broken(Mode):
        def next(self, work):
            return Answer(work.outcomes[3])

    team = stage.team("team", [stage.agent("a")], mode=Broken())
    with pytest.raises(RunFailed) as failure:
        team.run("Go", thread_id="t")
    assert isinstance(failure.value.__cause__, IndexError) and team.thread("t").status == "failed"


def test_the_result_that_passed_its_review_is_the_answer(stage):
    @dataclass(frozen=True, kw_only=True)
    class FirstIsBest(Mode):
        def next(self, work):
            done = len(work.outcomes)
            return Answer(work.outcomes[0]) if done == 2 else Assign(work.members[done])

    members = [stage.agent("a", "First."), stage.agent("b", "Second.")]
    team = stage.team("team", members, "OK", mode=FirstIsBest(review=True))
    assert team.run("Go").content == "First." and "First." in stage.told("team")
