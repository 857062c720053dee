"""HTML for notebooks. Every text is escaped, and colours come from the notebook's own theme."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from teamgraph.state.values import clip, to_json

if TYPE_CHECKING:
    from teamgraph.state.requirements import Requirement
    from teamgraph.state.results import MemberResponse, RunResult
    from teamgraph.state.usage import Usage

_MOST_BYTES, _MOST_IN_A_CELL = 50_000, 2_000
_TEXT = "white-space:pre-wrap;overflow-wrap:anywhere;text-align:left;vertical-align:top"
_CELL = f"{_TEXT};padding:.2em 1em .2em 0"
_CARD = "border:1px solid #8886;border-radius:8px;padding:.7em 1em;max-width:60em;overflow-x:auto"
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or what lies between two prices becomes a formula


def card(title: str, subtitle: str, parts: Iterable[str]) -> str:
    """`parts` are HTML, from the other functions here."""
    heading = f'<b>{escape(title)}</b> <span style="opacity:.7">{escape(subtitle)}</span>'
    return f'<div class="{_NO_MATH}" style="{_CARD}">{heading}{"".join(parts)}</div>'


def paragraph(text: str, label: str = "") -> str:
    start = f"<b>{escape(label)}</b> " if label else ""
    return f'<div style="margin-top:.6em;{_TEXT}">{start}{escape(clip(text, _MOST_BYTES))}</div>'


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(_row("td", row) for row in rows)
    parts = f"<thead>{_row('th', headings)}</thead><tbody>{body}</tbody>"
    return f'<table style="margin:.6em 0 0">{parts}</table>'


def _row(tag: str, cells: Sequence[str]) -> str:
    texts = (escape(clip(cell, _MOST_IN_A_CELL)) for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="{_CELL}">{text}</{tag}>' for text in texts) + "</tr>"


def folded(summary: str, part: str) -> str:
    return f'<details style="margin-top:.6em"><summary>{escape(summary)}</summary>{part}</details>'


def spent(usage: Usage) -> str:
    text = f"{usage.total_tokens:,} tokens"
    if usage.cost:
        text += f" · ${usage.cost:.4f}"
    return text


def waiting(requirement: Requirement) -> str:
    text = requirement.message
    if requirement.tool:
        text += f" {to_json(requirement.arguments)}"
    return paragraph(text, f"Waits for {requirement.kind}:")


def result_html(result: RunResult) -> str:
    parts = []
    if result.content:
        parts.append(paragraph(result.content))
    if result.stop_reason:
        parts.append(paragraph(result.stop_reason, "Reason:"))
    if result.files:
        parts.append(paragraph(", ".join(file.name for file in result.files), "Files:"))
    parts += map(waiting, result.requirements)
    if result.member_responses:
        rows = _member_rows(result.member_responses, "")
        parts.append(folded("Members", table(["member", "status", "result"], rows)))
    figures = f"{spent(result.usage)} · {result.duration:.1f} s · thread {result.thread_id}"
    return card(result.status.capitalize(), figures, parts)


def _member_rows(responses: Sequence[MemberResponse], team: str) -> list[list[str]]:
    rows = []
    for response in responses:
        path = team + response.member
        rows.append([path, response.status, response.content or response.error or ""])
        rows += _member_rows(response.member_responses, f"{path}/")
    return rows
