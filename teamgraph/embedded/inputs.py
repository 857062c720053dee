"""What a caller or a parent graph gives a team's graph, as writes to `messages` and `state`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from teamgraph.embedded.long_integers import for_reducer
from teamgraph.errors import InvalidInput, ThreadNotFound, refuse_unknown
from teamgraph.graphs.state import OUTPUT_KEYS
from teamgraph.langgraph_internals import parents_values, read_overwrite
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs.attachments import check_sendable
from teamgraph.runs.request import RunRequest, identifier, read_state
from teamgraph.state.redaction import Redact

WRITABLE = ("messages", "state")
NO_NEW_MESSAGE = 'The graph takes {"messages": [...]} with at least one new message.'
_GIVEN_BACK = (*OUTPUT_KEYS, "steps", "__interrupt__")


def callers_input(given: Any) -> dict[str, Any]:
    """An earlier output may be given back, with a message added."""
    if not isinstance(given, Mapping):
        raise InvalidInput(f'The graph takes {{"messages": [...]}}, not {given!r:.80}.')
    others = [name for name in given if name not in _GIVEN_BACK]
    refuse_unknown(others, WRITABLE, InvalidInput, "The graph's input has no key")
    return writes_in(given)


def parents_input(given: Any, config: RunnableConfig, shares: Collection[str]) -> dict[str, Any]:
    """A parent's state has keys of its own, and may be a dataclass or a pydantic model."""
    if hasattr(given, "messages"):
        given = {name: getattr(given, name, None) for name in ("messages", *shares)}
    if not isinstance(given, Mapping):
        return callers_input(given)
    parents = parents_values(config, WRITABLE)
    own = dict(given)
    if "state" in parents and "state" not in shares and parents["state"] == own.get("state"):
        del own["state"]
    if _is_whole_conversation(own.get("messages"), parents.get("messages")):
        own["messages"] = Overwrite(own["messages"])  # or what the parent removed would come back
    return writes_in(own)


def _is_whole_conversation(given: Any, parents: Any) -> bool:
    """A parent that keeps a conversation has given each message an id."""
    if not isinstance(given, list) or given != parents:
        return False
    return all(isinstance(message, BaseMessage) and message.id for message in given)


def writes_in(values: Mapping[str, Any]) -> dict[str, Any]:
    writes = {name: values[name] for name in WRITABLE if name in values}
    replaces, messages = read_overwrite(writes.get("messages"))
    if replaces:
        writes["messages"] = [RemoveMessage(REMOVE_ALL_MESSAGES), *_listed(messages or [])]
    replaces, state = read_overwrite(writes.get("state"))
    if replaces:
        writes["state"] = Overwrite(read_state(state) or {})
    elif "state" in writes:
        writes["state"] = for_reducer(read_state(writes["state"]) or {})
    return writes


def redact_messages(writes: dict[str, Any], redact: Redact | None) -> None:
    """LangGraph saves its input before any node has seen it."""
    if redact is None or "messages" not in writes:
        return
    messages = convert_to_messages(_listed(writes["messages"]))
    writes["messages"] = [
        message.model_copy(update={"content": _redacted_content(message.content, redact)})
        for message in messages
    ]


def _redacted_content(content: Any, redact: Redact) -> Any:
    if isinstance(content, list):
        return [_redacted_content(part, redact) for part in content]
    if isinstance(content, dict) and "text" in content:
        return content | {"text": redact(content["text"])}
    return redact(content) if content and isinstance(content, str) else content


def user_of(config: RunnableConfig) -> str | None:
    """LangGraph's server gives an empty one where there is no sign-in."""
    given = config["configurable"].get("user_id")
    return None if given == "" else identifier("user_id", given)


def check_owner(saved: Mapping[str, Any], config: RunnableConfig, *, has_input: bool) -> None:
    """As under `run`, a decision needs no `user_id`, but may not have another's."""
    user = user_of(config)
    if "user_id" in saved and saved["user_id"] != user and (has_input or user is not None):
        thread_id = str(config["configurable"]["thread_id"])
        raise ThreadNotFound(
            f"There is no thread {thread_id!r} for this user_id.", thread_id=thread_id
        )


def added_messages(writes: Mapping[str, Any]) -> list[BaseMessage]:
    messages = convert_to_messages(_listed(writes.get("messages", [])))
    return [message for message in messages if message.type != "remove"]


async def check_task(team: BoundTeam, messages: Sequence[BaseMessage]) -> None:
    """Refuse what `open` would refuse. Once saved, input drops a pause and stays in the thread."""
    if not messages:
        raise InvalidInput(NO_NEW_MESSAGE)
    await check_sendable(team, RunRequest.read(team.spec.name, list(messages)))


def removed_ids(writes: Mapping[str, Any]) -> list[str]:
    """Of the messages that these writes remove one by one, and do not themselves add."""
    try:
        messages = convert_to_messages(_listed(writes.get("messages", [])))
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InvalidInput(f"`messages` holds something that is no message. {error}") from error
    known = {message.id for message in messages if message.type != "remove"}
    known.add(REMOVE_ALL_MESSAGES)
    return [str(message.id) for message in messages if message.id not in known]


def check_removals(ids: Sequence[str], current: Mapping[str, Any]) -> None:
    """The channel's reducer would pass over an id that it does not have."""
    present = {message.id for message in current.get("messages", ())}
    for message_id in ids:
        if message_id not in present:
            raise InvalidInput(f"There is no message {message_id!r} to remove.")


def _listed(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]
