from .agent import Agent
from .checkpoints.saver import Checkpointer
from .debug.replay import Divergence, Replay
from .debug.steps import Step
from .debug.trials import Trial
from .errors import (
    Blocked,
    DefinitionChanged,
    DefinitionError,
    InvalidInput,
    ModelError,
    Retry,
    RunFailed,
    StaleDecision,
    StoreError,
    TeamGraphError,
    ThreadBusy,
    ThreadNotFound,
    ThreadPaused,
)
from .evaluation.case import Case
from .evaluation.report import Report
from .evaluation.run import aevaluate, evaluate
from .evaluation.scorers import Judge
from .graphs.modes import (
    Branch,
    Broadcast,
    Coordinate,
    Loop,
    Map,
    OpenTable,
    Pipeline,
    Route,
    Swarm,
    Tasks,
)
from .library.files import load_team, save_team
from .library.suggestions import suggest_team
from .recall.knowledge import Knowledge
from .recall.uploads import Uploads
from .runs.erasure import Erased
from .spec.assignment import Assignment, MemberResult
from .spec.context import RunContext
from .spec.function_member import Member
from .spec.hooks import Hooks
from .spec.limits import History, Limits
from .spec.mode import Answer, Assign, Mode, Work
from .spec.rules import Rules
from .spec.stop import Stop
from .spec.tool import Tool, tool
from .spec.toolbox import Toolbox
from .state.events import Event
from .state.files import File
from .state.requirements import Decision, Requirement
from .state.results import MemberResponse, RunResult
from .state.stored_files import StoredFile
from .state.tree import Message, Outcome, Progress
from .state.usage import Usage
from .team import Team
from .thread import Thread
from .tools.remote_agent import RemoteAgent
from .tools.resources import Resource
from .tools.skills import Skills

__all__ = [
    "Agent",
    "Answer",
    "Assign",
    "Assignment",
    "Blocked",
    "Branch",
    "Broadcast",
    "Case",
    "Checkpointer",
    "Coordinate",
    "Decision",
    "DefinitionChanged",
    "DefinitionError",
    "Divergence",
    "Erased",
    "Event",
    "File",
    "History",
    "Hooks",
    "InvalidInput",
    "Judge",
    "Knowledge",
    "Limits",
    "Loop",
    "Map",
    "Member",
    "MemberResponse",
    "MemberResult",
    "Message",
    "Mode",
    "ModelError",
    "OpenTable",
    "Outcome",
    "Pipeline",
    "Progress",
    "RemoteAgent",
    "Replay",
    "Report",
    "Requirement",
    "Resource",
    "Retry",
    "Route",
    "Rules",
    "RunContext",
    "RunFailed",
    "RunResult",
    "Skills",
    "StaleDecision",
    "Step",
    "Stop",
    "StoreError",
    "StoredFile",
    "Swarm",
    "Tasks",
    "Team",
    "TeamGraphError",
    "Thread",
    "ThreadBusy",
    "ThreadNotFound",
    "ThreadPaused",
    "Tool",
    "Toolbox",
    "Trial",
    "Uploads",
    "Usage",
    "Work",
    "aevaluate",
    "evaluate",
    "load_team",
    "save_team",
    "suggest_team",
    "tool",
]
