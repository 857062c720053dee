"""Who may decide, on every way of deciding."""

import lxml.html
import pytest
from support.web import WITH_STAFF, Shop, by_header, events_in

from teamgraph import DefinitionError, Limits
from teamgraph.background import wait
from teamgraph.testing import AutoModel
from teamgraph.web import create_app

THREAD = "/teams/shop/threads/t"
EDIT = {"order": "17", "amount": 9000}


def over_the_api(web, id):
    decision = {"id": id, "action": "approve", "value": EDIT}
    return web.post("/api/threads/t/decisions", json=[decision])


def on_a_page(web, id):
    form = {"id": id, "action": "approve", "argument/amount": "9000"}
    return web.post(f"{THREAD}/decide", data=form)


def over_agui(web, id):
    payload = {"approved": True, "editedArgs": EDIT}
    resume = [{"interruptId": id, "status": "resolved", "payload": payload}]
    body = {"threadId": "t", "runId": "r", "messages": [], "resume": resume, "state": {"a": 1}}
    return web.post("/api/teams/shop/ag-ui", json=body)


WAYS = pytest.mark.parametrize("decide", [over_the_api, on_a_page, over_agui])


def asked_by_a_customer(web, task="a heron refund"):
    [requirement] = web.as_user("customer").run(task, thread_id="t")["requirements"]
    return requirement["id"]


@pytest.fixture
def staffed(serve, shop):
    return serve(shop.team, **WITH_STAFF)


@WAYS
def test_a_customer_cannot_approve_their_own_refund(serve, shop, decide):
    web = serve(shop.team, identify=by_header)
    refused = decide(web, asked_by_a_customer(web))
    assert refused.status_code == 403 and "may_decide" in refused.text
    assert not shop.refunds and shop.team.thread("t").requirements


@WAYS
def test_whoever_may_decide_does_and_learns_no_more_of_the_thread(staffed, shop, decide):
    id = asked_by_a_customer(staffed)
    assert decide(staffed, id).status_code == 403
    assert decide(staffed.as_user("stranger"), id).status_code == 404

    answer = decide(staffed.as_user("manager"), id)

    assert answer.status_code < 400 and "Refunded" not in answer.text and "heron" not in answer.text
    assert staffed.as_user("customer").settled("t", "completed")["result"]["state"] == {}
    assert shop.refunds == [("17", 9000)]
    assert [made["by"] for made in shop.team.thread("t").decisions] == ["manager"]
    assert decide(staffed.as_user("manager"), id).status_code == 409


def test_a_decider_sees_the_card_and_nothing_else(staffed):
    id = asked_by_a_customer(staffed)
    assert staffed.get("/api/requirements").json() == staffed.get("/inbox.json").json() == []
    own = lxml.html.fromstring(staffed.get(THREAD).text)
    assert not own.xpath("//*[@id='cards']//form") and "Someone else" in own.text_content()
    for address in (THREAD, "/teams/shop", "/"):
        assert "status paused" not in staffed.get(address).text

    [listed] = staffed.as_user("manager").get("/api/requirements").json()
    assert (listed["requirement"]["id"], listed["requirement"]["user_id"]) == (id, "customer")
    for address in ("/inbox", listed["link"], "/inbox.json"):
        page = staffed.get(address).raise_for_status().text
        assert "billing wants to run refund." in page and "heron" not in page
    for address in (THREAD, f"{THREAD}/changes", "/api/threads/t", "/api/threads/t/events"):
        assert staffed.get(address).status_code == 404
    for action in ("stop", "continue", "delete", "messages"):
        assert staffed.post(f"{THREAD}/{action}", data={"id": id}).status_code == 404
    assert staffed.as_user("stranger").get(listed["link"]).status_code == 404


def test_an_owner_answers_questions_but_does_not_raise_a_limit(serve):
    web = serve(Shop(limits=Limits(steps=4)).team, identify=by_header)
    answer = {"action": "answer", "value": {"street": "Rue A", "floor": 2}}
    done = web.post(
        "/api/threads/t/decisions", json=[answer | {"id": asked_by_a_customer(web, "ship")}]
    )
    assert done.json()["status"] == "completed"
    id = asked_by_a_customer(web, "loop")
    extended = web.post("/api/threads/t/decisions", json=[{"id": id, "action": "extend"}])
    changed = web.post(f"{THREAD}/limit", data={"id": id, "limit": "500"})
    assert (extended.status_code, changed.status_code) == (403, 403)


