"""A template's mail tools, from the wizard to Dovecot and an SMTP server."""

from playwright.sync_api import expect
from support.browsing import press, send
from support.setting_up import create
from tools.conftest import no_real_accounts, tls  # noqa: F401
from tools.test_mailbox import account, deliver, dovecot, new_post, post  # noqa: F401

from teamgraph.testing import ScriptedModel, call


def reply(request):
    """The lead asks the sorter and then the replier, who answers the mail that the sorter found."""
    member = request.path[-1]
    results = [message["content"] for message in request.messages if message["role"] == "tool"]
    if member == "lead" and len(results) < 2:
        next_member = ("sorter", "replier")[len(results)]
        return call("delegate", member=next_member, task=results[-1] if results else "Sort")
    if results:
        return results[-1]
    if member == "sorter":
        return call("list_mail", unread=True)
    [row] = [line for line in request.messages[-1]["content"].splitlines() if "Lunch?" in line]
    mail = {"to": ["shop@example.com"], "subject": "Re: Lunch?", "text": "Yes."}
    return call("send_mail", **mail, reply_to_id=row.split(" | ")[0])


def test_inbox_zero_reads_real_mail_and_sends_once_approved(visit, serve, account, post):  # noqa: F811
    deliver(account, "Lunch?", "Are you free on Friday?", "Message-ID: <1@shop>\n")
    page = visit(serve(model=ScriptedModel(reply)).url + "/")
    template = page.get_by_role("link", name="inbox-zero")
    expect(template).to_contain_text("Ready to use")
    template.click()
    create(page)
    send(page, "Accept lunch")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()
    assert post.sent == []
    press(page, "Approve")
    expect(page.locator(".answer")).to_contain_text("Sent")
    [(recipients, message)] = post.sent
    assert (recipients, message["Subject"]) == (["shop@example.com"], "Re: Lunch?")
    assert message["In-Reply-To"] == "<1@shop>"
