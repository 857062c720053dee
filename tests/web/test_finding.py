"""Finding threads, starting them later, and deleting them, on the page and in the API."""

import json

from playwright.sync_api import expect
from support.browsing import has_status, press, send
from support.web import Shop, by_header


def ids(response):
    return [thread["id"] for thread in response.raise_for_status().json()]


def test_the_list_puts_the_last_changed_first_and_is_searched_and_filtered(visit, web, shop):
    for number in range(55):
        shop.team.run(f"say number{number}", thread_id=f"t{number}")
    shop.team.run("refund", thread_id="paused")
    page = visit(f"{web.url}/threads/t0")
    send(page, "say a heron")
    expect(page.locator(".answer")).to_have_count(2)
    has_status(page, "Done")

    page.goto(f"{web.url}/teams/shop")
    titles = page.locator(".list b")
    expect(titles.first).to_have_text("say number0")
    page.get_by_role("link", name="Show older threads").click()
    expect(titles).to_have_text([f"say number{number}" for number in range(6, 0, -1)])
    page.get_by_label("Search threads").fill("heron")
    press(page, "Search")
    expect(titles).to_have_text(["say number0"])
    page.wait_for_load_state()
    page.get_by_label("Search threads").fill("")
    page.get_by_label("Status").select_option("Paused")
    expect(titles).to_have_text(["refund"])


def test_the_api_finds_by_label_and_by_words_a_page_at_a_time(web):
    for number in range(5):
        web.run(f"say bird{number}", thread_id=f"t{number}", metadata={"even": number % 2 == 0})
    address, even = "/api/teams/shop/threads", {"metadata": json.dumps({"even": True}), "limit": 2}
    first = web.get(address, params=even)
    rest = web.get(address, params=even | {"after": first.json()[-1]["cursor"]})
    assert (ids(first), ids(rest)) == (["t4", "t2"], ["t0"])
    assert ids(web.get(address, params={"search": "bird3"})) == ["t3"]
    assert web.get("/api/threads/t1").json()["metadata"] == {"even": False}
    assert web.get(address, params={"metadata": "[]"}).json()["error"]["field"] == "metadata"


def test_what_waits_is_listed_a_page_at_a_time(web):
    asked = [r["id"] for r in web.run("refunds")["requirements"]]
    web.run("ship")
    first = web.get("/api/requirements", params={"kind": "approval", "limit": 2}).json()
    query = {"kind": "approval", "after": first[-1]["cursor"]}
    listed = [*first, *web.get("/api/requirements", params=query).json()]
    assert sorted(one["requirement"]["id"] for one in listed) == sorted(asked)
    assert web.get("/api/requirements?after=x").json()["error"]["field"] == "after"


def test_a_run_starts_at_its_time(web):
    def submit(thread_id, at):
        body = {"task": "say hi", "thread_id": thread_id, "at": at}
        return web.post("/api/teams/shop/runs", json=body)

    later = submit("later", "2099-01-01T09:00:00+01:00")
    assert (later.status_code, later.json()["status"]) == (202, "queued")
    assert later.json()["starts_at"].startswith("2099-01-01T08:00:00")
    assert "2099-01-01T08:00" in web.get("/teams/shop/threads/later").text
    submit("due", "2020-01-01T00:00:00Z")
    assert web.settled("due", "completed")["result"]["content"] == "hi"
    assert web.get("/api/threads/later").json()["status"] == "queued"
    assert submit("vague", "2099-01-01T09:00:00").json()["error"]["field"] == "at"


def test_a_user_deletes_and_erases_only_their_own(serve, tmp_path):
    shop = Shop(store=tmp_path / "own.db")
    web = serve(shop.team, Shop(name="other").team, store=tmp_path / "db", identify=by_header)
    for team, thread_id in (("shop", "a"), ("shop", "b"), ("other", "c")):
        web.as_user("first").run("say a heron", team, thread_id=thread_id)
    web.as_user("second").run("say mine", thread_id="mine")
    assert web.delete("/api/threads/a").status_code == 404
    assert web.delete("/api/users/first").status_code == 403
    assert ids(web.get("/api/teams/shop/threads?user_id=first")) == []

    assert web.as_user("first").delete("/api/threads/a").json() == {"deleted": "a"}
    assert web.delete("/api/users/first").json()["threads"] == 2
    assert [thread.id for thread in shop.team.threads()] == ["mine"]
    assert not [path for path in tmp_path.iterdir() if b"heron" in path.read_bytes()]


def test_where_users_are_not_told_apart_the_token_erases_anyone(web, shop):
    shop.team.run("say hi", user_id="a/b")
    assert web.delete("/api/users/a%2Fb").json()["threads"] == 1
