"""Making and changing a team in Chromium."""

import json
from datetime import timedelta

from playwright.sync_api import expect
from support.browsing import press, ready

from teamgraph import load_team
from teamgraph.testing import AutoModel, ScriptedModel


def at_step(page, name):
    expect(page.locator("[aria-current=step]")).to_have_text(name)


def test_the_wizard_makes_the_team_that_was_clicked(visit, serve, shop, tmp_path):
    web = serve(shop.team, model=AutoModel())
    page = visit(web.url + "/")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.get_by_role("link", name="New team").click()
    page.get_by_label("Name").fill("Shop")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("already a team")
    page.get_by_label("Name").fill("desk")
    page.get_by_label("Goal", exact=True).fill("Answers letters")
    page.keyboard.press("Enter")

    at_step(page, "Members")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("needs a member")
    press(page, "Add writer")
    expect(page.get_by_label("Role in this team")).to_have_value("Letters")
    for number, name in ((2, "checker"), (3, "boss")):
        press(page, "New agent")
        card = page.get_by_role("group", name=f"Member {number}")
        expect(card.get_by_label("Name")).to_be_focused()
        page.keyboard.type(name)
    card.get_by_label("Leads the team").check()
    for number in (4, 5):
        press(page, "New agent")
        expect(page.locator(".person")).to_have_count(number)
    for number in (4, 3):
        page.get_by_role("button", name="Remove").last.click()
        expect(page.locator(".person")).to_have_count(number)
    page.get_by_label("Role in this team").nth(1).fill("Drafts")
    press(page, "Next")

    connections = page.get_by_role("list", name="Connections")
    page.get_by_label("Route").check()
    ready(page)
    for one, other, shown in (
        ("boss", "checker", "boss → writer"),
        ("writer", "checker", "boss → writer writer → checker"),
    ):
        page.get_by_role("button", name=one).press("Enter")
        expect(page.get_by_role("button", name=one, pressed=True)).to_be_focused()
        press(page, other)
        expect(connections).to_have_text(shown)
        expect(page.locator(".notice.bad")).to_have_count(int(one == "boss"))
    press(page, "Back")
    at_step(page, "Members")
    press(page, "Next")
    expect(connections).to_have_text("boss → writer writer → checker")
    press(page, "Next")

    page.get_by_role("radiogroup", name="Make a payment").get_by_label("Never").check()
    page.get_by_role("radiogroup", name="Visit a new site").get_by_label("Always ask").check()
    page.get_by_label("Wait for approvals").fill("5")
    page.get_by_label("Steps").fill("25")
    page.get_by_label("Shared memory").check()
    press(page, "Create and start a thread")
    expect(page.get_by_label("Team", exact=True)).to_have_value("desk")
    page.get_by_label("Message", exact=True).fill("Write one")
    press(page, "Send")
    expect(page.locator(".answer")).to_contain_text("Done by checker.")

    page.get_by_role("link", name="desk").click()
    page.get_by_role("link", name="Rules and limits").click()
    page.get_by_label("Handoffs").wait_for()
    ready(page)
    page.get_by_label("Handoffs").fill("7")
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Routines").click(no_wait_after=True)
    press(page, "Save changes")
    expect(page.get_by_text("Saved.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    team = load_team(file)
    assert (file.name, team.role, team.mode.name) == ("desk.yaml", "Answers letters", "route")
    assert team.handoffs == {"boss": ("writer",), "writer": ("checker",), "checker": ()}
    assert (team.lead.name, team.members[0].role, team.memory) == ("boss", "Drafts", True)
    assert (team.rules.ask, team.rules.never) == (("new_site",), ("payment",))
    assert team.rules.approval_timeout == timedelta(minutes=5)
    assert (team.limits.steps, team.limits.handoffs) == (25, 7)

    press(page, "Delete")
    page.get_by_label("Delete its memories").check()
    press(page, "Delete the team")
    press(page, "Import")
    page.get_by_label("Team file").set_input_files(file)
    page.get_by_role("dialog").get_by_role("button", name="Import").click()
    expect(page.get_by_label("Goal", exact=True)).to_have_value("Answers letters")
    assert asked == ["beforeunload"], "Only leaving what is unsaved asks first."


def test_a_description_fills_the_wizard(visit, serve):
    members = [{"name": n, "role": "", "instructions": "", "tools": ["fetch_page"]} for n in "ab"]
    proposal = {
        "name": "scouts",
        "role": "",
        "mode": "swarm",
        "instructions": "",
        "members": members,
    }
    model = ScriptedModel([RuntimeError("No key."), json.dumps(proposal)])
    page = visit(serve(model=model).url + "/")
    expect(page.get_by_role("heading", name="No teams yet")).to_be_visible()
    press(page, "Plan a weekend trip on a budget")
    press(page, "Suggest a team")
    expect(page.get_by_role("alert")).to_contain_text("No key.")
    press(page, "Suggest a team")
    expect(page.get_by_label("Name")).to_have_value("scouts")
    assert model.requests[1].messages[-1]["content"] == "Plan a weekend trip on a budget"
    for step in ("Members", "How they work", "Rules and limits"):
        press(page, "Next")
        at_step(page, step)
    press(page, "Create")
    expect(page.get_by_role("heading", name="No threads yet")).to_be_visible()
