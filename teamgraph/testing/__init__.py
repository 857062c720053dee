"""Models for tests. They need no key, no network and no provider."""

from teamgraph.testing.auto import AutoModel
from teamgraph.testing.replays import assert_replays
from teamgraph.testing.script import UnscriptedCall, call
from teamgraph.testing.scripted import ScriptedModel
from teamgraph.testing.validity import InvalidRequest, check_messages

__all__ = [
    "AutoModel",
    "InvalidRequest",
    "ScriptedModel",
    "UnscriptedCall",
    "assert_replays",
    "call",
    "check_messages",
]
