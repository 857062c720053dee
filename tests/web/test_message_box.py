"""Nothing that was typed or attached is lost without the person being asked."""

from playwright.sync_api import expect
from support.browsing import asks_before_leaving, attach, box, has_status, hold, press, ready, send


def test_files_add_up_and_can_be_removed(visit, web):
    web.run("say one", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    for name in ("a.txt", "b.txt", "c.txt"):
        attach(page, name)
    press(page, "Remove b.txt")
    assert asks_before_leaving(page)
    send(page, "say two")
    expect(page.locator(".mine").last.locator(".tag")).to_have_text(["a.txt", "c.txt"])
    expect(page.locator(".attached li")).to_have_count(0)
    assert not asks_before_leaving(page)


def test_saving_options_and_looking_elsewhere_keep_the_message(visit, web):
    web.run("find", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    attach(page, "a.txt")
    box(page).fill("Half a thought")
    press(page, "More")
    press(page, "Thread options")
    page.get_by_label("Show agent-to-agent messages").check()
    press(page, "Save")
    expect(page.locator(".inner")).to_contain_text("Order 17 cost 40.")
    expect(page.locator(".mine")).to_have_count(1)
    expect(box(page)).to_have_value("Half a thought")
    press(page, "Remove a.txt")

    assert asks_before_leaving(page)  # a closed tab would lose it
    page.on("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("link", name="Needs you").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.goto(f"{web.url}/threads/t")
    expect(box(page)).to_have_value("Half a thought")


def test_what_is_added_while_a_message_is_being_sent_stays(visit, web):
    page = visit(f"{web.url}/teams/shop")
    release = hold(visit.context, "**/new")
    send(page, "say one")
    page.keyboard.type("say two")
    release()
    has_status(page, "Done")
    expect(box(page)).to_have_value("say two")

    ready(page)
    release = hold(visit.context, "**/messages")
    attach(page, "sent.txt")
    press(page, "Send")
    box(page).fill("say three")
    page.get_by_label("Attach files").set_input_files(
        {"name": "later.txt", "mimeType": "text/plain", "buffer": b"Later."}
    )
    release()
    expect(page.locator(".attached span")).to_have_text(["later.txt"])
    expect(box(page)).to_have_value("say three")
    expect(page.locator(".mine").last).to_contain_text("sent.txt")


def test_a_bare_address_is_a_link(visit, web):
    web.run("say See https://example.com/a?b=1&c=2, not setup.py.", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    expect(page.locator("#feed a")).to_have_text(["https://example.com/a?b=1&c=2"] * 2)


def test_a_refusal_by_a_proxy_is_told_and_loses_nothing(visit, web):
    page = visit(f"{web.url}/teams/shop")
    attach(page, "large.txt")
    for status, words in ((413, "too large"), (502, "cannot be reached")):
        page.route("**/new", lambda route, _, s=status: route.fulfill(status=s, body="No"), times=1)
        send(page, "say one")
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(box(page)).to_have_value("say one")
        expect(page.locator(".attached li")).to_have_count(1)


def test_the_options_show_only_what_was_saved(visit, web):
    web.run("find", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    switch = page.get_by_label("Show agent-to-agent messages")

    def open_options():
        press(page, "More")
        press(page, "Thread options")

    open_options()
    switch.check()
    page.keyboard.press("Escape")
    open_options()
    expect(switch).not_to_be_checked()
    switch.check()
    press(page, "Save")
    expect(page.locator(".inner")).to_contain_text("Order 17 cost 40.")
    open_options()
    expect(switch).to_be_checked()
