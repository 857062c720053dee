"""`eval`: whether a team is better or worse than it was."""

import functools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from teamgraph.background import wait
from teamgraph.cli import options as shared
from teamgraph.cli.group import FAILED
from teamgraph.cli.options import Options, command
from teamgraph.cli.output import for_command_line, note, print_json, say
from teamgraph.cli.python_teams import python_function
from teamgraph.cli.stores import exists, open_team
from teamgraph.cli.teams import chosen_model
from teamgraph.errors import InvalidInput
from teamgraph.spec.options import ModelSource
from teamgraph.team import Team

if TYPE_CHECKING:
    from teamgraph.evaluation.case import Case
    from teamgraph.evaluation.report import Report
    from teamgraph.evaluation.scorers import Scorer


@command(
    shared.STORE,
    *shared.LOAD_OPTIONS,
    shared.JSON,
    name="eval",
    examples="""
        eval shop.py cases/ --save baseline.json
        eval shop.py cases/ --baseline baseline.json
        eval shop.py cases.yaml --scorer checks.py:has_amount --judge "It is polite."
    """,
)
@click.argument("team")
@click.argument("cases", nargs=-1)
@click.option("--saved", is_flag=True, help="Add the cases that were saved in the browser.")
@click.option(
    "--scorer",
    "functions",
    multiple=True,
    metavar="FILE:NAME",
    help="A function of (case, result).",
)
@click.option(
    "--judge", "rubrics", multiple=True, metavar="RUBRIC", help="Ask a model if each answer passes."
)
@click.option("--judge-model", metavar="PROVIDER:ID", help="Default: the team's model.")
@click.option("--baseline", metavar="FILE", help="A saved report to compare with.")
@click.option("--save", metavar="FILE", help="Write the report, to serve as a baseline.")
@click.option("--live", multiple=True, metavar="NAME", help="A tool or member that may really run.")
@click.option(
    "--repeats", type=click.IntRange(1), default=1, metavar="N", help="Runs of each case."
)
@click.option(
    "--parallel", type=click.IntRange(1), default=4, metavar="N", help="Cases at once: 4."
)
def evaluate(
    options: Options,
    team: str,
    cases: tuple[str, ...],
    saved: bool,
    functions: tuple[str, ...],
    rubrics: tuple[str, ...],
    judge_model: str | None,
    baseline: str | None,
    save: str | None,
    live: tuple[str, ...],
    repeats: int,
    parallel: int,
) -> None:
    """Run cases on a team and its real models, and score them.

    CASES are exports, lists of cases in YAML, JSON or JSON Lines, folders of those, or the ids of
    threads. Tools give their recorded results, and nothing is stored. With no --scorer or --judge,
    an answer must be the expected one.

    Exits with 1 if a case is worse than in the baseline, or fails and is not in the baseline.
    """
    from teamgraph.evaluation.run import evaluate_with

    if not (cases or saved):
        raise click.UsageError("Give CASES, or --saved.")
    loaded, source = open_team(options, team)
    given: list[Case | Path] = [_case_at(loaded, case) for case in cases]
    if saved:
        given += _saved_cases(loaded)
    with source.environment():
        scorers = _scorers(loaded, functions, rubrics, judge_model)
        team_for = functools.partial(_team_for, chosen_model(options.model, options.base_url))
        work = evaluate_with(
            team_for,
            loaded,
            given,
            scorers,
            baseline=baseline,
            live=live,
            repeats=repeats,
            parallel=parallel,
        )
        report = wait(work)
    if options.json:
        print_json(report.to_dict())
    else:
        say(for_command_line(str(report)))
    has_failed = bool(report.worse) or any(c.change in (None, "new") for c in report.failed)
    if save:
        _save(report, save, baseline if has_failed else None)
    if has_failed:
        sys.exit(FAILED)


async def _team_for(model: ModelSource, team: Team, case: "Case") -> Team:
    """Today's team, with the uploads, options and guests that a stored thread has."""
    from teamgraph.library.made_teams import Listed, MadeTeams
    from teamgraph.library.thread_options import ThreadOptions

    store = team.storage
    if case.thread is None or case.thread.store is not store:
        return team
    row = case.thread.row
    options = await ThreadOptions.load(store.db, row)
    listed = await Listed(team).with_uploads(row.user_id)
    team = options.applied_to(listed.team)
    options.restore_guests(team, store, row.number, MadeTeams(store, model))
    return team


def _case_at(team: Team, given: str) -> "Case | Path":
    from teamgraph.evaluation.case import Case

    if os.path.exists(os.path.expanduser(given)):
        return Path(given)
    if not (exists(team.storage) and wait(team.storage.row(given))):
        raise InvalidInput(f"There is no file, folder or thread {given!r}.")
    return Case(team.thread(given))


def _saved_cases(team: Team) -> "list[Case]":
    from teamgraph.evaluation.saved_cases import SavedCases

    if not exists(team.storage):
        return []
    saved = SavedCases(team, None)
    return [wait(saved.read(one)) for one in wait(saved.all())]


def _scorers(
    team: Team, functions: tuple[str, ...], rubrics: tuple[str, ...], model: str | None
) -> "list[Scorer]":
    from teamgraph.evaluation.scorers import Judge, first_model, same_answer

    scorers: list[Scorer] = [python_function(function) for function in functions]
    scorers += (Judge(rubric, model or first_model(team)) for rubric in rubrics)
    return scorers or [same_answer]


def _save(report: "Report", path: str, kept_baseline: str | None) -> None:
    """If a failed evaluation replaced its own baseline, the next one would pass."""
    if (
        kept_baseline
        and Path(path).expanduser().resolve() == Path(kept_baseline).expanduser().resolve()
    ):
        note(f"The baseline {path} was kept. To replace it, leave out --baseline.")
    else:
        note(f"Saved the report to {report.save(path)}.")
