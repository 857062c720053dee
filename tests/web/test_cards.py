"""A card runs what it shows, and afterwards says what ran."""

import random

import pytest
from playwright.sync_api import expect
from support.browsing import asks_before_leaving, has_status, press, ready
from support.web import Shop, by_header

from teamgraph import Agent, Limits, Team, tool
from teamgraph.testing import ScriptedModel, call

LETTER = {
    "to": ["a@example.com", "b@example.com"],
    "body": 'Dear "you",\nAll is well.',
    "urgent": False,
    "items": [{"sku": "A", "count": 1}, {"sku": "B", "count": 2}],
}


def asking(serve, function, arguments, **options):
    model = ScriptedModel([call(function.__name__, **arguments), "Done."])
    agent = Agent("a", tools=[tool(function, approval=True)], model=model)
    web = serve(Team("shop", [agent], mode="pipeline"), **options)
    web.as_user("boss").run("Go", thread_id="t")
    return web


def test_approve_runs_the_fields_as_they_were_edited(visit, serve):
    sent = []

    def mail(to: list[str], body: str, urgent: bool, items: list[dict], cc: str | None = None):
        sent.append((to, body, urgent, items, cc))

    web = asking(serve, mail, LETTER, identify=by_header, may_decide=lambda *_: True)
    visit.context.set_extra_http_headers({"x-user": "boss"})
    page = visit(f"{web.url}/threads/t")
    ready(page)
    expect(page.get_by_label("body")).to_have_value(LETTER["body"])
    page.get_by_label("body").fill('Dear "you",\nAll is lost.')
    page.get_by_label("to", exact=True).fill("b@example.com\nc@example.com\n")
    page.get_by_label("urgent").select_option("true")
    page.get_by_label("Leave out item 1").check()
    page.get_by_label("count").last.fill("3")
    page.get_by_label("cc").fill("42")
    page.get_by_label("Leave out item 1").press("Enter")
    assert asks_before_leaving(page) and not sent
    press(page, "Approve")
    has_status(page, "Done")
    to, items = ["b@example.com", "c@example.com"], [{"sku": "B", "count": 3}]
    assert sent == [(to, 'Dear "you",\nAll is lost.', True, items, "42")]
    for _ in ("live", "read back"):
        expect(page.locator(".decided")).to_contain_text("Approved with changes by boss")
        expect(page.locator(".decided dd").nth(2)).to_have_text("true changed from false")
        page.reload()


def odd_value(chance, depth=0):
    texts = ["", " a ", "\nb\n", "c\r\nd\re", "</textarea>", "1", "é\t\u202e", "null"]
    if depth > 5 or chance.random() < 0.5:
        return chance.choice([*texts, None, True, 0, 1.0, -2.5e-9, 10**25])
    values = [odd_value(chance, depth + 1) for _ in range(chance.randint(0, 3))]
    if chance.random() < 0.5:
        return values
    return {chance.choice([*texts, "a/b", "0"]): value for value in values}


def test_a_form_that_is_not_touched_approves_exactly_what_was_asked(visit, serve):
    chance, given = random.Random(3), []
    data = {str(number): odd_value(chance) for number in range(6)}
    more = {str(number): odd_value(chance) for number in range(12)}

    def save(data: dict, more: dict):
        given.append((data, more))

    web = asking(serve, save, {"data": data, "more": more})
    page = visit(f"{web.url}/threads/t")
    press(page, "Approve")
    expect(page.locator(".decided b")).to_have_text("Approved:")
    has_status(page, "Done")
    assert repr(given) == repr([(data, more)])


def test_continue_allows_the_whole_limit_again(visit, serve):
    web = serve(Shop(limits=Limits(steps=5)).team)
    web.run("loop", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    for limit in (10, 15):
        expect(page.locator(".ask")).to_contain_text("Continue allows 5 more steps.")
        press(page, "Continue")
        expect(page.locator(".ask")).to_contain_text(f"limit of {limit} steps")
    expect(page.locator(".decided").last).to_contain_text("Allowed 5 more steps.")
    page.get_by_text("Change the limit").click()  # so that no button passes the figure over
    expect(page.locator(".ask .primary:visible")).to_have_text(["Set and continue"])


@pytest.mark.parametrize(
    ("limits", "words"),
    [(Limits(handoffs=1), "allows 1 more handoff."), (Limits(cost=1e-6), "under $0.0001")],
)
def test_small_amounts_read_well(visit, serve, limits, words):
    model = ScriptedModel(lambda _: "Yes.", price=(1, 1))
    team = Team("shop", list(map(Agent, "abcd")), mode="pipeline", model=model, limits=limits)
    if limits.cost is None:
        script = [call("handoff", to="b", message="Go"), call("handoff", to="a", message="Go")]
        team = team.replace(mode="swarm", model=ScriptedModel(script))
    web = serve(team)
    web.run("Go", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    expect(page.locator("main")).to_contain_text(words)
    expect(page.locator("main")).not_to_contain_text("$0.0000")
