"""What each record does to a thread's tree."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import assert_never

from teamgraph.state import message_reducer, records, step_reducer
from teamgraph.state.inherited import Inherited, signature
from teamgraph.state.keys import Key
from teamgraph.state.order import in_order, turns_before
from teamgraph.state.past import NotLoaded
from teamgraph.state.records import Record
from teamgraph.state.requirements import Requirement
from teamgraph.state.step_reducer import charge
from teamgraph.state.tree import (
    Delegation,
    Message,
    Outcome,
    Progress,
    RecordedRequirement,
    Run,
    ThreadState,
    Turn,
)
from teamgraph.state.usage import Usage
from teamgraph.state.user_state import StateLog
from teamgraph.state.values import USER, storable


def reduced(thread_id: str, journal: Iterable[Record]) -> ThreadState:
    thread = ThreadState(thread_id)
    for record in journal:
        reduce(thread, record)
    return thread


def reduce(thread: ThreadState, record: Record) -> None:
    """Raises `NotLoaded`, with nothing changed, for a record about a run before the boundary."""
    key, at = record.key, record.at
    match body := record.body:
        case (
            records.ModelStarted()
            | records.ToolStarted()
            | records.SummaryStarted()
            | records.FunctionStarted()
            | records.HookStarted()
            | records.RecallStarted()
        ):
            step_reducer.start(thread, key, at, body)
        case records.TextFinished() | records.ToolFinished() | records.StepFailed():
            step_reducer.finish(thread, key, at, body)
        case records.UsageReported():
            _reach_back(thread, key.run_number)
            step_reducer.report(thread, key, body)
        case records.TurnOpened():
            _open_turn(thread, key, body)
        case records.TurnEnded():
            _end_turn(thread, thread.turns[key], body)
        case records.CallAnswered():
            call = thread.calls[key]
            call.result, call.failed, call.is_control = body.result, body.failed, body.control
        case records.ReplyRefused():
            thread.turns[key].replies[-1].objection = body.text
        case records.ResultSentBack():
            _send_back(thread.turns[key], body.text)
        case records.BoardChanged():
            thread.turns[key].board = body
        case records.StopTaken():
            _take_stop(thread.turns[key], body)
        case records.RunOpened():
            _open_run(thread, key, at, body)
        case records.MessageReceived():
            message_reducer.receive(thread, at, body)
        case records.MessageRead():
            message_reducer.read(thread, thread.turns[key], body)
        case records.AnswerWithdrawn():
            message_reducer.withdraw_answer(thread)
        case records.RunResumed():
            _resume_run(thread, at, body)
        case records.RunEnded():
            _end_run(thread, at, body)
        case records.MessagesEdited():
            _reach_back(thread, key.run_number)
            thread.edits += 1
            thread.turns[key].run.edits[thread.edits] = body
            thread.summaries.clear()
        case records.RequirementOpened():
            _open_requirement(thread, key, at, body)
        case records.RequirementDecided():
            _decide(thread, at, body)
        case records.GuestInvited():
            thread.guests[body.name] = body
        case records.ThreadForked():
            _fork(thread, body)
        case _:
            assert_never(body)
    thread.seq += 1
    thread.last_at = at


def _reach_back(thread: ThreadState, number: int) -> None:
    """A record is about this run, so no boundary can come between the two."""
    if thread.past and number <= thread.old_runs:
        raise NotLoaded
    for run in thread.runs[number:]:
        run.seq = None


def settle_conversations(thread: ThreadState) -> None:
    """The last run is over, so its nested teams' turns take their lasting order."""
    run = thread.run
    turns = run.root.downward()
    for conversation in {turn.conversation for turn in turns if turn.team and turn.is_team}:
        own = run.conversations[conversation]
        first = turns_before(own, run.number)
        own[first:] = in_order(own[first:])


def _open_run(thread: ThreadState, key: Key, at: float, opened: records.RunOpened) -> None:
    if opened.replaces:
        _reach_back(thread, opened.replaces.number)
    _doubt_calls_in_progress(thread)
    if len(thread.conversations) > 1 and len(thread.runs) > thread.old_runs:
        settle_conversations(thread)
    state = StateLog(thread.state_before(len(thread.runs) + 1))
    state.override(opened.state, opened.removed_state)
    dropped = message_reducer.branch_before(thread, opened.replaces) if opened.replaces else []
    run = Run(
        key,
        opened,
        state,
        thread.conversations,
        resumed_at=at,
        limits=opened.limits,
        metadata=opened.metadata,
        earlier_edits=thread.edits,
        seq=None if thread.inbox or opened.replaces else thread.seq,
    )
    thread.labels |= opened.metadata
    conversation = thread.conversations[opened.team,]
    for task, answer in opened.before:
        exchange = _outermost_turn(run, key.earlier_exchange(len(conversation)), task)
        exchange.ended = records.TurnEnded(status="finished")
        exchange.outcome = Outcome(opened.team, "finished", answer)
        conversation.append(exchange)
    run.earlier = len(conversation)
    run.root = thread.turns[key] = _outermost_turn(run, key, opened.task)
    run.root.files, run.root.started_at = opened.files, at
    conversation.append(run.root)
    thread.runs.append(run)
    thread.requests[run.id] = run
    if dropped:
        message_reducer.replace_runs(thread, run, dropped)
    if thread.inbox:
        message_reducer.pass_inbox_to(thread, run)
    if opened.files:
        thread.runs_with_files.append(run)


