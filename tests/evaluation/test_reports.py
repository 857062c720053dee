"""Scorers, reports and baselines."""

import asyncio
import itertools
import json

import numpy
import pytest
from support.evaluating import desk, recorded, same

from teamgraph import Case, File, InvalidInput, Judge, Report, aevaluate, evaluate
from teamgraph.evaluation.scorers import same_answer
from teamgraph.testing import ScriptedModel

CASES = [Case("1", "one"), Case("2", "two"), Case("3", "three")]


def answering(*answers):
    """A team that gives the task "1" its first answer, and so on."""
    model = ScriptedModel(lambda r: answers[int(r.messages[-1]["content"]) - 1], price=(1, 2))
    return desk(model)


def names(cases):
    return [case.name for case in cases]


def test_scores_are_means_by_the_scorers_names():
    async def length(case, result):
        return len(result.content)

    scorers = [same, length, lambda c, r: numpy.bool_(True), lambda c, r: 0.5]
    report = evaluate(answering("one", "two", "four!"), CASES, scorers)
    expected = {"same": 2 / 3, "length": 11 / 3, "<lambda>": 1, "<lambda>_2": 0.5}
    assert report.scores == pytest.approx(expected)
    assert names(report.cases) == ["1", "2", "3"]
    assert (report.usage.requests, report.better, report.worse) == (3, [], [])
    assert report.usage.cost > 0 and report.duration > 0
    assert evaluate(answering("one"), CASES[0], {"exact": same}).scores == {"exact": 1}


def test_a_case_that_fails_counts_as_no_better_than_any_other():
    def cheap(case, result):
        return -len(result.content)

    report = evaluate(answering("one", RuntimeError("Down."), "three"), CASES, [same, cheap])
    assert report.scores == pytest.approx({"same": 2 / 3, "cheap": -13 / 3})
    assert names(report.failed) == ["2"]
    assert "Down." in report.cases[1].error and "Down." in str(report)
    assert str(report).splitlines()[2].split() == ["2", "failed", "failed"]


@pytest.mark.parametrize("given", [None, "yes", float("nan"), [1], KeyError("k"), SystemExit(1)])
def test_a_scorer_that_gives_no_number_is_reported_and_the_others_count(given):
    def odd(case, result):
        if case.name != "2":
            return True
        if isinstance(given, BaseException):
            raise given
        return given

    report = evaluate(answering("one", "two", "three"), CASES, [odd, same])
    assert report.scores == pytest.approx({"odd": 2 / 3, "same": 1})
    assert "2: The scorer odd failed." in str(report)


@pytest.mark.parametrize("kind", ["report", "file", "team"])
def test_a_baseline_gives_better_and_worse(kind, tmp_path):
    baseline = answering("one", "no", "three")
    if kind != "team":
        baseline = evaluate(baseline, CASES, [same])
    if kind == "file":
        baseline = baseline.save(tmp_path / "new" / "baseline.json")
    report = evaluate(answering("one", "two", "no"), CASES[::-1], [same], baseline=baseline)
    assert (names(report.better), names(report.worse)) == (["2"], ["3"])
    assert str(report).splitlines()[1].split() == ["3", "0.00", "(was", "1.00)", "worse"]


def test_a_case_is_worse_if_any_scorer_says_so_or_it_now_fails():
    scorers = [same, lambda case, result: len(result.content)]
    before = evaluate(answering("one", "no", RuntimeError()), CASES, scorers)
    report = evaluate(
        answering("longer", RuntimeError(), RuntimeError()), CASES, scorers, baseline=before
    )
    assert [case.change for case in report.cases] == ["worse", "worse", "same"]


def test_cases_that_only_one_report_has_are_named():
    team = answering("one", "two", "three")
    report = evaluate(team, CASES[1:], [same], baseline=evaluate(team, CASES[:2], [same]))
    assert [case.change for case in report.cases] == ["same", "new"]
    assert "In the baseline, but not run: 1" in str(report)


def test_a_baseline_with_nothing_in_common_is_refused_before_any_call():
    before = evaluate(answering("one"), CASES[0], [same])
    with pytest.raises(InvalidInput, match="none of these cases"):
        evaluate(desk(ScriptedModel()), CASES[1], [same], baseline=before)
    with pytest.raises(InvalidInput, match="scored by same, and not by other"):
        evaluate(desk(ScriptedModel()), CASES[0], {"other": same}, baseline=before)


def test_repeats_are_averaged():
    answers = itertools.cycle(["one", "no", "one", "one"])
    [case] = evaluate(desk(ScriptedModel(lambda r: next(answers))), CASES[0], same, repeats=4).cases
    assert (case.scores, len(case.trials), case.answer) == ({"same": 0.75}, 4, "no")


async def test_so_many_cases_run_at_once():
    together, at_work = asyncio.Barrier(3), []

    async def reply(request):
        at_work.append(1)
        assert len(at_work) <= 3
        await together.wait()
        at_work.pop()
        return "Done."

    cases = [Case("Go.", "Done.")] * 6
    report = await aevaluate(desk(ScriptedModel(reply)), cases, [same], parallel=3)
    assert report.scores == {"same": 1}
    assert names(report.cases)[:3] == ["Go.", "Go. (2)", "Go. (3)"]


