"""Giving a team documents and skills, in Chromium."""

import pytest
from playwright.sync_api import expect
from support.browsing import ready, send
from support.setting_up import click, made, make, member, save
from support.workers import PATIENCE

from teamgraph import Agent, Team
from teamgraph.background import wait
from teamgraph.testing import ScriptedModel, call

DESK = "{name: desk, mode: pipeline, members: [{name: a, tools: [fetch_page]}, {name: b}]}"
SKILL = b"---\nname: haiku\ndescription: Writes <b>haiku</b>.\n---\nCount the syllables.\n"
POLICY = b"A refund takes <b>five</b> days."


def searcher(request):
    """Searches if it can, and says what it found."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    if "search_knowledge" in str(request.tools):
        return call("search_knowledge", query="refund")
    return "I have no documents."


def upload(page, kind, files, whose="For the whole team"):
    ready(page)
    page.get_by_label(f"{kind.capitalize()}s to upload").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    page.get_by_label(f"Who gets the {kind}").select_option(label=whose)
    click(page.locator("main"), f"Upload {kind}s")


def test_a_document_is_uploaded_searched_used_everywhere_and_removed(visit, serve, any_store):
    web, replica = (serve(model=ScriptedModel(searcher), store=any_store) for _ in range(2))
    make(web, DESK)
    page = visit(web.url + "/teams/desk/knowledge")
    upload(page, "document", {"policy.md": POLICY, "blank.md": b""}, "For b")
    expect(page.get_by_role("alert")).to_contain_text("'blank.md' is empty")
    documents = page.get_by_role("list", name="Documents")
    expect(documents).to_contain_text("For b")
    page.get_by_label("Search the documents").fill("refunds")
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Passages")).to_contain_text(POLICY.decode())
    with page.expect_download() as download:
        page.get_by_role("link", name="policy.md").click()
    assert download.value.path().read_bytes() == POLICY

    page.get_by_role("link", name="Rules and limits").click()
    expect(page.get_by_text("a can open pages")).to_be_visible()
    page.get_by_role("link", name="Members").click()
    member(page, 2).get_by_label("Name").fill("clerk")
    save(page)
    result = replica.run("How long?", team="desk")
    assert result["member_responses"][0]["content"] == "I have no documents."
    assert "five" in result["content"]
    assert "five" in made(web).submit("How long?").wait(PATIENCE).content
    page.get_by_role("link", name="Threads").click()
    send(page, "How long?")
    expect(page.locator(".answer")).to_contain_text("five")

    assert "are not copied" in web.get(f"/teams/desk/threads/{result['thread_id']}/save").text

    page.goto(web.url + "/teams/desk/knowledge")
    expect(documents).to_contain_text("For clerk")
    click(documents, "Remove")
    click(page.get_by_role("dialog"), "Remove")
    expect(documents).to_have_count(0)
    assert replica.run("Now?", team="desk", thread_id=result["thread_id"])["content"] == (
        "I have no documents."
    )


def test_a_team_from_python_takes_each_users_own_skills(visit, serve):
    model = ScriptedModel(lambda request: "OK")
    team = Team("given", [Agent("poet")], mode="pipeline", model=model)
    web = serve(team, trust_users=True, identify=lambda request: request.headers["x-user"])
    visit.context.set_extra_http_headers({"x-user": "ann"})
    page = visit(web.url + "/teams/given/knowledge")
    upload(page, "skill", {"SKILL.md": SKILL}, "For poet")
    expect(page.get_by_role("list", name="Skills")).to_contain_text("Writes <b>haiku</b>.")
    for user, has_skill in (("ann", True), ("bob", False)):
        web.headers["x-user"] = user
        web.run("Go", team="given")
        assert ("haiku" in str(model.requests[-1].messages)) == has_skill
        found = web.get("/teams/given/knowledge/file?kind=skill&name=haiku&member=poet")
        assert found.status_code == (200 if has_skill else 404)


def post(web, team, kind="document", name="policy.md", data=POLICY, **fields):
    files = {"files": (name, data)}
    return web.post(f"/teams/{team}/knowledge", data={"kind": kind, **fields}, files=files)


def test_with_a_document_a_page_is_opened_only_after_asking(serve):
    web = serve(model=ScriptedModel([call("fetch_page", url="http://127.0.0.1:9/")]))
    make(web, DESK)
    post(web, "desk")
    assert web.run("Go", team="desk")["requirements"][0]["tool"] == "fetch_page"


def test_a_deleted_team_takes_its_uploads_along(serve):
    web = serve(model=ScriptedModel([]))
    make(web, DESK)
    post(web, "desk")
    web.post("/teams/desk/delete", data={"memories": "keep"})
    db = web.app.state.site.registry.store.db
    assert wait(db.rows("select 1 from uploads union select 1 from knowledge_passages")) == []


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"data": b"x" * (20 * 2**20 + 1)}, 400, "20 MB"),
        ({"member": "nobody"}, 409, "left the team"),
        ({"kind": "spell"}, 400, "document or a skill"),
        ({"kind": "skill", "name": "SKILL.md", "data": SKILL}, 400, "takes no skills"),
    ],
    ids=["large", "member", "kind", "unfit"],
)
def test_a_refused_upload_stores_nothing(serve, fields, status, said):
    agent = Agent("a", tools=lambda ctx: [], model=ScriptedModel(["OK"]))
    web = serve(Team("given", [agent], mode="pipeline"))
    refused = post(web, "given", **fields)
    assert refused.status_code == status and said in refused.text
    assert "Remove" not in web.get("/teams/given/knowledge").text


def test_users_who_are_not_trusted_upload_nothing(serve, shop):
    web = serve(shop.team, identify=lambda request: "ann")
    assert post(web, "shop").status_code == 403
    assert 'type="file"' not in web.get("/teams/shop/knowledge").text
