"""Logged-in IMAP and SMTP connections. A password crosses a network only inside verified TLS."""

import imaplib
import re
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from teamgraph.errors import TeamGraphError, import_extra
from teamgraph.models.redaction import redact
from teamgraph.tools.toolkit import reason

_SECONDS = 30
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}
_MICROSOFT = re.compile(
    r"\b(outlook|office365|office|hotmail|live)\.com\b|basic ?auth(entication is disabled|blocked)",
    re.IGNORECASE,
)
_GOOGLE = re.compile(r"\b(gmail|googlemail)\.com\b|application-specific password", re.IGNORECASE)


@dataclass(frozen=True)
class Login:
    """Who logs in to a mail server."""

    user: str
    password: str = field(repr=False)


@contextmanager
def imap_connection(address: str, login: Login) -> Iterator[Any]:
    """An `IMAPClient`, logged in."""
    imapclient = import_extra("imapclient", "mail")
    host, port, tls = _endpoint(address, "imap", default_port=993)
    context = ssl.create_default_context()
    with (
        _explain_errors(f"The IMAP server {host}:{port}", login, imapclient.exceptions.LoginError),
        imapclient.IMAPClient(host, port, ssl=tls, ssl_context=context, timeout=_SECONDS) as imap,
    ):
        if not tls and _should_start_tls(host, offered=imap.has_capability("STARTTLS")):
            imap.starttls(context)
        if imap.has_capability("AUTH=PLAIN"):
            imap.plain_login(login.user, login.password)
        else:
            imap.login(login.user, login.password)
        yield imap


@contextmanager
def smtp_connection(address: str, login: Login) -> Iterator[smtplib.SMTP]:
    """An SMTP client, logged in."""
    host, port, tls = _endpoint(address, "smtp", default_port=587)
    context = ssl.create_default_context()
    with (
        _explain_errors(f"The SMTP server {host}:{port}", login, smtplib.SMTPAuthenticationError),
        closing(_connect_smtp(host, port, context, tls=tls)) as smtp,
    ):
        smtp.ehlo()
        if not tls and _should_start_tls(host, offered=smtp.has_extn("starttls")):
            smtp.starttls(context=context)
            smtp.ehlo()
        if smtp.has_extn("auth"):
            smtp.login(login.user, login.password)
        yield smtp
        with suppress(OSError):  # the mail is sent, and an error now would have it sent again
            smtp.quit()


def _connect_smtp(host: str, port: int, context: ssl.SSLContext, *, tls: bool) -> smtplib.SMTP:
    if tls:
        return smtplib.SMTP_SSL(host, port, timeout=_SECONDS, context=context)
    return smtplib.SMTP(host, port, timeout=_SECONDS)


def _endpoint(address: str, protocol: str, *, default_port: int) -> tuple[str, int, bool]:
    """The host, the port, and whether TLS starts at once and not after STARTTLS."""
    secure = f"{protocol}s"
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.hostname and url.scheme in ("", protocol, secure) and "@" not in address:
            port = url.port or _PORTS.get(url.scheme, default_port)
            return url.hostname, port, url.scheme == secure or port == _PORTS[secure]
    raise TeamGraphError(
        f"Give the {protocol.upper()} server as host, host:port or {secure}://host:port."
    )


def _should_start_tls(host: str, *, offered: bool) -> bool:
    if not offered and host not in _THIS_MACHINE:
        raise TeamGraphError(f"{host} offers no encryption, so the password was not sent.")
    return offered


def _login_advice(text: str) -> str:
    """Some providers refuse even the right password, and their own words do not say so."""
    if _MICROSOFT.search(text):
        return (
            "Outlook and Microsoft 365 take no password over IMAP, not even an app password. "
            "They need OAuth, which Mailbox does not do: use an MCP server for that account."
        )
    if _GOOGLE.search(text):
        return (
            "Gmail takes only an app password. Turn on 2-Step Verification, and make one at "
            "https://myaccount.google.com/apppasswords."
        )
    return "Check the user and the password. Many providers want an app password."


@contextmanager
def _explain_errors(server: str, login: Login, refused_login: type[Exception]) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:  # its message would show part of the password
        raise TeamGraphError(f"{server} failed: its login takes only ASCII.") from None
    except (OSError, imaplib.IMAP4.error) as error:
        # No cause is kept: some of these errors carry the command that was being sent.
        detail = redact(reason(error), [login.password], shortest=1)
        if isinstance(error, refused_login):
            advice = _login_advice(f"{server} {login.user} {detail}")
            detail = f"{detail.rstrip('.')}. {advice}"
        raise TeamGraphError(f"{server} failed: {detail}") from None
