"""Mail as a model reads it, and mail from what a model writes."""

import email
import email.policy
import re
from collections.abc import Sequence
from email.headerregistry import Address
from email.message import EmailMessage, MIMEPart
from email.utils import formatdate, make_msgid
from typing import Any

from teamgraph.errors import InvalidInput, refuse_unknown
from teamgraph.tools.documents import Document, read_document

# Seven-bit, since not every server takes eight.
_POLICY = email.policy.SMTP.clone(cte_type="7bit")
_ADDRESS = re.compile(r"(?P<name>[\w.#$&'*+/=?^`{|}~-]+)@(?P<domain>[\w.-]+)", re.ASCII)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]+>")
_SHOWN_HEADERS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_MAX_HEADER_CHARACTERS = 1000


def parse(data: bytes) -> EmailMessage:
    """A message, or only its headers, from a server's bytes."""
    return email.message_from_bytes(data, policy=email.policy.default)


def header(message: MIMEPart, name: str) -> str:
    """A header on one line, so that it cannot pass for another header or another mail."""
    try:
        value = str(message.get(name, ""))
    except Exception:  # the parser fails in many ways, and one bad mail must not hide the rest
        value = "[unreadable]"
    return " ".join(value.split())[:_MAX_HEADER_CHARACTERS]


def as_text(message: EmailMessage) -> str:
    """The main headers, the names of attachments, and the text."""
    fields = {name: header(message, name) for name in _SHOWN_HEADERS}
    fields["Attachments"] = ", ".join(_attachments(message))
    lines = [f"{name}: {value}" for name, value in fields.items() if value]
    return "\n".join([*lines, "", *_body_text(message).splitlines()])


def attachment_named(message: EmailMessage, name: str) -> Document:
    attachments = _attachments(message)
    refuse_unknown([name], attachments, InvalidInput, "The mail has no attachment")
    part = attachments[name]
    if part.get_content_type() == "message/rfc822":
        return Document.of(as_text(part.get_content()))
    data: Any = part.get_payload(decode=True)
    return read_document(data or b"", name, header(part, "Content-Type"))


def _attachments(message: EmailMessage) -> dict[str, MIMEPart]:
    """By name. Where two share one, the later has its number too."""
    found: dict[str, MIMEPart] = {}
    for part in message.walk():
        name = " ".join((part.get_filename() or "").split())
        if name in found:
            name = f"({len(found) + 1}) {name}"
        if name:
            found[name] = part
    return found


def _body_text(message: EmailMessage) -> str:
    from w3lib.encoding import html_to_unicode

    body = message.get_body(("plain", "html"))
    if body is None:
        return ""
    payload: Any = body.get_payload(decode=True)
    _, text = html_to_unicode(header(body, "Content-Type"), payload)
    if body.get_content_subtype() == "html":
        return read_document(text.encode(), "the mail", "text/html; charset=utf-8").text
    return text


def compose(
    sender: str, to: Sequence[str], subject: str, text: str, original: EmailMessage | None
) -> EmailMessage:
    """A plain-text message that goes to exactly the addresses in `to`."""
    if not to:
        raise InvalidInput("Give at least one address.")
    has_line_break = len(f"{subject}.".splitlines()) > 1
    if has_line_break or "=?" in subject:
        raise InvalidInput("The subject must be one line of plain text, without '=?'.")
    message = EmailMessage(_POLICY)
    message["From"] = sender
    message["To"] = [_address(address) for address in to]
    message["Subject"] = subject
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=message["From"].addresses[0].domain)
    if original is not None:
        _mark_as_reply(message, original)
    message.set_content(text)
    return message


def _mark_as_reply(message: EmailMessage, original: EmailMessage) -> None:
    ids = _message_ids(original, "Message-ID")
    if ids:
        message["In-Reply-To"] = ids[0]
        message["References"] = " ".join([*_message_ids(original, "References"), ids[0]])


def _address(text: str) -> Address:
    """One bare address. A name or an encoded word could hide the real one from who approves."""
    found = _ADDRESS.fullmatch(text.strip())
    if not found or "=?" in text:
        raise InvalidInput(f"{text!r} is not one plain address, such as name@example.com.")
    return Address(username=found["name"], domain=found["domain"])


def _message_ids(message: EmailMessage, name: str) -> list[str]:
    return [id for id in _MESSAGE_ID.findall(header(message, name)) if "=?" not in id]
