"""Which models a provider has, for the error about one that it does not know."""

import asyncio
import difflib
import re

from teamgraph.errors import ModelError
from teamgraph.models.lazy import TRANSPORT
from teamgraph.models.providers import Endpoint
from teamgraph.models.wire import parse_json

SHOWN = 8
SECONDS = 5
NOT_FOR_CHAT = re.compile(r"embed|tts|whisper|transcribe|dall-e|image|moderation|realtime|sora")


async def other_models(endpoint: Endpoint, wanted: str) -> str:
    """A sentence that names some of the server's models, or nothing if it lists none."""
    transport = await TRANSPORT.get()
    try:
        async with asyncio.timeout(SECONDS):
            listed = parse_json(await transport.get(endpoint))
        entries = listed["data"] if isinstance(listed, dict) else listed
        newest_first = sorted(entries, key=lambda entry: entry.get("created") or 0, reverse=True)
        ids = [entry["id"].removeprefix("models/") for entry in newest_first]
    except (ModelError, TimeoutError, AttributeError, LookupError, TypeError):
        return ""
    return suggest_models(ids, wanted)


def suggest_models(ids: list[str], wanted: str) -> str:
    """The nearest ids, which mend a slip, and then the first, which replace a retired model."""
    others = [id for id in ids if id != wanted and not NOT_FOR_CHAT.search(id)]
    nearest = difflib.get_close_matches(wanted, others, n=SHOWN // 2)
    shown = list(dict.fromkeys([*nearest, *others]))[:SHOWN]
    if shown:
        return f"Its models include: {', '.join(shown)}."
    return ""
