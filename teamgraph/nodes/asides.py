"""Answering the user while a run waits for a decision, which stays open."""

import logging

from teamgraph.errors import ModelError
from teamgraph.nodes import steering
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.limits import overrun
from teamgraph.nodes.model import next_reply
from teamgraph.nodes.runtime import Runtime, TurnError
from teamgraph.nodes.turns import open_turn
from teamgraph.prompts.asides import situation
from teamgraph.state.records import TurnEnded, TurnOpened
from teamgraph.state.tree import Run, ThreadState, Turn

_ONE_STEP = {"steps": 1, "tokens": 0, "cost": 0}
_log = logging.getLogger("teamgraph")


def wants_answer(thread: ThreadState) -> bool:
    return any(message.aside is None for message in steering.unread(thread))


def unfinished_aside(run: Run) -> Turn | None:
    last = run.asides[-1] if run.asides else None
    return last if last and last.outcome is None else None


def open_aside(runtime: Runtime) -> bool:
    """Give whoever speaks to the user a turn, if a message waits and the limits allow one."""
    thread, run = runtime.thread, runtime.run
    if not (run.undecided and wants_answer(thread)) or unfinished_aside(run):
        return False
    speaker = _speaker(runtime, run.root) or _waiting_agent(runtime)
    if speaker is None or (run.root.key, "limit") in run.asked:
        return False
    team, member = speaker
    if overrun(thread, runtime.root, team.path, _ONE_STEP):
        return False
    opened = TurnOpened(member=member, task=situation(team, member), aside=True, may_answer=True)
    open_turn(runtime, team, team.key.aside(len(run.asides)), opened)
    return True


def _speaker(runtime: Runtime, team: Turn) -> tuple[Turn, str] | None:
    """The agent whose result will be the answer or, if that has not begun, its team's lead."""
    for delegation in team.open.values():
        turn = delegation.turns[-1]
        if not turn.may_answer:
            continue
        if runtime.member(turn).as_agent:
            return team, turn.member
        inner = _speaker(runtime, turn) if turn.is_team else None
        if inner:
            return inner
    lead = runtime.team(team).lead
    return (team, lead) if lead else None


def _waiting_agent(runtime: Runtime) -> tuple[Turn, str] | None:
    for asked in runtime.run.undecided:
        turn = runtime.thread.turns.get(asked.key) or runtime.thread.turns.get(asked.key.parent)
        if turn and turn.team and runtime.member(turn).as_agent:
            return turn.team, turn.member
    return None


async def run_aside(runtime: Runtime, turn: Turn) -> None:
    """Its failure is not the run's. The message is then read once the work goes on."""
    try:
        ended = TurnEnded(status="finished", content=await _answer(runtime, turn))
    except (ModelError, TurnError) as error:
        _log.warning("%s could not answer the user meanwhile: %r", turn.member, str(error))
        ended = TurnEnded(status="failed", content="", error=str(error))
    runtime.gates.end_turn(turn, ended)
    runtime.asides.append(turn)


async def _answer(runtime: Runtime, turn: Turn) -> str:
    agent = runtime.agent(turn)
    reply = turn.replies[0] if turn.replies else await next_reply(runtime, turn, agent)
    if not reply.text.strip():
        raise TurnError("It only called a tool, which it cannot do while the run waits.")
    hooks = [hook for part in reversed(agent.chain) for hook in part.hooks.post]
    return await through_hooks(runtime, turn, "post", hooks, reply.text)
