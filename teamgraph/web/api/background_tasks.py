"""What a chat app asks for its own use, such as a chat's title. It is not work for the team."""

from collections.abc import Sequence

from starlette.requests import Request

from teamgraph.models import base
from teamgraph.state.values import Json, storable
from teamgraph.team import Team
from teamgraph.web.api.bodies import ChatMessage
from teamgraph.web.problems import Problem

TASK_HEADER = "X-Background-Task"

_OPEN_WEBUI_PROMPTS = (
    (
        "### Task:",
        "\n### Chat History:\n<chat_history>",
    ),  # title, tags, follow-ups, queries, images
    ("### Task:\nYou are an autocompletion system.", "<chat_history>"),
    ("### Task:\nSummarize the conversation history", "### Messages Being Compacted:"),
    ("Your task is to reflect the speaker's likely facial expression", "Message: ```"),
    ("You have been provided with a set of responses from", "Responses from models:"),
    ("Review the completed conversation turn", "Existing memories:"),
    ("Available Tools:", "Your task is to choose and return the correct tool"),
)
"""How each starts, and what it holds. Open WebUI marks them in no other way."""
_WITH_DOCUMENTS = "### Task:\nRespond to the user query"
"""How it starts a user's real message. The documents that follow may hold anything."""


def is_background_task(request: Request, messages: Sequence[ChatMessage]) -> bool:
    if request.headers.get(TASK_HEADER, "").strip():
        return True
    if any(message.role == "assistant" for message in messages):
        return False
    return any(_is_from_open_webui(_text_of(message)) for message in messages)


def _is_from_open_webui(text: str) -> bool:
    if text.startswith(_WITH_DOCUMENTS):
        return False
    return any(text.startswith(start) and part in text for start, part in _OPEN_WEBUI_PROMPTS)


def _text_of(message: ChatMessage) -> str:
    if isinstance(message.content, list):
        return "\n".join(part.text for part in message.content if part.text)
    return message.content or ""


async def answer(team: Team, messages: Sequence[ChatMessage]) -> base.Reply:
    """One call to the model of the lead, or else of the first member, with no tools."""
    is_guarded = any(part.hooks.pre or part.hooks.post for _, part in team.walk())
    first = next(team.bound.agents(), None)
    if is_guarded or first is None:
        raise Problem(
            400,
            f"{team.name!r} has hooks, or no fixed agent, so its model is not asked directly. "
            "Give the chat app another model for titles and other background tasks.",
            field="messages",
        )
    await first.model.prepare()
    return await first.model.complete(base.Request(_plain(messages), path=first.path))


def _plain(messages: Sequence[ChatMessage]) -> list[Json]:
    roles = {"developer": "system", "tool": "user"}
    return [
        {"role": roles.get(message.role, message.role), "content": storable(_text_of(message))}
        for message in messages
    ]
