"""Writing to a busy thread, Edit and Regenerate, on the page and in the API."""

import pytest
from playwright.sync_api import expect
from support.browsing import attach, box, has_status, press, ready, send
from support.web import WITH_STAFF, Gate, Haltingly, by_header, events_in, until

from teamgraph import Agent, Team


def edit(page, number, text):
    ready(page)
    page.get_by_role("button", name="Edit", exact=True).nth(number).click()
    page.get_by_label("Edited message").fill(text)
    press(page, "Save and send")


def conversation(page):
    return page.locator(".mine p, .message:not(.draft) .prose")


def is_the_same_after_a_reload(page):
    def feed():
        return " ".join(page.locator("#feed").text_content().split())

    live = feed()
    page.reload()
    return feed() == live


def test_a_message_steers_a_running_thread_and_one_with_a_file_waits(visit, web, shop):
    page = visit(f"{web.url}/teams/shop")
    send(page, "count")
    expect(page.locator(".step")).to_contain_text("Working")
    send(page, "say Steered.")
    expect(page.locator(".written .status")).to_have_text(["Not read yet"])
    expect(box(page)).to_have_value("")
    attach(page, "note.txt")
    send(page, "say Next.")
    expect(page.locator(".written .status")).to_have_text(["Not read yet", "Queued"])
    assert web.get(page.locator(".mine a").get_attribute("href")).text == "A note."
    expect(page.get_by_role("button", name="Edit", exact=True)).to_have_count(0)

    shop.gate.is_open = True
    said = ["count", "say Steered.", "Steered.", "say Next.", "Next."]
    expect(conversation(page)).to_have_text(said)
    expect(page.locator(".written .status")).to_have_count(0)
    has_status(page, "Done")
    assert is_the_same_after_a_reload(page)

    edit(page, 1, "say Changed.")
    expect(conversation(page)).to_have_text(["count", "say Changed.", "Changed."])
    has_status(page, "Done")
    edit(page, 0, "say First.")
    expect(conversation(page)).to_have_text(["say First.", "First."])


@pytest.mark.parametrize("speaker", ["lead", "member", "nested"])
def test_an_answer_that_missed_a_message_reads_withdrawn(visit, serve, speaker):
    model = Haltingly(["In |English.", "En français."], gate := Gate())
    members = [Agent("writer")]
    if speaker == "nested":
        members = [Team("inner", members, mode="swarm")]
    team = Team("desk", members, mode="coordinate" if speaker == "lead" else "swarm", model=model)
    page = visit(f"{serve(team).url}/teams/desk")
    send(page, "Write.")
    expect(page.locator("#speaking")).to_contain_text("In")
    send(page, "In French.")
    expect(page.locator(".written .status")).to_have_text(["Not read yet"])
    gate.is_open = True

    expect(page.locator(".answer .prose")).to_have_text(["En français."])
    expect(page.locator(".withdrawn .prose")).to_have_text(["In English."])
    expect(page.locator(".withdrawn header")).to_contain_text("withdrawn, since you wrote again")
    assert "The user wrote" not in page.locator("#feed").text_content()
    assert is_the_same_after_a_reload(page)


def test_queued_messages_stay_below_an_edit_and_in_their_order(visit, web, shop):
    web.run("refund", thread_id="t")
    page = visit(f"{web.url}/threads/t")
    for text in ("pay", "say Last."):
        attach(page, "note.txt")
        send(page, text)
        expect(page.locator(".written:has(.queued) .mine p").last).to_have_text(text)
        expect(box(page)).to_have_value("")
    edit(page, 0, "ship")
    expect(page.locator(".mine p")).to_have_text(["ship", "pay", "say Last."])
    expect(page.get_by_label("street")).to_be_visible()
    assert is_the_same_after_a_reload(page)

    edit(page, 0, "say First.")
    expect(conversation(page)).to_have_text(["say First.", "First.", "pay", "say Last."])
    expect(page.locator(".written .status")).to_have_text(["Queued"])


def test_an_edit_of_a_message_that_was_answered_during_a_wait_takes_its_place(visit, web, shop):
    web.run("refund", thread_id="t")
    for text in ("One?", "Two?", "Three?"):
        web.run(text, thread_id="t", if_busy="steer")
    page = visit(f"{web.url}/threads/t")
    edit(page, 2, "Other?")
    answer = "That is waiting for a decision."
    said = ["refund", "One?", answer, "Other?", answer]
    expect(conversation(page)).to_have_text(said)
    assert [message.content for message in shop.team.thread("t").messages] == said
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert is_the_same_after_a_reload(page)


def test_a_fork_does_not_show_what_is_queued_for_the_original(visit, web, shop):
    web.run("refund", thread_id="t")
    shop.team.submit("say Later.", thread_id="t", if_busy="queue")
    web.run("Any news?", thread_id="t", if_busy="steer")
    thread = shop.team.thread("t")
    fork = thread.fork(thread.steps()[-1].index)
    assert thread.queued and not fork.queued
    page = visit(f"{web.url}/threads/{fork.id}")
    expect(page.locator(".mine p")).to_have_text(["refund", "Any news?"])


