"""How turns begin and end, for an agent and a team alike."""

from teamgraph.errors import InvalidInput, Retry
from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.runtime import Runtime, SentBack, TurnError
from teamgraph.spec.hooks import Hook, Hooks
from teamgraph.spec.output import OutputSchema
from teamgraph.state.keys import Key
from teamgraph.state.records import ResultSentBack, SchemaRef, TurnEnded, TurnOpened
from teamgraph.state.tree import Run, Turn
from teamgraph.state.values import USER

SENT_BACK = "That was not accepted: {reason}\nMend it, and give your whole result again."


def open_turn(runtime: Runtime, team: Turn, key: Key, opened: TurnOpened) -> None:
    """Record who is given what. A move that the map lacks is refused before it is recorded."""
    bound, member, sender = runtime.team(team), opened.member, opened.sender
    if member not in bound.parts:
        raise TurnError(f"The mode assigned work to {member!r}, who is not in {team.member!r}.")
    is_handoff = sender is not None and sender not in (USER, member)
    if is_handoff and member not in bound.spec.handoffs.get(sender or "", ()):
        raise TurnError(f"The handoff map has no edge from {sender!r} to {member!r}.")
    opened.lead = member == bound.lead
    opened.is_team = bound.parts[member].as_team is not None
    runtime.journal.add(key, opened)


def hooks_of(runtime: Runtime, turn: Turn) -> Hooks:
    return runtime.member(turn).spec.hooks


async def run_pre_hooks(runtime: Runtime, turn: Turn) -> None:
    """Pass a new turn's task, and any earlier messages that came with it, through its hooks."""
    hooks = hooks_of(runtime, turn).pre
    if not hooks or turn.replies or turn.delegations or turn.opened.review or turn.opened.aside:
        return
    before = [] if turn.team else turn.run.opened.before
    messages = [text for exchange in before for text in exchange]
    for number, text in enumerate(messages):
        await through_hooks(runtime, turn, "earlier", hooks, text, message=number)
    await through_hooks(runtime, turn, "pre", hooks, turn.task)


async def with_post_hooks(
    runtime: Runtime, turn: Turn, content: str, ended: TurnEnded
) -> TurnEnded:
    """Pass a result through its post-hooks, and complete the record of the turn's end."""
    teams = runtime.team(turn.team).chain if turn.team else ()
    if ended.to:
        ended.then = "user" if ended.to == USER else "handoff"
    elif ended.status != "finished" and not runtime.may_fall_short(turn):
        ended.then = "user" if ended.status == "needs_user" else "stop"
    elif turn.may_answer:
        ended.hidden = any(team.hooks.post for team in teams)
    hooks = list(hooks_of(runtime, turn).post)
    if ended.then in ("user", "stop"):  # these words go straight to the user
        hooks += (hook for team in reversed(teams) for hook in team.hooks.post)
    if hooks and ended.status != "failed" and not turn.opened.review:
        ended.hooked = ended.to is not None
        passed = await _through_post_hooks(runtime, turn, hooks, content)
        if ended.schema and passed != content:
            _check_still_fits(ended.schema, passed)
        ended.rewritten = passed != content
        content = passed
    if content != _stored_text(runtime, turn, ended):
        ended.content = content
    return ended


async def _through_post_hooks(runtime: Runtime, turn: Turn, hooks: list[Hook], text: str) -> str:
    try:
        return await through_hooks(runtime, turn, "post", hooks, text, message=turn.results)
    except Retry as retry:
        told = SENT_BACK.format(reason=retry)
        runtime.journal.add(turn.key, ResultSentBack(text=told))
        raise SentBack(told, retry, is_last=runtime.gates.gives_up(turn)) from None


def _check_still_fits(schema: SchemaRef, text: str) -> None:
    try:
        OutputSchema.recall(schema).parse(text)
    except InvalidInput as error:
        raise TurnError(f"A post-hook broke the output schema: {error}") from error


def _stored_text(runtime: Runtime, turn: Turn, ended: TurnEnded) -> str | None:
    """The text that the journal already holds for this turn, and need not hold twice."""
    if ended.of:
        outcome = runtime.thread.turns[ended.of].outcome
        return outcome.content if outcome else None
    return turn.stored_text


def skip(runtime: Runtime, turn: Turn, reason: str) -> None:
    runtime.journal.add(turn.key, TurnEnded(status="skipped", content="", error=reason))


def abandon(runtime: Runtime, team: Turn, reason: str) -> None:
    """End all that is still open inside a team's turn."""
    for delegation in list(team.open.values()):
        abandon(runtime, delegation.turns[-1], reason)
        skip(runtime, delegation.turns[-1], reason)


def run_schema(run: Run) -> OutputSchema | None:
    schema = run.opened.schema
    return OutputSchema.recall(schema) if schema else None
