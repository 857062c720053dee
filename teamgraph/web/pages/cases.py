"""Threads that are saved as cases, and what today's team makes of them."""

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.evaluation import report_display
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.report import CaseResult
from teamgraph.evaluation.run import Evaluation
from teamgraph.evaluation.saved_cases import SavedCase, SavedCases
from teamgraph.evaluation.scorers import Judge, Scorer, by_name, first_model, same_answer
from teamgraph.library.made_teams import Listed
from teamgraph.team import Team
from teamgraph.web.addresses import link
from teamgraph.web.pages.comparison import show_comparison
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, team_at, thread_at

RUBRIC = "The answer says the same as the expected one. Its wording does not matter."
_WORST_FIRST = ("worse", "better", "same")


def _visitor(request: Request) -> Visitor:
    visitor = Visitor.of(request)
    visitor.check_trusted("evaluate teams")
    return visitor


def _results(visitor: Visitor, listed: Listed, saved: list[SavedCase]) -> list[CaseResult]:
    """Of the latest evaluation, without the cases that have been removed since."""
    latest = visitor.site.evaluations.latest(visitor.user, listed.name)
    if latest is None or latest.report is None:
        return []
    kept = {case.thread_id for case in saved}
    results = (result for result in latest.report.cases if result.name in kept)
    return sorted(results, key=lambda result: _WORST_FIRST.index(str(result.change)))


def _tool_names(team: Team) -> list[str]:
    """With the members that are functions, which act as tools do."""
    functions = {part.name for _, part in team.walk() if part.as_function}
    return sorted(functions | {tool.name for tool in team.all_tools()})


async def show(request: Request) -> Response:
    visitor, listed = _visitor(request), await team_at(request)
    saved = await SavedCases(listed.team, visitor.user).all()
    return page(
        request,
        "team/cases.html",
        listed=listed,
        saved=saved,
        titles={case.thread_id: case.title for case in saved},
        latest=visitor.site.evaluations.latest(visitor.user, listed.name),
        results=_results(visitor, listed, saved),
        summary=report_display.summary,
        rubric=RUBRIC,
        tools=_tool_names(listed.team),
    )


async def change(request: Request) -> Response:
    """Save a thread as a case, change what it expects, or remove it."""
    visitor, thread, form = _visitor(request), await thread_at(request), await Form.of(request)
    cases = SavedCases(thread.listed.team, visitor.user)
    if "remove" in form:
        await cases.remove(thread.row)
    elif "expected" in form:
        await cases.expect(thread.row, form.raw("expected"))
    else:
        await cases.save(thread.row)
    return redirect(request, link(request, "teams", thread.row.team, "cases"))


async def run(request: Request) -> Response:
    visitor, listed, form = _visitor(request), await team_at(request), await Form.of(request)
    if "stop" in form:
        await visitor.site.evaluations.stop(visitor.user, listed.name)
    else:
        await _start(visitor, listed, form)
    return redirect(request, link(request, "teams", listed.name, "cases"))


async def _start(visitor: Visitor, listed: Listed, form: Form) -> None:
    scorer: Scorer = same_answer
    rubric = None
    if form.text("scorer") == "judge":
        rubric = form.text("rubric")
        scorer = Judge(rubric, first_model(listed.team))
    live = frozenset(form.all("live")) & frozenset(_tool_names(listed.team))
    evaluation = Evaluation(by_name(scorer), live, deps=visitor.site.deps)
    work = await _work(visitor, listed)
    if not work:
        raise Problem(400, "There are no cases yet. Open a thread, and save it as a case.")
    visitor.site.evaluations.start(visitor.user, evaluation, work, rubric)


async def _work(visitor: Visitor, listed: Listed) -> list[tuple[Team, Case]]:
    """Each case with today's team, under its thread's own options."""
    cases, work = SavedCases(listed.team, visitor.user), []
    for saved in await cases.all():
        thread = await visitor.thread(saved.thread_id, listed.name)
        thread.restore_guests()
        today = await thread.listed.with_uploads(thread.row.user_id)
        work.append((thread.options.applied_to(today.team), await cases.read(saved)))
    return work


async def compare(request: Request) -> Response:
    visitor, thread = _visitor(request), await thread_at(request)
    latest = visitor.site.evaluations.latest(visitor.user, thread.row.team)
    results = latest.report.cases if latest and latest.report else []
    today = next((result.thread for result in results if result.name == thread.id), None)
    if today is None:
        raise Problem(404, "This case has not been run since the server started. Run the cases.")
    back = "Cases", link(request, "teams", thread.row.team, "cases")
    return await show_comparison(request, thread, today, labels=("Recorded", "Today"), back=back)
