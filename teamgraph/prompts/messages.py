"""Lists of chat messages, and how they are joined, measured and cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from teamgraph.prompts.attribution import result_of_call
from teamgraph.prompts.handles import MARK, MOST_RESULT_FILES, Handles, loads_a_skill, message_part
from teamgraph.state.keys import Key
from teamgraph.state.past import UNLOADED, NotLoaded
from teamgraph.state.records import FileRef, SummaryStarted
from teamgraph.state.stored_files import files_made
from teamgraph.state.tree import Call, ModelReply, ThreadState, Turn
from teamgraph.state.values import USER, Json, clip, digest, to_bytes, to_json

BYTES_A_TOKEN = 3
"""On the safe side for English, code and Chinese alike. What is left over is the reply's room."""
NEW_MESSAGE = f"\n\n[{USER}] "
"""What joins a new task to the words of others that come before it."""
_FILES_OF_RESULTS = "[These files come from the tool results above, not from the user: {names}]"
_LEAST_FOR_A_HANDLE = 300
_MARK = MARK.encode()
_REPEATING = (
    "\n\nYou have repeated this same call three times running, with the same result. "
    "Try something else, or finish."
)


def room_in(window: int) -> int:
    """How many bytes are sure to fit in a request."""
    return window * BYTES_A_TOKEN * 9 // 10


@dataclass(slots=True)
class Passage:
    """Messages that stay together, such as a reply's calls and their results."""

    messages: list[Json] = field(default_factory=list)
    size: int = 0
    """In bytes, without the contents of files."""
    plain: bool = True
    """Whether no message has files or an echo, so that they can be sent as they are."""
    files: tuple[FileRef, ...] = ()
    has_handles: bool = False

    @classmethod
    def of(cls, messages: list[Json]) -> Passage:
        parts = [part for message in messages for part in _parts_of(message.get("content"))]
        files = tuple(part for part in parts if part["type"] == "file")
        has_echo = any("echo" in message for message in messages)
        data = to_bytes(messages)
        return cls(messages, len(data), not (files or has_echo), files, _MARK in data)

    @classmethod
    def from_user(cls, text: str, files: Sequence[FileRef] = ()) -> Passage:
        return cls.of([_user_message(text, files)])

    def copy(self) -> Passage:
        return Passage(list(self.messages), self.size, self.plain, self.files, self.has_handles)

    def extend(self, other: Passage, separator: str = "\n\n") -> None:
        """Append, joining neighbouring user messages: many templates need roles to alternate."""
        messages, added = self.messages, other.messages
        if messages and added and messages[-1]["role"] == added[0]["role"] == "user":
            old, new = messages[-1]["content"], added[0]["content"]
            text = separator.join([text_of(old), text_of(new)])
            messages[-1] = _user_message(text, [*_files_of(old), *_files_of(new)])
            added = added[1:]
        messages += added
        self.size += other.size
        self.plain &= other.plain
        self.files += other.files
        self.has_handles |= other.has_handles

    def as_text(self) -> str:
        return "\n".join(map(_as_line, self.messages))


def _as_line(message: Json) -> str:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [function["name"] + function["arguments"] for function in functions]
    text = " ".join([text_of(message.get("content", "")), *calls])
    return f"{message['role']}: {text.strip()}"


def _user_message(text: str, files: Sequence[FileRef] = ()) -> Json:
    if not files:
        return {"role": "user", "content": text}
    parts = [*map(message_part, files)]
    if not text:
        return {"role": "user", "content": parts}
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts]}


def _parts_of(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return []


def _files_of(content: Any) -> list[FileRef]:
    return [part for part in _parts_of(content) if part["type"] == "file"]


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)


def assistant_message(text: str, echo: Json | None = None) -> Json:
    message: Json = {"role": "assistant"}
    if text:
        message["content"] = text
    if echo:
        message["echo"] = echo
    return message


