"""Whether a replayed model step has the recorded prompt, in all that the user's team decides.

teamgraph's own wording is left out, so that an upgrade does not fail a recording.
"""

import dataclasses
import re
from typing import Any

from teamgraph.nodes.bound import BoundAgent
from teamgraph.prompts import format1
from teamgraph.prompts.system import Prompt
from teamgraph.runs.compatibility import without_descriptions
from teamgraph.spec.rules import RECALL_TOOLS
from teamgraph.state.values import Json

_ADDED_SECTION = re.compile(r"(?:^|\n\n)[A-Z][A-Za-z ]{1,20}:")


def is_same_prompt(old: Prompt, new: Prompt, agent: BoundAgent, run_schema: Json | None) -> bool:
    """`run_schema` is the run's output schema, if today's step is told of it."""
    if old.profile:
        old_tools, new_tools = old.tools or old.idle_tools, new.tools or new.idle_tools
        is_same_system = old.profile == new.profile
    else:
        old_tools, new_tools = old.tools, new.tools
        is_same_system = _is_same_system_in_format1(old, new, run_schema)
    if not is_same_system or old.schema != new.schema or len(old_tools) != len(new_tools):
        return False
    pairs = zip(old_tools, new_tools, strict=True)
    is_old = old.profile is None
    return all(_is_same_tool(a["function"], b["function"], agent, is_old) for a, b in pairs)


def _is_same_system_in_format1(old: Prompt, new: Prompt, run_schema: Json | None) -> bool:
    assert new.profile
    profile = dataclasses.replace(new.profile, schema=run_schema or new.profile.schema)
    system = format1.system_prompt(profile)
    is_for_a_plan = not old.tools and old.system.startswith(f"{system}\nYour tools:\n")
    return old.system == system or is_for_a_plan


def _is_same_tool(old: Json, new: Json, agent: BoundAgent, is_format1: bool) -> bool:
    if _is_built_in(new["name"], agent):
        return bool(without_descriptions(old) == without_descriptions(_as_it_was(new, old)))
    if not is_format1:
        return old == new
    # Format 1 left out a docstring's later sections, and the descriptions in annotations.
    before, after = old.get("description", ""), new.get("description", "")
    added = after.removeprefix(before)
    is_same_text = after.startswith(before) and (not added or _ADDED_SECTION.match(added))
    parameters = _only_describes_more(old["parameters"], new["parameters"])
    return old["name"] == new["name"] and bool(is_same_text) and parameters


def _as_it_was(new: Json, old: Json) -> Json:
    """One of our own tools, without the optional parameters that it has gained since."""
    had = old["parameters"].get("properties", {})
    has = new["parameters"].get("properties", {})
    if has.keys() <= had.keys():
        return new
    kept = {name: schema for name, schema in has.items() if name in had}
    return new | {"parameters": new["parameters"] | {"properties": kept}}


def _is_built_in(name: str, agent: BoundAgent) -> bool:
    if name in agent.controls or name in RECALL_TOOLS or agent.is_lookup(name):
        return True
    module = getattr(agent.tools[name].function, "__module__", None) or ""
    return module.startswith("teamgraph.tools.") and not module.startswith("teamgraph.tools.mcp")


def _only_describes_more(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        added = new.keys() - old.keys()
        are_descriptions = all(key == "description" and isinstance(new[key], str) for key in added)
        kept = all(key in new and _only_describes_more(old[key], new[key]) for key in old)
        return are_descriptions and kept
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_only_describes_more, old, new))
    return bool(old == new)
