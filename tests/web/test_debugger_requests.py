"""What the debugger's addresses, and exports and imports, do with each kind of request."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from support.web import Gate, until

from teamgraph import Agent, Limits, Team, tool
from teamgraph.debug import export
from teamgraph.testing import ScriptedModel, call
from teamgraph.web.guard import MAX_BODY
from teamgraph.web.pages import debugger

THREAD = "/teams/shop/threads/t"
IMPORTS = "/api/teams/shop/imports"
ANN, BOB = {"X-User": "ann"}, {"X-User": "bob"}


@pytest.fixture
def signed_in(serve):
    def start(team, **options):
        options = {"trust_users": True} | options
        web = serve(team, identify=lambda request: request.headers["X-User"], **options)
        web.headers.update(ANN)
        return web

    return start


def test_no_address_or_form_gives_a_500(web):
    web.run("find", thread_id="t")
    assert "Step 2 " in web.get(f"{THREAD}/debug?step=00000000002").text
    assert web.get(f"{THREAD}/debug?step=00000000099").status_code == 404
    odd = ["", "-1", "0", "2", "5", "1e1", "1.5", "²", "٣", "\0", "9" * 5000, "nan", "t", "[", "/"]
    odd += ["edit", "graph", "[{}]", "null", "{}", "a:b"]
    names = [
        "step",
        "view",
        "q",
        "member",
        "job",
        "seen",
        "replaced",
        "with",
        "how",
        "text",
        "calls",
        "live",
        "instructions",
        "model",
    ]
    chance = random.Random(0)
    for _ in range(40):
        given = {name: chance.choice(odd) for name in chance.sample(names, 5)}
        for path in "debug", "debug/step", "compare":
            assert web.get(f"{THREAD}/{path}", params=given).status_code < 500, given
        for path in "fork", "try":
            form = {"step": chance.choice("0123"), "how": "edit"} | given
            assert web.post(f"{THREAD}/{path}", data=form).status_code < 500, form


def test_a_refused_fork_stores_nothing(serve, shop):
    shop.team.run("find", thread_id="t")
    renamed = shop.team.replace(members=[Agent("accounts")], store=shop.team.storage)
    web = serve(renamed)
    assert "look_up" in web.get(f"{THREAD}/debug?step=2").raise_for_status().text
    for form, status in ({"step": "2"}, 409), ({"step": "0", "how": "edit", "text": " "}, 400):
        assert web.post(f"{THREAD}/fork", data=form).status_code == status
    assert [thread.id for thread in renamed.threads()] == ["t"]


def test_the_steps_work_without_the_draw_extra(web, monkeypatch):
    monkeypatch.setattr(debugger, "find_spec", lambda _: None)
    web.run("find", thread_id="t")
    page = web.get(f"{THREAD}/debug?step=2").text
    assert "needs the draw extra" in page and "Order 17 cost 40." in page


def test_a_long_thread_shows_the_steps_around_the_chosen_one(web, monkeypatch):
    monkeypatch.setattr(debugger, "STEPS_IN_TIMELINE", 2)
    monkeypatch.setattr(debugger, "STEPS_IN_LIST", 2)
    web.run("find", thread_id="t")
    page = web.get(f"{THREAD}/debug?step=3").text
    assert all(words in page for words in ("steps 2 to 3", "2 earlier", "1 later"))


def test_a_signed_in_user_tries_only_the_teams_models_and_one_at_a_time(signed_in):
    gate = Gate()

    async def slowly(request):
        await gate.wait()
        return "Slowly."

    slow = ScriptedModel(slowly)
    slow.name = "local:slow"
    members = [Agent("a"), Agent("b", model=slow)]
    web = signed_in(Team("shop", members, mode="swarm", model=ScriptedModel(["Hi."])))
    web.run("Go", thread_id="t")
    refusal = web.post(f"{THREAD}/try", data={"step": "0", "model": "openai:dear"})
    assert refusal.status_code == 403 and "scripted, local:slow" in refusal.text
    form = {"step": "0", "model": "local:slow"}
    assert web.post(f"{THREAD}/try", data=form, headers=BOB).status_code == 404
    with ThreadPoolExecutor() as pool:
        first = pool.submit(web.post, f"{THREAD}/try", data=form)
        until(lambda: gate.is_reached)
        assert web.post(f"{THREAD}/try", data=form).status_code == 429
        gate.is_open = True
    assert "Slowly." in first.result().text


def test_an_import_is_the_callers_own_and_replaces_nothing(signed_in, shop):
    web = signed_in(shop.team)
    web.run("find", thread_id="t")
    assert web.get("/api/threads/t/export", headers=BOB).status_code == 404
    data = web.get("/api/threads/t/export").content
    made = web.post(IMPORTS, content=data, headers=BOB).json()
    assert (made["user_id"], made["status"]) == ("bob", "completed") and made["id"] != "t"
    assert web.get(f"/api/threads/{made['id']}").status_code == 404
    for name, status in ("t", 409), ("..", 409), ("copy", 200):
        assert web.post(IMPORTS, params={"thread_id": name}, content=data).status_code == status
    web.delete("/api/threads/t")
    assert web.post(IMPORTS, content=data).json()["id"] == "t"


def test_imports_and_exports_need_trust_and_bad_ones_store_nothing(signed_in, serve, shop):
    wary = signed_in(shop.team, trust_users=False)
    wary.run("find", thread_id="t")
    assert wary.get("/api/threads/t/export").status_code == 403
    web = serve(shop.team, shop.team.replace(name="bank", store=shop.team.storage))
    data = web.get("/api/threads/t/export").content
    assert wary.post(IMPORTS, content=data).status_code == 403
    assert "not 'bank'" in web.post("/api/teams/bank/imports", content=data).text
    for spoilt in b"", data[:-9], data.replace(b"cost 40", b"cost 99"), b"[" * 10**5:
        assert web.post(IMPORTS, content=spoilt).json()["error"]["field"] == "body"
    assert web.post(IMPORTS, content=b" " * (MAX_BODY + 1)).status_code == 413
    assert len(shop.team.threads()) == 1


def forged(web, change):
    document = web.get("/api/threads/t/export").json()
    change(document["records"])
    content = {name: document[name] for name in ("thread", "records", "blobs")}
    data = json.dumps(document | {"checksum": export._checksum(content)})
    return web.post(IMPORTS, params={"thread_id": "copy"}, content=data).raise_for_status()


def decide_the_card(records, **decision):
    card = next(record for record in records if record["kind"] == "requirement")
    records.append(card | {"kind": "decision", "body": {"id": card["body"]["id"], **decision}})


@pytest.mark.parametrize(
    ("task", "decision", "kind"),
    [
        ("refund", {"action": "approve"}, "approval"),
        ("ship", {"action": "answer", "value": {"street": "Elm", "floor": 1}}, "input"),
        ("loop", {"action": "extend", "value": {"steps": 1000}}, "limit"),
    ],
)
def test_an_import_brings_no_decision_and_no_limits(serve, shop, task, decision, kind):
    web = serve(shop.team.replace(limits=Limits(steps=3)))
    web.run(task, thread_id="t")

    def change(records):
        decide_the_card(records, **decision)
        endless = dict.fromkeys(("steps", "handoffs", "tokens", "parallel", "cost"))
        records[0]["body"]["limits"] = endless | {"per": "run", "on_limit": "pause"}

    forged(web, change)
    [asked] = web.run(None, thread_id="copy")["requirements"]
    assert (asked["kind"], shop.refunds) == (kind, [])
    assert asked["arguments"].get("limit", 3) == 3


def test_an_import_cannot_ask_for_a_guarded_call_to_be_made_outside(serve):
    wire = tool(lambda: None, name="wire", external=True, approval=True)
    model = ScriptedModel([call("wire")])
    web = serve(Team("shop", [Agent("a", tools=[wire])], mode="swarm", model=model))
    web.run("Go", thread_id="t")

    def change(records):
        card = next(record for record in records if record["kind"] == "requirement")
        card["body"]["kind"] = "external"

    forged(web, change)
    assert web.get("/api/threads/copy").json()["requirements"] == []
    assert web.run(None, thread_id="copy")["requirements"][0]["kind"] == "approval"


def test_an_import_brings_no_checkpoints_of_a_members_graph(serve):
    ran = []

    def confirm(state):
        ran.append("began")
        return {"messages": [("ai", interrupt("Pay?"))]}

    graph = StateGraph(MessagesState).add_node(confirm).set_entry_point("confirm")
    web = serve(Team("shop", [graph.compile(name="payer")], mode="pipeline"))
    web.run("Go", thread_id="t")
    forged(web, lambda records: decide_the_card(records, action="answer", value="Yes."))
    records = web.get("/api/threads/copy/export").json()["records"]
    assert not [record for record in records if "note" in record["body"]]
    [asked] = web.run(None, thread_id="copy")["requirements"]
    assert (asked["kind"], ran) == ("uncertain", ["began"])


def test_a_fork_is_found_exported_and_imported_on_either_store(serve, shop, any_store):
    team = shop.team.replace(store=any_store)
    team.run("find", thread_id="t")
    team.thread("t").fork(1, thread_id="child")
    web = serve(team)
    assert "Its forks" in web.get(f"{THREAD}/debug").text
    assert "Its original" in web.get("/teams/shop/threads/child/debug").text
    made = web.post(IMPORTS, content=web.get("/api/threads/child/export").content).json()
    assert web.run(None, thread_id=made["id"])["content"] == "In short: Order 17 cost 40."
