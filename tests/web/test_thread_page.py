"""A thread in Chromium."""

import re

from playwright.sync_api import expect
from support.browsing import has_status, press, ready, send
from support.web import TOKEN, Shop, until

from teamgraph import Agent, Limits, Team
from teamgraph.testing import AutoModel, ScriptedModel, call


def feed_of(page):
    return page.locator("#feed").evaluate("feed => feed.textContent.replace(/\\s+/g, ' ').trim()")


def test_a_live_thread_survives_reloads_and_a_closed_page(visit, web, shop):
    page = visit(f"{web.url}/teams/shop")
    send(page, "count")
    expect(page.locator(".step")).to_contain_text(re.compile("stocktake.*Working"))
    expect(page.locator(".roll li", has_text="billing")).to_contain_text("Working")
    address = page.url
    page.close()
    shop.gate.is_open = True
    assert shop.team.threads()[0].wait(20).status == "completed"

    page = visit(address)
    shop.gate.is_open = False
    send(page, "say First **half**,| second half.")
    expect(page.locator(".draft strong")).to_have_text("half")
    expect(page.get_by_label("Message", exact=True)).to_have_value("")
    page.reload()
    expect(page.locator(".draft .prose")).to_have_text("First half,")
    shop.gate.is_open = True
    answers = ["In short: All there.", "First half, second half."]
    expect(page.locator(".answer .prose")).to_have_text(answers)
    expect(page.locator(".draft")).to_have_count(0)

    send(page, "break")
    expect(page.locator(".handoff").last).to_contain_text(re.compile("Failed.*jammed", re.S))
    has_status(page, "Done")
    expect(page.locator(".answer")).to_have_count(3)
    page.locator(".pill").first.click()
    expect(page.locator(".handoff .prose").first).to_be_visible()
    expect(page.locator(".spenders tr th:first-child")).to_have_text(["Member", "lead", "billing"])
    live = feed_of(page)
    page.reload()
    assert feed_of(page) == live


def test_a_stream_that_fails_to_open_is_tried_again(visit, web):
    web.run("say one", thread_id="t")
    failures = [lambda route: route.abort(), lambda route: route.fulfill(status=503)]
    visit.context.route("**/live?*", lambda route: failures.pop()(route), times=2)
    page = visit(f"{web.url}/threads/t")
    until(lambda: page.title() and not failures)
    visit.context.route("**/changes?*", lambda route: route.abort())
    web.run("say two", thread_id="t")
    expect(page.locator(".answer .prose")).to_have_text(["one", "two"])
    expect(page.get_by_text("The connection is lost")).to_be_hidden()


def test_an_approval_and_a_running_tool_across_a_killed_server(visit, serve, apart, tmp_path):
    process, url = apart(store := str(tmp_path / "db"))
    waiting, working = visit(f"{url}/teams/shop"), visit(f"{url}/teams/shop")
    send(waiting, "refund")
    expect(waiting.locator(".ask time")).to_have_text(re.compile(r"(2\d:\d\d|30:00) left"))
    send(working, "count")
    expect(working.locator(".step")).to_contain_text("Working")
    process.kill()
    process.wait()
    expect(waiting.get_by_text("The connection is lost")).to_be_visible()
    serve((shop := Shop()).team, store=store, port=int(url.rpartition(":")[2]))

    press(waiting, "Approve")
    expect(waiting.locator(".answer")).to_contain_text("Refunded 40.")
    expect(waiting.locator(".mine, .handoff, .note, .step")).to_have_count(4)
    assert shop.refunds == [("17", 40)]

    has_status(working, "Interrupted")
    working.get_by_text("It did run: give its result").click()
    working.get_by_label("Result", exact=True).fill("Counted by hand.")
    press(working, "Use this result")
    expect(working.locator(".answer")).to_contain_text("Counted by hand.")


def test_a_limit_is_extended_changed_and_stopped_at(visit, serve):
    web = serve(Shop(limits=Limits(steps=4)).team)
    web.run("loop", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    steps = page.locator(".meter", has_text="Steps")
    expect(page.get_by_role("heading", name="Not done yet")).to_be_visible()
    expect(page.locator(".ask")).to_be_focused()
    for button, limit in (("Continue", 8), ("30 more steps", 38), (None, 41)):
        if button is None:
            page.get_by_text("Change the limit").click()
            page.get_by_label("New limit of steps").fill("41")
        press(page, button or "Set and continue")
        expect(page.locator(".ask")).to_contain_text(f"limit of {limit} steps")
        expect(steps).to_contain_text(f"{limit} of {limit}")
    press(page, "Stop here")
    has_status(page, "Ended early")
    send(page, "@billing loop")
    expect(page.locator(".step")).to_have_count(81)
    expect(steps).to_contain_text("41 of 41")
    live = feed_of(page)
    page.reload()
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".step")).to_have_count(81)
    assert feed_of(page) == live