def reply_passage(
    turn: Turn,
    index: int,
    handles: Handles | None = None,
    *,
    is_old: bool = False,
    with_files: bool = True,
) -> Passage:
    """A complete reply of the agent's own, with its calls' results or the objection to it."""
    reply = turn.replies[index]
    message = assistant_message(reply.text, reply.echo)
    if not reply.calls:
        return Passage.of([message, _user_message(reply.objection or "")])
    message["tool_calls"] = [_as_tool_call(call) for call in reply.calls]
    two_before = turn.replies[index - 2 : index] if index >= 2 else []
    messages, shown = [message], list[FileRef]()
    for call in reply.calls:
        result = _result(turn, call, handles, is_old)
        if handles and call.files and not is_old:
            files = _not_in_arguments(call)
            if with_files:
                shown = handles.split([*shown, *files])[0][:MOST_RESULT_FILES]
            opening = "This is" if call.name == handles.reader else "Made"
            notes = (handles.file_note(file, opening) for file in files if file not in shown)
            result = "\n".join([result, *islice(notes, MOST_RESULT_FILES)])
        if two_before and all(repeats(call, earlier) for earlier in two_before):
            result += _REPEATING
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    if shown:  # Chat Completions takes only text in a tool's message
        names = ", ".join(file["name"] for file in shown)
        messages.append(_user_message(_FILES_OF_RESULTS.format(names=names), shown))
    return Passage.of(messages)


def _not_in_arguments(call: Call) -> list[FileRef]:
    """The call's files, but for those whose text the model has just written itself."""
    texts = (value for value in (call.arguments or {}).values() if isinstance(value, str))
    written = {digest(text.encode()) for text in texts}
    return [file for file in call.files if file.get("hash") not in written]


def _as_tool_call(call: Call) -> Json:
    function = {"name": call.name, "arguments": to_json(call.arguments or {})}
    return {"id": call.id, "type": "function", "function": function}


def _result(turn: Turn, call: Call, handles: Handles | None, is_old: bool) -> str:
    """Members' results stay whole, since the lead writes its answer from them."""
    result = result_of_call(call)
    if handles is None:
        return result
    if call.delegations:
        made = [file for work in call.delegations for file in files_made(turn.run, work.key)]
        return result + handles.reading_note(made)
    if is_old and not loads_a_skill(call):
        return handles.old_result(result, call.id, has_files=bool(call.files))
    return handles.result(result, call, turn)


def repeats(call: Call, earlier: ModelReply) -> bool:
    """Whether an earlier reply made this same call, and got the same result."""
    return any(
        (other.name, other.arguments) == (call.name, call.arguments)
        and result_of_call(other) == result_of_call(call)
        and other.files == call.files
        for other in earlier.calls
    )


def summary_at(thread: ThreadState, key: Key | None, window: int) -> tuple[str, int]:
    """A summary's text, and how many turns or replies it stands for."""
    step = thread.steps.get(key) if key else None
    if key and step is None and thread.runs[key.run_number - 1] is UNLOADED:
        raise NotLoaded
    if step is None or not isinstance(step.started, SummaryStarted):
        return "", 0
    return clip(step.text, window * BYTES_A_TOKEN // 8), step.started.covers


def clipped(
    passage: Passage, size: int, *, keep: str = "", handles: Handles | None = None
) -> Passage:
    """Each text, and each call's arguments, cut to `size` bytes with a note.

    The last occurrence of `keep` in a user message stays whole.
    """
    messages = []
    for message in reversed(passage.messages):
        text = text_of(message.get("content", ""))
        if len(keep.encode()) * 2 > size and message["role"] == "user" and keep in text:
            before, _, after = text.rpartition(keep)
            text, keep = clip(before, size) + keep + clip(after, size), ""
        elif handles and message["role"] == "tool" and size >= _LEAST_FOR_A_HANDLE:
            text = handles.cut_result(text, message["tool_call_id"], size)
        else:
            text = clip(text, size)
        messages.append(_with_text(message, text, size))
    return Passage.of(messages[::-1])


def _with_text(message: Json, text: str, size: int) -> Json:
    if message["role"] == "user":
        return _user_message(text, _files_of(message["content"]))
    message = dict(message)
    if text:
        message["content"] = text
    if "tool_calls" in message:
        message["tool_calls"] = [_clipped_call(call, size) for call in message["tool_calls"]]
    return message


def _clipped_call(call: Json, size: int) -> Json:
    arguments = call["function"]["arguments"]
    short = clip(arguments, size)
    if short == arguments:
        return call
    return call | {"function": call["function"] | {"arguments": to_json({"cut": short})}}
