"""The Anthropic SDK's client under a `ChatAnthropic`."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from teamgraph.models.langchain_wrappers import changed_inside, unwrapped

LISTING_SECONDS = 5

_pools: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[Any, None]]] = {}


async def connected(chat: Any) -> Any:
    """A copy that makes one attempt for each request, on this event loop's connections.

    The SDK's retries would hide a rate limit from a fallback list, and LangChain has one pool of
    connections for all loops, though a connection works only on the loop that opened it.
    """
    model = unwrapped(chat)
    options: dict[str, Any] = {"max_retries": 0}
    if not (model.async_client or model.http_async_client or model.anthropic_proxy):
        options["http_client"] = await _pool()
    # Otherwise a stream that a gateway cuts short passes as a whole reply.
    copy = model.model_copy(
        update={"require_finish_signal": model.require_finish_signal is not False}
    )
    vars(copy)["_async_client"] = model._async_client.with_options(**options)
    return changed_inside(chat, lambda _: copy)


async def _pool() -> Any:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for closed in [other for other in list(_pools) if other.is_closed()]:
            _pools.pop(closed, None)
        lifetime = _open_pool(loop)
        _pools[loop] = await anext(lifetime), lifetime
    return _pools[loop][0]


async def _open_pool(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[Any, None]:
    """Holds a pool open until the loop, shutting down, closes its generators."""
    from anthropic import DefaultAsyncHttpxClient

    http = DefaultAsyncHttpxClient()
    try:
        yield http
    finally:
        _pools.pop(loop, None)
        await http.aclose()


async def available_models(chat: Any) -> list[str]:
    """The ids that this key may use, newest first. Empty if the provider will not say."""
    from anthropic import AnthropicError

    client = unwrapped(await connected(chat))._async_client
    if not hasattr(client, "models"):  # as on Bedrock
        return []
    try:
        page = await client.models.list(timeout=LISTING_SECONDS)
        return [str(model.id) for model in page.data]
    except (AnthropicError, AttributeError, TypeError, ValueError):
        return []
