"""Holding a LangChain model to an output schema."""

import inspect
import re
from typing import Any

from teamgraph.models.base import Request
from teamgraph.models.langchain_wrappers import unwrapped
from teamgraph.state.values import Json, to_json

# Native output closes every object, so a `dict` field could only come back empty.
OPEN_OBJECT = re.compile(r'"additionalProperties":(true|\{)')


def native_schema(request: Request, chat: Any) -> Json | None:
    """The schema to give the provider, if it can enforce this one. The prompt states it anyway."""
    profile = unwrapped(chat).profile or {}
    if not (request.schema and profile.get("structured_output")):
        return None
    schema: Json = {"title": request.schema["name"]} | request.schema["schema"]
    if OPEN_OBJECT.search(to_json(schema)):
        return None
    return schema


def structured(chat: Any, schema: Json) -> Any | None:
    """The model under `with_structured_output`, or `None` where that cannot work."""
    if chat is not unwrapped(chat):  # it would drop what a wrapper adds
        return None
    forces_a_call = "method" not in inspect.signature(chat.with_structured_output).parameters
    if forces_a_call and chat.profile.get("tool_choice") is False:
        return None
    try:
        return chat.with_structured_output(schema, method="json_schema", include_raw=True)
    except (NotImplementedError, TypeError, ValueError):
        return None
