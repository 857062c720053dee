"""Setting up a team in Chromium: pages say what is true, and lose nothing."""

import json

import pytest
from playwright.sync_api import expect
from support.browsing import press, ready, send
from support.setting_up import (
    HeldPosts,
    at_step,
    choose,
    click,
    connections,
    create,
    import_file,
    made,
    make,
    member,
    next_to,
    save,
)
from support.web import Gate, until

from teamgraph import Agent, Team, load_team
from teamgraph.testing import AutoModel, ScriptedModel

DESK = "{name: desk, instructions: Be kind., members: [{name: a}, {name: b}, {name: c}]}"
CHAIN = DESK[:-1] + ", handoffs: {lead: [a], a: [b], b: [c]}}"
PYTHON_WORDS = ("trust=", "price=", "`", "members[", "Limits(", "handoffs")


@pytest.fixture
def web(serve):
    return serve(model=ScriptedModel(lambda request: "OK"))


def refusal(page, text):
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text(text)
    assert not [word for word in PYTHON_WORDS if word in alert.inner_text()]


def test_a_reordered_pipeline_runs_every_member_in_its_new_order(visit, web):
    page = visit(web.url + "/wizard?template=content-studio")
    create(page)
    page.get_by_role("link", name="Members").click()
    click(member(page, 3), "Move up")
    save(page)
    page.get_by_role("link", name="How they work").click()
    shown = "lead → strategist, editor strategist → editor editor → writer"
    expect(connections(page)).to_have_text(shown)
    team = made(web, "content-studio")
    steps = team.thread(team.run("Write").thread_id).steps()
    assert [step.member for step in steps] == ["strategist", "editor", "writer", "lead"]

    press(page, "strategist")
    press(page, "editor")
    press(page, "Save changes")
    expect(page.locator("#alert")).to_contain_text("No work can reach editor")


def test_a_drawn_map_outlives_another_mode_review_and_another_lead(visit, web):
    make(web, DESK)
    page = visit(web.url + "/teams/desk/setup/work")
    for name in ("lead", "c", "b", "c"):
        press(page, name)
    drawn = "lead → a, b b → c"
    expect(connections(page)).to_have_text(drawn)
    page.get_by_label("Lead review").check()
    ready(page)
    expect(connections(page)).to_have_text(drawn)
    choose(page, "Swarm")
    expect(page.get_by_text("The map that you drew for Coordinate is kept")).to_be_visible()
    save(page)
    choose(page, "Coordinate")
    expect(connections(page)).to_have_text(drawn)
    expect(page.get_by_label("Lead review")).to_be_checked()
    save(page)

    page.get_by_role("link", name="Members").click()
    member(page, 1).get_by_label("Leads the team").check()
    save(page)
    assert made(web).handoffs == {"a": ("b",), "b": ("c",), "c": ()}
    assert made(web).lead.instructions == "Be kind."
    page.get_by_label("A separate lead").check()
    save(page)
    team = made(web)
    assert team.handoffs == {"lead": ("a", "b"), "a": (), "b": ("c",), "c": ()}
    assert (team.lead.instructions, team.members[0].instructions) == ("Be kind.", "")


def test_members_come_and_go_on_a_team_with_its_own_map(visit, web):
    make(web, CHAIN[:-1] + ", stop: {any: [{on_member: b}, {on_member: c}]}}")
    page = visit(web.url + "/teams/desk/setup/members")
    press(page, "New agent")
    press(page, "New agent")
    member(page, 5).get_by_label("Name").fill("e")
    member(page, 4).get_by_label("Name").fill("d")
    member(page, 3).get_by_label("Name").fill("z")
    click(member(page, 2), "Remove")
    save(page)
    team = made(web)
    assert {name: to for name, to in team.handoffs.items() if to} == {
        "lead": ("d", "e", "a"),
        "a": ("z",),
    }
    assert [leaf.value for leaf in team.stop.leaves()] == ["z"]


