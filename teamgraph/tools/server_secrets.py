"""Keys for another's server: read from the environment, and kept out of errors."""

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, urlsplit

from teamgraph.errors import TeamGraphError
from teamgraph.models.redaction import redact

VARIABLE = re.compile(r"\$\{(\w+)\}")
"""One that must be set."""
_ANY_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^${}]*))?\}")

# A password in a URL, or a value after a word such as `--token` or `api_key=`.
_CREDENTIAL = re.compile(
    r"://[^/\s]*:[^/\s$]+@|(key|token|secret|password|bearer)[= ]+[^\s&$-]", re.IGNORECASE
)


class ServerSecrets:
    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def add(self, secrets: Iterable[str]) -> None:
        self._secrets.update(secrets)

    def add_those_of(self, url: str) -> None:
        parts = urlsplit(url)
        self.add([*dict(parse_qsl(parts.query)).values(), parts.password or ""])

    def left_out_of(self, text: str) -> str:
        return redact(text, self._secrets)

    def expanded(self, text: str) -> str:
        """Text with each `${NAME}` and `${NAME:-default}` replaced from the environment."""

        def value(found: re.Match[str]) -> str:
            name, default = found["name"], found["default"]
            if default is not None and not os.environ.get(name):
                return default
            if name not in os.environ:
                raise TeamGraphError(f"it needs the environment variable {name}")
            secret = os.environ[name].strip()
            self._secrets.add(secret)
            return secret

        return _ANY_VARIABLE.sub(value, text)

    def expanded_values(self, values: Mapping[str, str]) -> dict[str, str]:
        """Headers or a command's variables, each word of which counts as secret."""
        expanded = {name: self.expanded(value) for name, value in values.items()}
        for value in expanded.values():
            self.add(value.split())
        return expanded


def public_address(url: str) -> str:
    """A URL's scheme and host. Many have their key in the path or query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def has_credential(address: str) -> bool:
    """Whether a URL or a command seems to hold a key, so must not be saved."""
    return _CREDENTIAL.search(address) is not None


def variables_in(text: str) -> list[str]:
    """All that it reads from the environment."""
    return list(dict.fromkeys(found["name"] for found in _ANY_VARIABLE.finditer(text)))


def as_variables(values: Mapping[str, str]) -> dict[str, str]:
    """Headers or a command's variables as they are saved: with a `${NAME}` for each secret."""
    return {name: _as_variable(name, value) for name, value in values.items()}


def _as_variable(name: str, value: str) -> str:
    """A default may be a secret too."""
    if _ANY_VARIABLE.search(value):
        return _ANY_VARIABLE.sub(r"${\g<name>}", value)
    return "${" + re.sub(r"[^A-Z0-9]", "_", name.upper()) + "}"
