"""Other names for the parameters that Claude refuses, such as `$filter` or `größe`."""

import re
from collections.abc import Mapping, Sequence

from teamgraph.models.base import ToolCall
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json, to_json

ALLOWED_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


class ArgumentNames:
    """Renames such parameters in a request's tools and calls, and back in the reply's calls."""

    def __init__(self, tools: Sequence[Json]) -> None:
        self._aliases: dict[str, dict[str, str]] = {}
        self.tools = [self._renamed_tool(tool) for tool in tools]

    def _renamed_tool(self, tool: Json) -> Json:
        function = tool["function"]
        schema = dict(function["parameters"])
        aliases = _aliases_for(list(schema["properties"]))
        if not aliases:
            return tool
        self._aliases[function["name"]] = aliases
        schema["properties"] = _renamed(schema["properties"], aliases)
        schema["required"] = [aliases.get(name, name) for name in schema.get("required", ())]
        return tool | {"function": function | {"parameters": schema}}

    def in_message(self, message: Json) -> Json:
        if not (self._aliases and message.get("tool_calls")):
            return message
        return message | {"tool_calls": [self._renamed_call(c) for c in message["tool_calls"]]}

    def _renamed_call(self, call: Json) -> Json:
        function = call["function"]
        aliases = self._aliases.get(function["name"], {})
        arguments = to_json(_renamed(parse_json(function["arguments"]), aliases))
        return call | {"function": function | {"arguments": arguments}}

    def restore(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            if call.arguments and call.name in self._aliases:
                names = {alias: name for name, alias in self._aliases[call.name].items()}
                call.arguments = _renamed(call.arguments, names)


def _aliases_for(names: list[str]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for name in names:
        if ALLOWED_NAME.fullmatch(name):
            continue
        stem = "_".join(ALLOWED_NAME.findall(name))[:60] or "argument"
        alias, number = stem, 1
        while alias in names or alias in aliases.values():
            number += 1
            alias = f"{stem}_{number}"
        aliases[name] = alias
    return aliases


def _renamed(values: Json, names: Mapping[str, str]) -> Json:
    return {names.get(name, name): value for name, value in values.items()}
