"""Against Dovecot (Debian's dovecot-imapd) and aiosmtpd."""

import base64
import email
import email.policy
import grp
import logging
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import traceback
import uuid
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from imapclient import IMAPClient
from support import programs

from teamgraph import Agent, Team
from teamgraph.errors import InvalidInput, TeamGraphError
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Mailbox

PASSWORD = "open-sesame"
DOVECOT = """
base_dir = {home}/run
state_dir = {home}/run
log_path = {home}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{pem}
ssl_key = <{pem}
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_fsync = never
auth_failure_delay = 0
mail_location = maildir:{home}/mail/%n
passdb {{
  driver = static
  args = password={password} nodelay=y
}}
userdb {{
  driver = static
  args = uid={user} gid={group}
}}
namespace inbox {{
  inbox = yes
  mailbox Papierkorb {{
    special_use = \\Trash
    auto = create
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {plain}
  }}
  inet_listener imaps {{
    port = {secure}
  }}
}}
"""


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def dovecot(tls):
    program = programs.program("dovecot", "dovecot-imapd")
    user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
    owner = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
    ports = {"plain": free_port(), "secure": free_port()}
    with tempfile.TemporaryDirectory() as home:  # a short path, for its sockets
        shutil.chown(home, **owner)
        config = Path(home, "dovecot.conf")
        config.write_text(
            DOVECOT.format(home=home, pem=tls.pem, password=PASSWORD, **owner, **ports)
        )
        with subprocess.Popen([program, "-F", "-c", config]) as server:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", ports["secure"])):
                    break
                time.sleep(0.01)
            yield SimpleNamespace(**ports)
            server.terminate()