def test_a_customer_is_answered_while_their_refund_waits(visit, serve, shop):
    web = serve(shop.team, **WITH_STAFF)
    [asked] = web.as_user("customer").run("refund", thread_id="t")["requirements"]
    visit.context.set_extra_http_headers({"x-user": "customer"})
    page = visit(f"{web.url}/threads/t")
    send(page, "Any news?")
    expect(page.locator(".answer .prose")).to_have_text(["That is waiting for a decision."])
    has_status(page, "Waiting")
    assert [one.id for one in shop.team.requirements()] == [asked["id"]] and not shop.refunds
    assert is_the_same_after_a_reload(page)


def test_edit_and_regenerate_replace_what_followed_and_say_what_was_done(visit, web, shop):
    web.run("say One.", thread_id="t")
    web.run("find", thread_id="t")
    page, other = visit(f"{web.url}/threads/t"), visit(f"{web.url}/threads/t")
    box(page).fill("Not sent yet")
    edit(page, 1, "say Two.")
    for each in (page, other):
        expect(conversation(each)).to_have_text(["say One.", "One.", "say Two.", "Two."])
    expect(page.locator(".note")).to_contain_text("not undone: look_up.")
    expect(box(page)).to_have_value("Not sent yet")

    asked = len(shop.model.requests)
    press(page, "Regenerate")
    until(lambda: len(shop.model.requests) > asked)
    web.settled("t", "completed")
    edit(other, 0, "say Three.")
    expect(conversation(page)).to_have_text(["say Three.", "Three."])
    expect(page.get_by_role("heading", level=1)).to_have_text("say Three.")
    has_status(page, "Done")
    assert is_the_same_after_a_reload(page)


def test_regenerate_does_not_pay_twice(visit, web, shop):
    page = visit(f"{web.url}/teams/shop")
    send(page, "refund")
    press(page, "Approve")
    press(page, "Regenerate")
    expect(page.get_by_role("heading", name="Already done")).to_be_visible()
    press(page, "Use its result")
    expect(page.locator(".decided")).to_contain_text("The earlier result was used")
    expect(page.locator(".answer")).to_contain_text("Refunded 40.")
    assert shop.refunds == [("17", 40)]


def test_an_edit_that_is_closed_unsent_is_not_lost(visit, web):
    for task in ("say One.", "say Two."):
        web.run(task, thread_id="t")
    page = visit(f"{web.url}/threads/t")
    ready(page)
    buttons = page.get_by_role("button", name="Edit", exact=True)
    buttons.first.click()
    page.get_by_label("Edited message").fill("Half an edit")
    page.keyboard.press("Escape")
    buttons.last.click()  # it asks first, and is told no
    buttons.first.click()
    expect(page.get_by_label("Edited message")).to_have_value("Half an edit")


def test_the_terminal_shows_a_message_that_steers(shop, capsys):
    shop.team.run("refund", thread_id="t")
    shop.team.print_response("Any news?", thread_id="t", if_busy="steer")
    printed = capsys.readouterr().out
    assert "user writes: Any news?" in printed
    assert printed.count("That is waiting for a decision.") == 1


@pytest.mark.parametrize(
    ("if_busy", "endings"),
    [
        ("steer", ["run_completed"]),
        ("queue", ["run_completed", "run_completed"]),
        ("interrupt", ["run_cancelled", "run_completed"]),
    ],
)
def test_the_api_takes_a_message_for_a_busy_thread(web, shop, if_busy, endings):
    web.post("/new", data={"team": "shop", "text": "count"})
    until(lambda: shop.gate.is_reached)
    [thread] = shop.team.threads()
    body = {"task": "say Hi.", "thread_id": thread.id}
    assert web.post("/api/teams/shop/runs", json=body).status_code == 409

    body |= {"if_busy": if_busy, "stream": True}
    with web.stream("POST", "/api/teams/shop/runs", json=body) as response:
        events = events_in(response)
        assert next(events)["type"] == "message_received"
        queued = web.get(f"/api/threads/{thread.id}").json()["queued"]
        shop.gate.is_open = True
        assert [*events][-1]["type"] == "run_completed"

    assert queued == ([] if if_busy == "steer" else ["say Hi."])
    assert [event.type for event in thread.events() if hasattr(event, "result")] == endings
    assert [one.content for one in thread.messages if one.role == "user"] == ["count", "say Hi."]


def test_the_api_edits_and_regenerates(web, shop):
    web.run("say One.", thread_id="t")
    edited = {"index": 0, "text": "say Two.", "run_id": "r"}
    for _ in ("once", "retried"):
        assert web.post("/api/threads/t/edit", json=edited).json()["content"] == "Two."
    assert web.post("/api/threads/t/regenerate").json()["content"] == "Two."
    assert len(shop.model.requests) == 3
    messages = web.get("/api/threads/t").json()["messages"]
    assert [message["content"] for message in messages] == ["say Two.", "Two."]
    for field, fault in (("index", {"index": 1}), ("index", {"index": 9}), ("text", {"text": " "})):
        refused = web.post("/api/threads/t/edit", json={"index": 0, "text": "x"} | fault)
        assert (refused.status_code, refused.json()["error"]["field"]) == (400, field)


def test_a_message_does_not_answer_a_question_that_is_for_another(serve, shop):
    web = serve(shop.team, identify=by_header, may_decide=lambda user, _: user == "manager")
    web.as_user("customer").run("ship", thread_id="t")
    result = web.run("say Rue A", thread_id="t", if_busy="steer")
    assert result["status"] == "paused" and not shop.team.thread("t").decisions
