"""What the start and the end of a step do to a thread's tree."""

from teamgraph.state import records
from teamgraph.state.inherited import signature
from teamgraph.state.keys import Key
from teamgraph.state.order import earlier_turns
from teamgraph.state.tree import Call, ModelReply, Outcome, RecordedStep, ThreadState, Turn
from teamgraph.state.usage import Usage
from teamgraph.state.user_state import Write
from teamgraph.state.values import Path, digest

MODEL_KINDS = frozenset({"model", "summary", "reasoning"})
_CACHED_DISCOUNT = 0.9


def start(thread: ThreadState, key: Key, at: float, started: records.StepStarted) -> None:
    turn = thread.turns[key.parent]
    step = thread.steps.get(key)
    if step:
        step.started, step.failure = started, None
    else:
        step = thread.steps[key] = RecordedStep(key, turn, at, started)
        if step.kind in MODEL_KINDS:
            charge(thread, step.path, steps=1)
    step.tried_at, step.copied = at, False
    for outer in turn.upward():
        if outer.started_at is not None:
            break
        outer.started_at = at
    if isinstance(started, records.CallStarted):
        _start_call(thread, step, started)
    elif isinstance(started, records.HookStarted) and started.when == "pre":
        turn.unvetted = True


def _start_call(thread: ThreadState, step: RecordedStep, started: records.CallStarted) -> None:
    run = step.turn.run
    if isinstance(started, records.ToolStarted):
        thread.calls[step.key].step = step
    else:
        step.turn.function_step = step
    thread.calls_in_progress[step.key] = started
    if started.carried and run.key in thread.inherited:
        thread.inherited[run.key].take(signature(started))
    if run.asked:  # its decisions are now spent
        run.asked.pop((step.key, "approval"), None)
        if run.asked.pop((step.key, "uncertain"), None):
            thread.in_doubt.discard(signature(started))


def finish(
    thread: ThreadState, key: Key, at: float, ended: records.StepOutput | records.StepFailed
) -> None:
    step = thread.steps[key]
    step.finished_at = at
    thread.calls_in_progress.pop(key, None)
    if not isinstance(ended, records.ToolFinished) and ended.usage:
        _count(thread, step, ended.usage)
    if isinstance(ended, records.StepFailed):
        step.failure, step.note = ended, ended.note or step.note
        if step.kind == "function" and not (ended.interrupted or ended.unsent or ended.note):
            _forget_last_answer(step)
        return
    step.output = ended
    if ended.changes:
        step.turn.run.state.add(Write(key, ended.version, ended.changes))
    match step.started, ended:
        case records.ModelStarted(step_kind="model") as request, records.TextFinished() as reply:
            _add_reply(thread, step, request, reply)
        case records.ToolStarted() as call, records.ToolFinished() as result:
            _add_result(thread, step, call, result)
        case records.FunctionStarted() as function, records.ToolFinished() as returned:
            if returned.late:
                thread.in_doubt.discard(signature(function))
            if returned.files:
                add_made_files(thread, step, returned.files)
        case records.SummaryStarted() as summary, _:
            thread.summaries[summary.scope].append(step)
        case records.HookStarted() as hook, records.TextFinished() as passed:
            _apply_hook(thread, step.turn, hook, passed.text)


def _forget_last_answer(step: RecordedStep) -> None:
    """It may be what the function failed on, so its question is asked again."""
    asked, count = step.turn.run.asked, 0
    while (step.key.interrupt(count), "input") in asked:
        count += 1
    asked.pop((step.key.interrupt(count - 1), "input"), None)


def report(thread: ThreadState, key: Key, reported: records.UsageReported) -> None:
    step = thread.steps.get(key)
    if step is None:  # a fork leaves out the steps that were in progress at its cut
        return
    if reported.usage:
        _count(thread, step, reported.usage)
    charge(thread, charged_path(step), steps=reported.steps, handoffs=reported.handoffs)
    if step.kind == "function":
        thread.spenders.add(step.path)


def charged_path(step: RecordedStep) -> Path:
    """A team's own hook counts toward that team's limits too, as if a member had made it."""
    is_a_teams = step.kind == "hook" and step.turn.is_team
    return (*step.path, step.name) if is_a_teams else step.path


