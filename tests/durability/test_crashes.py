"""`kill -9` just before and just after the commits of a run. TEAMGRAPH_ALL_CRASHES=1 tries all."""

import itertools
import os
import random
import signal
from collections import Counter

import pytest
from support.office import TASK, finish, office
from support.processes import Log, at_each_commit, die
from support.teams import MODES

ALL = os.environ.get("TEAMGRAPH_ALL_CRASHES") == "1"
SAMPLE = 3


def run_until(fatal, mode, store, log):
    """Die at that point. With none, return the result and the number of points."""
    team = office(mode, log.add, store)
    points = itertools.count()
    at_each_commit(team.storage.db, lambda: next(points) == fatal and die())
    result = finish(team, TASK)
    if fatal is not None:  # on PostgreSQL, timing may have joined two commits into one
        die()
    return result, next(points)


def recover(mode, store, log):
    """Finish as a person would, who looks at the world before deciding on a cut-off call."""
    team = office(mode, log.add, store)
    found = {"status": None, "finished": [], "cut off": [], "uncertain": []}
    for thread in team.threads():
        found["status"] = thread.status
        found["divergence"] = team.replay(thread).divergence
        for step in thread.steps():
            found["cut off" if step.output is None else "finished"].append(line_of(step))

    def decide(requirement):
        if requirement.kind == "uncertain":
            found["uncertain"].append(line := f"{requirement.tool} {requirement.arguments['who']}")
            if line in log.lines:
                return requirement.answer(f"<{line}>")
        return requirement.approve()

    result = finish(team, None if found["status"] else TASK, decide=decide)
    found["divergence"] = found.get("divergence") or team.replay("t").divergence
    return result, found


def line_of(step):
    if step.kind == "tool":
        return f"{step.name} {step.input['who']}"
    own_replies = sum(message["role"] == "assistant" for message in step.input["messages"])
    return f"model {'/'.join(step.path)} {own_replies}"


class Trial:
    """A run that nothing disturbs, and the same run killed."""

    def __init__(self, spawn, folder, mode, new_store):
        self.spawn, self.folder, self.mode, self.new_store = spawn, folder, mode, new_store
        log = Log(folder / "undisturbed")
        self.expected, self.points = spawn(run_until, None, mode, new_store(), log).result()
        self.calls = Counter(log.lines)
        assert "<pay cat>" in self.expected.content
        assert set(self.calls.values()) == {1}

    def crash_at(self, point):
        """Returns the calls that were asked about as `uncertain`."""
        print(f"Killed at point {point}.")
        store, log = self.new_store(), Log(self.folder / f"killed at {point}")
        assert self.spawn(run_until, point, self.mode, store, log).result() == signal.SIGKILL
        result, found = self.spawn(recover, self.mode, store, log).result()

        assert (result.status, result.content) == ("completed", self.expected.content)
        assert result.usage == self.expected.usage
        assert found["status"] in (None, "interrupted", "paused", "completed")
        assert found["divergence"] is None, str(found["divergence"])
        calls = Counter(log.lines)
        assert calls.keys() == self.calls.keys()
        again = set(calls - self.calls)
        harmless = {line for line in found["cut off"] if line.startswith(("model", "look"))}
        assert again <= harmless
        assert sum(line.startswith("model") for line in again) <= 2  # `parallel` were in flight
        assert sorted(found["uncertain"]) == sorted({*found["cut off"]} - harmless)
        return found["uncertain"]


@pytest.mark.timeout(1800 if ALL else 180)
@pytest.mark.parametrize("mode", MODES)
def test_a_run_killed_at_a_commit_is_finished_by_a_new_process(mode, spawn, tmp_path, capsys):
    stores = (tmp_path / f"{number}.db" for number in itertools.count())
    trial = Trial(spawn, tmp_path, mode, lambda: next(stores))
    points = range(trial.points) if ALL else random.Random(mode).sample(range(trial.points), SAMPLE)
    asked = set()
    for point in points:
        asked.update(trial.crash_at(point))
    if ALL:
        assert asked == {line for line in trial.calls if line.startswith(("note", "pay"))}
        with capsys.disabled():
            print(f"\n{mode}: killed at {trial.points} points")


def test_a_run_killed_on_postgresql_is_finished_too(spawn, tmp_path, postgres):
    trial = Trial(spawn, tmp_path, "route", postgres.new_database)
    for point in range(trial.points) if ALL else random.Random(0).sample(range(trial.points), 2):
        trial.crash_at(point)
