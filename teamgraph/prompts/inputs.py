"""A step's exact input, made again from its `started` record."""

from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.prompts.rendering import Prompt, render
from teamgraph.prompts.summaries import summary_messages
from teamgraph.state.values import Json
from teamgraph.state.work import Turn


def input_of(journal: Journal, turn: Turn, key: str, started: Json) -> Any:
    match started["kind"]:
        case "model" | "reasoning":
            prompt = Prompt.read(journal.blobs[started["prompt"]])
            replies = (
                int(key.rpartition("/")[2]) - 1 if started["kind"] == "model" else started["after"]
            )
            messages = render(journal.thread, turn, started, prompt, replies).messages
            schema = {"schema": prompt.schema} if prompt.schema else {}
            return {"messages": messages, "tools": prompt.tools} | schema
        case "summary":
            prompt = Prompt.read(journal.blobs[started["prompt"]])
            return {
                "messages": summary_messages(journal.thread, turn, started, prompt),
                "tools": [],
            }
        case "tool":
            return started["arguments"]
    return started.get("text")
