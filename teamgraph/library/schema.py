"""The JSON Schema of a team file. `python -m teamgraph.library.schema` prints it.

Alternatives are told apart with `if`, not `anyOf`, so that an error points at one value.
"""

import json
from typing import get_args

from teamgraph.graphs.modes import MODES
from teamgraph.models.messages import MEDIA
from teamgraph.models.resolve import APIS
from teamgraph.spec.limits import OnLimit, Per
from teamgraph.state.values import Json
from teamgraph.tools.catalogue import CATALOGUE

_TEXT: Json = {"type": "string"}
_FLAG: Json = {"type": "boolean"}
_NUMBER: Json = {"type": "number", "minimum": 0}
_COUNT: Json = {"type": "integer", "minimum": 0}
_POSITIVE: Json = {"type": "integer", "minimum": 1}
_SECONDS: Json = {"type": "number", "minimum": 0, "maximum": 10**10, "title": "a number of seconds"}
_CODE: Json = {"type": "string", "pattern": "^[^:\\s]+:[^:\\s]+$", "title": "`module:name`"}
_IS_CODE: Json = {"type": "string", "pattern": ":"}


def _ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _keys(properties: Json, *required: str) -> Json:
    schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def _one_key(properties: Json) -> Json:
    return _keys(properties) | {"minProperties": 1, "maxProperties": 1}


def _when(test: Json | str, then: Json, otherwise: Json) -> Json:
    test = {"type": test} if isinstance(test, str) else test
    return {"if": test, "then": then, "else": otherwise}


def _has(key: str) -> Json:
    return {"type": "object", "required": [key]}


def _list(item: Json, least: int = 0) -> Json:
    return {"type": "array", "items": item} | ({"minItems": least} if least else {})


def _some(item: Json) -> Json:
    """A list, or one item alone."""
    return _when("array", _list(item), item)


def _or_null(schema: Json) -> Json:
    return schema | {"type": [schema["type"], "null"]}


def _or_import(schema: Json) -> Json:
    return _when(_has("import"), _ref("import"), schema)


def _options(**options: tuple[str, Json]) -> Json:
    """Keys that may be left out, or left empty."""
    return {
        name: {"description": text, "if": {"type": "null"}, "else": schema}
        for name, (text, schema) in options.items()
    }


_MODEL_SETTINGS: Json = {
    "model": _TEXT,
    "api": {"enum": list(APIS)},
    "base_url": _TEXT,
    "api_key_env": _TEXT,
    "local": _FLAG,
    "context_window": _POSITIVE,
    "price": _when(
        "array",
        _list(_NUMBER),
        _keys({"input": _NUMBER, "output": _NUMBER, "cached": _NUMBER}, "input", "output"),
    ),
    "max_retries": _COUNT,
    "timeout": _SECONDS,
    "temperature": _NUMBER,
    "max_tokens": _POSITIVE,
    "reasoning_effort": _TEXT,
    "echo_reasoning": _FLAG,
    "tool_calls": {"enum": ["native", "schema"]},
    "media": _list({"enum": list(MEDIA)}),
    "extra_body": {"type": "object"},
}
_MODELS = _list(_ref("model"), 1)
_MODEL = _when(
    "object",
    _when(_has("fallback"), _keys({"fallback": _MODELS}), _keys(_MODEL_SETTINGS, "model")),
    _when("array", _MODELS, _TEXT),
)

TOOL_OPTIONS: Json = {
    "name": _TEXT,
    "description": _TEXT,
    "approval": _when(_IS_CODE, _CODE, _FLAG),
    "user_input": _some(_TEXT),
    "external": _FLAG,
    "category": _or_null(_TEXT),
    "idempotent": _FLAG,
    "timeout": _or_null(_SECONDS),
}
_TOOL = _when(
    "object",
    _when(
        _has("tool"),
        _keys({"tool": _ref("tool"), **TOOL_OPTIONS}),
        _one_key({name: _or_null(entry.schema) for name, entry in CATALOGUE.items()}),
    ),
    _when(_IS_CODE, _CODE, {"enum": list(CATALOGUE)}),
)

