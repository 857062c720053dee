"""Needs you is whole and live, and lets a person decide there."""

from playwright.sync_api import expect
from support.browsing import has_status, press, ready, send
from support.web import WITH_STAFF, Shop


def test_it_follows_shows_arguments_and_takes_decisions(visit, web, shop):
    page = visit(f"{web.url}/inbox")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    web.run("refunds", thread_id="t")
    amounts, cards = page.get_by_label("amount"), page.locator(".ask")
    expect(amounts).to_have_text(["10", "20", "90"])
    amounts.last.fill("45")
    cards.first.get_by_role("button", name="Reject").click()
    expect(cards).to_have_count(2)
    cards.first.get_by_role("button", name="Approve").click()
    expect(page.locator(".bar .count")).to_have_text("1")
    expect(amounts).to_have_value("45")
    press(page, "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    web.settled("t", "completed")
    assert sorted(shop.refunds) == [("20", 20), ("90", 45)]


def test_it_drops_none_of_many(visit, web, shop):
    for _ in range(104):
        shop.team.run("refund")
    page = visit(f"{web.url}/inbox")
    expect(page.locator(".ask")).to_have_count(104)
    expect(page.locator(".bar .count")).to_have_text("104")


def test_it_lists_a_failed_thread_until_that_is_dismissed(visit, web):
    web.post("/api/teams/shop/runs", json={"task": "crash", "thread_id": "t"})
    page = visit(f"{web.url}/inbox")
    expect(page.locator(".stalled")).to_contain_text("Failed")
    press(page, "Dismiss")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    web.post("/api/teams/shop/runs", json={"task": None, "thread_id": "t"})
    expect(page.locator(".stalled")).to_contain_text("Failed")


def test_a_server_that_is_killed_during_an_approved_payment(visit, serve, apart, tmp_path):
    process, url = apart(store := str(tmp_path / "db"))
    paying, writing = visit(f"{url}/teams/shop"), visit(f"{url}/teams/shop")
    send(writing, "say Half| done.")
    expect(writing.locator(".draft .prose")).to_have_text("Half")
    send(paying, "pay")
    press(paying, "Approve")
    expect(paying.locator(".step")).to_contain_text("Working")
    process.kill()
    process.wait()
    shop = Shop()
    shop.gate.is_open = True
    serve(shop.team, store=store, port=int(url.rpartition(":")[2]))

    page = visit(f"{url}/inbox")
    expect(page.get_by_role("heading", name="Did this happen?")).to_be_visible()
    expect(page.locator(".stalled")).to_contain_text("Interrupted")
    press(page, "Retry")
    press(page, "Skip it")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    has_status(writing, "Done")
    expect(paying.locator(".step .status")).to_have_text("Skipped, outcome unknown")
    assert not shop.refunds


def test_a_manager_follows_a_link_and_the_customer_sees_the_result(visit, serve, shop):
    web = serve(shop.team, **WITH_STAFF)
    visit.context.set_extra_http_headers({"x-user": "manager"})
    web.as_user("customer").run("refund", thread_id="t")
    customer = visit(web.url)
    customer.set_extra_http_headers({"x-user": "customer"})
    customer.goto(f"{web.url}/threads/t")
    has_status(customer, "Waiting")
    expect(customer.get_by_role("button", name="Approve")).to_have_count(0)

    [waiting] = web.as_user("manager").get("/api/requirements").json()
    manager = visit(waiting["link"])
    ready(manager)
    expect(manager.locator(".ask")).to_contain_text("for customer")
    manager.get_by_label("amount").fill("30")
    press(manager, "Approve")
    for page in (manager, customer):
        expect(page.locator(".decided")).to_contain_text("Approved with changes by manager")
    expect(customer.locator(".answer")).to_contain_text("Refunded 30.")
