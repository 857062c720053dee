"""Validating a document as a team file, and putting pydantic's errors into plain words."""

import difflib
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from teamgraph.errors import suggest
from teamgraph.library.document import CURLY_QUOTES, SLASHES, Document, Key, TeamFileError
from teamgraph.library.file_models import AgentEntry, TeamEntry
from teamgraph.library.file_types import FORM_TAG, Entry
from teamgraph.library.mcp_config import McpConfigFile
from teamgraph.library.rereading import reread_key, reread_value

E = TypeVar("E", bound=Entry)

_SECRETS = {"api_key", "password", "headers"}
_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "string_pattern_mismatch": "text of another form",
}
_Models = dict[int, type[Entry]]
"""By the id of each value that should be a mapping, the model that it was checked against."""


def check(document: Document) -> TeamEntry:
    """The document's team. An MCP client's file is a team of one agent, who has its servers."""
    data = document.data
    if isinstance(data, dict) and "mcpServers" in data and not data.keys() & {"name", "members"}:
        check_as(McpConfigFile, document)  # so that an error has its line
        agent = {"name": "assistant", "mcpServers": data["mcpServers"]}
        document.data = {"name": "mcp", "mode": "pipeline", "members": [agent]}
    return check_as(TeamEntry, document)


def check_as(model: type[E], document: Document) -> E:
    """Raises for the first value in the file that does not fit.

    A key or value that is only spelt otherwise is changed, in the document too.
    """
    while True:
        models: _Models = {}
        try:
            return model.model_validate(document.data, context=models)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # The deepest first, since a key that is renamed moves all that is below it.
        deepest_first = sorted(errors, key=lambda error: -len(_key_of(error)))
        changes = [_reread(document, error, models) for error in deepest_first]
        if not any(changes):
            raise _first_problem(document, errors, models)


def _reread(document: Document, error: ErrorDetails, models: _Models) -> bool:
    key = _key_of(error)
    if error["type"] == "extra_forbidden":
        return reread_key(document, key, _keys_to_suggest(models[id(document.value_at(key[:-1]))]))
    return reread_value(document, key, error)


def _keys_to_suggest(model: type[Entry]) -> set[str]:
    known = model.known_keys() - {"$schema"}
    if model is AgentEntry:
        known.add("members")  # it may be a team whose `members` is misspelt
    return known


def _key_of(error: ErrorDetails) -> Key:
    if error["type"] == "extra_forbidden":  # the last part is the file's, and may be any text
        return (*_without_forms(error["loc"][:-1]), error["loc"][-1])
    return _without_forms(error["loc"])


def _without_forms(location: Key) -> Key:
    return tuple(part for part in location if not str(part).startswith(FORM_TAG))


def _first_problem(
    document: Document, errors: list[ErrorDetails], models: _Models
) -> TeamFileError:
    # A misspelt key also makes a needed one seem missing, and is the better thing to report.
    errors = [error for error in errors if error["type"] != "missing"] or errors

    def line_of(error: ErrorDetails) -> int:
        key = _key_of(error)
        return document.lines.get(key) or document.lines.get(key[:-1], 0)

    first = min(errors, key=line_of)
    key = _key_of(first)
    if first["type"] == "missing":
        return document.error(key[:-1], f"`{key[-1]}` is missing.")
    if first["type"] == "extra_forbidden":
        model = models[id(document.value_at(key[:-1]))]
        written, problem = key[-1], _unknown_key(str(key[-1]), first["input"], model)
    else:
        written, problem = first["input"], _wrong_value(first)
    return document.error(key, problem + _likely_cause(written))


def _likely_cause(written: object) -> str:
    if not isinstance(written, str):
        return ""
    if any(word.startswith(("//", "/*")) for word in written.split()):
        return f" {SLASHES}"
    if written.startswith(("“", "”")):
        return f" {CURLY_QUOTES}"
    return ""


def _wrong_value(error: ErrorDetails) -> str:
    value, details = error["input"], error.get("ctx", {})
    match error["type"]:
        case kind if kind in _EXPECTED:
            return _wrong_kind(error)
        case "choice":
            nearest = suggest(str(value)[:100].lower(), details["choices"].split())
            return f"It cannot be {_shown(value)}. {nearest}"
        case "one_key":
            problem = f"It must have one key, not {len(value)}."
            if "stop" in error["loc"]:
                problem += " Join conditions with `any` or `all`."
            return problem
        case "too_short" | "string_too_short":
            return "It cannot be empty."
        case "greater_than_equal":
            return f"{value} is less than the minimum of {details['ge']:.0f}."
        case "greater_than":
            return f"{value} is less than or equal to the minimum of {details['gt']:.0f}."
        case "less_than_equal":
            return f"{value} is greater than the maximum of {details['le']:.0f}."
    return f"{error['msg']}."


def _wrong_kind(error: ErrorDetails) -> str:
    value, details = error["input"], error.get("ctx", {})
    expected = details.get("expected", _EXPECTED[error["type"]])
    problem = f"It must be {expected}, not {_shown(value)}."
    if error["type"] == "string_type" and isinstance(value, dict):
        problem += " Put quotes around text that has `: ` or starts with `{`."
    if details.get("class_name") in (AgentEntry.__name__, TeamEntry.__name__):
        problem += " Start it with `name:`."
    return problem


def _unknown_key(name: str, value: object, model: type[Entry]) -> str:
    if name in _SECRETS:
        return (
            "A team file holds no secrets. Keep them in environment variables; a model can name "
            "its own with `api_key_env`."
        )
    if model is AgentEntry and name in TeamEntry.known_keys():
        return f"Only a team takes `{name}`, and this has no `members`."
    known = _keys_to_suggest(model)
    word = name[:100].lower()
    problem = f"There is no key {_shown(name)}. {suggest(word, known)}"
    if name != name.lstrip():
        return f"{problem} Indent with plain spaces, not no-break spaces."
    if value is None and not difflib.get_close_matches(word, known):
        return f"{problem} Inside braces, put quotes around text that has a comma."
    return problem


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if value is None:
        return "empty"
    return f"{value!r:.80}"