def test_cards_notify_and_take_edits(visit, web, shop):
    visit.context.add_init_script(
        "Notification = class { static permission = 'granted';"
        " constructor(title, { body }) { (window.shown ??= []).push(`${title}: ${body}`) } }"
    )
    page = visit(f"{web.url}/teams/shop")
    send(page, "ship")
    page.get_by_label("street").fill("Rue A")
    page.get_by_label("floor").fill("2")
    press(page, "Answer")
    expect(page.locator(".answer")).to_contain_text("Shipped to Rue A, floor 2.")
    has_status(page, "Done")
    send(page, "refund")
    told = "shop needs you: billing wants to run refund."
    until(lambda: told in page.evaluate("window.shown ?? []"))
    page.get_by_label("amount").fill("five")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("amount must be a number")
    page.get_by_label("amount").fill("5")
    press(page, "Approve")
    expect(page.locator(".answer").last).to_contain_text("Refunded 5.")
    has_status(page, "Done")
    send(page, "refund")
    page.get_by_label("Why not").fill("Once is enough.")
    page.keyboard.press("Enter")
    expect(page.locator(".step").last).to_contain_text("Skipped")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    assert shop.refunds == [("17", 5)]


def test_files_options_guests_and_stop(visit, web, shop):
    web.run("find", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    expect(page.locator(".inner")).to_have_count(0)
    press(page, "More")
    press(page, "Thread options")
    page.get_by_label("Show agent-to-agent messages").check()
    press(page, "Save")
    expect(page.locator(".inner")).to_contain_text("Order 17 cost 40.")

    press(page, "More")
    page.get_by_role("link", name="Invite a guest").click()
    page.get_by_label("Name").fill("lawyer")
    press(page, "Invite")
    expect(page.locator(".roll li", has_text="lawyer")).to_contain_text("guest")
    ready(page)
    page.get_by_label("Message", exact=True).press_sequentially("@la")
    page.keyboard.press("Enter")
    page.keyboard.type("hello")
    note = {"name": "note.txt", "mimeType": "text/plain", "buffer": b"A note."}
    page.get_by_label("Attach files").set_input_files(note)
    press(page, "Send")
    expect(page.locator(".answer").last).to_contain_text("lawyer here.")
    expect(page.locator(".mine").last).to_contain_text("note.txt")

    has_status(page, "Done")
    send(page, "count")
    expect(page.locator(".step").last).to_contain_text("stocktake")
    press(page, "Stop")
    expect(page.locator(".handoff").last).to_contain_text("Stopped")
    expect(page.get_by_role("button", name="Continue")).to_be_visible()


def test_starting_from_anywhere_waits_for_a_click(visit, serve, shop):
    other = Team("help desk", [Agent("a")], model=AutoModel())
    web = serve(shop.team, other)
    page = visit.context.new_page()
    page.goto(f"{web.url}/new?q=@help-desk+where+is+it")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    for token in ("a wrong one", TOKEN):
        with page.expect_navigation():
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
    assert addresses and TOKEN not in str(addresses)
    expect(page.get_by_label("Message", exact=True)).to_have_value("where is it")
    expect(page.get_by_label("Team", exact=True)).to_have_value("help desk")

    bookmarklet = page.get_by_role("link", name="Send to teamgraph").get_attribute("href")
    elsewhere = visit.context.new_page()
    elsewhere.set_content("<title>A & B</title><a>Send</a>")
    elsewhere.locator("a").evaluate("(a, href) => { a.href = href }", bookmarklet)
    with visit.context.expect_page() as opened:
        elsewhere.get_by_text("Send").click()
    expect(opened.value.get_by_label("Message", exact=True)).to_have_value("A & B\nabout:blank")
    assert not other.threads() and not shop.team.threads()

    press(page, "Send")
    has_status(page, "Done")
    send(page, "@shop say hello")
    expect(page.locator(".answer .prose")).to_have_text("hello")
    assert [thread.row.title for thread in shop.team.threads()] == ["say hello"]


def test_a_board_on_a_phone_shows_its_plan_and_what_was_skipped(visit, serve):
    plan = [
        call("add_task", id="one", member="a", task="Dig " + "deep" * 60, depends_on=[]),
        call("add_task", id="two", member="b", task="Plant", depends_on=["one"]),
    ]
    model = ScriptedModel([plan, RuntimeError("No spade."), "![x](http://127.0.0.1:1/x.png)"])
    web = serve(Team("garden", [Agent("a"), Agent("b")], mode="tasks", model=model))
    web.run("Go", team="garden", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator(".pill .status")).to_have_text(["Failed", "Skipped"])
    expect(page.locator(".aside.failure").first).to_contain_text("No spade.")
    expect(page.locator("#feed img")).to_have_count(0)
    assert page.evaluate("scroller.scrollWidth <= 360 && document.body.scrollWidth <= 360")
    press(page, "Members and usage")
    expect(page.locator(".plan .status")).to_have_text(["Failed", "Skipped"])
    expect(page.locator(".plan")).to_be_in_viewport()
    assert TOKEN not in page.content()


def test_a_thread_is_deleted_after_a_question_and_only_once_stopped(visit, web, shop):
    page = visit(f"{web.url}/teams/shop")
    send(page, "count")
    expect(page.locator(".step")).to_contain_text("Working")
    for button in ("More", "Delete the thread", "Delete"):
        press(page, button)
    expect(page.locator("#alert")).to_have_text(
        "The team is still working. Wait for it, or press Stop."
    )
    press(page, "Cancel")
    press(page, "Stop")
    has_status(page, "Stopped")
    for button in ("More", "Delete the thread", "Delete"):
        press(page, button)
    expect(page).to_have_url(f"{web.url}/teams/shop")
    assert not shop.team.threads()