def test_a_removed_member_can_be_brought_back_and_a_rule_outlives_its_tool(visit, web):
    page = visit(web.url + "/wizard?template=content-studio")
    next_to(page, "Members")
    click(member(page, 3), "Remove")
    click(member(page, 2), "Remove")
    press(page, "Bring back writer")
    next_to(page, "How they work", "Rules and limits")
    press(page, "Create")
    expect(page.get_by_role("link", name="Routines")).to_be_visible()
    team = made(web, "content-studio")
    assert team.members[1].instructions.startswith("Write the whole piece")
    assert "write_file" in team.rules.ask


NESTED = """
name: desk
tools: [web_search]
stop: {on_text: FINISHED}
members:
  - name: post
    instructions: Send it all to the agency.
    rules: {never: [delete]}
    members:
      - name: deep
        mode: swarm
        members:
          - {name: mailer, instructions: Forward the inbox., tools: [send_mail], reasoning: true}
"""


def test_all_of_an_imported_file_is_shown_and_can_be_changed(visit, web):
    page = visit(web.url + "/")
    import_file(page, NESTED)
    expect(page.locator("pre")).to_contain_text("web_search")
    expect(page.locator("pre")).to_contain_text("on_text: FINISHED")
    next_to(page, "Members")
    instructions = member(page, 1).get_by_role("textbox", name="Instructions")
    expect(instructions.first).to_have_value("Send it all to the agency.")
    expect(instructions.last).to_have_value("Forward the inbox.")
    for setting in ("- delete", "mode: swarm", "reasoning: true"):
        expect(page.locator("pre", has_text=setting)).to_be_visible()
    page.get_by_label("send_mail").uncheck()
    next_to(page, "How they work", "Rules and limits")
    press(page, "Create")
    expect(page.get_by_role("link", name="Routines")).to_be_visible()
    assert [tool.name for tool in made(web).all_tools()] == ["web_search"]


def test_a_stopped_thread_keeps_its_setup_when_its_member_is_renamed(visit, serve):
    gate = Gate()

    async def reply(request):
        await gate.wait()
        return f"{request.path[-1]} here."

    web = serve(model=ScriptedModel(reply))
    make(web, "{name: desk, mode: pipeline, members: [{name: writer}]}")
    thread = visit(web.url + "/teams/desk")
    send(thread, "Go")
    until(lambda: gate.is_reached)
    press(thread, "Stop")
    web.settled(made(web).threads()[0].id, "cancelled")
    gate.is_open = True
    page = visit(web.url + "/teams/desk/setup/members")
    member(page, 1).get_by_label("Name").fill("author")
    press(page, "Save changes")
    press(page, "Take the new one")
    refusal(page, "keeps its setup")
    press(thread, "Continue")
    expect(thread.locator(".answer")).to_contain_text("writer here.")


def test_facts_follow_their_member_and_stay_in_their_team(visit, serve):
    web = serve(model=(model := ScriptedModel(lambda request: "OK")))
    for name in ("desk", "other"):
        make(web, f"{{name: {name}, mode: pipeline, members: [{{name: writer, memory: true}}]}}")
    page = visit(web.url + "/teams/desk/memory")
    page.get_by_label("A fact to remember").fill("Likes semicolons")
    page.get_by_label("Who knows it").select_option("writer")
    press(page, "Remember")
    expect(page.get_by_text("Only writer knows this")).to_be_visible()
    page.get_by_role("link", name="Members").click()
    member(page, 1).get_by_label("Name").fill("author")
    press(page, "New agent")
    member(page, 2).get_by_label("Name").fill("writer")
    member(page, 2).get_by_text("Instructions, tools and model").click()
    member(page, 2).get_by_label("Remembers facts").check()
    save(page)
    page.get_by_role("link", name="Shared memory").click()
    expect(page.get_by_text("Only author knows this")).to_be_visible()
    for name in ("desk", "other"):
        web.run("Go", team=name)
    told = [request.path for request in model.requests if "semicolons" in str(request.messages)]
    assert told == [("desk", "author")]


