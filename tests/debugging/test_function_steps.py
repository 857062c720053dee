"""Members that are functions, in steps, forks, diffs and drawings."""

import pytest
from pydantic import BaseModel

from teamgraph import Agent, Branch, File, InvalidInput, Loop, Map, Member, RunFailed, Team
from teamgraph.testing import AutoModel, assert_replays


class Order(BaseModel):
    amount: int


def shop():
    paid = []

    def find(given) -> Order:
        return Order(amount=40)

    def pay(given):
        paid.append(given.input.amount)
        return [f"Paid {given.input.amount}.", File(b"Thanks.", "receipt.txt")]

    team = Team("shop", [find, pay], mode="pipeline")
    team.run("Refund.", thread_id="t")
    return team, team.thread("t"), paid


def test_a_function_is_a_step_with_its_input_output_and_files():
    _, thread, _ = shop()
    found, paid = thread.steps()
    assert (found.kind, found.name, found.output) == ("function", "find", '{"amount":40}')
    assert paid.input["input"] == {"amount": 40}
    assert [(file.name, file.data) for file in paid.files] == [("receipt.txt", b"Thanks.")]


def test_a_fork_takes_a_functions_result_and_files_unless_it_is_live():
    team, thread, paid = shop()
    fork = thread.fork(0)
    assert team.run(None, thread_id=fork.id).files[0].data == b"Thanks."
    assert [step.origin for step in fork.steps()] == ["carried"] * 2 and not thread.diff(fork)
    team.run(None, thread_id=thread.fork(1, live="pay").id)
    assert paid == [40, 40]


@pytest.mark.parametrize("output", ['{"amount": 5}', {"amount": 5}, Order(amount=5)], ids=repr)
def test_an_edited_output_keeps_its_type_and_what_follows_asks_first(output):
    team, thread, paid = shop()
    fork = thread.fork(0, output=output)
    [asked] = team.run(None, thread_id=fork.id).requirements
    assert "already ran pay" in asked.message and paid == [40]
    team.resume(fork.id, asked.approve())
    assert paid == [40, 5] and "+  Paid 5." in thread.diff(fork)
    assert_replays(team, fork)


def test_an_edit_of_another_type_is_refused():
    team, thread, _ = shop()
    with pytest.raises(InvalidInput, match="no output of find"):
        thread.fork(0, output="Five.")
    assert team.threads() == [thread]


def test_a_fork_at_a_failed_item_runs_only_that_one():
    ran, broken = [], {2}

    def double(given):
        if given.input in broken:
            raise OSError("No line.")
        ran.append(given.input)
        return 2 * given.input

    team = Team("t", [double], mode=Map(over=lambda work: [1, 2, 3]))
    with pytest.raises(RunFailed):
        team.run("Go.", thread_id="t")
    [failed] = (step for step in team.thread("t").steps() if step.has_raised)
    assert failed.item == "2"
    broken.clear()
    assert team.run(None, thread_id=team.thread("t").fork(failed.index).id).output == [2, 4, 6]
    assert sorted(ran) == [1, 2, 3]


@pytest.mark.parametrize("view", ["team", "graph"])
@pytest.mark.parametrize("ending", ["mmd", "dot", "svg", "png"])
def test_functions_and_the_modes_that_code_steers_are_drawn(tmp_path, view, ending):
    def step(name):
        return Member(lambda given: "Done.", name=name, role="Does it.")

    each = Team("each", [step("item")], mode=Map(over=lambda work: ["a"]))
    pick = Team("pick", [step("left"), step("right")], mode=Branch(choose=lambda work: "left"))
    again = Team("again", [Agent("writer"), step("check")], mode=Loop(lambda work: True, 3))
    team = Team("t", [each, pick, again], mode="pipeline", model=AutoModel())
    team.run("Go.", thread_id="t")
    drawn = team.draw(tmp_path / f"t.{ending}", view=view, thread="t").read_bytes()
    if ending != "png":
        assert all(name in drawn for name in (b"item", b"left", b"right", b"check", b"1 step"))
    if ending != "png" and view == "team":
        notes = b"function", b"takes each item", b"code picks one", b"up to 3 rounds"
        assert all(note in drawn for note in notes)