_MODE_NAME = _when(_IS_CODE, _CODE, {"enum": list(MODES)})
_MODE_OPTIONS = {"review": _FLAG, "mentions": _FLAG, "guests": _FLAG, "max_iterations": _POSITIVE}
_MODE = _when(
    _has("name") | {"properties": {"name": _IS_CODE}},
    {"properties": {"name": _CODE}},
    _when("object", _keys({"name": _MODE_NAME, **_MODE_OPTIONS}, "name"), _MODE_NAME),
)

_RULED = _some(_when("object", _keys({"tool": _TEXT}, "tool"), _TEXT))
_RULES = _keys({"ask": _RULED, "never": _RULED, "approval_timeout": _or_null(_SECONDS)})
_LIMITS = _keys(
    {
        **dict.fromkeys(("steps", "handoffs", "tokens"), _or_null(_COUNT)),
        "parallel": _or_null(_POSITIVE),
        "cost": _or_null(_NUMBER),
        "per": {"enum": list(get_args(Per))},
        "on_limit": {"enum": list(get_args(OnLimit))},
    }
)
_STOP = _one_key(
    {
        "after_messages": _POSITIVE,
        **dict.fromkeys(("on_text", "on_handoff", "on_member", "on_tool"), _TEXT),
        "after_seconds": _SECONDS,
        "when": _CODE,
        **dict.fromkeys(("any", "all"), _list(_ref("stop"), 1)),
    }
)

_SHARED = {
    "name": {"description": "What leads, members and people call it.", **_TEXT},
    **_options(
        role=("One line on what it is for.", _TEXT),
        instructions=("Its prompt. A team's is for its lead.", _or_import(_some(_TEXT))),
        model=("As provider:id. By default, its team's, or else the default model.", _ref("model")),
        tools=("Ready-made tools by name, or module:name.", _or_import(_some(_ref("tool")))),
        reasoning=("Plan first: true, or a model.", _when("boolean", _FLAG, _ref("model"))),
        rules=("Which tools must ask, or never run.", _RULES),
        hooks=("Functions, as module:name.", _ref("hooks")),
        memory=("Remember facts across threads.", _FLAG),
        knowledge=("Files, folders or patterns to search.", _some(_or_import(_TEXT))),
    ),
}
_AGENT = _SHARED | _options(
    output_schema=("A JSON Schema, or a type.", _when("string", _CODE, {"type": "object"}))
)
_TEAM = {
    "$schema": _TEXT,
    **_SHARED,
    "members": {"description": "Agents and teams.", **_or_import(_list(_ref("member"), 1))},
    **_options(
        mode=("The way of working.", _MODE),
        lead=("An agent to lead, in place of the default one.", _or_import(_ref("agent"))),
        handoffs=(
            "Who may hand work to whom.",
            {"type": "object", "additionalProperties": _some(_TEXT)},
        ),
        limits=("One budget for all that is inside. null lifts a limit.", _LIMITS),
        stop=("A condition that ends a run early.", _ref("stop")),
        history=("What goes with a handoff.", _keys({"turns": _COUNT, "summary": _FLAG})),
        store=("A SQLite file, or a postgresql:// URL.", _TEXT),
    ),
}

SCHEMA: Json = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "A teamgraph team file",
    **_ref("team"),
    "$defs": {
        "team": _keys(_TEAM, "name", "members"),
        "agent": _keys(_AGENT, "name"),
        "member": _or_import(_when(_has("members"), _ref("team"), _ref("agent"))),
        "model": _or_import(_MODEL),
        "tool": _TOOL,
        "stop": _STOP,
        "hooks": _keys(dict.fromkeys(("pre", "post", "tool"), _some(_CODE))),
        "import": _keys({"import": _CODE}, "import"),
    },
}


def schema_text() -> str:
    """The schema as it is published in docs/team.schema.json."""
    return json.dumps(SCHEMA, indent=2) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
