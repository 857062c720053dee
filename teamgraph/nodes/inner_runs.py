"""A team that is run inside a tool, hook or function member spends from its caller's budget."""

from __future__ import annotations

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.live_step import LiveStep
from teamgraph.state import records
from teamgraph.state.records import Record, UsageReported


class UsageForwarder:
    """Watches the inner run's journal, and reports what it spends to the step that runs it."""

    def __init__(self, journal: Journal, caller: LiveStep) -> None:
        self._caller = caller
        thread = journal.thread
        self._counted = {step.key for step in thread.of_latest_runs(thread.steps, len(thread.runs))}
        """Steps that were counted when first tried."""

    def added(self, record: Record) -> None:
        match body := record.body:
            case records.ModelStarted() | records.SummaryStarted() if (
                record.key not in self._counted
            ):
                self._counted.add(record.key)
                self._caller.report(UsageReported(steps=1))
            case records.TextFinished() | records.StepFailed() if body.usage:
                self._caller.report(UsageReported(usage=body.usage))
            case records.TurnOpened(chosen=True):
                self._caller.report(UsageReported(handoffs=1))

    def committed(self) -> None:
        pass