async def test_a_cancel_ends_every_case():
    begun, ended = asyncio.Event(), []

    async def reply(request):
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(1)

    model = ScriptedModel(reply)
    work = asyncio.create_task(aevaluate(desk(model), CASES * 3, [same]))
    await begun.wait()
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    assert len(ended) == len(model.requests) <= 4


def test_a_report_is_loaded_as_it_was_saved(tmp_path):
    cases = [*CASES[:2], Case("3", {"id": 9400111899223197428490, "when": {1, 2}}, "\u00e9\n")]
    team = answering("one", RuntimeError("Down."), "three")
    report = evaluate(team, cases, [same], baseline=answering("one", "two", "three"))
    loaded = Report.load(report.save(tmp_path / "report.json"))
    assert (loaded, str(loaded), names(loaded.worse)) == (report, str(report), ["2"])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("teamgraph-report", "other", "not a saved report"),
        ('"version": 1', '"version": 9', "Upgrade"),
        ('"same": 1.0', '"same": "much"', "scores.same"),
        ("}", "", "not JSON"),
    ],
)
def test_a_damaged_report_is_refused(tmp_path, old, new, complaint):
    path = evaluate(answering("one"), CASES[0], [same]).save(tmp_path / "report.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InvalidInput, match=complaint):
        Report.load(path)


def test_a_terminal_gets_text():
    report = evaluate(
        desk(ScriptedModel([RuntimeError("\x1b[2Jx")])), Case("Go.", name="\x1b[31ma\nb"), same
    )
    assert "\x1b" not in str(report) and "a b: " in str(report)


def test_a_judge_gives_its_reason_and_its_usage_counts():
    def verdict(request):
        shown = json.loads(request.messages[1]["content"].split("\n")[0])
        assert "Is it {right}?" in request.messages[0]["content"]
        if shown["task"] == "3":
            return "I would rather not."
        return json.dumps({"reason": "Look.", "passed": shown["answer"] == shown["expected"]})

    judge = Judge("Is it {right}?", model := ScriptedModel(verdict))
    report = evaluate(answering("one", "no", "three"), CASES, [judge])
    assert [case.scores["judge"] for case in report.cases] == [1, 0, 0]
    assert report.cases[1].trials[0].reasons == {"judge": "Look."}
    assert names(report.failed) == ["3"]
    assert report.usage.requests == 3 + len(model.requests)


def test_a_thread_can_expect_another_answer():
    thread = recorded(answering("wrong"), "1")
    [case] = evaluate(answering("one"), Case(thread, "one", "mended"), same).cases
    assert (case.name, case.scores) == ("mended", {"same": 1})


@pytest.mark.parametrize(
    ("cases", "scorers", "options", "complaint"),
    [
        ([], [same], {}, "no cases"),
        (["What is two and two?"], [same], {}, r"Case\(task\)"),
        ([7], [same], {}, "A case is"),
        ([Case("")], [same], {}, "task is empty"),
        ([Case("a", name="x"), Case("b", name="x")], [same], {}, "Two cases"),
        (CASES, [], {}, "at least one scorer"),
        (CASES, ["same"], {}, "A scorer is"),
        (CASES, [same], {"repeats": 0}, "`repeats`"),
        (CASES, [same], {"live": ["clerck"]}, "Did you mean 'clerk'"),
        (CASES, [same], {"baseline": 1}, "A baseline is"),
    ],
)
def test_a_mistake_is_refused_before_any_call(cases, scorers, options, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        evaluate(desk(model := ScriptedModel()), cases, scorers, **options)
    assert model.requests == []


@pytest.mark.parametrize(
    ("answer", "expected", "score"),
    [
        ("3.1", "3.10", 0),
        ("1", "true", 0),
        ('{"paid": 0}', {"paid": False}, 0),
        (" 3.10\n", "3.10", 1),
        ("3.10", 3.1, 1),
        ('{"b": [1.0], "a": true}', '{"a":true,"b":[1]}', 1),
    ],
)
def test_an_answer_is_the_same_only_if_it_means_the_same(answer, expected, score):
    report = evaluate(answering(answer), Case("1", expected), same_answer)
    assert report.scores == {"same_answer": score}


@pytest.mark.parametrize(
    "case",
    [
        lambda text: Case("Sort this ticket. " * 20 + text, text),
        lambda text: Case("Read it.", text, files=[File(text.encode(), "note.txt")]),
        lambda text: Case("Read it.", text, state={"text": text}),
        lambda text: Case("Read it.", text, user_id=text),
    ],
)
def test_cases_that_begin_alike_meet_their_own_baselines_in_any_order(case):
    team, cases = desk(ScriptedModel(lambda request: "a")), [case("a"), case("b")]
    report = evaluate(team, cases[::-1], same, baseline=evaluate(team, cases, same))
    assert [one.change for one in report.cases] == ["same", "same"]
    first, second = (line.split("  ")[0] for line in str(report).splitlines()[1:3])
    assert first != second


def test_a_new_case_does_not_make_the_mean_look_changed():
    team = answering("one", "wrong")
    report = evaluate(team, CASES[:2], same, baseline=evaluate(team, CASES[:1], same))
    means = [" ".join(line.split()) for line in str(report).splitlines()[3:5]]
    assert means == ["mean 0.50", "mean without new 1.00"]
