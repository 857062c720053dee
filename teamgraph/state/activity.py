"""Which of a thread's steps are at work."""

from teamgraph.state.tree import RecordedStep, ThreadState


def is_in_progress(thread: ThreadState, step: RecordedStep) -> bool:
    """Whether the thread's runner, if it has one, is making it. An open step may be cut off."""
    run = thread.run
    if not step.is_open or step.turn.run is not run or run.ended or step.turn.outcome:
        return False
    return step.tried_at >= run.resumed_at


def overlaps_start(step: RecordedStep, later: RecordedStep) -> bool:
    """Whether a finished step was still being made when another began."""
    if step.is_open or step.finished_at is None:
        return False
    return step.tried_at <= later.tried_at < step.finished_at
