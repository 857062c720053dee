"""The effects of a trial: models and hooks are today's, and all else comes from the recording."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import cast

from teamgraph.errors import Blocked
from teamgraph.evaluation.matching import RecordedResults
from teamgraph.evaluation.steering import Steering
from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.nodes.effects import LiveEffects
from teamgraph.nodes.runtime import Output, Runtime, Suspended, TurnError
from teamgraph.recall.knowledge import INDEXED
from teamgraph.spec.tool import Tool
from teamgraph.state.keys import Key
from teamgraph.state.records import (
    CallStarted,
    RunEnded,
    StepOutput,
    StepStarted,
    ToolStarted,
    blobs_used,
)
from teamgraph.state.tree import RecordedStep, Turn
from teamgraph.state.values import Path
from teamgraph.tools.skills import is_skill_tool
from teamgraph.views.terminal_text import call_text, one_line, who

_TODAYS_KINDS = frozenset({"model", "reasoning", "summary", "hook", "memory"})
"""A step of any other kind may act on the world."""
_MOST_QUOTED = 300


@dataclass
class Playback:
    """What one trial takes from its recording, across its runs and pauses."""

    results: RecordedResults
    blobs: dict[str, bytes]
    live: frozenset[str]
    steering: Steering
    run: Key = field(default_factory=lambda: Key(1))
    """The recorded run that is being asked again."""
    team: BoundTeam | None = None
    """As it was last bound, with the tools that are listed at run time."""
    missing: list[str] = field(default_factory=list)
    """A sentence for each step that could neither be taken from the recording nor be made."""

    def tool(self, path: Path, name: str | None) -> Tool | None:
        agent = self.team.find_agent(path) if self.team else None
        return agent.tools.get(name or "") if agent else None


class TrialEffects(LiveEffects):
    def __init__(self, playback: Playback, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._playback = playback
        playback.team = runtime.root
        playback.steering.send_due(runtime.journal)

    async def run(
        self,
        turn: Turn,
        key: Key,
        started: StepStarted,
        work: Callable[[], Awaitable[Output]],
        *,
        sync: bool = False,
    ) -> Output:
        playback, known = self._playback, self._runtime.thread.steps.get(key)
        agent = self._runtime.member(turn).as_agent
        is_done = known is not None and known.output is not None
        if started.step_kind == "model":
            work = functools.partial(self._with_steering, work)
        if is_done or started.step_kind in _TODAYS_KINDS or _is_harmless(agent, started):
            return await super().run(turn, key, started, work)
        if self._runtime.ending:
            raise Suspended
        tool = playback.tool(turn.path, started.name)
        recorded = playback.results.take(playback.run, turn.path, started, tool)
        if recorded:
            return cast(Output, await self._run_as_recorded(turn, key, started, recorded))
        obstacle = self._obstacle(turn, key, agent, started)
        if obstacle is None:
            return await super().run(turn, key, started, work)
        reason = f"{_lack(turn, started)} {obstacle}"
        playback.missing.append(reason)
        self._runtime.end(RunEnded(status="stopped", reason=reason, content=""))
        raise Suspended

    async def _with_steering(self, model_call: Callable[[], Awaitable[Output]]) -> Output:
        self._playback.steering.note_model_call(self._journal)
        return await model_call()

    async def _run_as_recorded(
        self, turn: Turn, key: Key, started: StepStarted, recorded: RecordedStep
    ) -> StepOutput:
        async def copy() -> StepOutput:
            if recorded.failure:
                error = Blocked if recorded.failure.blocked else TurnError
                raise error(recorded.failure.error)
            assert recorded.output
            output = dataclasses.replace(recorded.output)
            if output.changes:
                output.version = self.version_for(key)
            for name in blobs_used([output]):
                self._journal.keep(self._playback.blobs[name], name)
            return output

        if isinstance(started, CallStarted):
            started = dataclasses.replace(started, carried=True)
        return await super().run(turn, key, started, copy)

    def _obstacle(
        self, turn: Turn, key: Key, agent: BoundAgent | None, started: StepStarted
    ) -> str | None:
        """Why a step that has no recorded result cannot be made."""
        if any((key, kind) in self._run.asked for kind in ("approval", "uncertain")):
            return "Its approval was given for the recorded thread, so it cannot run here."
        is_named = not self._playback.live.isdisjoint([started.name, *turn.path])
        if is_named or _searches_files(agent, started):
            return None
        return f"To let it run, name {started.name} in `live`."


def _lack(turn: Turn, started: StepStarted) -> str:
    if isinstance(started, ToolStarted):
        call = one_line(call_text(started.name, started.arguments), _MOST_QUOTED)
        return f"{who(turn.path)} needs {call}, which has no recorded result."
    task = one_line(turn.task, _MOST_QUOTED)
    return f"{who(turn.path)} has no recorded result for {task!r}, with today's input."


def _is_harmless(agent: BoundAgent | None, started: StepStarted) -> bool:
    """Whether it is a tool of our own, which only reads, or writes to the scratch store."""
    if agent is None or not isinstance(started, ToolStarted):
        return False
    if agent.remembers and started.name in ("remember", "forget"):
        return True
    return agent.is_lookup(started.name) or is_skill_tool(agent.tools[started.name])


def _searches_files(agent: BoundAgent | None, started: StepStarted) -> bool:
    """A retriever is the user's code, and may do anything."""
    if agent is None or not agent.knowledge or started.name != "search_knowledge":
        return False
    return all(isinstance(source, INDEXED) for source in agent.knowledge)
