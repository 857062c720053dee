"""`stats`: runs, failures, time and cost, and the threads behind each figure."""

import dataclasses
import time
from collections.abc import Sequence
from datetime import date, timedelta

import click

from teamgraph.background import wait
from teamgraph.checkpoints.store import Store
from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command, duration, read_json
from teamgraph.cli.output import moment, note, print_json, print_table, say
from teamgraph.cli.stores import existing, exists, place_of, scope
from teamgraph.state.values import Json
from teamgraph.views.stats import (
    MOST_VALUES,
    ORDERS,
    Figures,
    Kind,
    Selection,
    Stats,
    ThreadFigures,
    read_day,
    read_stats,
    threads_behind,
)
from teamgraph.views.stats_text import cost_text, seconds_text, value_text
from teamgraph.views.terminal_text import counted

_GROUPS = ("day", "member", "tool", "metadata")
_HEADINGS = ["RUNS", "FAILED", "TIME", "MEAN", "TOKENS", "COST"]
_DAYS_SHOWN = 14


def _group(text: str) -> str:
    if text not in _GROUPS and not text.startswith("metadata."):
        raise ValueError(f"{text!r} is not one of {', '.join(_GROUPS)} or metadata.NAME.")
    return text


@command(
    shared.STORE,
    shared.OF_TEAM,
    shared.TRUST,
    shared.USER,
    shared.JSON,
    examples="""
        stats --team support --since 30d
        stats --by metadata.customer
        stats --tool refund --failed
        stats --day 2027-01-02 --threads --sort cost
    """,
)
@click.option("--since", type=duration, metavar="TIME", help="Begun within, as in 12h or 7d.")
@click.option("--day", type=read_day, metavar="DATE", help="Begun on this day.")
@click.option("--metadata", metavar="JSON", help="Only the runs that have these labels.")
@click.option(
    "--by",
    "group",
    type=_group,
    metavar="GROUP",
    help="One table: day, member, tool or metadata.NAME.",
)
@click.option("--threads", "lists", is_flag=True, help="List the threads, in place of the sums.")
@click.option("--member", metavar="PATH", help="List the threads in which this member worked.")
@click.option("--tool", metavar="NAME", help="List the threads that called this tool.")
@click.option("--failed", is_flag=True, help="List the threads in which that, or a run, failed.")
@click.option("--sort", type=click.Choice(list(ORDERS)), help="List the threads, in this order.")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="How many to list: 50."
)
def stats(
    options: Options,
    since: timedelta | None,
    day: date | None,
    metadata: str | None,
    group: str | None,
    lists: bool,
    member: str | None,
    tool: str | None,
    failed: bool,
    sort: str | None,
    limit: int,
) -> None:
    """Sum up runs, failures, time and cost: by day, member, tool and metadata.

    TIME is spent at work, without waits for people. MEAN is that for each run, or for each call of
    a tool. A + after a cost says that some requests had no known price.
    """
    if (member and tool) or (since and day):
        raise click.UsageError("Give --member or --tool, and --since or --day, but not both.")
    found, team = scope(options)
    store = existing(found) if options.store or exists(found) else Store.at(None)
    selection = Selection(team, options.user, metadata=_labels(metadata))
    if since is not None:
        selection = dataclasses.replace(selection, since=time.time() - since.total_seconds())
    if day:
        selection = selection.on(day)
    if lists or member or tool or failed or sort:
        kind, name = _part(team, member, tool)
        order = sort or "newest"
        work = threads_behind(store, selection, kind, name, failed=failed, order=order, limit=limit)
        _print_threads(wait(work), as_json=options.json)
        return
    table, _, metadata_name = (group or "").partition(".")
    summed = wait(read_stats(store, selection, metadata_name or None, _note_backlog))
    if options.json:
        print_json(summed.to_dict())
    elif summed.total.runs:
        _print_stats(summed, table or None)
    else:
        note(f"No runs found in {place_of(found)}. --store names another.")


def _note_backlog(threads: int) -> None:
    note(f"Counting {threads:,} threads. This is done only once.")


def _labels(given: str | None) -> Json:
    labels = read_json(given, "--metadata") if given else {}
    if not isinstance(labels, dict):
        raise click.UsageError('--metadata is a JSON object, such as {"plan": "pro"}.')
    return labels


def _part(team: str | None, member: str | None, tool: str | None) -> tuple[Kind, str | None]:
    if tool:
        return "tool", tool
    if not member:
        return "run", None
    if team and not member.startswith(f"{team}/"):
        return "member", f"{team}/{member}"
    if "/" not in member:
        raise click.UsageError(f"Give the member's path, as in TEAM/{member}, or add --team.")
    return "member", member


def _cells(figures: Figures) -> list[str]:
    counts = [f"{figures.runs:,}", f"{figures.failures:,}"]
    times = [seconds_text(figures.seconds), seconds_text(figures.mean_seconds)]
    return [*counts, *times, f"{figures.tokens:,}", cost_text(figures)]


def _print_stats(summed: Stats, group: str | None) -> None:
    total = summed.total
    statuses = ", ".join(f"{of.runs:,} {status}" for status, of in summed.statuses.items())
    say(f"{counted(total.runs, 'run')}: {statuses}", bold=True)
    spent = f"{counted(total.tokens, 'token')}, cost {cost_text(total)}"
    say(f"{seconds_text(total.seconds)} at work, {spent}")
    if group in (None, "day"):
        days = [(str(day), figures) for day, figures in summed.days.items()]
        shown = days if group else days[-_DAYS_SHOWN:]
        _print_groups("DAY", shown)
        if len(shown) < len(days):
            note(f"These are the last {_DAYS_SHOWN} days that had runs. --by day lists all.")
    if group in (None, "member"):
        _print_groups("MEMBER", list(summed.members.items()))
    if group in (None, "tool") and summed.tools:
        say()
        rows = ([name, f"{of.calls:,}", *_cells(of)[1:]] for name, of in summed.tools.items())
        print_table(["TOOL", "CALLS", *_HEADINGS[1:]], rows)
    if group in (None, "metadata"):
        _print_metadata(summed)
    if group is None:
        note("\nTo list the threads behind a figure: --threads, --failed, --member or --tool.")


def _print_metadata(summed: Stats) -> None:
    for name, values in summed.metadata.items():
        _print_groups(f"METADATA {name!r}", [(value_text(v), of) for v, of in values.items()])
        if len(values) == MOST_VALUES:
            note(f"These are its {MOST_VALUES} commonest values. --metadata picks any one.")
        if not values:
            note(f"None of these runs has the metadata {name!r}.")
    others = [name for name in summed.metadata_names if name not in summed.metadata]
    if others:
        note(f"--by metadata.NAME also takes: {', '.join(others)}")


def _print_groups(heading: str, groups: Sequence[tuple[str, Figures]]) -> None:
    if groups:
        say()
        print_table([heading, *_HEADINGS], ([name, *_cells(of)] for name, of in groups))


def _print_threads(threads: Sequence[ThreadFigures], *, as_json: bool) -> None:
    if as_json:
        began = [{"started_at": moment(thread.started_at).isoformat()} for thread in threads]
        print_json([dataclasses.asdict(t) | at for t, at in zip(threads, began, strict=True)])
    elif threads:
        rows = (
            [t.id, t.team, f"{moment(t.started_at):%Y-%m-%d %H:%M}", *_cells(t.figures), t.title]
            for t in threads
        )
        print_table(["THREAD", "TEAM", "BEGUN", *_HEADINGS, "TASK"], rows)
    else:
        note("No threads found.")