def _add_reply(
    thread: ThreadState,
    step: RecordedStep,
    request: records.ModelStarted,
    output: records.TextFinished,
) -> None:
    calls = []
    for place, requested in enumerate(output.calls):
        call = Call(step.key.call(place), requested.id, requested.name, requested.arguments)
        thread.calls[call.key] = call
        thread.call_ids.add(call.id)
        calls.append(call)
    reply = ModelReply(step.key, request, output.text or "", calls, output.echo, output.truncated)
    step.turn.replies.append(reply)
    thread.last_refs[step.turn.path] = request.ref
    if request.ref.facts and len(step.turn.replies) == 1:
        _note_facts(thread, step.turn, thread.steps.get(request.ref.facts))


def _note_facts(thread: ThreadState, turn: Turn, look_up: RecordedStep | None) -> None:
    """Only the turns that a team's mode gives out become part of an agent's conversation."""
    is_delegated = turn.delegation and turn.delegation.call
    if is_delegated or turn.opened.review or turn.opened.aside:
        return
    if look_up and isinstance(look_up.output, records.TextFinished):
        if look_up.output.some_deleted:
            thread.facts_shown.pop(turn.path, None)
        thread.facts_shown.setdefault(turn.path, set()).update(look_up.text.split("\n")[1:])


def _add_result(
    thread: ThreadState,
    step: RecordedStep,
    started: records.ToolStarted,
    output: records.ToolFinished,
) -> None:
    call = thread.calls[step.key]
    call.result, call.failed, call.files = output.result, output.failed, output.files
    if output.files and not output.shown_again:
        add_made_files(thread, step, output.files)
    if output.timed_out or output.stale:
        thread.in_doubt.add(signature(started))
    elif output.late:
        thread.in_doubt.discard(signature(started))
        step.turn.run.asked.pop((call.key, "uncertain"), None)
    for team in step.turn.upward():
        if team.progress:
            team.progress.tools.append(call.name)


def add_made_files(thread: ThreadState, step: RecordedStep, files: list[records.FileRef]) -> None:
    run = step.turn.run
    if not (run.made_files or run.opened.files):
        thread.runs_with_files.append(run)
    run.made_files[step.key] = files


def _apply_hook(
    thread: ThreadState, turn: Turn, hook: records.HookStarted, replacement: str | None
) -> None:
    passed = hook.text if replacement is None else replacement
    if hook.when == "pre":
        turn.task, turn.unvetted = passed, False
        turn.rewritten |= replacement is not None
        forms = [digest(hook.text.encode()), digest(passed.encode())]
        turn.screened = dict.fromkeys([*turn.screened, *forms], passed)
    elif hook.when == "context" and hook.last:
        turn.screened[hook.of] = passed
    elif hook.when == "earlier":
        _replace_earlier_message(thread, turn, hook.message, passed)


def _replace_earlier_message(thread: ThreadState, root: Turn, message: int, text: str) -> None:
    place, is_answer = divmod(message, 2)
    exchange = earlier_turns(thread, root)[place - len(root.run.opened.before)]
    if is_answer:
        exchange.outcome = Outcome(exchange.member, "finished", text)
    else:
        exchange.task = text


def _count(thread: ThreadState, step: RecordedStep, spent: records.StepUsage) -> None:
    usage = Usage(
        spent.requests,
        spent.input_tokens,
        spent.output_tokens,
        spent.cached_tokens,
        spent.cost,
        spent.estimated,
    )
    step.usage = usage if step.usage is None else step.usage + usage
    attributed = Usage(by_member={"/".join(step.path): usage})
    attributed.add(usage)
    thread.usage.add(attributed)
    for turn in step.turn.upward():
        turn.usage.add(attributed)
    charge(thread, charged_path(step), tokens=counted_tokens(spent), cost=usage.cost or 0)


def counted_tokens(spent: records.StepUsage) -> float:
    """What counts toward `Limits.tokens`."""
    if spent.local:
        return 0
    return spent.input_tokens + spent.output_tokens - _CACHED_DISCOUNT * spent.cached_tokens


def charge(thread: ThreadState, path: Path, **amounts: float) -> None:
    """Count toward the limits of each team around a member."""
    for depth in range(1, len(path)):
        for tally in thread.run.spent[path[:depth]], thread.spent[path[:depth]]:
            for measure, amount in amounts.items():
                tally[measure] += amount  # type: ignore[assignment]
