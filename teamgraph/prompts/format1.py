"""The layout of requests in format 1. Only for showing and replaying the steps that had it."""

import dataclasses
from collections.abc import Iterator

from teamgraph.prompts.attribution import Reteller, faces_user, is_remembered
from teamgraph.prompts.frame import Frame
from teamgraph.prompts.history import later_words, thread_slice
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
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Turn
from teamgraph.state.values import to_json

_JOBS = {
    "delegate": "Delegate as needed, then answer.",
    "route": "Delegate to the one member that fits. If none does, answer yourself.",
    "plan": "Plan with add_task; tasks run after your reply. Then replan, or answer.",
    "merge": "Answer from your members' results.",
    "review": "",
}
_TABLE = "To have someone speak next, write @ and their name. To end, mention nobody."
_PLAN = "Do not act or answer yet. Write a short numbered plan, one step a line."
_RETELLER = Reteller()


def system_prompt(profile: Profile) -> str:
    """What format 1 would have sent for today's agent."""
    identity = f"You are {profile.name}."
    if profile.job:
        identity = f"You lead {profile.team}. {_JOBS[profile.job]}"
    lines = [f"{identity} {profile.role}".strip()]
    if profile.at_table:
        lines.append(_TABLE)
    lines += (f"- {name}: {role}" for name, role in profile.roles.items() if role)
    lines += filter(None, profile.instructions)
    if profile.schema is not None:
        schema = to_json(profile.schema)
        lines.append(f"Give your final answer as JSON only, in this schema: {schema}")
    return "\n".join(lines)


def messages(
    thread: ThreadState, turn: Turn, frame: Frame, prompt: Prompt, replies: int
) -> Passage:
    passage = _opening(thread, turn, frame)
    for index in range(summary_at(thread, frame.own, frame.window)[1], replies):
        passage.extend(reply_passage(turn, index))
    if frame.clip:
        passage = clipped(passage, frame.clip)
    facts = _output(thread, frame.facts) if frame.facts else ""
    system = f"{prompt.system}\n\n{facts}" if facts else prompt.system
    return Passage.of([{"role": "system", "content": system}, *passage.messages])


def _output(thread: ThreadState, key: str) -> str:
    return str((thread.effects[key].output or {})["text"])


def _opening(thread: ThreadState, turn: Turn, frame: Frame) -> Passage:
    frame = dataclasses.replace(frame, holds_conversation=faces_user(turn))
    third = frame.window * BYTES_A_TOKEN // 3
    assignment = _RETELLER.assignment(turn, with_request=frame.turns > 0, size=third // 2)
    room = max(third - len(assignment.encode()), third // 2)
    earlier = thread_slice(thread, turn, frame, _RETELLER, room)
    parts = [earlier, f"Now:\n{assignment}"] if earlier else [assignment]
    if frame.kind == "reasoning":
        parts.append(_PLAN)
    elif frame.plan:
        parts.append(f"Your plan:\n{_output(thread, frame.plan)}")
    if own := summary_at(thread, frame.own, frame.window)[0]:
        parts.append(f"Summary of your work so far:\n{own}")
    root = turn.run.root
    has_slice = frame.slice_from is not None and frame.turns
    recent = thread.before(root)[-frame.turns :] if has_slice else []
    files = [file for team in (*filter(is_remembered, recent), root) for file in team.files]
    passage = _history(thread, turn, frame) if frame.holds_conversation else Passage()
    passage.extend(Passage.from_user("\n\n".join(parts), files), NEW_MESSAGE)
    return passage


def _history(thread: ThreadState, turn: Turn, frame: Frame) -> Passage:
    assert turn.team
    summary, covered = summary_at(thread, frame.history, frame.window)
    passage = Passage()
    if summary:
        passage.extend(Passage.from_user(f"Summary of the conversation so far:\n{summary}"))
    for team in thread.before(turn.team)[covered:]:
        passage.extend(team_turn(team, turn.member), NEW_MESSAGE)
    return passage


def team_turn(team: Turn, member: str) -> Passage:
    passage = Passage()
    if is_remembered(team):
        passage.extend(Passage.from_user(_RETELLER.task_as_given(team, member), team.files))
        for part in _lived(team, member):
            passage.extend(part)
    return passage


def _lived(team: Turn, member: str) -> Iterator[Passage]:
    if team.outcome is None:
        yield Passage.from_user(_RETELLER.cut_off(team))
        return
    for turn in (turn for slot in team.assignments for turn in slot.turns):
        if turn.terms.get("review") or not turn.outcome:
            continue
        asked = len(_RETELLER.user_reply(turn))
        words = [*map(Passage.from_user, later_words(team, member, [turn], _RETELLER))]
        yield from words[:asked]
        for index, reply in enumerate(turn.replies if turn.member == member else ()):
            if reply.calls and reply.is_complete:
                yield reply_passage(turn, index)
        yield from words[asked:]
    speaker, answer = team.ending.get("speaker", member), team.outcome
    if speaker == member and answer.content:
        yield Passage.of([assistant_message(answer.content)])
    else:
        yield Passage.from_user(f"[{speaker}] {answer.content or answer.error}")