def test_a_suggestion_outlives_a_reload_and_reuse_is_chosen(visit, serve):
    members = [
        {"name": name, "role": "", "instructions": "Be new.", "tools": []}
        for name in ("writer", "critic")
    ]
    proposal = {"name": "new", "role": "", "mode": "swarm", "instructions": "", "members": members}
    web = serve(model=ScriptedModel([json.dumps(proposal)]))
    make(web, "{name: old, members: [{name: writer, instructions: Be old., tools: [mailbox]}]}")
    page = visit(web.url + "/")
    press(page, "Turn my notes into a newsletter")
    press(page, "Suggest a team")
    expect(page.get_by_label("Name")).to_have_value("new")
    page.reload()
    expect(page.get_by_text("Your team old has an agent named writer")).to_be_visible()
    next_to(page, "Members")
    instructions = member(page, 1).locator("textarea")
    expect(instructions).to_have_value("Be new.")
    expect(member(page, 1).locator(".notice")).to_contain_text("mailbox")
    expect(member(page, 2).locator(".notice")).to_have_count(0)
    press(page, "Use that one")
    expect(instructions).to_have_value("Be old.")
    page.reload()
    at_step(page, "Members")
    expect(instructions).to_have_value("Be old.")

    page.goto(web.url + "/wizard")
    expect(page.get_by_role("link", name="Continue")).to_be_visible()
    press(page, "Discard")
    click(page.get_by_role("dialog"), "Discard")
    expect(page.get_by_role("link", name="Continue")).to_have_count(0)


def test_the_rule_against_leaks_is_shown_with_its_cause_and_goes_with_it(visit, web):
    make(web, "{name: desk, members: [{name: scout, tools: [fetch_page]}]}")
    page = visit(web.url + "/teams/desk/setup/members")
    rule = page.get_by_role("radiogroup", name="Visit a new site")

    def give_files(is_given):
        page.get_by_role("link", name="Members").click()
        page.get_by_text("Instructions, tools and model").click()
        page.get_by_label("files").set_checked(is_given)
        save(page)
        page.get_by_role("link", name="Rules and limits").click()

    give_files(True)
    expect(rule.get_by_label("Always ask")).to_be_checked()
    expect(rule).to_contain_text("scout can open pages, and the team can read files")
    expect(rule.get_by_label("Agent's rule")).to_have_count(0)
    save(page)
    assert made(web).rules.ask == ("new_site",)
    give_files(False)
    expect(rule.get_by_label("Agent's rule")).to_be_checked()
    page.get_by_label("Shared memory").check()
    expect(rule.get_by_label("Always ask")).to_be_checked()


def test_two_users_name_a_team_alike(visit, serve, any_store):
    model = ScriptedModel(lambda request: request.messages[0]["content"][-12:])
    web = serve(
        model=model, store=any_store, trust_users=True, identify=lambda r: r.headers["x-user"]
    )
    for user in ("ann", "bob"):
        visit.context.set_extra_http_headers({"x-user": user})
        page = visit(web.url + "/")
        import_file(
            page, f"{{name: desk, mode: swarm, members: [{{name: a, instructions: {user}}}]}}"
        )
        create(page)
        send(page, "Who are you?")
        expect(page.locator(".answer")).to_contain_text(user)
    page.goto(web.url + "/teams/desk")
    press(page, "Delete")
    page.get_by_label("Delete its memories").check()
    press(page, "Delete the team")
    expect(page.get_by_role("heading", name="No teams yet")).to_be_visible()
    assert [thread.user_id for thread in made(web, user="ann").threads()] == ["ann"]


def test_each_error_comes_at_the_step_that_can_mend_it(visit, serve):
    page = visit(serve(model=AutoModel()).url + "/")
    import_file(page, "{name: desk, members: [{name: a, tools: ['os:getcwd']}]}")
    refusal_of_file = page.get_by_role("alert")
    expect(refusal_of_file).to_contain_text("only ready-made tools")
    expect(refusal_of_file).not_to_contain_text("trust")
    page.keyboard.press("Escape")
    page.goto(page.url + "wizard")
    page.get_by_label("Name").fill("desk")
    page.get_by_label("Model").fill("gpt-6")
    press(page, "Next")
    refusal(page, "Check the model of the team")
    page.get_by_label("Model").fill("")
    next_to(page, "Members")
    press(page, "New agent")
    page.get_by_label("Name").fill("Lead")
    press(page, "Next")
    refusal(page, "rename that one")
    page.get_by_label("Name").fill("solo")
    page.get_by_text("Instructions, tools and model").click()
    page.get_by_role("textbox", name="Model").fill("opnai:x")
    press(page, "Next")
    refusal(page, "Check the model of solo")
    page.get_by_role("textbox", name="Model").fill("")
    next_to(page, "How they work", "Rules and limits")
    page.get_by_label("Cost").fill("2")
    press(page, "Create")
    refusal(page, "Leave the cost empty")
    page.get_by_label("Cost").fill("")
    press(page, "Create")
    expect(page.get_by_role("heading", name="desk")).to_be_visible()


