"""From the journal to a request's messages.

A step stores a small frame, not its prompt. The same pure function makes the request that is sent
and shows it again later, so a thread grows linearly and each step's input is still exact.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson

from teamgraph.prompts import wording
from teamgraph.prompts.telling import (
    brief,
    cut_off,
    exchanges,
    is_remembered,
    newest_within,
    prompted,
    result_of_call,
    task_as_given,
    told,
)
from teamgraph.state.transcript import Transcript
from teamgraph.state.values import USER, Json, clip, digest, to_json
from teamgraph.state.work import Call, Said, Turn

BYTES_A_TOKEN = 3
"""On the safe side for English, code and Chinese alike. What is left over is the reply's room."""


def room_in(window: int) -> int:
    """How many bytes a request may take."""
    return window * BYTES_A_TOKEN * 9 // 10


@dataclass(frozen=True)
class Prompt:
    """The part of a request that is the same from call to call. It is stored once."""

    system: str
    tools: Sequence[Json] = ()
    schema: Json | None = None

    @cached_property
    def data(self) -> bytes:
        return orjson.dumps({"system": self.system, "tools": self.tools, "schema": self.schema})

    @cached_property
    def hash(self) -> str:
        return digest(self.data)

    @classmethod
    def read(cls, data: bytes) -> Prompt:
        return cls(**orjson.loads(data))


@dataclass(slots=True)
class Passage:
    """Messages that stay together, such as a reply's calls and their results."""

    messages: list[Json] = field(default_factory=list)
    size: int = 0
    plain: bool = True

    @classmethod
    def of(cls, messages: list[Json]) -> Passage:
        plain = not any("echo" in m or isinstance(m.get("content"), list) for m in messages)
        return cls(messages, len(orjson.dumps(messages)), plain)

    def extend(self, other: Passage, joint: str = f"\n\n[{USER}] ") -> None:
        """Append, joining neighbouring user messages: many templates need roles to alternate."""
        messages, added = self.messages, other.messages
        if messages and added and messages[-1]["role"] == added[0]["role"] == "user":
            messages[-1] = _user(messages[-1]["content"], joint, added[0]["content"])
            added = added[1:]
        messages += added
        self.size += other.size
        self.plain &= other.plain

    def as_text(self) -> str:
        lines = []
        for message in self.messages:
            calls = [call["function"] for call in message.get("tool_calls", ())]
            said = [
                _text_of(message.get("content", "")),
                *(c["name"] + c["arguments"] for c in calls),
            ]
            lines.append(f"{message['role']}: {' '.join(said).strip()}")
        return "\n".join(lines)


def _user(*contents: Any) -> Json:
    if all(isinstance(content, str) for content in contents):
        return {"role": "user", "content": "".join(contents)}
    files = [p for c in contents if not isinstance(c, str) for p in c if p["type"] == "file"]
    text = "".join(map(_text_of, contents))
    return {
        "role": "user",
        "content": [*([{"type": "text", "text": text}] if text else []), *files],
    }


def _text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _said_by_user(text: str, files: Sequence[Json] = ()) -> Passage:
    return Passage.of([_user(text, files) if files else _user(text)])


def reply_passage(turn: Turn, index: int) -> Passage:
    """A complete reply of the agent's own, with what came of it."""
    reply = turn.replies[index]
    if reply.rendered is None:
        message: Json = {"role": "assistant", **({"content": reply.text} if reply.text else {})}
        if reply.echo:
            message["echo"] = reply.echo
        if reply.calls:
            message["tool_calls"] = [_as_tool_call(call) for call in reply.calls]
        earlier = turn.replies[index - 2 : index] if index >= 2 else []
        results = [_as_result(call, earlier) for call in reply.calls]
        reply.rendered = Passage.of([message, *(results or [_user(reply.objection)])])
    passage: Passage = reply.rendered
    return passage


def _as_tool_call(call: Call) -> Json:
    function = {"name": call.name, "arguments": to_json(call.arguments or {})}
    return {"id": call.id, "type": "function", "function": function}


def _as_result(call: Call, earlier: list[Said]) -> Json:
    def is_same(other: Call) -> bool:
        same_call = (other.name, other.arguments) == (call.name, call.arguments)
        return same_call and result_of_call(other) == result

    result = result_of_call(call)
    going_round = earlier and all(any(map(is_same, reply.calls)) for reply in earlier)
    content = result + wording.REPEATING if going_round else result
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def history_passage(team: Turn, member: str) -> Passage:
    """An earlier turn of the team as this agent lived it: its own calls, and others' words."""
    if member not in team.rendered:
        passage = Passage()
        if is_remembered(team):
            passage.extend(_said_by_user(task_as_given(team, member), team.files))
            for part in _lived(team, member) if team.outcome else [_said_by_user(cut_off(team))]:
                passage.extend(part, "\n\n")
        team.rendered[member] = passage
    cached: Passage = team.rendered[member]
    return cached


def _lived(team: Turn, member: str) -> Iterable[Passage]:
    assert team.outcome
    slots = team.assignments
    needed = {need for slot in slots if slot.turns[0].member == member for need in slot.needs}
    answering = team.ending.get("of")
    for slot in slots:
        is_answer = slot.turns[-1].key == answering
        for turn in slot.turns:
            if turn.terms.get("review") or not turn.outcome:
                continue
            yield from map(_said_by_user, prompted(turn))
            if turn.member == member:
                complete = (i for i, reply in enumerate(turn.replies) if reply.is_complete)
                yield from (reply_passage(turn, i) for i in complete if turn.replies[i].calls)
            shown = is_answer or slot in needed or slot.terms.get("sees_all")
            if (
                turn.key != answering
                and shown
                and not (turn.member == member and "to" in turn.ending)
            ):
                yield from map(_said_by_user, told(turn))
    speaker, answer = team.ending.get("speaker", member), team.outcome
    if speaker == member and answer.content:
        yield Passage.of([{"role": "assistant", "content": answer.content}])
    else:
        yield _said_by_user(f"[{speaker}] {answer.content or answer.error}")


