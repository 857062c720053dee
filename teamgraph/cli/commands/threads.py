"""`threads`, `waiting`, `show` and `diff`: read a store. They need no team, and change nothing."""

import shlex
import time
from datetime import timedelta

import click

from teamgraph.background import wait
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command, duration, read_json
from teamgraph.cli.output import moment, note, print_diff, print_json, print_table, say
from teamgraph.cli.runner import suggest_next
from teamgraph.cli.stores import existing, exists, find_thread, place_of, scope
from teamgraph.debug.diffs import escaped, readable
from teamgraph.debug.steps import Step
from teamgraph.errors import InvalidInput
from teamgraph.state.requirements import ACTIONS
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, to_text
from teamgraph.thread import Thread
from teamgraph.views.finding import STATUSES, Scope, Waiting, find_threads, find_waiting
from teamgraph.views.terminal_text import (
    call_text,
    json_text,
    one_line,
    requirement_text,
    usage_text,
    who,
)

_LIMIT = click.option(
    "--limit", type=click.IntRange(0), default=50, metavar="N", help="50, or 0 for all."
)


@command(
    shared.STORE,
    shared.OF_TEAM,
    shared.TRUST,
    shared.USER,
    shared.JSON,
    examples="""
        threads
        threads --status paused --since 2d --json
        threads --search "late parcel" --metadata '{"plan": "pro"}'
    """,
)
@click.option("--status", type=click.Choice(STATUSES), metavar="STATUS", help=", ".join(STATUSES))
@click.option("--since", type=duration, metavar="TIME", help="Changed within, as in 12h or 7d.")
@click.option("--search", metavar="WORDS", help="All of these are in the conversation.")
@click.option("--metadata", metavar="JSON", help="Its runs have these labels.")
@click.option("--by-change", is_flag=True, help="Put the one that changed last first.")
@click.option("--after", metavar="THREAD", help="The last thread of the page before.")
@_LIMIT
def threads(
    options: Options,
    status: str | None,
    since: timedelta | None,
    search: str | None,
    metadata: str | None,
    by_change: bool,
    after: str | None,
    limit: int,
) -> None:
    """List threads, the newest first."""
    store, team = scope(options)
    wanted = find_threads(
        _where_to_look(options, store, team),
        user_id=options.user,
        status=status,
        since=since,
        search=search,
        metadata=read_json(metadata, "--metadata") if metadata else None,
        order="changed" if by_change else "created",
        after=after,
        limit=_one_more(limit),
    )
    rows = wait(wanted)
    shown = rows[: limit or None]
    if options.json:
        print_json([_summary(row) for row in shown])
    elif shown:
        print_table(
            ["THREAD", "TEAM", "STATUS", "CHANGED", "TASK"],
            ([r.id, r.team, r.true_status, _minute(r.updated_at), r.title] for r in shown),
        )
    else:
        note(f"No threads found in {place_of(store)}. --store names another.")
    if len(rows) > len(shown):
        note(f"These are the newest {limit}. --limit 0 lists all.")
        note(f"--after {shlex.quote(shown[-1].id)} lists the next.")


def _where_to_look(options: Options, store: Store, team: str | None) -> Scope:
    """The default store reads as empty until it has been made."""
    if not (options.store or exists(store)):
        return {}
    return {existing(store): [team] if team else None}


def _one_more(limit: int) -> int | None:
    """To learn whether there are more."""
    return limit + 1 if limit else None


@command(
    shared.STORE,
    shared.OF_TEAM,
    shared.TRUST,
    shared.USER,
    shared.JSON,
    examples="""
        waiting
        waiting --kind approval --team support --json
    """,
)
@click.option("--kind", type=click.Choice(list(ACTIONS)), metavar="KIND", help=", ".join(ACTIONS))
@_LIMIT
def waiting(options: Options, kind: str | None, limit: int) -> None:
    """List what waits for a decision in all threads, the oldest first."""
    store, team = scope(options)
    where = _where_to_look(options, store, team)
    found = wait(find_waiting(where, user_id=options.user, kind=kind, limit=_one_more(limit)))
    shown = found[: limit or None]
    if options.json:
        print_json([one.requirement.to_dict() for one in shown])
    elif shown:
        print_table(["THREAD", "ID", "USER", "KIND", "ASKED", "WHAT"], map(_waiting_row, shown))
    else:
        note(f"Nothing waits in {place_of(store)}.")
    if len(found) > len(shown):
        note(f"These are the oldest {limit}. --limit 0 lists all.")


def _waiting_row(one: Waiting) -> list[str]:
    asked = one.requirement
    what = one_line(requirement_text(asked), 200)
    return [asked.thread_id, asked.id, asked.user_id or "", asked.kind, _minute(one.asked_at), what]


def _summary(row: ThreadRow) -> Json:
    return {
        "id": row.id,
        "team": row.team,
        "status": row.true_status,
        "title": row.title,
        "user_id": row.user_id,
        "parent": row.parent,
        "created_at": moment(row.created_at).isoformat(),
        "updated_at": moment(row.updated_at).isoformat(),
    }


