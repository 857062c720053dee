"""Tools for one mail account, over IMAP and SMTP."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from typing import Annotated, Any

from pydantic import Field

from teamgraph.errors import InvalidInput, TeamGraphError, suggest
from teamgraph.spec.tool import tool
from teamgraph.tools.mail_messages import as_text, attachment_named, compose, header, parse
from teamgraph.tools.mail_servers import Login, imap_connection, smtp_connection
from teamgraph.tools.text import Start, document_part, part_of
from teamgraph.tools.toolkit import Toolkit, setting

MAX_MAIL_BYTES = 50 * 2**20
_MAX_CONNECTIONS = 4  # servers refuse a user's tenth or fifteenth
# IMAPClient sends a search word as it is, so a word holds nothing that IMAP reads as syntax.
_WORD = re.compile(r'[^\s\x00-\x1f\x7f(){}%*"\\]+')
_ID = re.compile(r"(?P<folder>.+)/(?P<validity>[0-9]{1,10})/(?P<uid>[0-9]{1,10})")
_EMPTIED = re.compile(r"(.*[./])?(trash|bin|deleted( \w+)?|junk( \S+)?|spam)", re.IGNORECASE)


class Mailbox(Toolkit):
    """Tools that list, read, file, draft, send and delete mail. Sending and deleting always ask.

    It needs the `mail` extra, and an account that takes a password. What is not given is read from
    the environment when a tool is called.

    Args:
        imap: The server, as `host`, `host:port` or `imaps://host:port`. The default port is 993. By
            default, `IMAP_HOST`.
        smtp: The server, as `host`, `host:port` or `smtps://host:port`. The default port is 587. By
            default, `SMTP_HOST`.
        user: The login. By default, `MAIL_USER`.
        password: It appears in no error, log or saved team. By default, `MAIL_PASSWORD`.
        sender: The From line. By default `MAIL_FROM`, or else `user`.
    """

    def __init__(
        self,
        *,
        imap: str | None = None,
        smtp: str | None = None,
        user: str | None = None,
        password: str | None = None,
        sender: str | None = None,
    ) -> None:
        self.imap, self.smtp, self.user, self.sender = imap, smtp, user, sender
        self._password = password
        self._connections = threading.Semaphore(_MAX_CONNECTIONS)

    @tool(idempotent=True)
    def list_mail(
        self,
        folder: str = "INBOX",
        words: str = "",
        unread: bool = False,
        count: Annotated[int, Field(ge=1, le=100)] = 20,
    ) -> str:
        """List the newest mail that has all the words, and the folders."""
        criteria = ["UNDELETED"]
        if unread:
            criteria.append("UNSEEN")
        for word in _WORD.findall(words):
            criteria += ["TEXT", word]
        charset = None if words.isascii() else "UTF-8"
        with self._imap() as imap:
            folders = _folders(imap)
            folder = _folder_named(folder, folders)
            validity = imap.select_folder(folder, readonly=True)[b"UIDVALIDITY"]
            uids = sorted(imap.search(criteria, charset), reverse=True)
            found = imap.fetch(uids[:count], ["FLAGS", "BODY.PEEK[HEADER]"])
        listed = [uid for uid in uids[:count] if uid in found]
        lines = [_listing_line(f"{folder}/{validity}/{uid}", found[uid]) for uid in listed]
        summary = f"{len(lines)} of {len(uids)} in {folder}. Folders: {', '.join(folders)}"
        return "\n".join([summary, *lines])

    @tool(idempotent=True)
    def read_mail(self, id: str, start: Start = 0, attachment: str = "") -> str:
        """Read a mail, or its attachment of that name. It stays unread."""
        with self._imap() as imap:
            uid, _ = _find(imap, id)
            if imap.fetch([uid], ["RFC822.SIZE"])[uid][b"RFC822.SIZE"] > MAX_MAIL_BYTES:
                raise InvalidInput(f"The mail is over the limit of {MAX_MAIL_BYTES >> 20} MB.")
            data = imap.fetch([uid], ["BODY.PEEK[]"])[uid][b"BODY[]"]
        if attachment:
            return document_part(attachment_named(parse(data), attachment), start)
        return part_of(as_text(parse(data)), start)

    @tool
    def move_mail(self, id: str, folder: str) -> str:
        """Move a mail to another folder."""
        with self._imap() as imap:
            folders = _folders(imap)
            folder = _folder_named(folder, folders)
            if {b"\\Trash", b"\\Junk"} & folders[folder] or _EMPTIED.fullmatch(folder):
                raise InvalidInput(f"Servers empty {folder}, so that is to delete the mail.")
            uid, _ = _find(imap, id, readonly=False)
            _move(imap, uid, folder)
        return f"Moved to {folder}."

    @tool
    def draft_mail(self, to: list[str], subject: str, text: str, reply_to_id: str = "") -> str:
        """Save a draft for the user to send."""
        message = self._compose(to, subject, text, reply_to_id)
        with self._imap() as imap:
            drafts = _special_folder(imap, "Drafts")
            imap.append(drafts, message.as_bytes(), [b"\\Draft"])
        return f"Saved in {drafts}."

    @tool(category="send")
    def send_mail(self, to: list[str], subject: str, text: str, reply_to_id: str = "") -> str:
        """Send a plain-text mail."""
        address, login = self._account(self.smtp, "SMTP_HOST")
        message = self._compose(to, subject, text, reply_to_id)
        with smtp_connection(address, login) as smtp:
            refused = smtp.send_message(message)
        if refused:
            return f"Sent, except to {', '.join(refused)}: refused."
        return "Sent."

    @tool(category="delete")
    def delete_mail(self, id: str, subject: str) -> str:
        """Move a mail to the trash. Give its exact subject, for the user to see."""
        with self._imap() as imap:
            uid, headers = _find(imap, id, readonly=False)
            actual = header(headers, "Subject")
            if subject.split() != actual.split():
                raise InvalidInput(f"Nothing was deleted: the subject of that mail is {actual!r}.")
            trash = _special_folder(imap, "Trash")
            _move(imap, uid, trash)
        return f"Moved to {trash}."

    @contextmanager
    def _imap(self) -> Iterator[Any]:
        with self._connections, imap_connection(*self._account(self.imap, "IMAP_HOST")) as imap:
            yield imap

    def _account(self, server: str | None, variable: str) -> tuple[str, Login]:
        given = {variable: server, "MAIL_USER": self.user, "MAIL_PASSWORD": self._password}
        settings = {name: setting(value, name) for name, value in given.items()}
        missing = [name for name, value in settings.items() if not value]
        if missing:
            raise TeamGraphError(f"The mailbox is not set up. It needs {', '.join(missing)}.")
        return settings[variable], Login(settings["MAIL_USER"], settings["MAIL_PASSWORD"])

    def _compose(self, to: list[str], subject: str, text: str, reply_to_id: str) -> EmailMessage:
        sender = setting(self.sender, "MAIL_FROM") or setting(self.user, "MAIL_USER")
        if "@" not in sender:
            raise TeamGraphError("The mailbox is not set up. It needs an address in MAIL_FROM.")
        original = None
        if reply_to_id:
            with self._imap() as imap:
                _, original = _find(imap, reply_to_id)
        return compose(sender, to, subject, text, original)


def _folders(imap: Any) -> dict[str, set[bytes]]:
    listed = imap.list_folders()
    return {name: set(flags) for flags, _, name in listed if b"\\Noselect" not in flags}


def _folder_named(folder: str, folders: dict[str, set[bytes]]) -> str:
    """The server's own name for a folder, so that a model's text is never sent in its place."""
    for name in sorted(folders, key=lambda name: name != folder):
        if name.casefold() == folder.casefold():
            return name
    raise InvalidInput(f"There is no folder {folder!r}. {suggest(folder, folders)}")


def _special_folder(imap: Any, name: str) -> str:
    folder = imap.find_special_folder(f"\\{name}".encode())
    if folder is None:
        imap.create_folder(name)
        return name
    return str(folder)


def _find(imap: Any, id: str, *, readonly: bool = True) -> tuple[int, EmailMessage]:
    """Open a mail's folder, and give its number and headers. A renumbered folder voids old ids."""
    parts = _ID.fullmatch(id.strip())
    if parts:
        folder = _folder_named(parts["folder"], _folders(imap))
        selected = imap.select_folder(folder, readonly=readonly)
        uid = int(parts["uid"])
        found = imap.fetch([uid], ["BODY.PEEK[HEADER]"]) if 0 < uid < 2**32 else {}
        if selected[b"UIDVALIDITY"] == int(parts["validity"]) and uid in found:
            return uid, parse(found[uid][b"BODY[HEADER]"])
    raise InvalidInput(f"There is no mail {id!r}. Take an id from a new listing.")


def _move(imap: Any, uid: int, folder: str) -> None:
    if imap.has_capability("MOVE"):
        imap.move([uid], folder)
        return
    imap.copy([uid], folder)
    imap.delete_messages([uid])
    if imap.has_capability("UIDPLUS"):  # a plain EXPUNGE would erase other flagged mail too
        imap.uid_expunge([uid])


def _listing_line(id: str, fetched: dict[bytes, Any]) -> str:
    headers = parse(fetched[b"BODY[HEADER]"])
    state = "read" if b"\\Seen" in fetched[b"FLAGS"] else "unread"
    return " | ".join([id, state, *(header(headers, n) for n in ("Date", "From", "Subject"))])
