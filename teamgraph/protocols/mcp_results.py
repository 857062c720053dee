"""A run as the result of an MCP tool."""

import base64
from urllib.parse import quote

import mcp_types as types

from teamgraph.protocols.served_team import ServedTeam
from teamgraph.protocols.wording import unanswered_text
from teamgraph.state.files import File
from teamgraph.state.values import Json, storable
from teamgraph.views.run_lookup import RunView
from teamgraph.views.terminal_text import requirement_text

_SHOWN_TO_MODELS = ("image/png", "image/jpeg", "image/gif", "image/webp")

OUTPUT_SCHEMA = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "description": "Only `completed` has the team's answer."},
        "content": {"type": "string", "description": "The answer, or why there is none."},
        "thread_id": {"type": "string", "description": "Pass it to go on with the conversation."},
        "output": {"description": "The answer as data, if the team gives any."},
        "requirements": {"type": "array", "description": "What a paused run waits for."},
    },
    "required": ["status", "content", "thread_id"],
}


async def run_result(served: ServedTeam, run: RunView) -> types.CallToolResult:
    """Only an answer, or a wait for a person, is no error."""
    text = _text_of(served, run)
    data: Json = {"status": run.status, "content": text, "thread_id": run.thread_id}
    if run.requirements:
        data["requirements"] = [requirement.to_dict() for requirement in run.requirements]
    if run.result and run.status == "completed" and run.result.output is not None:
        data["output"] = storable(run.result.output)
    return types.CallToolResult(
        content=[
            types.TextContent(text=text),
            *map(_block, await run.files()),
            _thread_note(run.thread_id),
        ],
        structured_content=data,
        is_error=run.status not in ("completed", "paused"),
    )


def refusal(reason: str, thread_id: str | None) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=storable(reason))]
    if thread_id:
        content.append(_thread_note(thread_id))
    return types.CallToolResult(content=content, is_error=True)


def _block(file: File) -> types.ContentBlock:
    if file.data is None:
        return types.ResourceLink(name=file.name, uri=file.url or "", mime_type=file.media_type)
    encoded = base64.b64encode(file.data).decode()
    if file.media_type in _SHOWN_TO_MODELS:
        return types.ImageContent(data=encoded, mime_type=file.media_type)
    uri = f"teamgraph://files/{quote(file.name, safe='')}"
    contents = types.BlobResourceContents(uri=uri, mime_type=file.media_type, blob=encoded)
    return types.EmbeddedResource(resource=contents)


def _thread_note(thread_id: str) -> types.TextContent:
    """For clients that show their model no structured content."""
    return types.TextContent(text=f"(thread_id: {thread_id})")


def _text_of(served: ServedTeam, run: RunView) -> str:
    if run.result and run.status == "completed":
        return run.result.content
    if run.status == "paused":
        return _waiting_text(served, run)
    if run.status in ("failed", "interrupted"):
        return f"{unanswered_text(run)}\nTo try again, call with this thread_id and no task."
    return unanswered_text(run)


def _waiting_text(served: ServedTeam, run: RunView) -> str:
    lines = ["The team has not finished. It is paused, and waits for this:"]
    lines += [f"- {requirement_text(requirement)}" for requirement in run.requirements]
    if len(run.requirements) == 1:
        sole = run.requirements[0]
        if sole.kind == "input" and len(sole.fields) <= 1 and not sole.secret_fields:
            lines.append("To answer, call again with this thread_id, and the answer as the task.")
    lines.append(f"A person can decide it {served.where_to_decide(run.thread_id)}")
    lines.append("After that, call with this thread_id and no task to get the answer.")
    return "\n".join(lines)
