"""Keeping credentials out of errors and logs."""

import logging
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

SECRET_NAME = re.compile(r"key|token|secret|sig|code|pass|auth", re.IGNORECASE)
"""Found in the name of a parameter, flag or field that holds a credential."""

_URL = re.compile(r"(?P<scheme>https?://)([^/\s]*@)?(?P<host>[\w.-]+|\[\S+?\])(?P<port>:\d+)?\S*")
_URL_LOGGERS = ("httpx2", "mcp.client.streamable_http")
_hosts_with_secrets: set[str | None] = set()


def redact(text: str, secrets: Iterable[str], *, shortest: int = 6) -> str:
    """A server's words, safe to store: some repeat the key that they refuse.

    A secret under `shortest` is a placeholder such as "none", and would match ordinary words.
    """
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, "[secret]")
    return text


def keep_out_of_logs(url: str) -> None:
    """Cut this host's addresses short in our libraries' logs, where they would stand in full."""
    _hosts_with_secrets.add(urlsplit(url).hostname)
    for name in _URL_LOGGERS:
        logging.getLogger(name).addFilter(_shorten_addresses)


def _shorten_addresses(record: logging.LogRecord) -> bool:
    def shown(url: re.Match[str]) -> str:
        has_secret = url["host"].strip("[]").lower() in _hosts_with_secrets
        if has_secret:
            return url.expand(r"\g<scheme>\g<host>\g<port>/...")
        return url[0]

    message = record.getMessage()
    shortened = _URL.sub(shown, message)
    if shortened != message:
        record.msg, record.args = shortened, ()
    return True
