"""What differs between Chat Completions and Responses."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Set
from typing import ClassVar

from teamgraph.models.base import Request
from teamgraph.models.reader import Reader
from teamgraph.models.server_model import ServerModel
from teamgraph.models.tool_schemas import acceptable_tools
from teamgraph.state.values import Json


class Api(ABC):
    """Writes one model's requests in one API's form."""

    name: ClassVar[str]
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    wrong_api: ClassVar[re.Pattern[str]]
    """Found in a refusal which says that the model needs the other API."""

    def __init__(self, model: ServerModel) -> None:
        self.model = model

    @abstractmethod
    def accepts(self, media_type: str, *, by_url: bool = False) -> bool: ...

    @abstractmethod
    def body(self, request: Request, stream: bool, without: Set[str]) -> Json:
        """The request, without the optional parts that the server has refused."""

    def accepts_files_of(self, request: Request) -> bool:
        if request.plain:
            return True
        files: list[Json] = []
        for message in request.messages:
            if isinstance(message.get("content"), list):
                files += [part for part in message["content"] if part["type"] == "file"]
        return all(self.accepts(file["media_type"], by_url=bool(file.get("url"))) for file in files)

    def _tool_fields(self, request: Request) -> Json:
        if request.tools:
            return {"tools": acceptable_tools(request.tools)}
        # Tools start OpenAI's cached prefix. Other servers refuse them beside a schema.
        if request.idle_tools and self.model.is_at_openai():
            return {"tools": acceptable_tools(request.idle_tools), "tool_choice": "none"}
        return {}

    def _echo_of(self, message: Json, without: Set[str]) -> Json:
        """What this model wants back with a message. Another model's would be refused."""
        echo: Json = message.get("echo") or {}
        wanted = self.model.echo_reasoning and "echo" not in without
        if wanted and echo.get("by") == [self.model.name, self.name]:
            return echo
        return {}
