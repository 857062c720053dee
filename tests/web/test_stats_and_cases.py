"""A team's Stats and Cases tabs."""

import asyncio
import json
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html
from playwright.sync_api import expect
from support.browsing import press
from support.evaluating import desk
from support.web import Shop, until

from teamgraph.testing import ScriptedModel, call
from teamgraph.views.stats import Figures
from teamgraph.web.plots import MOST_BARS, plots_of

MARKUP = "<img src=x onerror=alert(1)>"
CASES = "/teams/shop/cases"


def dom(web, path):
    response = web.get(path)
    assert response.status_code == 200, response.text
    return html.fromstring(response.text)


def titles(web, path):
    return dom(web, path).xpath("//ul[@class='list']//b/text()")


def results(web):
    """What the page says of each case, once the evaluation has ended."""
    rows = until(lambda: dom(web, CASES).xpath("//*[@id='results']//li"))
    return {
        row.findtext(".//b"): row.xpath("string(.//*[contains(@class, 'status')])") for row in rows
    }


def change_wording(shop, old, new):
    """From now on the lead says `new` in place of `old`."""
    complete = shop.model.complete

    async def reworded(request, listener=None):
        reply = await complete(request, listener)
        if request.path[-1] == "lead":
            reply.text = reply.text.replace(old, new)
        return reply

    shop.model.complete = reworded


def test_each_figure_leads_to_its_threads(web, shop):
    shop.team.run("find", metadata={"plan": MARKUP})
    shop.team.run("break", metadata={"plan": 2})
    web.post("/api/teams/shop/runs", json={"task": "crash"})
    page = dom(web, "/teams/shop/stats")

    def behind(path):
        return titles(web, page.xpath(f"{path}/@href")[0])

    assert page.xpath("//*[@class='totals']//b/text()")[:2] == ["3", "1"]
    assert (
        behind("//a[span='Failed']") == behind("//*[contains(@class, 'failures')]//a") == ["crash"]
    )
    assert behind("//tr[th/a='billing']/th/a") == ["break", "find"]
    assert behind("//tr[th/a='billing']/td[2]/a") == ["break"]
    assert behind("//a[.='look_up']") == behind(f"//a[.='{MARKUP}']") == ["find"]
    assert behind("//th/a[.='2']") == ["break"]
    assert behind("//*[@aria-label='By Day']//th/a") == ["crash", "break", "find"]
    assert titles(web, "/teams/shop/stats/threads?last=2020-01-01") == []
    assert not page.xpath("//main//img")


def test_a_long_list_of_threads_has_pages(web, shop):
    for number in range(52):
        shop.team.run(f"say {number}")
    [following] = dom(web, "/teams/shop/stats/threads?status=completed").xpath(
        "//a[.='Next threads']/@href"
    )
    assert titles(web, following) == ["say 1", "say 0"]


@pytest.mark.parametrize(
    "query",
    [
        "?days=0",
        "/threads?first=0001-01-01",
        "/threads?order=id",
        "/threads?skip=-1",
        "/threads?name=a&value={",
        "/threads?tool=%00",
    ],
)
def test_a_bad_address_is_refused(web, query):
    assert web.get(f"/teams/shop/stats{query}").status_code == 400


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.integers(0, 2000), st.integers(1, 10**9), min_size=1))
def test_bars_cover_every_day_once_and_fit_their_plot(runs_by_day):
    first = date(2020, 1, 1)
    days = {first + timedelta(day): Figures(runs=runs) for day, runs in runs_by_day.items()}
    bars = plots_of(days, first, max(days))[0].bars
    assert len(bars) <= MOST_BARS and 50 <= max(bar.height for bar in bars) <= 100
    assert sum((bar.last - bar.first).days + 1 for bar in bars) == max(runs_by_day) + 1
    assert sum(int(bar.text.split()[0].replace(",", "")) for bar in bars) == sum(
        runs_by_day.values()
    )


