"""A page goes live however slowly it loads, and however many are open, or says that it has not."""

import pytest
from playwright.sync_api import expect
from support.browsing import box, has_status, hold, press, send, slow_down
from support.web import TOKEN


def signed_in_page(visit, web):
    page = visit.context.new_page()
    page.request.get(f"{web.url}/?token={TOKEN}")
    return page


def start_counting(web, thread_id):
    body = {"task": "count", "thread_id": thread_id, "stream": True}
    with web.stream("POST", "/api/teams/shop/runs", json=body) as response:
        next(response.iter_lines())


@pytest.mark.parametrize("script", ["vendor/htmx.min.js", "page.js", "live.js"])
def test_a_slow_script_only_delays_it(visit, web, shop, script):
    start_counting(web, "t")
    page = signed_in_page(visit, web)
    release = hold(visit.context, f"**/{script}")
    page.goto(f"{web.url}/threads/t", wait_until="commit")
    if "htmx" not in script:  # without that, nothing is shown at all
        expect(page.get_by_text("Not connected yet")).to_be_visible()
    shop.gate.is_open = True
    web.settled("t", "completed")
    release()
    has_status(page, "Done")
    expect(page.locator(".answer")).to_have_count(1)
    expect(page.locator("#live")).to_be_hidden()


def test_a_stream_that_is_held_back_is_done_without(visit, web):
    web.run("say one", thread_id="t")
    hold(visit.context, "**/live?*")
    page = visit(f"{web.url}/threads/t")
    web.run("say two", thread_id="t")
    expect(page.locator(".answer .prose")).to_have_text(["one", "two"])
    expect(page.locator("#live")).to_be_hidden()


def test_a_slow_network_and_a_lost_one(visit, web, shop):
    web.run("say one", thread_id="t")
    page = signed_in_page(visit, web)
    slow_down(page)
    page.goto(f"{web.url}/threads/t")
    send(page, "refund")
    page.get_by_label("amount").fill("12")
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator(".answer").last).to_contain_text("Refunded 12.")
    assert shop.refunds == [("17", 12)]

    page.route("**/messages", lambda route: route.abort(), times=1)
    send(page, "say three")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(box(page)).to_have_value("say three")
    press(page, "Send")
    expect(page.locator(".answer .prose").last).to_have_text("three")
    expect(page.locator(".mine")).to_have_count(3)


def test_nine_live_threads_all_load_and_follow(visit, web, shop):
    pages = []
    for number in range(9):
        start_counting(web, f"t{number}")
        pages.append(visit(f"{web.url}/threads/t{number}"))
        has_status(pages[-1], "Working")
    shop.gate.is_open = True
    for page in pages:
        has_status(page, "Done")
        expect(page.locator(".mine, .handoff, .step, .answer")).to_have_count(4)


def test_a_deleted_thread_says_so_and_keeps_what_was_typed(visit, web):
    web.run("say one", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    box(page).fill("A long thought")
    web.delete("/api/threads/t").raise_for_status()
    expect(page.locator("#live")).to_have_text("This thread has been deleted.")
    expect(box(page)).to_have_value("A long thought")


def test_signing_out_ends_every_page(visit, web):
    page, other = visit(web.url), visit(f"{web.url}/inbox")
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(other.locator("#live")).to_contain_text("You are signed out")


def test_the_top_bar_fits_a_phone_with_large_text(visit, web):
    web.run("refund", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    page.set_viewport_size({"width": 320, "height": 700})
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    expect(page.locator(".bar .count")).to_have_text("1")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    for name in ("Sign out", "Send", "More"):
        place = page.get_by_role("button", name=name, exact=True).bounding_box()
        assert 0 <= place["x"] <= 320 - place["width"]