class Post:
    """An SMTP server's handler, which keeps what it is given."""

    def __init__(self):
        self.sent, self.passwords = [], []

    def authenticate(self, server, session, envelope, mechanism, login):
        self.passwords.append(login.password.decode())
        return AuthResult(success=self.passwords[-1] == PASSWORD, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.sent.append((envelope.rcpt_tos, message))
        return "250 OK"


@pytest.fixture
def new_post():
    controllers = []

    def start(host="127.0.0.1", **options):
        post, port = Post(), free_port(host)
        options |= {"authenticator": post.authenticate, "auth_require_tls": False}
        controllers.append(Controller(post, host, port, server_hostname="post.test", **options))
        controllers[-1].start()
        post.address = f"{host}:{port}"
        return post

    yield start
    for controller in controllers:
        controller.stop()


@pytest.fixture
def post(new_post, tls):
    return new_post(tls_context=tls.context, require_starttls=True)


@pytest.fixture
def account(dovecot, post, tls, monkeypatch):
    """A new account, set up in the environment, and a second mail program that is logged in."""
    user = f"{uuid.uuid4().hex}@example.com"
    settings = {"IMAP_HOST": f"imaps://127.0.0.1:{dovecot.secure}", "SMTP_HOST": post.address}
    settings |= {"MAIL_USER": user, "MAIL_PASSWORD": PASSWORD, "SSL_CERT_FILE": tls.authority}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with IMAPClient("127.0.0.1", dovecot.plain, ssl=False) as client:
        client.login(user, PASSWORD)
        yield client


mailbox = Mailbox()


def deliver(account, subject, body="Hello", headers="", flags=(), encoding="utf-8"):
    text = f"From: shop@example.com\nSubject: {subject}\n{headers}\n{body}"
    account.append("INBOX", text.encode(encoding), flags)


def listed(**options):
    """Subjects and their ids, newest first."""
    rows = (line.split(" | ") for line in mailbox.list_mail(**options).splitlines()[1:])
    return {row[-1]: row[0] for row in rows}


def test_listing_and_searching(account):
    deliver(account, "Invoice 17", "Due on Friday", flags=[b"\\Seen"])
    deliver(account, "=?utf-8?b?5p2x5Lqs?=", "Trip on Friday")
    assert list(listed()) == ["東京", "Invoice 17"]
    assert list(listed(unread=True)) == list(listed(words="東京 friday")) == ["東京"]
    assert list(listed(words='"friday" (due)')) == ["Invoice 17"]
    assert mailbox.list_mail("inbox", count=1).startswith("1 of 2 in INBOX. Folders: ")
    assert listed(words="absent") == {}


def test_reading_gives_text_and_leaves_the_mail_unread(account):
    body = (
        "--b\nContent-Type: text/html; charset=windows-1252\n\n<p>Total: 5 €</p>\n"
        "--b\nContent-Disposition: attachment; filename=bill.txt\n\nfive\n--b--"
    )
    deliver(account, "Bill", body, "Content-Type: multipart/mixed; boundary=b\n", (), "cp1252")
    assert mailbox.read_mail(listed()["Bill"]) == (
        "From: shop@example.com\nSubject: Bill\nAttachments: bill.txt\n\nTotal: 5 €"
    )
    assert mailbox.read_mail(listed()["Bill"], attachment="bill.txt") == "five"
    assert list(listed(unread=True)) == ["Bill"]


def test_an_attached_document_is_read(account):
    workbook = base64.encodebytes((Path(__file__).parent / "documents/sales.xlsx").read_bytes())
    part = "--b\nContent-Disposition: attachment; filename=s.xlsx\nContent-Type: {}\n"
    body = (
        f"{part.format('application/octet-stream')}Content-Transfer-Encoding: base64\n\n"
        f"{workbook.decode()}{part.format('text/csv; charset=windows-1252')}\n5 €\n--b--"
    )
    deliver(account, "Sales", body, "Content-Type: multipart/mixed; boundary=b\n", (), "cp1252")
    id = listed()["Sales"]
    assert "Attachments: s.xlsx, (2) s.xlsx" in mailbox.read_mail(id)
    assert "| North | 2026-03-04 |" in mailbox.read_mail(id, attachment="s.xlsx")
    assert mailbox.read_mail(id, attachment="(2) s.xlsx") == "5 €"
    with pytest.raises(InvalidInput, match=r"no attachment 's\.xls'\. Did you mean"):
        mailbox.read_mail(id, attachment="s.xls")


def test_malformed_mail_is_still_listed_and_read(account):
    headers = 'To: "\nDate: never\nMessage-ID: <\nContent-Type: text/plain; charset=unknown\n'
    deliver(account, "café =?utf-8?q?a=0AINBOX/1/9?=", headers=headers, encoding="latin-1")
    [id] = listed().values()
    assert mailbox.read_mail(id).encode().endswith(b"\n\nHello")


def test_a_models_text_is_never_an_imap_command(account):
    deliver(account, "One")
    command = "\r\nx CREATE Made\r\n"
    assert listed(words=f"a{command}{{5}}") == {}
    id = listed()["One"]
    for use in (
        lambda: mailbox.list_mail(f'INBOX"{command}'),
        lambda: mailbox.read_mail(id + command),
        lambda: mailbox.move_mail(id, f'INBOX"{command}'),
        lambda: mailbox.delete_mail(id + ":*", "One"),
    ):
        with pytest.raises(InvalidInput, match="There is no"):
            use()
    assert not account.folder_exists("Made")


def test_moving_is_no_way_around_the_approval_to_delete(account):
    deliver(account, "One")
    account.create_folder("Reçus 2026")
    account.create_folder("Spam")
    for folder in "Papierkorb", "Spam":
        with pytest.raises(InvalidInput, match="to delete the mail"):
            mailbox.move_mail(listed()["One"], folder)
    mailbox.move_mail(listed()["One"], "Reçus 2026")
    assert listed() == {}
    assert "Subject: One" in mailbox.read_mail(listed(folder="Reçus 2026")["One"])


def test_deleting_takes_only_the_mail_that_was_named_and_keeps_it(account):
    deliver(account, "Keep")
    deliver(account, "Drop")
    ids = listed()
    with pytest.raises(InvalidInput, match="is 'Keep'"):
        mailbox.delete_mail(ids["Keep"], "Drop")
    with pytest.raises(InvalidInput, match="new listing"):
        mailbox.delete_mail("INBOX/1/1", "Keep")  # from before the folder was renumbered
    mailbox.delete_mail(ids["Drop"], "Drop")
    assert (list(listed()), list(listed(folder="Papierkorb"))) == (["Keep"], ["Drop"])


def test_a_reply_is_threaded_and_a_draft_is_not_sent(account, post):
    deliver(account, "Order", headers="Message-ID: <2@shop>\nReferences: <1@shop>\n")
    letter = (["shop@example.com"], "Re: Order ✓", "Merci\n.\nà bientôt", listed()["Order"])
    mailbox.draft_mail(*letter)
    assert (list(listed(folder="Drafts")), post.sent) == (["Re: Order ✓"], [])
    assert mailbox.send_mail(*letter) == "Sent."
    [(recipients, message)] = post.sent
    assert (recipients, message["Subject"]) == letter[:2]
    assert (message["In-Reply-To"], message["References"]) == ("<2@shop>", "<1@shop> <2@shop>")
    assert message.get_content().splitlines() == ["Merci", ".", "à bientôt"]


def test_mail_goes_to_exactly_the_addresses_that_were_approved(account, post):
    extra = "spy@example.com"
    for to, subject in [
        (f"a@example.com\r\nBcc: {extra}", "Hi"),
        (f"a@example.com, {extra}", "Hi"),
        (f"a@example.com <{extra}>", "Hi"),
        ("=?utf-8?q?spy=40example.com=2C?=@example.com", "Hi"),
        ("a@example.com", f"Hi\nBcc: {extra}"),
        ("a@example.com", f"Hi\u2028Bcc: {extra}"),
        ("a@example.com", f"=?utf-8?q?Hi=0ABcc:_{extra}?="),
    ]:
        with pytest.raises(InvalidInput, match="plain"):
            mailbox.send_mail([to], subject, "Hello")
    assert post.sent == []
    said = mailbox.send_mail(["a@example.com", "nobody@example.com"], "Hi", "Hello")
    assert said == "Sent, except to nobody@example.com: refused."


def test_the_other_two_ways_to_start_tls(account, dovecot, new_post, tls):
    post = new_post(ssl_context=tls.context)
    other = Mailbox(imap=f"127.0.0.1:{dovecot.plain}", smtp=f"smtps://{post.address}")
    assert other.list_mail().startswith("0 of 0")
    assert other.send_mail(["a@example.com"], "Hi", "Hello") == "Sent."


def test_no_password_goes_to_a_server_that_is_not_proven(
    account, dovecot, post, new_post, monkeypatch
):
    plain = new_post("127.0.0.2")
    with pytest.raises(TeamGraphError, match="offers no encryption"):
        Mailbox(smtp=plain.address).send_mail(["a@example.com"], "Hi", "Hello")
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    for use in (
        mailbox.list_mail,
        Mailbox(imap=f"127.0.0.1:{dovecot.plain}").list_mail,
        lambda: mailbox.send_mail(["a@example.com"], "Hi", "Hello"),
    ):
        with pytest.raises(TeamGraphError, match="certificate"):
            use()
    assert plain.passwords == post.passwords == []


@pytest.mark.parametrize("wrong", ["wrong-sesame", "wrong-sésame"])
def test_a_password_is_in_no_error_repr_or_log(account, caplog, wrong):
    caplog.set_level(logging.DEBUG, "imapclient")
    box = Mailbox(password=wrong)
    for use in box.list_mail, lambda: box.send_mail(["a@example.com"], "Hi", "Hello"):
        with pytest.raises(TeamGraphError, match=r"server 127\.0\.0\.1:\d+ failed") as raised:
            use()
        said = "".join(traceback.format_exception(raised.value)) + repr(box.tools) + caplog.text
        assert wrong not in said


@pytest.mark.parametrize(
    ("user", "advice"),
    [
        ("me@hotmail.com", "Outlook and Microsoft 365 take no password"),
        ("me@gmail.com", "Gmail takes only an app password"),
        ("me@olive.com", "Check the user and the password"),
    ],
)
def test_a_refused_login_says_what_the_provider_wants(account, user, advice):
    box = Mailbox(user=user, password="wrong")
    for use in box.list_mail, lambda: box.send_mail(["a@example.com"], "Hi", "Hello"):
        with pytest.raises(TeamGraphError, match=advice):
            use()


def test_missing_settings_are_named():
    with pytest.raises(TeamGraphError, match="needs IMAP_HOST, MAIL_PASSWORD"):
        Mailbox(user="a@example.com").list_mail()


def test_in_a_team_sending_and_deleting_ask(account, post):
    deliver(account, "Offer")
    calls = [
        call("send_mail", to=["shop@example.com"], subject="No", text="Thanks."),
        call("delete_mail", id=listed()["Offer"], subject="Offer"),
    ]
    clerk = Agent("clerk", tools=[mailbox], model=ScriptedModel([calls, "Done."]))
    team = Team("post", [clerk], mode="pipeline")
    paused = team.run("Decline it.")
    asked = {requirement.tool: requirement for requirement in paused.requirements}
    assert post.sent == []
    team.resume(paused.thread_id, asked["send_mail"].approve(), asked["delete_mail"].reject("No."))
    assert (len(post.sent), list(listed())) == (1, ["Offer"])