def test_users_see_only_their_own_figures_cases_and_results(serve, shop):
    def identify(request):
        return request.headers["x-user"]

    web = serve(shop.team, identify=identify, trust_users=True)
    web.headers["x-user"] = "first"
    web.run("say heron", thread_id="t", metadata={"heron": 1})
    web.post("/teams/shop/threads/t/case")
    web.post(CASES, data={"scorer": "same"})
    assert results(web) == {"say heron": "Passes"}

    web.headers["x-user"] = "second"
    web.run("say crow")
    assert dom(web, "/teams/shop/stats").xpath("//*[@class='totals']//b/text()")[0] == "1"
    for path in ("stats", "stats?by=other", "stats/threads", "cases"):
        assert "heron" not in web.get(f"/teams/shop/{path}").text
    assert web.get("/teams/shop/threads/t/case/compare").status_code == 404
    assert web.post("/teams/shop/threads/t/case", data={"remove": "1"}).status_code == 404

    untrusted = serve(shop.team, identify=identify)
    untrusted.headers["x-user"] = "first"
    assert "Cases" not in dom(untrusted, "/teams/shop/stats").xpath("//nav/a/text()")
    assert (untrusted.get(CASES).status_code, untrusted.post(CASES).status_code) == (403, 403)


def test_a_case_stays_as_it_was_saved_and_can_expect_another_answer(serve, any_store):
    shop = Shop(store=any_store)
    web = serve(shop.team)
    web.run("say wrong", thread_id="t")
    web.post("/teams/shop/threads/t/case")
    web.run("say later", thread_id="t")
    web.post("/teams/shop/threads/t/case", data={"expected": "right\0"})
    change_wording(shop, "wrong", "right\0")
    web.post(CASES, data={"scorer": "same"})
    assert results(web) == {"say wrong": "Better"}

    web.post("/teams/shop/threads/t/delete")
    assert "No cases yet" in web.get(CASES).text
    assert asyncio.run(shop.team.storage.db.rows("select * from saved_cases")) == []
    assert web.post(CASES, data={"scorer": "same"}).status_code == 400


def test_the_teams_model_judges_and_only_chosen_tools_really_run(serve):
    orders, ran = [1], []

    def find(order: int) -> str:
        ran.append(order)
        return f"Order {order}."

    def reply(request):
        last = request.messages[-1]
        if request.path[-1] == "judge":
            shown = json.loads(last["content"].splitlines()[0])
            return json.dumps({"reason": MARKUP, "passed": shown["answer"] == shown["expected"]})
        return last["content"] if last["role"] == "tool" else call("find", order=orders[-1])

    web = serve(desk(ScriptedModel(reply), find).replace(name="shop"))
    web.run("Find.", thread_id="t")
    web.post("/teams/shop/threads/t/case")
    orders.append(2)
    assert web.post(CASES, data={"scorer": "judge", "rubric": " "}).status_code == 400
    web.post(CASES, data={"scorer": "judge", "rubric": "It agrees."})
    assert (results(web), ran) == ({"Find.": "Worse"}, [1])
    assert "turn on find" in web.get(CASES).text

    web.post(CASES, data={"scorer": "judge", "rubric": "It agrees.", "live": "find"})
    assert (results(web), ran) == ({"Find.": "Worse"}, [1, 2])
    assert f"The judge says: {MARKUP}" in dom(web, CASES).text_content()


def test_an_evaluation_runs_once_at_a_time_and_can_be_stopped(web, shop):
    shop.gate.is_open = True
    web.run("count", thread_id="t")
    web.post("/teams/shop/threads/t/case")
    shop.gate.is_open, complete = False, shop.model.complete

    async def slow(request, listener=None):
        await shop.gate.wait()
        return await complete(request, listener)

    shop.model.complete = slow
    web.post(CASES, data={"scorer": "same"})
    assert "0 of 1 case run" in web.get(CASES).text
    assert web.post(CASES, data={"scorer": "same"}).status_code == 409
    web.post(CASES, data={"stop": "1"})
    assert "Run 1 case" in web.get(CASES).text


def test_a_saved_thread_that_got_worse_opens_at_its_first_difference(web, shop, visit):
    paused = web.run("refund", thread_id="paid")
    shop.team.resume("paid", shop.team.thread(paused["thread_id"]).requirements[0].approve())
    web.run(f"say {MARKUP}", thread_id="other")
    web.post("/teams/shop/threads/other/case")
    page = visit(f"{web.url}/teams/shop/threads/paid")
    press(page, "More")
    press(page, "Save as a case")
    expect(page.get_by_text("Expects: In short: Refunded 40.")).to_be_visible()

    change_wording(shop, "Refunded", "Kept")
    page.get_by_label("Each answer must be the expected one").check()
    press(page, "Run 2 cases")
    expect(page.locator("#results .status")).to_have_text(["Worse", "Passes"])
    page.get_by_role("link", name="Compare").first.click()
    expect(page.locator("#first-difference")).to_contain_text("Kept")
    expect(page.locator("#first-difference")).to_be_in_viewport()
    assert (len(shop.refunds), len(shop.team.threads())) == (1, 2)
