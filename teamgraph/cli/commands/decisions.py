"""`approve`, `reject`, `answer`, `continue` and `cancel`: take a thread further, or end it."""

from collections.abc import Sequence
from typing import Any

import click

from teamgraph.background import wait
from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command, read_json, read_value
from teamgraph.cli.output import note, print_json
from teamgraph.cli.questions import takes_text
from teamgraph.cli.runner import Runner
from teamgraph.cli.stores import find_thread, scope, with_id
from teamgraph.errors import InvalidInput, StaleDecision
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.thread import Thread
from teamgraph.views.run_requests import cancel_thread
from teamgraph.views.terminal_text import requirement_text

_THREAD = click.argument("thread")
_IDS = click.argument("ids", nargs=-1, metavar="[ID]...")
_ALL = click.option("--all", "every", is_flag=True, help="Decide all that the thread waits for.")


@command(
    *shared.RESUME_OPTIONS,
    examples="""
        approve 3f2a
        approve 3f2a 9c01 --set amount=20
        approve ticket-4 --all --store support.db
    """,
)
@_THREAD
@_IDS
@_ALL
@click.option(
    "--set", "edits", multiple=True, metavar="NAME=VALUE", help="Change an argument of the call."
)
@click.option(
    "--extend",
    type=click.FloatRange(0, min_open=True),
    metavar="AMOUNT",
    help="At a limit: how much more to allow. Default: half of it again.",
)
def approve(
    options: Options,
    thread: str,
    ids: tuple[str, ...],
    every: bool,
    edits: tuple[str, ...],
    extend: float | None,
) -> None:
    """Let a call run, or a team go past its limit, and go on.

    ID is the requirement's, and is needed only if the thread waits for more than one.
    """
    runner, found = Runner.of_thread(options, thread)
    chosen = _chosen(found, ids, {"approve", "extend"}, every)
    if edits and (len(chosen) > 1 or chosen[0].tool is None):
        raise InvalidInput("--set changes one call. Name that call by its ID.")
    if extend and not any(requirement.kind == "limit" for requirement in chosen):
        raise InvalidInput("--extend is for a limit, and this is not one.")
    decisions = [_approval(r, edits, extend, options.decider) for r in chosen]
    runner.finish(decisions, thread_id=found.id)


def _approval(
    requirement: Requirement, edits: Sequence[str], extend: float | None, by: str | None
) -> Decision:
    if requirement.kind == "limit":
        amounts: dict[str, Any] = {requirement.arguments["measure"]: extend}
        return requirement.extend(**amounts, by=by)
    if not edits:
        return requirement.approve(by=by)
    arguments = dict(requirement.arguments)
    for edit in edits:
        name, equals, text = edit.partition("=")
        if not equals:
            raise InvalidInput(f"--set takes NAME=VALUE, not {edit!r}.")
        arguments[name] = read_value(text, is_text=isinstance(arguments.get(name), str))
    return requirement.approve(arguments, by=by)


@command(*shared.RESUME_OPTIONS, examples='reject 3f2a --reason "Offer a voucher instead"')
@_THREAD
@_IDS
@_ALL
@click.option("--reason", default="", help="What the model is told.")
def reject(options: Options, thread: str, ids: tuple[str, ...], every: bool, reason: str) -> None:
    """Skip a call and go on, or stop at a limit or a question."""
    runner, found = Runner.of_thread(options, thread)
    chosen = _chosen(found, ids, {"reject"}, every)
    runner.finish([r.reject(reason, by=options.decider) for r in chosen], thread_id=found.id)


@command(
    *shared.RESUME_OPTIONS,
    examples="""
        answer 3f2a "The blue one"
        answer 3f2a 9c01 '{"street": "1 High St", "city": "Leeds"}'
    """,
)
@_THREAD
@click.argument("words", nargs=-1, metavar="[ID] TEXT")
@click.option("--to", metavar="MEMBER", help="In a swarm: who gets the answer.")
@click.option("--reuse", is_flag=True, help="In a fork: take the original's result, with no TEXT.")
def answer(
    options: Options, thread: str, words: tuple[str, ...], to: str | None, reuse: bool
) -> None:
    """Answer a question, or give a call its input or result.

    A call that needs several values takes them as a JSON object.
    """
    if not (words or reuse):
        raise click.UsageError("Give the answer as TEXT.")
    ids = words if reuse else words[:-1]
    if len(ids) > 1:
        raise click.UsageError("--reuse takes no TEXT." if reuse else "Put the answer in quotes.")
    runner, found = Runner.of_thread(options, thread)
    (requirement,) = _chosen(found, ids, {"answer"}, None)
    if reuse:
        runner.finish(requirement.reuse(by=options.decider), thread_id=found.id)
    value: Any = words[-1]
    fields = requirement.fields
    if len(fields) > 1:
        value = read_json(value, f"An answer with {', '.join(fields)}")
    elif fields:
        value = read_value(value, is_text=takes_text(*fields.values()))
    runner.finish(requirement.answer(value, to=to, by=options.decider), thread_id=found.id)


def _chosen(
    thread: Thread, starts: Sequence[str], actions: set[str], every: bool | None
) -> list[Requirement]:
    """The requirements that were named, or the only one that takes such a decision."""
    waiting = {requirement.id: requirement for requirement in thread.requirements}
    if not waiting:
        raise StaleDecision(f"The thread {thread.id!r} is {thread.status}, and asks for nothing.")
    listed = "".join(f"\n  {id}  {requirement_text(r)}" for id, r in waiting.items())
    named = []
    for start in starts:
        if not any(id.startswith(start) for id in waiting):
            raise StaleDecision(f"No open requirement has the id {start!r}. These do wait:{listed}")
        named.append(waiting[with_id(start, waiting, "requirement")])
    if named:
        return named
    suited = [r for r in waiting.values() if actions.intersection(r.actions)]
    if not suited:
        other = "approve" if "answer" in actions else "answer"
        raise InvalidInput(f"The thread waits for `teamgraph {other}`:{listed}")
    if len(suited) > 1 and not every:
        way = "an ID" if every is None else "an ID, or --all"
        raise InvalidInput(f"The thread waits for more than one decision. Give {way}:{listed}")
    return suited


@command(*shared.RESUME_OPTIONS, name="continue", examples="continue 3f2a")
@_THREAD
def continue_thread(options: Options, thread: str) -> None:
    """Go on with a thread that is not finished.

    A failed step is tried again, and nothing that was finished is done twice. In a terminal, a
    paused thread asks for its decisions.
    """
    runner, found = Runner.of_thread(options, thread)
    runner.finish(None, thread_id=found.id)


@command(*shared.FIND_OPTIONS, shared.JSON, examples="cancel 3f2a --graceful")
@_THREAD
@click.option("--graceful", is_flag=True, help="Let the calls that have started finish.")
def cancel(options: Options, thread: str, graceful: bool) -> None:
    """End a thread's run, whichever process has it."""
    found = find_thread(scope(options)[0], thread)
    cancelled = wait(cancel_thread(found.store, found.row, graceful=graceful))
    if options.json:
        print_json({"thread_id": found.id, "cancelled": cancelled})
    elif cancelled:
        note(f"Cancelled {found.id}.")
    else:
        note(f"{found.id} is already {found.status}.")
