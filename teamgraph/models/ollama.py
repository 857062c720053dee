"""Ollama's real context window.

Ollama shortens a prompt that does not fit, and answers as if nothing had happened. Only its own
API can be told not to, so a request that might not fit is first tried there, for one token. The
real request then finds the prompt in the server's cache.
"""

from __future__ import annotations

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models.base import Reply, Request
from teamgraph.models.lazy import TRANSPORT
from teamgraph.models.messages import alternating, content_parts
from teamgraph.models.server_model import ServerModel
from teamgraph.models.tokens import request_tokens
from teamgraph.models.tool_schemas import acceptable_tools
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json, to_bytes

PORT = 11434
LOOK_AGAIN_AFTER = 60
"""Seconds. The server may have been started again with another window."""
TEMPLATE_TOKENS = 512
"""What a model's template may add to a request."""
MARGIN = 16
"""Tokens by which the two APIs' prompts may differ."""


class OllamaWindow:
    def __init__(self, model: ServerModel) -> None:
        self.tokens: int | None = None
        """`None` until the server has said. It never does for its cloud's models."""
        self._model = model
        self._has_answered = False
        self._looked_at = -math.inf

    async def look_up(self) -> None:
        """Ask the server for the window. A failure is left for the request itself to report."""
        if time.monotonic() - self._looked_at < LOOK_AGAIN_AFTER:
            return
        try:
            async with asyncio.timeout(self._model.timeout):
                await self._read_window()
            self._has_answered = True
        except (ModelError, TimeoutError):
            self._has_answered = False
        self._looked_at = time.monotonic()

    async def _look_up_after_failure(self) -> None:
        if not self._has_answered:
            self._looked_at = -math.inf
        await self.look_up()

    async def _read_window(self) -> None:
        tokens = await self._loaded_window()
        if tokens is None:
            await self._post("/api/generate", {"stream": False})  # no prompt: it only loads
            tokens = await self._loaded_window()
        self.tokens = tokens or self.tokens

    async def _loaded_window(self) -> int | None:
        transport = await TRANSPORT.get()
        running = parse_json(await transport.get(self._model.endpoint("/../api/ps")))
        id = self._model.id.lower()
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            for loaded in running["models"]:
                if loaded["name"].lower() in (id, f"{id}:latest"):
                    return int(loaded["context_length"])
        return None

    async def _post(self, path: str, fields: Json) -> Any:
        transport = await TRANSPORT.get()
        body = to_bytes({"model": self._model.id} | fields)
        return parse_json(await transport.post(self._model.endpoint(f"/..{path}"), body, None))

    async def check_request(self, request: Request) -> bool:
        """Raise `ContextOverflow` if the request would be cut. True if it is known to fit."""
        await self._look_up_after_failure()
        if self.tokens is None:
            return False
        trial = self._trial(request)
        has_images = any("images" in message for message in trial["messages"])
        if not has_images and len(to_bytes(trial)) + TEMPLATE_TOKENS < self.tokens:
            return True  # no token is shorter than a byte
        try:
            counted = int((await self._post("/api/chat", trial))["prompt_eval_count"])
        except ContextOverflow:
            raise self._overflow() from None
        except (ModelError, LookupError, TypeError, ValueError):
            return False
        if counted + MARGIN > self.tokens:
            raise self._overflow()
        return True

    async def check_reply(self, request: Request, reply: Reply, verified: bool) -> None:
        """Notice from the server's counts that part of the prompt was dropped."""
        if self.tokens is None:
            await self._look_up_after_failure()  # the model is loaded now
        usage = reply.usage
        if self.tokens is None or usage.estimated:
            return
        if not verified:  # a proxy may pass on nothing but /v1 and /api/ps
            estimate = request_tokens(request)
            if estimate > self.tokens or usage.input_tokens < estimate * 0.6:
                raise self._overflow()
        if usage.total_tokens <= self.tokens:
            return
        # Ollama made room for the reply by forgetting the start of the prompt.
        if usage.output_tokens < self.tokens // 2:
            raise self._overflow()
        reply.truncated = True  # a shorter prompt would not have helped

    def _overflow(self) -> ContextOverflow:
        return ContextOverflow(
            f"The request and its reply do not fit in Ollama's window of {self.tokens} tokens. "
            "For a larger one, start Ollama with OLLAMA_CONTEXT_LENGTH set.",
            window=self.tokens,
        )

    def _trial(self, request: Request) -> Json:
        messages = [self._native(message, request) for message in alternating(request.messages)]
        return {
            "messages": messages,
            "tools": acceptable_tools(request.tools),
            "truncate": False,
            "stream": False,
            "options": {"num_predict": 1},
        }

    def _native(self, message: Json, request: Request) -> Json:
        content = message.get("content") or ""
        if isinstance(content, list):
            accepts = self._model.accepts
            content = content_parts(content, request, accepts, lambda file: _image(file.base64))
        native: Json = {"role": message["role"], "content": content}
        if isinstance(content, list):
            native["content"] = "\n\n".join(part["text"] for part in content if "text" in part)
            native["images"] = [part["data"] for part in content if "data" in part]
        if "tool_call_id" in message:
            native["tool_call_id"] = message["tool_call_id"]
        if "tool_calls" in message:
            native["tool_calls"] = [_native_call(call) for call in message["tool_calls"]]
        echoed = (message.get("echo") or {}).get("message", {})
        if self._model.echo_reasoning and "reasoning" in echoed:
            native["thinking"] = echoed["reasoning"]
        return native


def _image(base64: str) -> Json:
    return {"type": "image", "data": base64}


def _native_call(call: Json) -> Json:
    function = call["function"]
    arguments = parse_json(function["arguments"])
    return {"id": call["id"], "function": {"name": function["name"], "arguments": arguments}}
