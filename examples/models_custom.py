"""A model of your own: it wraps any other, and answers a repeated request for nothing."""

import json
from dataclasses import replace

from teamgraph import Agent, Team, Usage
from teamgraph.models import Listener, Model, Reply, Request, resolve_model
from teamgraph.testing import AutoModel


class Cached(Model):
    def __init__(self, model: str | Model) -> None:
        self.model = resolve_model(model)
        self.name = f"cached {self.model.name}"
        self.replies: dict[str, Reply] = {}

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        key = json.dumps([request.messages, request.tools, request.schema])
        if reply := self.replies.get(key):
            if listener:
                listener.text(reply.text)
            return replace(reply, usage=Usage(requests=1, cost=0))
        self.replies[key] = await self.model.complete(request, listener)
        return self.replies[key]


model = Cached(AutoModel())  # or Cached("provider:id")
team = Team("desk", [Agent("writer"), Agent("editor")], mode="pipeline", model=model)

for attempt in ("first", "second"):
    result = team.run("Write a line about the sea.")
    print(f"The {attempt} run took {result.usage.total_tokens} tokens.")
