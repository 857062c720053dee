"""From a mode's answer to the end of its team's turn, by way of any review and post-hooks."""

from collections.abc import Sequence

from teamgraph.errors import InvalidInput
from teamgraph.nodes import fan_out
from teamgraph.nodes.batches import next_key, open_batch
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import Runtime, SentBack, TurnError
from teamgraph.nodes.turns import open_turn, run_schema, with_post_hooks
from teamgraph.prompts import templates
from teamgraph.spec.mentions import mentions
from teamgraph.spec.mode import Answer, Assign
from teamgraph.spec.output import parse_output
from teamgraph.spec.stored_values import stored_value
from teamgraph.state.keys import Key
from teamgraph.state.outputs import as_part, output_of, read_output
from teamgraph.state.records import TurnEnded, TurnOpened
from teamgraph.state.tree import Delegation, Outcome, Turn


async def review_or_answer(runtime: Runtime, team: Turn, answer: Answer) -> None:
    result, bound = answer.result, runtime.team(team)
    if answer.partial and answer.go_on and team.team is None:
        _stop_short(runtime, team, answer)
        open_batch(runtime, team, [answer.go_on])
        return
    if isinstance(result, str):
        content, ended = result, TurnEnded(status="finished")
    elif isinstance(result, Outcome):
        is_reviewed = bound.spec.mode.review and not addressed_member(team, bound)
        is_due = result.status == "finished" and not passed_review(team.assigned[-1])
        if is_reviewed and is_due and bound.lead:
            check = Assign(bound.lead, templates.REVIEW, results=[result])
            open_batch(runtime, team, [check], review=True)
            return
        content, ended = result.content, _ending_with(runtime, result)
    else:
        content, ended = _ending_with_list(runtime, team, result)
    if answer.partial:
        ended.status, ended.error = "partial", answer.partial
    await end_with(runtime, team, content, ended)


def _stop_short(runtime: Runtime, team: Turn, answer: Answer) -> None:
    """The outermost team has nobody to report to, so a partial answer stops the run."""
    last = team.delegations[-1].turns[-1]
    if isinstance(answer.result, Outcome):
        last = runtime.thread.turns[Key(answer.result.key)]
    reason = f"{team.member} reported partial: {answer.partial}"
    runtime.gates.stop_once(
        last, reason, next_key(team, 0), last.outcome.content if last.outcome else ""
    )


def _ending_with(runtime: Runtime, result: Outcome) -> TurnEnded:
    source = runtime.thread.turns[Key(result.key)]
    ended = TurnEnded(status=result.status, error=result.error, schema=source.ending.schema)
    ended.of, ended.speaker = source.key, result.member
    return ended


def _ending_with_list(
    runtime: Runtime, team: Turn, results: Sequence[Outcome]
) -> tuple[str, TurnEnded]:
    sources = [runtime.thread.turns[Key(result.key)] for result in results]
    error = fan_out.shortfall(sources)
    ended = TurnEnded(status="finished", error=error)
    if error and not runtime.team(team).skips_failed_items:
        ended.status = "partial"
    ended.parts = [source.key for source in sources]
    return fan_out.labelled(sources), ended


async def end_with(runtime: Runtime, team: Turn, content: str, ended: TurnEnded) -> None:
    may_stop_its_team = ended.status == "partial" and team.team is not None
    if ended.status != "finished" and not (runtime.may_fall_short(team) or may_stop_its_team):
        raise TurnError(f"The answer is {ended.status}: {ended.error or content}")
    schema = None if team.team else run_schema(team.run)
    if schema:
        content = _as_json(runtime, content, ended)
        try:
            schema.parse(content)
        except InvalidInput as error:
            raise TurnError(f"The answer does not fit the output schema: {error}") from error
        ended.schema = schema.definition
    try:
        runtime.gates.end_turn(team, await with_post_hooks(runtime, team, content, ended))
    except SentBack as told:
        if ended.of is None:
            raise TurnError(
                f"No one member gave the answer, so it cannot be sent back: {told.retry}"
            ) from None
        send_back(runtime, team, ended, str(told))
        told.raise_if_last()


def _as_json(runtime: Runtime, content: str, ended: TurnEnded) -> str:
    """The JSON of an answer's output, where its text is something else."""
    turns = runtime.thread.turns
    if ended.parts is not None:
        outputs = [read_output(as_part(turns[key]), parse_output) for key in ended.parts]
        return stored_value(outputs)[0]
    output = output_of(turns[ended.of], parse_output) if ended.of and not ended.schema else None
    return content if output is None else stored_value(output)[0]


def send_back(runtime: Runtime, team: Turn, ended: TurnEnded, told: str) -> None:
    """Give the member whose result it was another turn."""
    assert ended.of and ended.speaker
    opened = TurnOpened(member=ended.speaker, task=told, needs=[ended.of.parent])
    opened.redo = opened.may_answer = True
    open_turn(runtime, team, next_key(team, 0), opened)


def addressed_member(team: Turn, bound: BoundTeam) -> str | None:
    """The member that the user's message names at its start, to go past the mode."""
    mode = bound.spec.mode
    if team.team or not mode.mentions or mode.reads_mentions:
        return None
    return next(iter(mentions(team.task, bound.members, at_start=True)), None)


def passed_review(delegation: Delegation) -> bool:
    return delegation.outcome is not None and delegation.turns[-1].opened.review
