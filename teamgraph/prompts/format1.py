"""The layout of requests in format 1. Only for showing and replaying the steps that had it."""

import dataclasses
from collections.abc import Iterator

from teamgraph.prompts.attribution import Attributor, faces_user, is_remembered
from teamgraph.prompts.history import later_messages, thread_slice
from teamgraph.prompts.messages import (
    BYTES_A_TOKEN,
    NEW_MESSAGE,
    Passage,
    assistant_message,
    clipped,
    reply_passage,
    summary_at,
)
from teamgraph.prompts.system import Profile, Prompt
from teamgraph.state.order import earlier_turns
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.values import to_json

_JOBS = {
    "delegate": "Delegate as needed, then answer.",
    "route": "Delegate to the one member that fits. If none does, answer yourself.",
    "plan": "Plan with add_task; tasks run after your reply. Then replan, or answer.",
    "merge": "Answer from your members' results.",
    "review": "",
}
_OPEN_TABLE = "To have someone speak next, write @ and their name. To end, mention nobody."
_PLAN = "Do not act or answer yet. Write a short numbered plan, one step a line."
_ATTRIBUTOR = Attributor()


def system_prompt(profile: Profile) -> str:
    """What format 1 would have sent for today's agent."""
    identity = f"You are {profile.name}."
    if profile.job:
        identity = f"You lead {profile.team}. {_JOBS[profile.job]}"
    lines = [f"{identity} {profile.role}".strip()]
    if profile.at_table:
        lines.append(_OPEN_TABLE)
    lines += (f"- {name}: {role}" for name, role in profile.roles.items() if role)
    lines += filter(None, profile.instructions)
    if profile.schema is not None:
        schema = to_json(profile.schema)
        lines.append(f"Give your final answer as JSON only, in this schema: {schema}")
    return "\n".join(lines)


def messages(
    thread: ThreadState, turn: Turn, ref: PromptRef, prompt: Prompt, replies: int, is_plan: bool
) -> Passage:
    passage = _opening(thread, turn, ref, is_plan)
    for index in range(summary_at(thread, ref.own, ref.window)[1], replies):
        passage.extend(reply_passage(turn, index))
    if ref.clip:
        passage = clipped(passage, ref.clip)
    system = prompt.system
    if ref.facts and thread.steps[ref.facts].text:
        system += f"\n\n{thread.steps[ref.facts].text}"
    return Passage.of([{"role": "system", "content": system}, *passage.messages])


def _opening(thread: ThreadState, turn: Turn, ref: PromptRef, is_plan: bool) -> Passage:
    ref = dataclasses.replace(ref, holds_conversation=faces_user(turn))
    third = ref.window * BYTES_A_TOKEN // 3
    assignment = _ATTRIBUTOR.assignment(turn, with_request=ref.turns > 0, size=third // 2)
    room = max(third - len(assignment.encode()), third // 2)
    earlier = thread_slice(thread, turn, ref, _ATTRIBUTOR, room)
    parts = [earlier, f"Now:\n{assignment}"] if earlier else [assignment]
    if is_plan:
        parts.append(_PLAN)
    elif ref.plan:
        parts.append(f"Your plan:\n{thread.steps[ref.plan].text}")
    own, _ = summary_at(thread, ref.own, ref.window)
    if own:
        parts.append(f"Summary of your work so far:\n{own}")
    root = turn.run.root
    recent: list[Turn] = []
    if ref.slice_from is not None and ref.turns:
        recent = earlier_turns(thread, root)[-ref.turns :]
    files = [file for team in (*filter(is_remembered, recent), root) for file in team.files]
    passage = _history(thread, turn, ref) if ref.holds_conversation else Passage()
    passage.extend(Passage.from_user("\n\n".join(parts), files), NEW_MESSAGE)
    return passage


def _history(thread: ThreadState, turn: Turn, ref: PromptRef) -> Passage:
    assert turn.team
    summary, covered = summary_at(thread, ref.history, ref.window)
    passage = Passage()
    if summary:
        passage.extend(Passage.from_user(f"Summary of the conversation so far:\n{summary}"))
    for team in earlier_turns(thread, turn.team)[covered:]:
        passage.extend(team_turn(team, turn.member), NEW_MESSAGE)
    return passage


def team_turn(team: Turn, member: str) -> Passage:
    passage = Passage()
    if is_remembered(team):
        passage.extend(Passage.from_user(_ATTRIBUTOR.task_as_given(team, member), team.files))
        for part in _passages_seen(team, member):
            passage.extend(part)
    return passage


def _passages_seen(team: Turn, member: str) -> Iterator[Passage]:
    if team.outcome is None:
        yield Passage.from_user(_ATTRIBUTOR.cut_off(team))
        return
    for turn in (turn for delegation in team.assigned for turn in delegation.turns):
        if turn.opened.review or not turn.outcome:
            continue
        asked = len(_ATTRIBUTOR.user_reply(turn))
        words = [*map(Passage.from_user, later_messages(team, member, [turn], _ATTRIBUTOR))]
        yield from words[:asked]
        for index, reply in enumerate(turn.replies):
            if turn.member == member and reply.calls and reply.is_complete:
                yield reply_passage(turn, index)
        yield from words[asked:]
    author, answer = team.ending.speaker or member, team.outcome
    if author == member and answer.content:
        yield Passage.of([assistant_message(answer.content)])
    else:
        yield Passage.from_user(f"[{author}] {answer.content or answer.error}")
