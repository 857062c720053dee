"""Which of a person's answers are secret, and how they are kept out of what is written."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from teamgraph.errors import InvalidInput
from teamgraph.state.values import Json, to_text

MASK = "**********"
"""Stands for a secret wherever one would be stored or shown."""

_SECRET_WORD = re.compile(
    r"pass_?(word|wd|phrase|code)|(api|private)_?key"
    r"|(^|_)(secrets?|pwd|pw|otp|totp|cvv|cvc)(_|\d|$)"
)
_KEY_KINDS = (
    "access|account|activation|admin|aes|app|auth|client|consumer|crypto|decryption|deploy"
    "|encryption|gpg|hmac|jwt|licen[cs]e|master|pgp|priv|recovery|rsa|secret|security|service"
    "|session|shared|signing|ssh|ssl|subscription|tls|wallet|webhook|wifi"
    "|anthropic|aws|azure|gemini|github|google|openai|stripe"
)
_CODE_KINDS = (
    "2fa|access|auth|authentication|authenticator|authori[sz]ation|backup|login|mfa|one_?time"
    "|recovery|reset|security|sms|two_?factor|unlock|verification|verify"
)
_SECRET_ENDING = re.compile(
    r"(^|_)(pin|token|jwt|bearer|mfa|2fa|credentials?|creds|dsn|mnemonic"
    rf"|({_KEY_KINDS})_?keys?|({_CODE_KINDS})_?codes?|(admin|db|ftp|root|smtp|ssh|user)?pass"
    r"|(access|api|auth|refresh)token|(recovery|seed)_?phrase|(auth|session)_?cookie"
    r"|auth(orization)?_?header|connection_?string|security_?answer)"
    r"(_(again|b64|base64|confirm|confirmation|hex|json|pem|value))?_?\d*$"
)
"""Only the last words say what a field holds: `ssh_key` is a secret, and `ssh_key_path` is not."""
_ORDINARY_ENDING = re.compile(
    r"(^|_)(annual|backstage|boarding|bus|day|event|festival|first|gym|has|is|lift|monthly"
    r"|must|parking|press|rail|render|season|second|single|ski|transit|travel|visitor|weekly)"
    r"_pass_?\d*(_confirmation)?$|^(enable|has|is|require|requires|use)_(mfa|2fa)$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s.-]")
_ALTERNATIVES = ("anyOf", "oneOf", "allOf")
_MAX_DEPTH = 100
_SHORT = 4


def is_secret_field(name: str, schema: Json) -> bool:
    """Whether a field is secret, or has a secret part at any depth."""
    definitions = schema.get("$defs", {})
    waiting, seen = [(name, schema)], set()
    while waiting:
        name, part = waiting.pop()
        forms = _forms_of(part, definitions)
        if _is_secret(name, forms):
            return True
        for form in forms:
            if id(form) not in seen:
                seen.add(id(form))
                waiting += form.get("properties", {}).items()
                waiting += (("", inner) for inner in _unnamed_parts(form))
    return False


def secret_parts(name: str, value: Any, schema: Json) -> set[str]:
    """The texts in a field's value that its schema, or a name inside it, says are secret."""
    definitions = schema.get("$defs", {})

    def search(name: str, value: Any, schemas: list[Any]) -> Iterator[str]:
        forms = [form for part in schemas for form in _forms_of(part, definitions)]
        unnamed = [inner for form in forms for inner in _unnamed_parts(form)]
        if _is_secret(name, forms):
            yield from texts_in(value)
        elif isinstance(value, dict):
            for key, item in value.items():
                named = [form.get("properties", {}).get(key) for form in forms]
                yield from search(key, item, named + unnamed)
        elif isinstance(value, list):
            for item in value:
                yield from search("", item, unnamed)

    return set(search(name, value, [schema]))


def _is_secret(name: str, forms: list[Json]) -> bool:
    if _is_secret_name(name):
        return True
    return any(form.get("format") == "password" or form.get("writeOnly") for form in forms)


def _is_secret_name(name: str) -> bool:
    words = _WORD_BREAK.sub("_", name).lower()
    if _SECRET_WORD.search(words):
        return True
    return bool(_SECRET_ENDING.search(words)) and not _ORDINARY_ENDING.search(words)


def _forms_of(schema: Any, definitions: Json) -> list[Json]:
    """A schema, with all that it refers to or offers as an alternative."""
    forms: dict[int, Json] = {}
    waiting = [schema]
    while waiting:
        form = waiting.pop()
        if isinstance(form, dict) and id(form) not in forms:
            forms[id(form)] = form
            waiting.append(definitions.get(form.get("$ref", "").rpartition("/")[2]))
            waiting += (option for key in _ALTERNATIVES for option in form.get(key, ()))
    return list(forms.values())


def _unnamed_parts(form: Json) -> list[Any]:
    """The schemas of a list's items, or of a mapping's values."""
    patterned = form.get("patternProperties", {}).values()
    others = form.get("items"), form.get("additionalProperties")
    return [*form.get("prefixItems", ()), *patterned, *others]


def texts_in(value: Any) -> set[str]:
    """Each text and number in a JSON value."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return {text for item in value for text in texts_in(item)}
    if value is None or value == "" or isinstance(value, bool):
        return set()
    return {to_text(value)}


def unwrapped(value: Any) -> tuple[Any, set[str]]:
    """A value with each of pydantic's secret objects opened, and the texts that they held."""
    found: list[Any] = []

    def unwrap(value: Any, depth: int) -> Any:
        if depth == _MAX_DEPTH or isinstance(value, type):
            return value
        if hasattr(value, "get_secret_value"):
            found.append(unwrap(_as_text(value.get_secret_value()), depth + 1))
            return found[-1]
        if hasattr(value, "model_dump"):
            return unwrap(value.model_dump(by_alias=True), depth + 1)
        if dataclasses.is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            return {key: unwrap(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [unwrap(item, depth + 1) for item in value]
        return value

    opened = unwrap(value, 0)
    return (opened if found else value), texts_in(found)


def _as_text(secret: Any) -> Any:
    if not isinstance(secret, bytes):
        return secret
    with contextlib.suppress(UnicodeDecodeError):  # the error holds the bytes
        return secret.decode()
    raise InvalidInput("An answer is JSON, so its bytes must be UTF-8. Pass others as deps.")


def masked(text: str, secrets: Iterable[str]) -> str:
    """Text with a mask for each secret, as it is or as Python, JSON or a URL would quote it."""
    spellings = {spelling for secret in secrets for spelling in _spellings(secret)} - {""}
    if not spellings:
        return text
    patterns = map(_pattern, sorted(spellings, key=len, reverse=True))
    return re.sub("|".join(patterns), MASK, text)


def _spellings(secret: str) -> set[str]:
    spellings = {secret, secret.strip(), quote(secret), quote(secret, safe=""), quote_plus(secret)}
    spellings |= {repr(secret)[1:-1], repr(secret + '"')[1:-2], repr(secret.encode())[2:-1]}
    spellings.add(json.dumps(secret)[1:-1])
    return spellings | {json.dumps(one, ensure_ascii=False)[1:-1] for one in spellings}


def _pattern(spelling: str) -> str:
    """A very short secret is masked only as a whole word, or it would spoil other words."""
    if len(spelling) < _SHORT:
        return rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])"
    return re.escape(spelling)
