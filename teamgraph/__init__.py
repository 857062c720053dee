"""Teams of AI agents, compiled to LangGraph state graphs."""

import importlib
from typing import TYPE_CHECKING, Any

from teamgraph.errors import (
    Blocked,
    DefinitionChanged,
    DefinitionError,
    InvalidInput,
    ModelError,
    RunFailed,
    StaleDecision,
    StoreError,
    TeamGraphError,
    ThreadBusy,
    ThreadNotFound,
    ThreadPaused,
)
from teamgraph.graphs.modes import Broadcast, Coordinate, OpenTable, Pipeline, Route, Swarm, Tasks
from teamgraph.runs.replaying import Divergence, Replay
from teamgraph.runs.steps import Step
from teamgraph.runs.thread import Thread
from teamgraph.spec.agent import Agent
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import Answer, Assign, Mode, Work
from teamgraph.spec.rules import Rules
from teamgraph.spec.stop import Stop
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.events import Event
from teamgraph.state.files import File
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.results import MemberResponse, RunResult
from teamgraph.state.usage import Usage
from teamgraph.state.work import Message, Outcome, Progress
from teamgraph.team import Team

if TYPE_CHECKING:
    from teamgraph.checkpoints.saver import Checkpointer
    from teamgraph.library.files import load_team, save_team
    from teamgraph.library.suggestions import suggest_team
    from teamgraph.recall.knowledge import Knowledge
    from teamgraph.tools.resources import Resource

# These bring heavy libraries with them, so are imported when first used.
_LAZY = {
    "Checkpointer": "checkpoints.saver",
    "Knowledge": "recall.knowledge",
    "Resource": "tools.resources",
    "load_team": "library.files",
    "save_team": "library.files",
    "suggest_team": "library.suggestions",
}

__all__ = [
    "Agent", "Answer", "Assign", "Blocked", "Broadcast", "Checkpointer", "Coordinate", "Decision",
    "DefinitionChanged", "DefinitionError", "Divergence", "Event", "File", "History", "Hooks",
    "InvalidInput", "Knowledge", "Limits", "MemberResponse", "Message", "Mode", "ModelError",
    "OpenTable", "Outcome", "Pipeline", "Progress", "Replay", "Requirement", "Resource", "Route",
    "Rules", "RunContext", "RunFailed", "RunResult", "StaleDecision", "Step", "Stop", "StoreError",
    "Swarm", "Tasks", "Team", "TeamGraphError", "Thread", "ThreadBusy", "ThreadNotFound",
    "ThreadPaused", "Tool", "Usage", "Work", "load_team", "save_team", "suggest_team", "tool",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'teamgraph' has no attribute {name!r}")
    return getattr(importlib.import_module(f"teamgraph.{_LAZY[name]}"), name)