def _outermost_turn(run: Run, key: Key, task: str) -> Turn:
    team = run.opened.team
    opened = records.TurnOpened(member=team, is_team=True)
    return Turn(key, run, (team,), task, opened, progress=Progress())


def _resume_run(thread: ThreadState, at: float, resumed: records.RunResumed) -> None:
    _doubt_calls_in_progress(thread)
    run = thread.run
    run.ended, run.has_new_decisions, run.resumed_at = None, False, at
    run.limits = resumed.limits or run.limits
    run.metadata = run.metadata | resumed.metadata
    thread.labels |= resumed.metadata
    run.state.override(resumed.state, resumed.removed_state)


def _end_run(thread: ThreadState, at: float, ended: records.RunEnded) -> None:
    _doubt_calls_in_progress(thread)
    run = thread.run
    if run.ended is None:
        run.duration += max(0, at - run.resumed_at)
    run.ended, run.has_new_decisions = ended, False
    if ended.status == "paused":
        run.has_paused = True
    else:
        _void_requirements(thread, keep_approvals=ended.status == "failed")


def _void_requirements(thread: ThreadState, *, keep_approvals: bool) -> None:
    """Forget what would be asked afresh. Answers, and refusals of calls, still stand."""

    def stands(asked: RecordedRequirement) -> bool:
        action = asked.decision.action if asked.decision else None
        if action in ("reject", "expire"):
            return asked.key in thread.calls and asked.requirement.tool is not None
        return action == "answer" or (action == "approve" and keep_approvals)

    run = thread.run
    run.asked = {place: asked for place, asked in run.asked.items() if stands(asked)}


def _doubt_calls_in_progress(thread: ThreadState) -> None:
    """The process that was making them has gone, so nobody knows whether they took effect."""
    thread.in_doubt.update(map(signature, thread.calls_in_progress.values()))
    thread.calls_in_progress.clear()


def _open_turn(thread: ThreadState, key: Key, opened: records.TurnOpened) -> None:
    delegation_key = key.parent
    delegation = thread.delegations.get(delegation_key)
    if delegation is None:
        delegation = _open_delegation(thread, delegation_key, opened)
    team = _team_of(thread, delegation)
    handed_over = delegation.turns[-1].outcome if delegation.turns else None
    task = opened.task or (handed_over and handed_over.content) or team.task
    turn = Turn(key, team.run, (*team.path, opened.member), task, opened, team, delegation)
    turn.item = team.item
    if opened.is_item:
        turn.item, turn.task = turn, opened.task
    elif delegation.opened.is_item:
        turn.item = delegation.turns[0]
    delegation.turns.append(turn)
    thread.turns[key] = turn
    if opened.aside:
        team.run.asides.append(turn)
    if opened.redo and team.team is None:
        team.run.withdrawn = None
    if opened.is_team:
        turn.progress = Progress()
        thread.conversations[turn.conversation].append(turn)
    if opened.chosen:
        charge(thread, turn.path, handoffs=1)
    if team.progress and turn.sender != USER:
        team.progress.handoffs.append(turn.member)


def _open_delegation(thread: ThreadState, key: Key, opened: records.TurnOpened) -> Delegation:
    call = thread.calls[opened.call] if opened.call else None
    needs = [thread.delegations[need] for need in opened.needs]
    delegation = thread.delegations[key] = Delegation(key, opened, needs, call)
    if call:
        call.delegations.append(delegation)
    if not opened.aside:
        team = _team_of(thread, delegation)
        team.delegations.append(delegation)
        team.open[key] = delegation
    return delegation


def _team_of(thread: ThreadState, delegation: Delegation) -> Turn:
    """A lead's delegation has its key under the lead's turn, but belongs to the lead's team."""
    owner = thread.turns[delegation.key.parent]
    return owner.team if delegation.call and owner.team else owner


