"""When the older results of a long turn give way to their handles.

That changes the request from the first such result on, so the provider's cache misses once. Many
therefore go at a time, and between those steps each request only adds to the one before.
"""

from collections.abc import Sequence

from teamgraph.prompts.handles import (
    LEAST_OLD_BYTES,
    MOST_MEDIA_BYTES,
    PREVIEW_BYTES,
    Handles,
    loads_a_skill,
)
from teamgraph.prompts.messages import room_in
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.tree import Call, ModelReply

MOST_BYTES = 96_000
"""Results may add up to this before any gives way."""
MEDIA_SIZE = 5000
"""What an image or the like counts for, in bytes of text. Providers charge by other measures."""
_KEPT_BYTES = 24_000
"""The newest results stay, up to this. The last reply's always do."""


def count_old(replies: Sequence[ModelReply], ref: PromptRef) -> int:
    """How many of a turn's first replies are to have handles in place of their results."""
    whole = replies[ref.old_replies :]
    calls = [call for reply in whole for call in reply.calls]
    media = sum(file.get("size", 0) for call in calls for file in call.files)
    if media > MOST_MEDIA_BYTES and any(call.files for reply in whole[:-1] for call in reply.calls):
        return len(replies) - 1
    if not _are_too_many(calls, ref):
        return ref.old_replies
    sizes = [_size(reply.calls, ref) for reply in whole]
    kept = sizes.pop()
    while sizes and kept + sizes[-1] <= _KEPT_BYTES:
        kept += sizes.pop()
    if sum(sizes) < MOST_BYTES // 2:  # not worth a miss
        return ref.old_replies
    return ref.old_replies + len(sizes)


def _are_too_many(calls: list[Call], ref: PromptRef) -> bool:
    """What the model asked to read may fill half the window, so that it can see a long text."""
    size = _size(calls, ref)
    if size <= MOST_BYTES:
        return False
    unasked = [call for call in calls if call.name != ref.reader]
    return size > room_in(ref.window) // 2 or _size(unasked, ref) > MOST_BYTES


def _size(calls: list[Call], ref: PromptRef) -> int:
    """About how much of a request their results take, of those that can give way."""
    handles, total = Handles(ref.window, ref.reader, ref.unseen), 0
    for call in calls:
        if loads_a_skill(call):
            continue
        size = len(call.result or "")
        if size > handles.most_of(call):
            total += PREVIEW_BYTES
        elif size > LEAST_OLD_BYTES:
            total += size
        if call.files:
            total += _files_size(call, handles.large)
    return total


def _files_size(call: Call, large: int) -> int:
    """Text is sent as it is, while there is room for it, and only named after that."""
    texts = [file["size"] for file in call.files if file.get("is_text")]
    shown = min(sum(size for size in texts if size <= large), large)
    return shown + MEDIA_SIZE * (len(call.files) - len(texts))
