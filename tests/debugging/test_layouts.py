"""Where a timeline puts its bars, and how a comparison pairs steps, on random threads."""

import random
from itertools import combinations, pairwise

import pytest

from teamgraph import Agent, Limits, Team, tool
from teamgraph.debug.comparison import changed_part, pairs_of
from teamgraph.debug.timeline import Timeline, waits_of
from teamgraph.testing import ScriptedModel, call

DAY = 86_400


def echoing(*replies):
    """A thread whose agent makes each list of calls at once."""
    script = [[call("echo", text=text) for text in texts] for texts in replies]
    echo = tool(lambda text: text, name="echo", approval=lambda ctx, given: given["text"] == "!")
    model, limits = ScriptedModel([*script, "Done."]), Limits(steps=None)
    team = Team("t", [Agent("a", tools=[echo])], mode="swarm", model=model, limits=limits)
    result = team.run("Go.", thread_id="t")
    while result.requirements:
        result = team.resume("t", *(asked.approve() for asked in result.requirements))
    return team.thread("t")


@pytest.mark.parametrize("seed", range(20))
def test_bars_keep_their_order_and_proportions_and_never_cover_one_another(seed):
    chance, steps = random.Random(seed), echoing("abc", "de", "f").steps()
    steps[0]._recorded.turn.run.root.started_at = 0
    for step in steps:
        start = chance.choice([0, DAY, 9 * DAY]) + chance.choice([0, 1, chance.random() * 9])
        step._recorded.tried_at = start
        step._recorded.finished_at = start + chance.choice([0, 1, chance.random() * 3])
    bars = Timeline(steps, [], 10 * DAY).bars
    assert all(0 <= bar.left <= bar.left + bar.width <= 1 + 1e-9 for bar in bars)
    in_time = sorted(bars, key=lambda bar: bar.subject._recorded.tried_at)
    assert all(a.left <= b.left for a, b in pairwise(in_time))
    scales = [bar.width / bar.seconds for bar in bars if bar.seconds]
    assert scales == pytest.approx(scales[:1] * len(scales))
    assert sum(bar.width for bar in bars) > 0.5
    for a, b in combinations(in_time, 2):
        assert a.row != b.row or a.left + a.width <= b.left + 1e-6 or not b.width


def test_a_lanes_time_counts_steps_that_ran_at_once_only_once():
    steps = echoing("abc").steps()
    for step, span in zip(steps, [(0, 1), (1, 4), (1, 3), (2, 5), (9, 10)], strict=True):
        step._recorded.tried_at, step._recorded.finished_at = span
    assert [lane.seconds for lane in Timeline(steps, [], DAY).lanes] == [6]


def test_a_days_wait_is_a_bar_of_its_own_and_leaves_the_work_readable():
    thread = echoing("!")
    steps, journal = thread.steps(), thread.read()
    for step, start in zip(steps, (0, DAY, DAY + 1), strict=True):
        step._recorded.tried_at, step._recorded.finished_at = start, start + 1
    journal.thread.run.root.started_at = 0
    [asked] = journal.thread.requirements.values()
    asked.asked_at, asked.decided_at = 1, DAY
    timeline = Timeline(steps, waits_of(journal, steps), 2 * DAY)
    [wait] = timeline.lanes[0].waits
    assert (wait.seconds, wait.subject.step) == (DAY - 1, 1) and 0.02 < wait.width < 0.1
    assert [seconds for _, seconds in timeline.gaps] == [DAY - 1]


@pytest.mark.parametrize("seed", range(10))
def test_pairs_hold_each_step_once_and_part_where_the_threads_do(seed):
    chance = random.Random(seed)
    old, new = (["x", "x", *chance.choices("xy", k=chance.randrange(5)), end] for end in "ab")
    steps = [echoing(*texts).steps() for texts in (old, new)]
    pairs = pairs_of(*steps)
    assert [pair.old.step for pair in pairs[1:] if pair.old] == steps[0]
    assert [pair.new.step for pair in pairs[1:] if pair.new] == steps[1]
    shared = next(n for n, texts in enumerate(zip(old, new, strict=False)) if len({*texts}) > 1)
    assert [pair.is_same for pair in pairs].index(False) == 1 + 2 * shared


def test_the_changed_part_of_a_line_leaves_out_what_both_have():
    assert changed_part("It costs 40 now.", "It costs 5 now.") == ("It costs ", "40", " now.")
    assert changed_part("aa", "aaa") == ("aa", "", "")
