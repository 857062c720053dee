"""What another program's user reads about a run."""

from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.views.run_lookup import RunView
from teamgraph.views.terminal_text import who


def progress_text(event: Event) -> str | None:
    """A line for an event that shows how far a run is."""
    match event:
        case events.MemberStarted():
            return f"{who(event.path)} started."
        case events.MemberCompleted():
            return f"{who(event.path)} ended: {event.response.status}."
        case events.ToolStarted():
            return f"{who(event.path)} is running {event.tool}."
        case events.ToolProgress():
            return f"{who(event.path)}: {event.text}"
        case events.MapProgress():
            return f"{who(event.path)} has done {event.done:,} of {event.total:,}."
    return None


def unanswered_text(run: RunView) -> str:
    """Why a run that has ended has no answer."""
    match run.status:
        case "failed":
            return f"The run failed: {run.reason}"
        case "stopped":
            return f"The run was stopped before it had an answer: {run.reason}"
        case "interrupted":
            return "The run was cut off: the process that ran it has ended."
    return run.reason or f"The run is {run.status}."
