"""A model that says what the test tells it to."""

import asyncio
from dataclasses import replace

from teamgraph.errors import ContextOverflow
from teamgraph.models.base import DEFAULT_WINDOW, Listener, Model, Reply, Request
from teamgraph.models.prices import PriceSource, as_price
from teamgraph.models.tokens import request_tokens
from teamgraph.testing.script import Line, Lines, Script, in_words
from teamgraph.testing.validity import check_messages


class ScriptedModel(Model):
    """A model for tests, which says what you tell it to.

    A call past the end of the script raises `UnscriptedCall`, and one with invalid messages raises
    `InvalidRequest`. Either fails the test.

    Args:
        replies: A list of replies to give in order, or a sync or async function from the `Request`
            to one. A reply is text, a `call(...)`, a list of both, a full `Reply`, or an exception,
            which is raised as a `ModelError`.
        name: What errors and records call it.
        context_window: In tokens: by default, 128,000. A longer request raises `ContextOverflow`.
        price: A `Price`, or `(input, output)`, in US dollars for a million tokens. By default its
            cost is unknown.
        local: Whether it costs no cloud tokens.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import ScriptedModel, call
        >>> def find_order(number: int) -> str:
        ...     return "shipped"
        >>> model = ScriptedModel([call("find_order", number=17), "It has shipped."])
        >>> Agent("orders", tools=[find_order], model=model).run("Where is order 17?").content
        'It has shipped.'
        >>> model.requests[-1].messages[-1]["content"]
        'shipped'
    """

    def __init__(
        self,
        replies: Lines = (),
        *,
        name: str = "scripted",
        context_window: int = DEFAULT_WINDOW,
        price: PriceSource | None = None,
        local: bool = False,
    ) -> None:
        self.name = name
        self.context_window = context_window
        if local and price is None:
            price = (0, 0)
        self.price = as_price(price)
        self.local = local
        self.requests: list[Request] = []
        """Every request that it has been sent so far."""
        self._script = Script(name, replies)

    @property
    def remaining(self) -> list[Line]:
        """The replies of the list that have not been asked for."""
        return list(self._script.remaining)

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        self.requests.append(replace(request, messages=list(request.messages)))
        check_messages(request.messages)
        size = request_tokens(request)
        if size > self.context_window:
            raise ContextOverflow(
                f"{self.name}: {size} tokens do not fit in {self.context_window}.",
                window=self.context_window,
            )
        reply = await self._script.reply_to(request)
        reply.local |= self.local
        if reply.usage.cost is None and self.price:
            reply.usage.cost = self.price.cost(reply.usage)
        await asyncio.sleep(0)  # a real model lets other work run
        if listener:
            for send, text in (listener.reasoning, reply.reasoning), (listener.text, reply.text):
                for piece in in_words(text):
                    send(piece)
                    await asyncio.sleep(0)
        return reply

    def has_price(self) -> bool:
        return self.price is not None

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        return True
