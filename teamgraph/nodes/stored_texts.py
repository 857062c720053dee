"""What `read_result` reads: the results and files that an agent was not shown whole."""

import dataclasses
import functools
from collections.abc import Callable
from weakref import WeakKeyDictionary

from teamgraph.background import call as call_function
from teamgraph.errors import InvalidInput
from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts.attribution import result_of_call
from teamgraph.prompts.conversation import ConversationWriter
from teamgraph.prompts.handles import file_handle, large_in
from teamgraph.prompts.messages import text_of
from teamgraph.prompts.thread_files import usable_files
from teamgraph.spec.tool import Tool
from teamgraph.state.media_types import is_text_type
from teamgraph.state.past import NotLoaded
from teamgraph.state.records import FileRef
from teamgraph.state.stored_files import described
from teamgraph.state.tree import Call, Turn
from teamgraph.state.values import to_json
from teamgraph.tools.documents import can_read, read_document
from teamgraph.tools.documents.reading import read_as_written
from teamgraph.tools.result_reader import Stored

PAGE_BYTES = 24_000
_MOST_LISTED = 20
_KEPT_DOCUMENTS = 4
_documents: WeakKeyDictionary[Runtime, dict[str, Stored]] = WeakKeyDictionary()
"""The latest that each run has read, by hash, since a long one takes seconds and many calls."""


def bound_reader(runtime: Runtime, turn: Turn) -> Tool:
    """The agent's reader, for the calls of its last reply."""
    reader = runtime.agent(turn).reader
    size = min(PAGE_BYTES, large_in(turn.replies[-1].ref.window))
    read: Callable[..., str] = reader.function
    function = functools.partial(read, _StoredTexts(runtime, turn).fetch, size)
    return dataclasses.replace(reader, function=function)


class _StoredTexts:
    def __init__(self, runtime: Runtime, turn: Turn) -> None:
        self._journal, self._thread, self._turn = runtime.journal, runtime.thread, turn
        self._documents = _documents.setdefault(runtime, {})

    async def fetch(self, handle: str) -> Stored:
        call = await self._journal.with_old_runs(lambda: self._call(handle))
        if call and call.files and self._is_own(call):
            return Stored(result_of_call(call), files=await self._journal.load_files(call.files))
        if call:
            return Stored(result_of_call(call))
        files = usable_files(self._thread)
        for file in reversed(files):
            if handle in (file_handle(file), file["name"]):
                return await self._contents(file)
        problem = f"Nothing is stored as {handle!r}. Give the id just as its note has it."
        if files:
            names = ", ".join(file["name"] for file in files[-_MOST_LISTED:])
            problem += f" Or name one of these files: {names}."
        raise InvalidInput(problem)

    def _call(self, handle: str) -> Call | None:
        if handle not in self._thread.call_ids:
            return None
        call = next(
            (one for one in reversed(self._thread.calls.values()) if one.id == handle), None
        )
        if call is None:
            raise NotLoaded
        if call.is_complete and (self._is_own(call) or self._was_given(handle)):
            return call
        return None

    def _is_own(self, call: Call) -> bool:
        """Whether this agent made it, for a message that no edit has dropped."""
        turn = self._thread.turns[call.key.parent]
        edit = turn.run.edit_as_of(self._thread.edits)
        is_dropped = turn.run.replaced_by is not None or (edit is not None and edit.whole)
        return turn.path == self._turn.path and not is_dropped

    def _was_given(self, handle: str) -> bool:
        """Any other is read only by an agent that was passed its id, and has no pre-hook."""
        turn = self._turn
        ref = turn.replies[-1].ref
        if ref.screened:
            return False
        request = ConversationWriter(self._thread, turn, ref).messages(len(turn.replies) - 1)
        texts = (text_of(message.get("content", "")) for message in request.messages)
        return any(to_json(handle) in text for text in texts)

    async def _contents(self, ref: FileRef) -> Stored:
        [file] = await self._journal.load_files([ref])
        if not (file.data and can_read(file.media_type)):
            return Stored(f"There is no text to read in {described(ref)}.", files=[file])
        if ref["hash"] in self._documents:
            return self._documents[ref["hash"]]
        stored: Stored = await call_function(self._read, file.data, file.name, file.media_type)
        if len(self._documents) >= _KEPT_DOCUMENTS:
            del self._documents[next(iter(self._documents))]
        self._documents[ref["hash"]] = stored
        return stored

    def _read(self, data: bytes, name: str, media_type: str) -> Stored:
        """Redacted whole, so that no search finds a secret, and no cut parts one."""
        if is_text_type(media_type):  # its note has told of any characters that are lost
            document = read_as_written(data, name, media_type, errors="replace")
        else:
            document = read_document(data, name, media_type)
        redact = self._journal.redact
        return Stored(redact(document.text) if redact else document.text, document.is_csv)
