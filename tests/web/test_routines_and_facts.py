"""A team's routines and facts, in Chromium."""

from playwright.sync_api import expect
from support.browsing import press
from support.setting_up import HeldPosts, click

from teamgraph.workers import Routines


def test_a_routine_is_paused_edited_resumed_and_removed_after_a_question(visit, web, shop):
    routines = Routines(shop.team)
    page = visit(web.url + "/teams/shop/routines")
    adding = page.locator("form.card")
    adding.get_by_label("Task").fill("Count the stock")
    press(page, "Add routine")
    expect(adding.get_by_label("Task")).to_have_value("")
    adding.get_by_label("Task").fill("Half a thought")
    adding.get_by_label("Schedule").fill("1 2 3")
    press(page, "Pause")
    expect(page.get_by_role("listitem").filter(has_text="Count")).to_contain_text("· Paused")

    press(page, "Edit")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Task").fill("Count the till")
    dialog.get_by_label("Schedule").fill("often")
    click(dialog, "Save")
    expect(page.get_by_role("alert")).to_contain_text("five fields")
    click(dialog, "Every hour")
    click(dialog, "Save")
    expect(dialog).to_have_count(0)
    [routine] = routines.list()
    assert (routine.name, routine.cron, routine.paused) == ("Count the till", "0 * * * *", True)
    press(page, "Resume")
    expect(page.get_by_text("Next on")).to_be_visible()

    press(page, "Remove")
    click(dialog, "Cancel")
    assert routines.list()
    press(page, "Remove")
    click(dialog, "Remove")
    expect(page.get_by_text("No routines yet")).to_be_visible()
    expect(adding.get_by_label("Task")).to_have_value("Half a thought")
    expect(adding.get_by_label("Schedule")).to_have_value("1 2 3")
    page.on("dialog", lambda asked: asked.dismiss())
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Members").click(no_wait_after=True)


def test_a_fact_is_edited_and_forgotten_after_a_question(visit, web, shop):
    memories = shop.team.memories()
    memories.add("Lives in Lisbon")
    page = visit(web.url + "/teams/shop/memory")
    expect(page.locator(".notice")).not_to_contain_text("memory=True")
    dialog, network = page.get_by_role("dialog"), HeldPosts(page)
    page.get_by_label("A fact to remember").fill("Likes tea")
    page.get_by_role("button", name="Remember").click()
    page.get_by_role("button", name="Edit").click()
    dialog.get_by_role("textbox").fill("Lives in Porto")
    network.release()
    expect(page.get_by_role("listitem")).to_have_count(2)
    click(dialog, "Save")
    expect(dialog).to_have_count(0)
    assert [fact.text for fact in memories] == ["Lives in Porto", "Likes tea"]
    click(page.get_by_role("listitem").first, "Forget")
    assert len(memories) == 2
    click(dialog, "Forget")
    expect(page.get_by_role("listitem")).to_have_count(1)
