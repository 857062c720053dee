"""Models: adapters for providers, and their prices."""

from teamgraph.models.base import Listener, Model, Reply, Request, ToolCall
from teamgraph.models.chat import OpenAIChat
from teamgraph.models.default import DefaultModel
from teamgraph.models.langchain import LangChainModel
from teamgraph.models.prices import Price
from teamgraph.models.resolve import Fallback, resolve_model
from teamgraph.models.responses import OpenAIResponses

__all__ = [
    "DefaultModel",
    "Fallback",
    "LangChainModel",
    "Listener",
    "Model",
    "OpenAIChat",
    "OpenAIResponses",
    "Price",
    "Reply",
    "Request",
    "ToolCall",
    "resolve_model",
]