def _end_turn(thread: ThreadState, turn: Turn, ended: records.TurnEnded) -> None:
    if ended.of or ended.parts:
        turn.sources = [thread.turns[key] for key in ended.parts or [Key(ended.of)]]
    content = ended.content
    if content is None:
        source = thread.turns[ended.of].outcome if ended.of else None
        content = source.content if source else turn.stored_text
    assert content is not None
    turn.ended = ended
    turn.outcome = Outcome(turn.member, ended.status, content, ended.error, turn.key)
    if ended.status == "skipped":
        asked = turn.run.asked.items()
        turn.run.asked = {place: one for place, one in asked if not one.key.is_inside(turn.key)}
    if turn.delegation is None or turn.team is None or turn.opened.aside:
        return
    if ended.then is None:
        turn.delegation.outcome = turn.outcome
        del turn.team.open[turn.delegation.key]
    has_spoken = ended.status not in ("failed", "skipped") and not turn.opened.review
    if has_spoken and turn.team.progress:
        _note_progress(turn.team.progress, turn, content, ended.to)


def _send_back(turn: Turn, text: str) -> None:
    turn.sent_back += 1
    turn.results += 1
    if not turn.replies or turn.replies[-1].is_complete:
        return
    reply = turn.replies[-1]
    if not reply.calls:
        reply.objection, reply.sent_back = text, True
    for call in reply.calls:
        if not call.is_dealt_with:
            call.result, call.failed, call.is_control = text, True, True


def _note_progress(progress: Progress, turn: Turn, content: str, to: str | None) -> None:
    beside_handoff = turn.replies[-1].text if to and turn.replies else ""
    said = f"{beside_handoff}\n{content}".strip()
    progress.members.append(turn.member)
    progress.messages.append(Message(role="assistant", content=said, name=turn.member))
    if to == USER:
        progress.handoffs.append(USER)


def _take_stop(turn: Turn, stop: records.StopTaken) -> None:
    turn.run.stopped_at.add(turn.key)
    if turn.team is None:
        turn.progress = Progress()
    elif turn.outcome is None:
        turn.stop_reason = stop.reason


def requirement_of(
    opened: records.RequirementOpened, thread_id: str, user_id: str | None
) -> Requirement:
    expiry = opened.expires_at
    return Requirement(
        id=opened.id,
        kind=opened.requirement_kind,
        path=opened.path,
        message=opened.message,
        tool=opened.tool,
        arguments=storable(opened.arguments),  # copies, since users are given them
        fields=storable(opened.fields),
        expires_at=None if expiry is None else datetime.fromtimestamp(expiry, UTC),
        earlier_result=opened.earlier_result,
        thread_id=thread_id,
        user_id=user_id,
    )


def _open_requirement(
    thread: ThreadState, key: Key, at: float, opened: records.RequirementOpened
) -> None:
    requirement = requirement_of(opened, thread.id, thread.user_id)
    thread.requirement_count += opened.id not in thread.requirements
    asked = thread.requirements[opened.id] = RecordedRequirement(key, requirement, at, opened)
    thread.run.asked.pop((key, requirement.kind), None)  # one that is asked again goes last
    thread.run.asked[key, requirement.kind] = asked


def _decide(thread: ThreadState, at: float, decision: records.RequirementDecided) -> None:
    # A runner may have dropped the requirement just before it hears of this, so look among all.
    run, asked = thread.run, thread.requirements[decision.id]
    asked.decision, asked.decided_at = decision, at
    thread.decision_count += decision.id not in thread.decided
    thread.decided[decision.id] = asked
    run.has_new_decisions = True
    if decision.run_id:
        thread.requests[decision.run_id] = run
    requirement = asked.requirement
    if requirement.kind == "limit" and decision.action == "extend":
        run.asked.pop((asked.key, "limit"), None)
        is_per_thread = requirement.arguments["per"] == "thread"
        extended = thread.extended if is_per_thread else run.extended
        extended[requirement.path].update(decision.value)
        if "turn" in requirement.arguments:
            run.forecasts.add(requirement.arguments["turn"])


def _fork(thread: ThreadState, forked: records.ThreadForked) -> None:
    _reach_back(thread, 1)
    _doubt_calls_in_progress(thread)
    thread.in_doubt.update(forked.in_doubt)
    thread.usage = Usage()
    message_reducer.drop_queued(thread)
    for step in thread.steps.values():
        step.copied = True
    if forked.step is None:
        return
    starts = (step.started for step in thread.steps.values())
    made = {signature(started) for started in starts if isinstance(started, records.CallStarted)}
    thread.inherited[thread.run.key] = Inherited.of(forked, made)
    for turn in thread.turns.values():
        turn.usage = Usage()
    _void_requirements(thread, keep_approvals=False)
    thread.run.ended = None
