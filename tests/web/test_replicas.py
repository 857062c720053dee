"""Servers in two processes, on one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor

import httpx
from playwright.sync_api import expect
from support.browsing import has_status, press, send
from support.web import WITH_STAFF


def test_a_page_on_one_replica_follows_a_run_on_another(serve, apart, shop, postgres_url):
    web = serve(shop.team, store=postgres_url)
    web.run("say hi", thread_id="t")
    _, other = apart(postgres_url)
    address = f"{other}/teams/shop/threads/t/live"
    with httpx.stream("GET", address, headers=web.headers, timeout=20, trust_env=False) as live:
        lines = live.iter_lines()
        assert any("status completed" in line for line in lines)
        web.post("/teams/shop/threads/t/messages", data={"text": "count"})
        assert any("stocktake" in line for line in lines)
        shop.gate.is_open = True
        assert any("In short: All there." in line for line in lines)


def test_a_customer_on_one_replica_and_a_manager_on_the_other(
    visit, serve, apart, shop, postgres_url
):
    web = serve(shop.team, store=postgres_url, **WITH_STAFF)
    _, other = apart(postgres_url, "staffed")
    visit.context.set_extra_http_headers({"x-user": "customer"})
    customer, manager = visit(f"{other}/teams/shop"), visit.context.new_page()
    manager.set_extra_http_headers({"x-user": "manager"})
    manager.goto(f"{web.url}/inbox")  # the other replica's cookie signs it in

    send(customer, "refund")
    has_status(customer, "Waiting")
    manager.get_by_label("amount").fill("25")
    press(manager, "Approve")
    expect(customer.locator(".answer")).to_contain_text("Refunded 25.")
    assert web.as_user("manager").get("/api/teams/shop/threads").json() == []

    [asked] = web.as_user("customer").run("refund", thread_id="t")["requirements"]

    def approve(url, user):
        decisions = [{"id": asked["id"], "action": "approve"}]
        headers = {**web.headers, "x-user": user}
        return web.post(f"{url}/api/threads/t/decisions", json=decisions, headers=headers)

    with ThreadPoolExecutor() as pool:
        users = ["customer", "customer", "manager", "manager"]
        answers = pool.map(approve, [web.url, other] * 2, users)
    assert sorted(answer.status_code for answer in answers) == [200, 403, 403, 409]
    assert web.get("/api/threads/t/events").text.count("event: tool_started") == 1

    assert web.delete(f"{other}/api/users/customer").json()["threads"] == 2
    expect(customer.locator("#live")).to_have_text("This thread has been deleted.")
