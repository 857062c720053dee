"""`new`, `templates`, `check` and `draw`: make a team, and look it over."""

import dataclasses
import os
import re
import sys
from typing import TYPE_CHECKING

import click

from teamgraph.cli import options as shared
from teamgraph.cli.group import FAILED
from teamgraph.cli.options import Options, command
from teamgraph.cli.output import (
    for_command_line,
    note,
    print_json,
    print_table,
    say,
    suggest_commands,
)
from teamgraph.cli.runner import Runner
from teamgraph.cli.settings import missing_settings, warn_of_model, warn_of_settings
from teamgraph.cli.teams import Source, chosen_model
from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.library.defaults import check_default_model
from teamgraph.spec.agent import AgentSpec
from teamgraph.team import Team
from teamgraph.views.team_outline import MemberOutline, check_models, describe, members_of
from teamgraph.views.terminal_text import one_line

if TYPE_CHECKING:
    from teamgraph.cli.model_trials import Trial
    from teamgraph.views.drawing import View


@command(
    shared.STORE,
    shared.TEAM,
    *shared.LOAD_OPTIONS,
    examples="""
        new trip-crew
        new --describe "Answer billing questions" -o billing.yaml
        new --thread 3f2a --name night-shift
    """,
)
@click.argument("template", required=False)
@click.option("--describe", "description", metavar="TEXT", help="Have a model design a team.")
@click.option("--agents", multiple=True, metavar="TEAM", help="Members that it may pick from.")
@click.option("--thread", metavar="THREAD", help="Keep those who took part in a thread.")
@click.option("--name", help="The new team's name.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Default: NAME.yaml.")
@click.option("--force", is_flag=True, help="Replace the file if it is there.")
def new(
    options: Options,
    template: str | None,
    description: str | None,
    agents: tuple[str, ...],
    thread: str | None,
    name: str | None,
    output: str | None,
    force: bool,
) -> None:
    """Make a team file from a template, a description or a thread."""
    from teamgraph.library import files, templates

    if [template, description, thread].count(None) != 2:
        raise click.UsageError(
            "Give a TEMPLATE (see `teamgraph templates`), --describe or --thread."
        )
    if output and not force:
        _check_free(output)  # before a model is paid
    if template is not None:
        model = chosen_model(options.model, options.base_url)
        team = templates.load_template(template, model=model)
    elif thread:
        team = _of_thread(options, thread)
    else:
        team = _designed(options, description, agents)
    if name:
        team = team.replace(name=name)
    path = output or re.sub(r"\W+", "-", team.name).strip("-") + ".yaml"
    if not force:
        _check_free(path)
    saved = files.save_team(team, path)
    if template and not (name or options.model or path.lower().endswith(".json")):
        with_comments = templates.template(template).path.read_bytes()
        saved.write_bytes(with_comments)
    say(path)
    warn_of_model(team)
    warn_of_settings(team)
    trust = ["--trust"] if _needs_trust(path) else []
    note("Read it, change it, and try:")
    suggest_commands(["check", path, *trust], ["chat", path, *trust])


def _check_free(path: str) -> None:
    if os.path.lexists(os.path.expanduser(path)):
        raise InvalidInput(f"{path} is already there. Name another with -o, or use --force.")


def _of_thread(options: Options, thread: str) -> Team:
    from teamgraph.library.from_thread import team_from_thread

    runner, found = Runner.of_thread(options, thread)
    return team_from_thread(found, runner.team)


def _designed(options: Options, description: str | None, agents: tuple[str, ...]) -> Team:
    from teamgraph.library.suggestions import suggest_team

    model = chosen_model(options.model, options.base_url)
    teams = [Source.find(given, Options(trust=options.trust)).load() for given in agents]
    members = [m for team in teams for m in team.members if isinstance(m, AgentSpec | Team)]
    note("Designing the team…", dim=True)
    return suggest_team(description or "", agents=members, model=model)


def _needs_trust(path: str) -> bool:
    from teamgraph.library.files import TrustNeeded, load_team

    try:
        load_team(path)
    except TrustNeeded:
        return True
    return False