def _minute(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


@command(
    *shared.FIND_OPTIONS,
    shared.JSON,
    examples="""
        show 3f2a
        show 3f2a --step 4
    """,
)
@click.argument("thread")
@click.option("--step", type=int, metavar="N", help="That step's exact input and output.")
def show(options: Options, thread: str, step: int | None) -> None:
    """Show a thread's status, timeline and usage, or one step in full."""
    found = find_thread(scope(options)[0], thread)
    steps = found.steps()
    if step is None and options.json:
        print_json(_described(found, steps))
    elif step is None:
        _print_thread(found, steps)
    elif not -len(steps) <= step < len(steps):
        have = f"steps 0 to {len(steps) - 1}" if steps else "no steps yet"
        raise InvalidInput(f"The thread has {have}, so none is {step}.")
    elif options.json:
        print_json(steps[step].to_dict())
    else:
        _print_step(steps[step])


def _described(thread: Thread, steps: list[Step]) -> Json:
    result = thread.result
    return _summary(thread.row) | {
        "error": thread.error,
        "metadata": thread.metadata,
        "starts_at": thread.row.starts_at and moment(thread.row.starts_at).isoformat(),
        "result": result and result.to_dict(),
        "requirements": [requirement.to_dict() for requirement in thread.requirements],
        "decisions": thread.decisions,
        "messages": thread.messages,
        "usage": thread.usage.to_dict(),
        "steps": [step.to_dict(whole=False) for step in steps],
    }


def _print_thread(thread: Thread, steps: list[Step]) -> None:
    row, result = thread.row, thread.result
    status = row.true_status
    reason = thread.error or (result and result.stop_reason)
    if reason:
        status += f": {reason}"
    facts = {
        "Thread": row.id,
        "Team": row.team,
        "User": row.user_id,
        "Fork of": row.parent,
        "Status": status,
        "Starts": row.starts_at and _minute(row.starts_at),
        "Changed": _minute(row.updated_at),
        "Metadata": thread.metadata and json_text(thread.metadata),
    }
    say("\n".join(f"{name:8} {value}" for name, value in facts.items() if value))
    for message in thread.messages:
        say(f"\n{message.get('name') or message['role']}:", bold=True)
        say(_indented(message["content"]))
    if steps:
        say()
        print_table(["STEP", "MEMBER", "KIND", "TIME", "TOKENS", "WHAT"], map(_step_row, steps))
    _print_usage(thread.usage)
    _print_decisions(thread)
    if row.true_status not in ("completed", "running", "queued"):
        suggest_next(thread, thread.requirements)


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def _step_row(step: Step) -> list[object]:
    what = _outcome(step)
    if step.kind == "tool":
        what = f"{call_text(step.name, step.input)} → {what}"
    if step.item is not None:
        what = f"[{one_line(step.item, 40)}] {what}"
    if step.marks:
        what = f"({', '.join(step.marks)}) {what}"
    took = tokens = ""
    if step.duration is not None:
        took = f"{step.duration:.1f} s"
    if step.usage.requests:
        tokens = f"{step.usage.total_tokens:,}"
    return [step.index, who(step.path), step.kind, took, tokens, one_line(what, 200)]


def _outcome(step: Step) -> str:
    if step.error:
        return f"failed: {step.error}"
    output = step.output
    if step.kind == "model" and output:
        calls = [call_text(call["name"], call["arguments"] or {}) for call in output["calls"]]
        return " ".join([one_line(output["text"], 200), *calls])
    return to_text(output or "")


def _print_usage(total: Usage) -> None:
    def row(name: str, usage: Usage) -> list[str]:
        figures = usage.requests, usage.input_tokens, usage.cached_tokens, usage.output_tokens
        cost = "" if usage.cost is None else f"${usage.cost:.4f}"
        return [name, *(f"{figure:,}" for figure in figures), cost]

    if total.requests:
        dearest = sorted(total.by_member.items(), key=lambda item: -item[1].total_tokens)
        rows = [row(who(tuple(path.split("/"))), usage) for path, usage in dearest]
        say()
        print_table(["MEMBER", "CALLS", "IN", "CACHED", "OUT", "COST"], [*rows, row("all", total)])


def _print_decisions(thread: Thread) -> None:
    decisions, requirements = thread.decisions, thread.requirements
    if decisions:
        say()
        print_table(["DECIDED", "BY", "ACTION", "ABOUT"], map(_decision_row, decisions))
    if requirements:
        say("\nWaits for:", bold=True)
    for requirement in requirements:
        line = f"  {requirement.id}  {requirement_text(requirement)}"
        if requirement.expires_at:
            line += f" (until {_minute(requirement.expires_at.timestamp())})"
        say(line)


def _decision_row(decision: Json) -> list[str]:
    asked = decision["requirement"]
    about = asked["message"]
    if asked["tool"]:
        about = call_text(asked["tool"], asked["arguments"])
    if "value" in decision:
        about += f" → {json_text(decision['value'])}"
    return [_minute(decision["at"]), decision.get("by", ""), decision["action"], about]


def _print_step(step: Step) -> None:
    heading = f"Step {step.index}: {who(step.path)}, {step.kind} {step.name}"
    if step.usage.requests:
        heading += f" ({usage_text(step.usage)})"
    say(", ".join([heading, *step.marks]))
    for title, value in (("Input", step.input), ("Output", step.output), ("Error", step.error)):
        if value is not None:
            say(f"\n{title}", bold=True)
            say("\n".join(map(escaped, readable(value))))


@command(*shared.FIND_OPTIONS, shared.JSON, examples="diff 3f2a 81bc")
@click.argument("a")
@click.argument("b")
def diff(options: Options, a: str, b: str) -> None:
    """Show where the steps of two threads differ."""
    store = scope(options)[0]
    old, new = find_thread(store, a), find_thread(store, b)
    difference = old.diff(new)
    if options.json:
        print_json({"a": old.id, "b": new.id, "same": not difference, "diff": difference})
    elif difference:
        print_diff(difference)
    else:
        note("Their steps are the same.")