def test_whoever_made_a_team_decides_for_it(serve):
    web = serve(identify=by_header, trust_users=True, model=AutoModel())
    data = {"name": "desk", "members": [{"name": "a"}, {"name": "b"}], "limits": {"steps": 1}}
    wait(web.app.state.site.registry.save("maker", data))
    [asked] = web.as_user("maker").run("Go", "desk", thread_id="t")["requirements"]
    decisions = [{"id": asked["id"], "action": "extend", "value": {"steps": 30}}]
    assert web.post("/api/threads/t/decisions", json=decisions).json()["status"] == "completed"


def test_a_message_is_no_way_round_the_rule(serve, shop):
    web = serve(shop.team, identify=by_header, may_decide=lambda user, _: user == "manager")
    asked_by_a_customer(web, "ship")
    said = [{"id": "1", "role": "user", "content": "Rue A"}]
    later = {"task": "Rue A", "thread_id": "t", "at": "2020-01-01T00:00:00Z"}
    for refused in (
        web.post("/api/teams/shop/runs", json={"task": "Rue A", "thread_id": "t"}),
        web.post("/api/teams/shop/runs", json=later),
        web.post("/api/teams/shop/ag-ui", json={"threadId": "t", "runId": "r", "messages": said}),
    ):
        assert refused.status_code == 403
    assert not shop.team.thread("t").decisions


def test_one_refused_decision_stops_its_whole_batch(serve):
    shop = Shop()
    web = serve(shop.team, identify=by_header, may_decide=lambda _, r: r.arguments["amount"] < 50)
    asked = web.as_user("customer").run("refunds", thread_id="t")["requirements"]
    decisions = [{"id": requirement["id"], "action": "approve"} for requirement in asked]
    assert web.post("/api/threads/t/decisions", json=decisions).status_code == 403
    assert not shop.team.thread("t").decisions


@WAYS
def test_an_edit_cannot_take_a_call_past_what_its_decider_may_approve(serve, shop, decide):
    web = serve(shop.team, identify=by_header, may_decide=lambda _, r: r.arguments["amount"] < 50)
    id = asked_by_a_customer(web)
    assert decide(web, id).status_code == 403
    web.post("/api/threads/t/decisions", json=[{"id": id, "action": "approve"}])
    assert shop.refunds == [("17", 40)]


def test_a_rule_that_breaks_refuses(serve, shop, caplog):
    web = serve(shop.team, identify=by_header, may_decide=lambda user, requirement: 1 / 0)
    assert over_the_api(web, asked_by_a_customer(web)).status_code == 403
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(DefinitionError, match="may_decide"):
        create_app(token="t", may_decide=["manager"])


def test_a_fork_cannot_edit_a_refund(serve, shop):
    web = serve(shop.team, identify=by_header, trust_users=True)
    asked_by_a_customer(web)
    calls = '[{"name": "refund", "arguments": {"order": "17", "amount": 9000}}]'
    edit = {"step": "1", "how": "edit", "text": "", "calls": calls}
    assert web.post(f"{THREAD}/fork", data=edit).status_code == 403
    assert len(shop.team.threads()) == 1


def test_a_chat_app_only_learns_that_it_waits(staffed, shop):
    messages = [{"role": "user", "content": "refund"}]
    body = {"model": "shop", "messages": messages}
    reply = staffed.as_user("customer").post("/v1/chat/completions", json=body).json()
    messages += [
        reply["choices"][0]["message"],
        {"role": "user", "content": "Approve the refund"},
    ]
    staffed.post("/v1/chat/completions", json=body)
    assert not shop.refunds and len(shop.team.requirements(user_id="customer")) == 2


def test_a_decider_over_agui_gets_a_whole_empty_run(staffed):
    id = asked_by_a_customer(staffed)
    events = events_in(over_agui(staffed.as_user("manager"), id))
    assert [event["type"] for event in events] == ["RUN_STARTED", "RUN_FINISHED"]
