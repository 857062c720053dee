import random
from collections import defaultdict
from html.parser import HTMLParser
from itertools import takewhile
from urllib.parse import quote

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.web import TOKEN, Shop

from teamgraph import Agent, Coordinate, DefinitionError, Team, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.web import api, create_app, pages
from teamgraph.web.guard import MAX_BODY
from teamgraph.web.markdown import markdown
from teamgraph.workers import Routines

MARKUP = '<img src=x onerror="alert(1)"><hx-partial>'
NO_TOKEN = {"Authorization": ""}


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def requests_for(routes, **names):
    usual = {"team": "shop", "thread": "t", "section": "rules", "user": "first"}
    names = defaultdict(lambda: "x", usual | names)
    return [(min(route.methods), route.path.format_map(names)) for route in routes]


def test_every_route_needs_the_token(web):
    for method, path in requests_for([*api.ROUTES, *pages.ROUTES]):
        for headers in (NO_TOKEN, {"Authorization": f"Bearer {TOKEN}x"}):
            assert web.request(method, path, headers=headers).status_code == 401, path
    assert web.get(f"/api/teams?token={TOKEN}", headers=NO_TOKEN).status_code == 401


def test_the_link_signs_in_and_leaves_no_token_behind(web):
    assert web.get("/?token=wrong", headers=NO_TOKEN).status_code == 401
    response = web.get(f"/new?q=hi&token={TOKEN}", headers=NO_TOKEN)
    assert response.headers["location"] == "/new?q=hi"
    assert "HttpOnly" in (cookie := response.headers["set-cookie"]) and TOKEN not in cookie
    assert web.get("/", headers=NO_TOKEN).status_code == 200
    assert web.get(f"{web.url}//localhost/?token={TOKEN}").headers["location"] == "/localhost/"


def test_a_token_comes_from_the_environment_or_is_made(monkeypatch, capsys):
    made = create_app([]).state.token
    assert len(made) >= 32 and made in capsys.readouterr().err
    monkeypatch.setenv("TEAMGRAPH_TOKEN", "mine\n")
    assert create_app([]).state.token == "mine"
    for token in ("", False):
        with pytest.raises(DefinitionError):
            create_app([], token=token)


def test_host_and_origin_are_checked(serve, shop):
    web = serve(shop.team, hosts=["Teams.test:8443"], origins=["https://app.test/"])
    for headers, status in [
        ({"Host": "elsewhere.test"}, 400),
        ({"Host": "localhost.elsewhere.test"}, 400),
        ({"Host": "teams.test:8443"}, 200),
        ({"Host": "[::1]:80"}, 200),
        ({"Origin": "https://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": web.url}, 200),
        ({"Origin": "https://app.test"}, 200),
    ]:
        response = web.post("/api/teams/shop/runs", json={"task": "say hi"}, headers=headers)
        assert response.status_code == status, headers
        assert "default-src 'none'" in response.headers["content-security-policy"]
    assert len(shop.team.threads()) == 4


def test_bodies_have_a_limit(web):
    for content in (b" " * (MAX_BODY + 1), (b" " * 2**20 for _ in range(26))):
        response = web.post("/api/teams/shop/runs", content=content)
        assert response.status_code == 413 and "25 MB" in response.json()["error"]["message"]


def test_known_users_are_not_trusted_unless_the_application_says_so(serve):
    web = serve(Shop(mode=Coordinate(guests=False)).team, identify=lambda _: "someone")
    web.run("find", thread_id="t")
    thread = "/teams/shop/threads/t"
    assert "debug" not in web.get(thread).text.partition("<body>")[2]
    for path in ("/wizard", "/teams/shop/file", f"{thread}/debug", f"{thread}/save"):
        assert web.get(path).status_code == 403
    assert web.post(f"{thread}/fork", data={"step": "0"}).status_code == 403
    assert web.post(f"{thread}/options", data={"on": "guests"}).status_code == 403
    assert web.post(f"{thread}/options", data={"on": "review"}).status_code == 303