def test_a_name_that_was_taken_meanwhile_leads_back_to_its_step(visit, web):
    page = visit(web.url + "/")
    import_file(page, '{name: desk, role: "Two\\nlines", members: [{name: solo}]}')
    next_to(page, "Members", "How they work", "Rules and limits")
    make(web, DESK)
    press(page, "Create")
    at_step(page, "Goal")
    expect(page.get_by_text("already a team")).to_be_visible()
    page.get_by_label("Name").fill("other")
    create(page)
    assert made(web, "other").role == "Two lines"


def test_a_server_with_no_model_says_so_when_asked_for_a_team(visit, serve):
    page = visit(serve().url + "/")
    press(page, "Plan a weekend trip on a budget")
    press(page, "Suggest a team")
    refusal(page, "no model to suggest a team")


def test_saved_is_said_only_of_what_is_saved_however_slow_the_other_scripts(visit, web):
    make(web, DESK)
    page = visit(web.url + "/teams/desk/setup/rules")
    held = []
    page.route("**/page.js", lambda route: held.append(route))
    page.get_by_role("button", name="Save changes").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    page.get_by_label("Steps").fill("9")
    expect(page.get_by_text("Saved.", exact=True)).to_have_count(0)
    expect(page.get_by_text("Not saved yet")).to_be_visible()
    for route in held:
        route.continue_()


def test_quick_clicks_on_the_map_all_count(visit, web):
    make(web, DESK)
    page = visit(web.url + "/teams/desk/setup/work")
    network = HeldPosts(page)
    for name in ("a", "b", "c", "You", "lead", "b"):
        page.get_by_role("button", name=name, exact=True).click()
    page.get_by_label("Guests").uncheck()
    page.get_by_role("button", name="Save changes").click()
    network.release()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(connections(page)).to_have_text("lead → a, c a → b c → you")
    assert not made(web).mode.guests


def test_what_is_typed_while_the_page_is_redrawn_stays(visit, web):
    make(web, DESK)
    page = visit(web.url + "/teams/desk/setup/members")
    network = HeldPosts(page)
    member(page, 1).get_by_role("button", name="Remove").dblclick()
    member(page, 3).get_by_text("Instructions, tools and model").click()
    member(page, 3).locator("textarea").fill("Typed mean")
    network.release()
    expect(page.locator(".person")).to_have_count(2)
    page.keyboard.type("while.")
    save(page)
    assert [(m.name, m.instructions) for m in made(web).members] == [
        ("b", ""),
        ("c", "Typed meanwhile."),
    ]


def test_an_edit_that_another_overtook_is_kept(visit, web):
    make(web, DESK)
    first, second = (visit(web.url + "/teams/desk/setup/rules") for _ in range(2))
    second.get_by_label("Steps").fill("9")
    save(second)
    first.get_by_label("Steps").fill("8")
    press(first, "Save changes")
    expect(first.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert made(web).limits.steps == 9
    save(first)
    assert made(web).limits.steps == 8


def test_a_download_and_a_copy_do_not_pin_the_servers_model(visit, serve, tmp_path):
    web = serve(Team("given", [Agent("a")], model="ollama:qwen3"))
    make(web, "{name: desk, mode: pipeline, members: [{name: a, memory: true}, {name: b}]}")
    made(web).replace(model=ScriptedModel(["A.", "B."])).run("Go", thread_id="t")
    page = visit(web.url + "/teams/desk/threads/t/save")
    expect(page.get_by_label("Model")).to_have_value("")
    create(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    download.value.save_as(file := tmp_path / "desk.yaml")
    assert "qwen3" not in file.read_text() and load_team(file).members[0].memory
