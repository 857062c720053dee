"""Keeping credentials out of errors and logs."""

import logging
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

SECRET_NAME = re.compile(r"key|token|secret|sig|code|pass|auth", re.IGNORECASE)
"""Found in the name of a parameter, flag or field that holds a credential."""

_URL = re.compile(r"(?P<scheme>https?://)([^/\s]*@)?(?P<host>[\w.-]+|\[\S+?\])(?P<port>:\d+)?\S*")
_URL_LOGGERS = ("httpx2", "mcp.client.streamable_http")
_discreet_hosts: set[str | None] = set()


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
    _discreet_hosts.add(urlsplit(url).hostname)
    for name in _URL_LOGGERS:
        logging.getLogger(name).addFilter(_shorten_addresses)


def _shorten_addresses(record: logging.LogRecord) -> bool:
    def shown(url: re.Match[str]) -> str:
        discreet = url["host"].strip("[]").lower() in _discreet_hosts
        return url.expand(r"\g<scheme>\g<host>\g<port>/...") if discreet else url[0]

    if (shortened := _URL.sub(shown, message := record.getMessage())) != message:
        record.msg, record.args = shortened, ()
    return True
