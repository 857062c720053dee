"""`demo`: the main job from end to end, with nothing to set up."""

import dataclasses
import sys
from importlib.util import find_spec

import click

from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.store import Store
from teamgraph.cli import options as shared
from teamgraph.cli.commands.services import PORT
from teamgraph.cli.group import EXIT_CODES
from teamgraph.cli.options import Options, command
from teamgraph.cli.output import note, suggest_commands
from teamgraph.cli.questions import ask
from teamgraph.cli.runner import Runner
from teamgraph.cli.stores import DEFAULT_STORE, place_of, store_arguments
from teamgraph.cli.teams import chosen_model
from teamgraph.spec.options import ModelSource
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.results import RunResult
from teamgraph.views.terminal_text import requirement_text

TASK = "My kettle (order 17) arrived with a cracked lid. Can I have my money back?"
_TEAM = "teamgraph.cli.demo_team:support"


@command(
    shared.STORE,
    shared.MODEL,
    shared.BASE_URL,
    shared.SHOW_MEMBERS,
    shared.NO_INPUT,
    examples="""
        demo
        demo --web
        demo --model PROVIDER:ID
        demo --model ID --base-url http://localhost:8080/v1
    """,
)
@click.option("--web", is_flag=True, help="Show it in a browser (needs the web extra).")
@PORT
def demo(options: Options, web: bool, port: int) -> None:
    """Watch a team pause for a refund and resume. Needs no key."""
    runner = Runner.of_team(dataclasses.replace(options, no_input=True), _TEAM)
    if options.model:
        _tell(f"The model is {options.model}.")
    else:
        _tell("The model is scripted, so no key is needed. --model uses a real one.")
    if web:
        _serve(runner, port)
    else:
        _run(options, runner)


def _serve(runner: Runner, port: int) -> None:
    from teamgraph import web

    _tell(f"Open the team {runner.team.name!r}, and send it: {TASK}")
    web.serve(
        runner.team, port=port, store=runner.team.storage, model=_browser_model(runner.options)
    )


def _browser_model(options: Options) -> ModelSource:
    """For the teams that a visitor makes, so that they too run with no key."""
    from teamgraph.cli.demo_team import StandIn

    return chosen_model(options.model, options.base_url) or StandIn()


def _run(options: Options, runner: Runner) -> None:
    _tell(f"A customer writes: {TASK}\n")
    result = runner.run(TASK)
    while result.status == "paused":
        decisions = _decisions(options, runner, result)
        if not decisions:
            break
        # A connection of its own shares nothing with the run so far, as in another process.
        reopened = Store(driver_for(options.store or DEFAULT_STORE))
        runner.team = runner.source.load().replace(store=reopened)
        _tell(f"\nResuming from {place_of(reopened)}.\n")
        result = runner.run(decisions, thread_id=result.thread_id)
    runner.report(result)

    drawing = ".teamgraph/demo.mmd"
    if find_spec("pygraphviz"):
        drawing = ".teamgraph/demo.svg"
    runner.team.draw(drawing, thread=result.thread_id)
    _tell(f"\nThe team's graph, with the way that this thread took, is in {drawing}. Next, try:")
    where = store_arguments(runner.team.storage)
    if result.status != "completed":
        suggest_commands(["continue", result.thread_id, *where])
    suggest_commands(
        ["show", result.thread_id, *where], ["replay", result.thread_id, *where], ["templates"]
    )
    sys.exit(EXIT_CODES[result.status])


def _decisions(options: Options, runner: Runner, result: RunResult) -> list[Decision]:
    _tell(f"\nThe run is paused, and kept in {place_of(runner.team.storage)}.")
    if options.can_ask:
        answers = [ask(requirement, options.decider) for requirement in result.requirements]
        return [decision for decision in answers if decision]
    return [_decide(requirement) for requirement in result.requirements]


def _decide(requirement: Requirement) -> Decision:
    """Approve a refund. A real model may also reach a limit, which must end the demo."""
    note(requirement_text(requirement))
    if requirement.kind == "approval":
        _tell("There is no terminal to ask in, so the demo approves.")
        return requirement.approve(by="demo")
    _tell("There is no terminal to ask in, so the demo stops.")
    return requirement.reject(by="demo")


def _tell(text: str) -> None:
    note(text, fg="magenta")
