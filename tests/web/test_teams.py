"""Teams made in the browser, through their forms."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import lxml.html
import pytest
from support.web import Gate, Shop, until

from teamgraph import Agent, Hooks, Pipeline, Rules, Team
from teamgraph.background import wait
from teamgraph.checkpoints.backends.sqlite import SqliteDriver
from teamgraph.graphs.modes import MODES
from teamgraph.library.files import read_team
from teamgraph.library.templates import NAMES, load_template
from teamgraph.models.default import default_model
from teamgraph.runs.setup import describe
from teamgraph.testing import AutoModel, ScriptedModel, call
from teamgraph.web import pages
from teamgraph.workers import Routines

DESK = """
name: desk
rules: {ask: [remember]}
memory: true
members:
  - {name: a, instructions: Be brief., memory: true}
  - {name: b}
"""


def submit(web, response, do, **changes):
    """Send the setup form of a page, as a browser would."""
    [form] = lxml.html.fromstring(response.raise_for_status().text).find_class("setup")
    values = {}
    for name, value in form.form_values():
        values.setdefault(name, []).append(value)
    unvalued = form.xpath(".//input[@type='radio'][@checked][@value='']/@name")
    data = values | dict.fromkeys(unvalued, "") | changes | {"do": do}
    return web.post(form.action, data=data, follow_redirects=True)


def create(web, response):
    for action in ("next", "next", "next", "create"):
        response = submit(web, response, action)
    return response.raise_for_status()


def upload(web, text):
    return web.post("/wizard/import", files={"file": ("team.yaml", text)})


def made(web, name="desk"):
    return wait(web.app.state.site.registry.get(None, name)).team


def approve(web, result):
    decisions = [{"id": r["id"], "action": "approve"} for r in result["requirements"]]
    return web.post(f"/api/threads/{result['thread_id']}/decisions", json=decisions).json()


def test_every_template_passes_through_the_wizard_unchanged(serve):
    def essence(part):
        own = {k: v for k, v in describe(part).items() if k not in ("lead", "members", "rules")}
        own["instructions"] = own.get("instructions", "").strip()
        own["tools"] = sorted(own.get("tools", ()))
        rules = {*part.rules.ask}, {*part.rules.never}, part.rules.approval_timeout
        inside = [essence(inner) for inner in getattr(part, "parts", ())]
        return own, rules, getattr(part, "history", None), inside

    web = serve()
    for name in NAMES:
        create(web, web.get(f"/wizard?template={name}"))
        assert essence(made(web, name)) == essence(load_template(name))


def test_made_teams_are_stored_and_a_stale_edit_is_refused(serve, any_store):
    one, other = (serve(store=any_store, model=AutoModel()) for _ in range(2))
    create(one, upload(one, DESK))
    first, second = (web.get("/teams/desk/setup/rules") for web in (one, other))
    assert "Saved." in submit(other, second, "save", steps="9").text
    assert submit(one, first, "save", steps="8").status_code == 409
    assert made(one).limits.steps == 9
    assert one.run("Go", team="desk")["status"] == "paused"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name: x\nmembers: [{name: a, tools: ['os:getcwd']}]", "import and run"),
        (
            "name: x\nmodel: {model: 'openai:m', api_key_env: HOME}\nmembers: [{name: a}]",
            "the key in HOME",
        ),
        ("name: x\nmode: rout\nmembers: [{name: a}]", "line 2"),
        ("", "empty"),
    ],
)
def test_an_imported_file_is_not_trusted(serve, text, said):
    response = upload(serve(), text)
    assert response.status_code == 400 and said in response.text


def test_a_changed_form_is_not_trusted_either(serve):
    web = serve()
    rules = submit(web, submit(web, submit(web, upload(web, DESK), "next"), "next"), "next")
    for team_file in (
        '{"name": "x", "members": [{"name": "a", "tools": ["os:getcwd"]}, {"name": "b"}]}',
        '{"name": "x", "store": "other.db", "members": [{"name": "a"}, {"name": "b"}]}',
        '{"name": "x", "members": [3]}',
        "[]",
    ):
        assert submit(web, rules, "create", team_file=team_file).status_code == 400
    assert "Steps must be" in submit(web, rules, "create", steps="many").text
    assert web.get("/api/teams").json() == []


def test_a_cost_limit_goes_by_the_price_of_the_servers_model(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    file = f"{DESK}limits: {{cost: 2}}"
    web = serve()
    create(web, upload(web, file))
    assert (made(web).limits.cost, made(web).model.name) == (2, default_model())
    assert "model:" not in web.get("/teams/desk/file").text
    assert read_team(web.get("/teams/desk/file").text).limits.cost == 2
    unpriced = serve(model=AutoModel())
    with pytest.raises(httpx.HTTPStatusError, match="400"):
        create(unpriced, upload(unpriced, file))


def test_no_form_however_filled_breaks_the_server(serve, any_store):
    web, chance = serve(model=AutoModel(), store=any_store), random.Random(3)
    create(web, upload(web, DESK))
    [asked] = web.run("Go", team="desk", thread_id="t")["requirements"]
    team_file = lxml.html.fromstring(web.get("/teams/desk/setup/work").text).get_element_by_id(
        "main"
    )
    usual = {"team_file": team_file.xpath(".//*[@name='team_file']/@value"), "id": [asked["id"]]}
    usual |= {
        "section": ["goal", "members", "work", "rules"],
        "draft": ["d"],
        "mode": list(MODES),
        "team": ["desk"],
    }
    usual["do"] = [
        "next",
        "back",
        "save",
        "add",
        "remove:0",
        "remove:9",
        "raise:1",
        "pick:a",
        "pick:x",
        "reuse:0",
        "restore:1",
        "reset",
    ]
    usual["action"] = ["add", "share", "update", "extend", "extend:again", "answer", "approve"]
    odd = [
        "",
        " ",
        "a",
        "user",
        "lead",
        "@",
        "@desk",
        "-1",
        "1",
        "1e999",
        "²",
        "\0",
        "[]",
        "x" * 300,
    ]
    names = "text name 0.name 1.name 0.model lead picked on step how calls edited arguments fact"
    names += " cron task timezone remove pause update thread version wait turns per limit agent"
    names += " description to"
    paths = [
        r.path
        for r in pages.ROUTES
        if "POST" in r.methods and not r.path.endswith(("delete", "stop"))
    ]
    for _ in range(80):
        section = chance.choice(usual["section"])
        path = chance.choice(paths).format(team="desk", thread="t", section=section)
        data = {name: chance.choice(odd) for name in names.split() if chance.random() < 0.6}
        data |= {name: chance.choice(values) for name, values in usual.items()}
        assert web.post(path, data=data).status_code not in (500, 503), (path, data)


def test_python_teams_are_read_only(web):
    assert "Save changes" not in web.get("/teams/shop/setup/members").raise_for_status().text
    for path in ("setup/rules", "delete"):
        assert web.post(f"/teams/shop/{path}", data={"memories": "keep"}).status_code == 403


def test_threads_keep_their_setup_or_take_the_new_one(serve):
    web = serve(model=(model := AutoModel()))
    create(web, upload(web, DESK))
    kept, taken = (web.run("@a Go", team="desk", thread_id=name) for name in ("kept", "taken"))
    asked = submit(
        web, web.get("/teams/desk/setup/members"), "save", **{"0.instructions": "Be long."}
    )
    assert "2 threads under way" in asked.text
    web.post("/teams/desk/changed", data={"thread": "taken"})
    for result, instructions in ((kept, "Be brief."), (taken, "Be long.")):
        assert approve(web, result)["status"] == "completed"
        assert instructions in model.requests[-1].messages[0]["content"]
    assert "keeps an earlier setup" in web.get("/teams/desk/threads/kept").text

    web.run("@a Go", team="desk", thread_id="stuck")
    submit(web, web.get("/teams/desk/setup/members"), "save", **{"0.name": "c"})
    refused = web.post("/teams/desk/changed", data={"thread": "stuck"})
    assert refused.status_code == 409 and "which is gone" in refused.text
    assert approve(web, web.run(None, team="desk", thread_id="stuck"))["status"] == "completed"


def test_a_thread_at_work_takes_a_new_rule(serve):
    gate = Gate()

    async def reply(request):
        await gate.wait()
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call("remember", fact="x")

    web = serve(model=ScriptedModel(reply))
    create(web, upload(web, DESK))
    web.post("/new", data={"team": "desk", "text": "Go"})
    [thread] = made(web).threads()
    submit(web, web.get("/teams/desk/setup/rules"), "save", **{"rule.remember": "never"})
    assert web.post("/teams/desk/delete", data={"memories": "keep"}).status_code == 409
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(web.post, "/teams/desk/changed", data={"thread": thread.id})
        until(lambda: thread.read().row.cancel)
        gate.is_open = True
        assert moving.result().status_code == 303
    assert thread.wait(20).status == "completed" and not made(web).memories().list()


def test_memories_are_shared_unshared_and_asked_about(serve):
    web = serve(model=AutoModel())
    create(web, upload(web, DESK))
    memories = made(web).memories()
    own = memories.add("a's own", agent="a")
    web.post("/teams/desk/memory", data={"action": "add", "fact": "the team's"})
    web.post("/teams/desk/memory", data={"action": "share", "fact": own.id})
    assert "Stop sharing" in web.get("/teams/desk/memory").text
    web.post("/teams/desk/memory", data={"action": "unshare", "fact": own.id})
    assert not any(fact.shared for fact in memories)
    assert web.post("/teams/desk/delete").status_code == 400
    for choice, left in (("keep", ["a's own", "the team's"]), ("delete", [])):
        web.run("Go", team="desk")
        web.post("/teams/desk/delete", data={"memories": choice})
        assert [fact.text for fact in memories] == left
        create(web, upload(web, DESK))
        assert web.get("/api/teams/desk/threads").json() == []


def test_deleting_a_team_rewrites_the_store_no_more_often_for_more_threads(serve, monkeypatch):
    web, purges = serve(model=AutoModel()), []

    async def count_purge(db):
        purges[-1] += 1

    monkeypatch.setattr(SqliteDriver, "purge", count_purge)
    for threads in 1, 4:
        purges.append(0)
        create(web, upload(web, DESK))
        for _ in range(threads):
            web.run("Go", team="desk")
        assert web.post("/teams/desk/delete", data={"memories": "keep"}).status_code == 303
    assert purges[0] == purges[1] > 0


def test_a_made_team_belongs_to_its_maker(serve):
    async def identify(request):
        return request.headers["x-user"]

    web = serve(identify=identify, trust_users=True)
    web.headers["x-user"] = "first"
    create(web, upload(web, DESK))
    web.headers["x-user"] = "second"
    assert web.get("/api/teams").json() == []
    assert web.post("/teams/desk/delete", data={"memories": "keep"}).status_code == 404


def test_routines_fire_and_approvals_expire_under_the_threads_own_options(serve):
    shop = Shop(rules=Rules(approval_timeout=timedelta(seconds=0.3)))
    web = serve(shop.team)
    assert "five fields" in web.post("/teams/shop/routines", data={"cron": "x", "task": "y"}).text
    web.post("/teams/shop/routines", data={"cron": "@yearly", "task": "say morning"})
    wait(shop.team.storage.db.rows("update routines set next_at = 1"))
    web.run("say hi", thread_id="t")
    web.post("/teams/shop/threads/t/options", data={"on": ["mentions", "guests"]})
    web.post("/teams/shop/threads/t/invite", data={"name": "lawyer"})
    shop.team.storage.guests.clear()  # as after a restart
    web.run("refund", thread_id="t")
    assert (
        "Expired, so skipped"
        in web.get(f"/teams/shop/threads/{web.settled('t', 'completed')['id']}").text
    )
    assert "lawyer" in str(shop.model.requests[-1].tools) and not shop.refunds
    fired = until(lambda: Routines(shop.team).list()[0].last_thread)
    assert web.settled(fired, "completed")["result"]["content"] == "morning"


def test_thread_options_reach_the_run(serve):
    at_once, most, is_parallel = set(), [], True

    async def reply(request):
        at_once.add(request.path)
        await asyncio.sleep(0.02)
        if is_parallel and not most:  # the first waits for the second, however busy the machine
            await asyncio.to_thread(until, lambda: most or len(at_once) == 2)
        most.append(len(at_once))
        at_once.remove(request.path)
        return "OK" if request.path[-1] == "lead" else request.path[-1]

    members, model = [Agent("a"), Agent("b")], ScriptedModel(reply)
    wide = Team("wide", members, mode="broadcast", model=model)
    line = Team("line", members, mode=Pipeline(review=True), lead=Agent("lead"), model=model)
    web = serve(wide, line)

    def speakers(team, text, *on):
        most.clear()
        web.post("/new", data={"team": team.name, "text": text, "has_options": "1", "on": on})
        (thread := team.threads()[0]).wait(20)
        return [step.member for step in thread.steps()], max(most)

    assert speakers(wide, "Go", "parallel") == (["a", "b", "lead"], 2)
    is_parallel = False
    assert speakers(wide, "@a Go") == (["a", "b", "lead"], 1)
    assert speakers(wide, "@a Go", "mentions") == (["a"], 1)
    assert speakers(line, "Go", "review") == (["a", "b", "lead"], 1)
    assert speakers(line, "Go") == (["a", "b"], 1)
    refused = web.post(f"/teams/line/threads/{line.threads()[0].id}/invite", data={"name": "c"})
    assert "does not allow guests" in refused.text


def test_a_thread_is_saved_as_a_team_and_says_what_is_left_out(serve):
    shop = Shop(hooks=Hooks(pre=[lambda ctx, task: None]), rules=Rules(never=["refund"]))
    web = serve(shop.team, model=AutoModel())
    web.run("say hi", thread_id="t")
    assert "two or more agents" in web.get("/teams/shop/threads/t/save").text
    web.run("find", thread_id="t")
    web.post("/teams/shop/threads/t/invite", data={"name": "lawyer"})
    web.run("@lawyer hello", thread_id="t")
    wizard = web.get("/teams/shop/threads/t/save")
    assert "the hooks of shop copy" in wizard.text and "the tool refund of billing" in wizard.text
    create(web, wizard)
    assert [member.name for member in made(web, "shop copy").members] == ["billing", "lawyer"]
    shared = web.get("/teams/shop/file").text
    assert "# Left out" in shared and read_team(shared).rules.never == ("refund",)
