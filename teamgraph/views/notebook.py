"""A thread and a drawing, as a notebook shows them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Self

from teamgraph.checkpoints.journal import Journal
from teamgraph.state import notebook
from teamgraph.state.run_results import messages_of
from teamgraph.state.tree import RecordedStep
from teamgraph.state.values import Json
from teamgraph.views.terminal_text import counted, who

_MOST_MESSAGES, _MOST_STEPS = 100, 200


class Drawing(str):
    """Mermaid text, which a notebook shows as the picture."""

    _bundle: Callable[[], Json]

    @classmethod
    def of(cls, mermaid: str, bundle: Callable[[], Json]) -> Self:
        drawing = cls(mermaid)
        drawing._bundle = bundle
        return drawing

    def _repr_mimebundle_(self, **_: object) -> Json:
        return self._bundle() | {"text/plain": str(self)}

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def thread_html(journal: Journal) -> str:
    thread, row = journal.thread, journal.row
    messages = [message for run in thread.current_runs for message in messages_of(run)]
    parts = []
    if len(messages) > _MOST_MESSAGES:
        parts.append(notebook.paragraph(f"[{len(messages) - _MOST_MESSAGES:,} earlier messages]"))
    for message in messages[-_MOST_MESSAGES:]:
        parts.append(notebook.paragraph(message.content, f"{message.name or message.role}:"))
    ended = thread.run.ended
    if ended and ended.reason:
        parts.append(notebook.paragraph(ended.reason, "Reason:"))
    parts += map(notebook.waiting, thread.run.requirements)
    if thread.steps:
        parts.append(_steps_html(list(thread.steps.values())))
    figures = f"{row.team} · {row.true_status} · {notebook.spent(thread.usage)}"
    return notebook.card(f"Thread {row.id}", figures, parts)


def _steps_html(steps: Sequence[RecordedStep]) -> str:
    shown = list(enumerate(steps))[-_MOST_STEPS:]
    rows = [[str(n), who(step.path), step.kind, step.name, _spent(step)] for n, step in shown]
    summary = counted(len(steps), "step")
    if len(shown) < len(steps):
        summary = f"The last {len(shown)} of {summary}"
    return notebook.folded(summary, notebook.table(["", "member", "kind", "name", ""], rows))


def _spent(step: RecordedStep) -> str:
    if step.failure or getattr(step.output, "failed", False):
        return "failed"
    return notebook.spent(step.usage) if step.usage else ""