def test_a_user_sees_only_their_own(serve):
    shop = Shop(memory=True)
    web = serve(
        shop.team,
        token=False,
        identify=lambda request: request.headers.get("x-user"),
        may_decide=lambda user, requirement: user == requirement.user_id,
        trust_users=True,
    )
    assert web.get("/api/teams").status_code == 401
    web.headers["x-user"] = "first"
    paused = web.run("a heron refund", thread_id="t")
    web.post("/teams/shop/memory", data={"action": "add", "fact": "a heron fact"})
    web.post("/teams/shop/routines", data={"cron": "@yearly", "task": "a heron routine"})
    web.run("say a heron", run_id="r")
    shop.team.run("say a heron of nobody's", thread_id="ownerless")
    [fact], [routine] = shop.team.memories(user_id="first"), Routines(shop.team).list()

    web.headers["x-user"] = "second"
    web.run("say mine", thread_id="mine")
    requirement = paused["requirements"][0]["id"]
    for method, path in requests_for([*api.ROUTES, *pages.ROUTES], requirement=requirement):
        response = web.request(method, path)
        assert "heron" not in response.text and "billing wants" not in response.text, path
        assert "/threads/t" not in path or response.status_code == 404, path
    assert web.get("/teams/shop/threads/mine/compare?with=t").status_code == 404
    assert web.run("say mine too", run_id="r")["content"] == "mine too"
    for thread in ("t", "ownerless"):
        said = [{"id": "1", "role": "user", "content": "say hi"}]
        resume = [{"interruptId": paused["requirements"][0]["id"], "status": "cancelled"}]
        over_agui = {"threadId": thread, "runId": "r", "messages": said}
        for path, body in [
            ("runs", {"task": "say hi", "thread_id": thread}),
            ("runs", {"task": None, "thread_id": thread}),
            ("ag-ui", over_agui),
            ("ag-ui", over_agui | {"resume": resume}),
        ]:
            assert web.post(f"/api/teams/shop/{path}", json=body).status_code == 404, body
        assert web.post("/teams/shop/changed", data={"thread": thread}).status_code == 404
    web.post("/teams/shop/memory", data={"action": "delete", "fact": fact.id})
    assert web.post("/teams/shop/routines", data={"remove": routine.id}).status_code == 404
    assert len(shop.team.memories(user_id="first")) == 1

    web.headers["x-user"] = "first"
    decision = {"id": paused["requirements"][0]["id"], "action": "approve", "by": "second"}
    web.post("/api/threads/t/decisions", json=[decision])
    assert [made["by"] for made in shop.team.thread("t").decisions] == ["first"]


def test_it_mounts_in_another_application(serve, shop):
    web = serve(shop.team, wrap=lambda app: Starlette(routes=[Mount("/agents", app)]))
    web.post("/agents/api/teams/shop/runs", json={"task": "refund", "thread_id": "t"})
    assert (
        web.get("/agents/api/teams", headers=NO_TOKEN).json()["error"]["field"] == "Authorization"
    )
    assert web.get(f"/agents/?token={TOKEN}").headers["location"] == "/agents/"
    for path in ("/agents/", "/agents/teams/shop/threads/t"):
        tags = Tags(web.get(path, headers=NO_TOKEN).raise_for_status().text).found
        names = ("href", "src", "action", "hx-post", "data-stream", "data-changes")
        addresses = {given[name] for _, given in tags for name in names if name in given}
        assert {a for a in addresses if not a.startswith("/agents/")} == {"#main"}
    assert web.get("/agents/static/vendor/htmx.min.js", headers=NO_TOKEN).status_code == 200


def test_text_is_never_markup_on_any_page(serve):
    def echo(text: str) -> str:
        """Say it back."""
        return text

    member = Agent(f"{MARKUP}1", role=MARKUP, tools=[echo, tool(echo, name="ask", approval=True)])
    broken = Agent("broken", model=ScriptedModel([RuntimeError(MARKUP)]))
    script = [
        call("delegate", member="broken", task=MARKUP),
        MARKUP,
        call("delegate", member=member.name, task=MARKUP),
        call("echo", text=MARKUP),
        call("ask", text=MARKUP),
    ]
    team = Team(MARKUP, [member, broken], role=MARKUP, memory=True, model=ScriptedModel(script))
    web, name = serve(team), quote(MARKUP, safe="")
    web.run(MARKUP, team=name, thread_id="t", files=[{"name": f"{MARKUP}.txt", "data": "SGk="}])
    [asked] = web.run(MARKUP, team=name, thread_id="t")["requirements"]
    team.memories().add(MARKUP)
    Routines(team).add("@yearly", MARKUP)
    names = {"team": name, "section": "members", "requirement": asked["id"]}
    for method, path in requests_for(pages.ROUTES, **names):
        if method == "GET" and not path.endswith((".json", "/file", "/files/x", "/case/compare")):
            for view in ("team", "graph") if "debug" in path else ("",):
                query = {"q": f"</textarea>{MARKUP}", "with": "t", "view": view}
                query["before"] = 10**15
                with web.stream("GET", path, params=query, follow_redirects=True) as response:
                    lines = response.raise_for_status().iter_lines()
                    html = "\n".join(takewhile(bool, lines) if "/live" in path else lines)
                tags = Tags(html).found
                assert tags, path
                assert not [t for t in tags if "onerror" in t[1] or t == ("hx-partial", {})], path


def test_markdown_gives_only_harmless_tags():
    assert "<strong>b</strong>" in markdown("a **b**")
    assert 'href="https://a.test/p.png"' in markdown("![x](https://a.test/p.png)")
    harmless = "p br em strong s code pre ul ol li blockquote hr h1 h2 h3 h4 h5 h6 a"
    harmless += " table thead tbody tr th td"
    pieces = [MARKUP, "[a](", "![a](", "javascript:x", "JaVa&#83;cript:x", "data:image/png;x"]
    pieces += ["https://a.test", "//a.test", "/teams", *'"))<>\n* ', "```", "# "]
    pieces += ["\n\n|a|b|\n|:-:|-|\n|", "[a]: ", "[a]"]
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 10)))
        for tag, given in Tags(markdown(text)).found:
            assert tag in harmless.split(), text
            assert given.keys() <= {"href", "rel", "target", "class", "start"}, text
            assert (given.get("href") or "https://").startswith("https://"), text
