"""A report as a table: in text, and in a notebook."""

from __future__ import annotations

from statistics import fmean
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from teamgraph.state import notebook
from teamgraph.views.terminal_text import counted, one_line, usage_text

if TYPE_CHECKING:
    from teamgraph.evaluation.report import CaseResult, Report, Scores

_NAME_WIDTH, _NAME_END, _REMARK_WIDTH = 50, 12, 500


def as_text(report: Report) -> str:
    rows = _rows(report)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", *_remarks(report), summary(report)])


def as_html(report: Report) -> str:
    headings, *rows = _rows(report)
    table = notebook.table(headings, rows)
    remarks = map(notebook.paragraph, _remarks(report))
    return notebook.card(f"Evaluation of {report.team}", summary(report), [table, *remarks])


def _rows(report: Report) -> list[list[str]]:
    rows = [["case", *(one_line(scorer) for scorer in report.scores), ""]]
    for case in report.cases:
        cells = [score_text(case, scorer) for scorer in report.scores]
        change = "" if case.change in (None, "same") else str(case.change)
        rows.append([_short_name(case.name), *cells, change])
    compared = [case.scores for case in report.cases if case.baseline_scores]
    if len(compared) in (0, len(report.cases)):
        return [*rows, _mean_row("mean", report.scores, report.baseline_scores)]
    shared = {name: fmean(scores[name] for scores in compared) for name in report.scores}
    return [
        *rows,
        _mean_row("mean", report.scores, {}),
        _mean_row("mean without new", shared, report.baseline_scores),
    ]


def _short_name(name: str) -> str:
    """With its end, where names that begin alike differ."""
    if len(name) <= _NAME_WIDTH:
        return one_line(name)
    return one_line(name, _NAME_WIDTH - _NAME_END) + one_line(name[-_NAME_END:])


def _mean_row(label: str, means: Scores, earlier: Scores) -> list[str]:
    cells = [_beside_baseline(_number(mean), earlier.get(name)) for name, mean in means.items()]
    return [label, *cells, ""]


def score_text(case: CaseResult, scorer: str) -> str:
    text = _number(case.scores[scorer]) if case.scored_share(scorer) else "failed"
    return _beside_baseline(text, case.baseline_scores.get(scorer))


def _beside_baseline(text: str, earlier: float | None) -> str:
    if earlier is None or _number(earlier) == text:
        return text
    return f"{text} (was {_number(earlier)})"


def _number(score: float) -> str:
    if 0 < abs(score) < 0.01:
        return f"{score:.2g}"
    return f"{score:.2f}"


def _remarks(report: Report) -> list[str]:
    remarks = [f"{case.name}: {case.error}" for case in report.failed]
    for case in report.worse:
        trial = case.worst_trial
        against = [scorer for scorer in trial.reasons if not trial.scores[scorer]]
        remarks += (f"{case.name}: {scorer} says: {trial.reasons[scorer]}" for scorer in against)
    if report.missing:
        remarks.append(f"In the baseline, but not run: {', '.join(report.missing)}")
    return [one_line(remark, _REMARK_WIDTH) for remark in remarks]


def summary(report: Report) -> str:
    counts = [counted(len(report.cases), "case")]
    if report.failed:
        counts.append(f"{len(report.failed)} failed")
    if any(case.change for case in report.cases):
        counts += [f"{len(report.worse)} worse", f"{len(report.better)} better"]
    return f"{', '.join(counts)} ({usage_text(report.usage)}, {report.duration:.1f} s)"