@command(shared.JSON, name="templates", examples="templates")
def list_templates(options: Options) -> None:
    """List the teams that come with teamgraph, and their settings."""
    from teamgraph.library.templates import templates

    if options.json:
        print_json([template.to_dict() for template in templates()])
        return
    for template in templates():
        say(f"{template.name} ({template.mode})", bold=True)
        say(f"  {template.description}")
        for names in template.settings:
            if names in template.missing:
                say(f"  Needs {' or '.join(names)}")
            else:
                say(f"  Has {' or '.join(names)}", dim=True)
    note("\nRun one as it is, or make it your own:")
    suggest_commands(["chat", "trip-crew"], ["new", "trip-crew"])


@command(
    *shared.LOAD_OPTIONS,
    shared.JSON,
    examples="""
        check support.yaml
        check shop.py:support --json
        check support.yaml --live
    """,
)
@click.argument("team")
@click.option("--live", is_flag=True, help="Try each of its models, in about six small requests.")
def check(options: Options, team: str, live: bool) -> None:
    """Validate a team, and outline it.

    No model is called without --live. That tries a tool call, a second message, a stream and a
    typed answer, and exits with 1 if any fails. None of the team's tools run. Nothing is stored.
    """
    try:
        source = Source.find(team, options)
        loaded = source.load()
        check_models(loaded)
        if live:
            check_default_model(loaded)
    except DefinitionError as error:
        if options.json:
            print_json({"valid": False, "error": str(error), "line": getattr(error, "line", None)})
        raise
    if not options.json:
        _print_outline(loaded, source)
    trials = []
    if live:
        trials = _try_models(loaded, quietly=options.json)
    if options.json:
        report = {"valid": True, "team": describe(loaded), "missing_settings": []}
        if not source.is_code:
            report["missing_settings"] = missing_settings(loaded)
        if live:
            report["live"] = [dataclasses.asdict(trial) for trial in trials]
        print_json(report)
    if any(trial.status == "failed" for trial in trials):
        sys.exit(FAILED)


def _print_outline(team: Team, source: Source) -> None:
    whole = MemberOutline((team.name,), team.role, mode=team.mode.name)
    print_table(["MEMBER", "IS", "TOOLS"], map(_outline_row, [whole, *members_of(team)]))
    warn_of_model(team)
    if not source.is_code:
        warn_of_settings(team)
    note(f"{team.name} is valid.", fg="green")


def _try_models(team: Team, *, quietly: bool) -> "list[Trial]":
    from teamgraph.cli.model_trials import models_of, try_model

    trials = []
    for model in models_of(team):
        for trial in try_model(model):
            trials.append(trial)
            if quietly:
                continue
            say(f"{trial.model}: {trial.trial}: {trial.status}")
            if trial.problem:
                say(f"  {for_command_line(trial.problem)}", fg="red")
                say(f"  {trial.advice}")
    return trials


def _outline_row(member: MemberOutline) -> list[str]:
    name = "  " * (len(member.path) - 1) + member.name
    if member.mode:
        return [name, f"a {member.mode} team", ""]
    if member.code:
        return [name, ": ".join(filter(None, (f"a {member.code}", one_line(member.role, 40)))), ""]
    return [name, one_line(member.role, 40) or "an agent", ", ".join(member.tools)]


@command(
    shared.STORE,
    *shared.LOAD_OPTIONS,
    examples="""
        draw support.yaml -o support.svg
        draw trip-crew --view graph
        draw --thread 3f2a -o way.png
    """,
)
@click.argument("team", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False),
    help="A .svg, .png, .dot or .mmd file. Default: Mermaid on stdout.",
)
@click.option("--view", type=click.Choice(["team", "graph"]), default="team", help="Default: team.")
@click.option("--thread", metavar="THREAD", help="Show the way that it took.")
def draw(
    options: Options, team: str | None, output: str | None, view: "View", thread: str | None
) -> None:
    """Draw a team and its map, or its compiled graph.

    With --thread, TEAM is needed only if the thread does not remember it.
    """
    if thread:
        options.team = team
        runner, found = Runner.of_thread(options, thread)
        drawn = runner.team.draw(output, view=view, thread=found)
    elif team:
        drawn = Source.find(team, options).load().draw(output, view=view)
    else:
        raise click.UsageError("Give a TEAM, or --thread.")
    say(str(drawn).rstrip("\n"))