def faces_user(turn: Turn) -> bool:
    """Whether an agent holds its team's conversation, or was only handed a piece of work."""
    return turn.terms.get("sender", USER) == USER or bool(turn.terms.get("lead"))


def summary_at(thread: Transcript, key: str | None, window: int) -> tuple[str, int]:
    """A summary's text, and how many passages it stands for."""
    if key is None:
        return "", 0
    effect = thread.effects[key]
    assert effect.output
    return clip(effect.output["text"], window * BYTES_A_TOKEN // 8), effect.input["covers"]


def _slice(thread: Transcript, turn: Turn, frame: Json, size: int) -> str:
    assert turn.team
    summary, _ = summary_at(thread, frame.get("slice"), frame["window"])
    outer = thread.before(turn.run.root)[frame["from"] :] if "from" in frame else []
    inner = thread.before(turn.team) if turn.team.team else []
    if not faces_user(turn):
        inner = inner[max(len(inner) - frame["turns"], 0) :]
    earlier = exchanges(outer, inner, inner_known=faces_user(turn))
    lines = [*filter(None, [summary]), *newest_within(earlier, size - len(summary.encode()))]
    return "\n".join(["Earlier in this thread:", *lines]) if lines else ""


def _history(thread: Transcript, team: Turn, member: str, frame: Json) -> Passage:
    """A team's earlier turns. Each run only adds to what the last one showed."""
    earlier = thread.before(team)
    summary, start = summary_at(thread, frame.get("history"), frame["window"])
    cut, seen, head = thread.rendered.get((team.path, member), (None, [], None))
    if cut != (summary, start) or earlier[: len(seen)] != seen:
        seen, head = earlier[:start], Passage()
        if summary:
            head.extend(_said_by_user(f"Summary of the conversation so far:\n{summary}"))
    for turn in earlier[len(seen) :]:
        head.extend(history_passage(turn, member))
    thread.rendered[team.path, member] = (summary, start), earlier, head
    return Passage([*head.messages], head.size, head.plain)


def _opening(thread: Transcript, turn: Turn, frame: Json) -> Passage:
    """All that comes before the agent's own replies."""
    assert turn.team
    window = frame["window"]
    head = _history(thread, turn.team, turn.member, frame) if faces_user(turn) else Passage()
    third = window * BYTES_A_TOKEN // 3
    assignment = brief(turn, with_request=frame["turns"] > 0, size=third // 2)
    parts = [assignment]
    if earlier := _slice(thread, turn, frame, max(third - len(assignment.encode()), third // 2)):
        parts = [earlier, f"Now:\n{assignment}"]
    if frame["kind"] == "reasoning":
        parts.append(wording.PLAN)
    elif "plan" in frame:
        parts.append(f"Your plan:\n{_output(thread, frame['plan'])}")
    if own := summary_at(thread, frame.get("own"), window)[0]:
        parts.append(f"Summary of your work so far:\n{own}")
    root = turn.run.root
    recent = thread.before(root)[-frame["turns"] :] if "from" in frame and frame["turns"] else []
    files = [file for t in (*filter(is_remembered, recent), root) for file in t.files]
    head.extend(_said_by_user("\n\n".join(parts), files))
    return head


def _output(thread: Transcript, key: str) -> str:
    return str((thread.effects[key].output or {})["text"])


def render(thread: Transcript, turn: Turn, frame: Json, prompt: Prompt, replies: int) -> Passage:
    """The messages of the step that follows this many of the turn's replies."""
    cuts = [frame.get(k) for k in ("kind", "window", "history", "slice", "from", "turns", "own")]
    kept = turn.rendered
    if kept.get("cuts") != cuts or kept["replies"] > replies:
        covered = summary_at(thread, frame.get("own"), frame["window"])[1]
        kept |= {"cuts": cuts, "so far": _opening(thread, turn, frame), "replies": covered}
    for index in range(kept["replies"], replies):  # each step only adds to the last one's
        kept["so far"].extend(reply_passage(turn, index))
    kept["replies"] = replies
    facts = _output(thread, frame["facts"]) if "facts" in frame else ""
    system = {
        "role": "system",
        "content": f"{prompt.system}\n\n{facts}" if facts else prompt.system,
    }
    request = Passage([system], len(prompt.data) + len(facts.encode()))
    request.extend(kept["so far"])
    return clipped(request, frame["clip"], prompt) if "clip" in frame else request


def clipped(request: Passage, size: int, prompt: Prompt) -> Passage:
    """The last resort: each text, and each call's arguments, cut to `size` bytes with a note."""

    def cut_call(call: Json) -> Json:
        if (short := clip(arguments := call["function"]["arguments"], size)) == arguments:
            return call
        return call | {"function": call["function"] | {"arguments": to_json({"cut": short})}}

    def cut(message: Json) -> Json:
        message = dict(message)
        if isinstance(content := message.get("content"), list):
            message = _user(clip(_text_of(content), size), [p for p in content if "text" not in p])
        elif content:
            message["content"] = clip(content, size)
        if "tool_calls" in message:
            message["tool_calls"] = [*map(cut_call, message["tool_calls"])]
        return message

    system, *rest = request.messages
    result = Passage.of([system, *map(cut, rest)])
    result.size += len(prompt.data) - len(prompt.system.encode())
    return result
