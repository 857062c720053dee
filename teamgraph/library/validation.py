"""Holding a document to the schema, and putting what is wrong into plain words."""

import difflib
import functools
import operator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from teamgraph.errors import suggest
from teamgraph.library.document import Document, Key, TeamFileError
from teamgraph.library.schema import SCHEMA

_VALIDATOR = Draft202012Validator(SCHEMA)
_TEAM_KEYS = SCHEMA["$defs"]["team"]["properties"].keys()
_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
_SECRETS = {"api_key", "password", "headers"}
_KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping of keys to values",
    "null": "null",
}


def check(document: Document) -> None:
    """Raise for the first value in the file that does not fit."""
    errors = [
        error for error in _VALIDATOR.iter_errors(document.data) if not _mend(document, error)
    ]
    # A misspelt key also makes a needed one seem missing, and is the better thing to report.
    errors = [error for error in errors if error.validator != "required"] or errors
    if problems := [_worded(document, error) for error in errors]:
        raise min(problems, key=lambda problem: problem.line or 0)


def _mend(document: Document, error: ValidationError) -> bool:
    """Read a value that has no quotes by what is wanted: `007` as text, or `yes` as true."""
    key = tuple(error.absolute_path)
    typed = document.unquoted.get(key)
    if error.validator != "type" or not (key and typed):
        return False
    holder = functools.reduce(operator.getitem, key[:-1], document.data)
    if "string" in _types(error) and error.instance is not None:
        holder[key[-1]] = typed
    elif "boolean" in _types(error) and typed.lower() in _FLAGS:
        holder[key[-1]] = _FLAGS[typed.lower()]
    else:
        return False
    return True


def _types(error: Any) -> list[str]:
    wanted = error.validator_value
    return [wanted] if isinstance(wanted, str) else wanted


def _worded(document: Document, error: Any) -> TeamFileError:
    key: Key = tuple(error.absolute_path)
    value, wanted = error.instance, error.validator_value
    match error.validator:
        case "additionalProperties":
            known = error.schema["properties"].keys() - {"$schema"}
            name = next(name for name in value if name not in error.schema["properties"])
            return document.error((*key, name), _unknown_key(name, value[name], known))
        case "required":
            problem = f"`{next(name for name in wanted if name not in value)}` is missing."
        case "enum":
            problem = f"It cannot be {_shown(value)}. {suggest(str(value)[:100].lower(), wanted)}"
        case "type" | "pattern":
            kind = error.schema.get("title") or " or ".join(_KINDS[t] for t in _types(error))
            problem = f"It must be {kind}, not {_shown(value)}."
            if wanted == "string" and isinstance(value, dict):
                problem += " Put quotes around text that has `: ` or starts with `{`."
            if "name" in error.schema.get("required", ()):
                problem += " Start it with `name:`."
        case "minProperties" | "maxProperties":
            problem = f"It must have one key, not {len(value)}."
            problem += " Join conditions with `any` or `all`." if "stop" in key else ""
        case "minItems" | "minLength":
            problem = "It cannot be empty."
        case _:
            problem = f"{error.message:.200}."
    return document.error(key, problem)


def _unknown_key(name: str, value: object, known: set[str]) -> str:
    if name in _SECRETS:
        return (
            "A team file holds no secrets. Keep them in environment variables; a model can name "
            "its own with `api_key_env`."
        )
    if "output_schema" in known and name in _TEAM_KEYS:
        return f"Only a team takes `{name}`, and this has no `members`."
    if "output_schema" in known:  # it may be a team whose `members` is misspelt
        known = known | {"members"}
    word = name[:100].lower()
    problem = f"There is no key {_shown(name)}. {suggest(word, known)}"
    if name != name.lstrip():
        return f"{problem} Indent with plain spaces, not no-break spaces."
    if value is None and not difflib.get_close_matches(word, known):
        return f"{problem} Inside braces, put quotes around text that has a comma."
    return problem


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "empty" if value is None else f"{value!r:.80}"
