import base64
import json
from urllib.parse import quote

import jsonschema
import openapi_spec_validator
import pytest
from support.web import Haltingly, Shop, events_in, until

from teamgraph import Agent
from teamgraph.web import api

SSE = {"Accept": "text/event-stream"}


def approve(result, **more):
    return [{"id": r["id"], "action": "approve", **more} for r in result["requirements"]]


def test_a_run_returns_its_result_and_a_thread_keeps_it(web, shop):
    result = web.run("find", thread_id="t1", state={"basket": 2})
    assert result == shop.team.thread("t1").result.to_dict()
    assert (result["content"], result["state"]) == ("In short: Order 17 cost 40.", {"basket": 2})
    thread = web.get("/api/threads/t1").json()
    assert (thread["status"], thread["result"]) == ("completed", result)
    assert [t["id"] for t in web.get("/api/teams/shop/threads").json()] == ["t1"]


def test_a_repeated_run_id_pays_once(web, shop):
    assert web.run("find", run_id="r1") == web.run("find", run_id="r1")
    assert len(shop.model.requests) == 4


def test_a_decision_is_taken_once(web, shop):
    decisions = approve(web.run("refund", thread_id="t"), value={"order": "17", "amount": 5})
    refused = web.post("/api/teams/shop/runs", json={"task": "more", "thread_id": "t"})
    assert (refused.status_code, refused.json()["error"]["type"]) == (409, "ThreadPaused")
    assert "resume()" not in refused.text
    done = web.post("/api/threads/t/decisions", json=decisions)
    assert done.json()["content"] == "In short: " + done.json()["member_responses"][0]["content"]
    again = web.post("/api/threads/t/decisions", json=decisions)
    assert (again.status_code, again.json()["error"]["type"]) == (409, "StaleDecision")
    assert shop.refunds == [("17", 5)]


def test_a_run_outlives_its_caller_and_a_reader_picks_up_where_it_left(web, shop):
    body = {"task": "count", "thread_id": "t"}
    with web.stream("POST", "/api/teams/shop/runs", json=body, headers=SSE) as response:
        seen = []
        for event in events_in(response):
            if seen.append(event) or event["type"] == "tool_started":
                break
    busy = web.post("/api/teams/shop/runs", json=body)
    assert (busy.status_code, busy.json()["error"]["type"]) == (409, "ThreadBusy")
    last = {"Last-Event-ID": str(seen[-1]["seq"])}
    with web.stream("GET", "/api/threads/t/events", headers=last) as response:
        shop.gate.is_open = True
        seen += events_in(response)
    stored = [event.seq for event in shop.team.thread("t").events()]
    assert [e["seq"] for e in seen if e["type"] not in ("content", "discarded")] == stored
    assert seen[-1]["result"]["content"] == "In short: All there."


def test_a_decision_is_taken_while_another_member_works(serve):
    shop = Shop()
    billing = shop.team.members[0]
    slow = Agent("slow", model=Haltingly(["Soon|."], shop.gate))
    web = serve(shop.team.replace(members=[billing, slow], mode="broadcast", lead=Agent("boss")))
    web.post("/new", data={"team": "shop", "text": "refund"})
    [thread] = web.get("/api/teams/shop/threads").json()
    [card] = until(lambda: web.get("/inbox.json").json())
    decide = f"/teams/shop/threads/{thread['id']}/decide"
    assert web.post(decide, data={"id": card["id"], "action": "approve"}).status_code == 303
    assert web.post(decide, data={"id": card["id"], "action": "approve"}).status_code == 409
    assert until(lambda: shop.refunds) and web.settled(thread["id"], "running")
    shop.gate.is_open = True
    web.settled(thread["id"], "completed")


def test_a_stream_can_keep_to_the_answer(web):
    response = web.post(
        "/api/teams/shop/runs?events=content", json={"task": "find", "stream": True}
    )
    *pieces, last = events_in(response)
    assert "".join(piece["content"] for piece in pieces) == last["result"]["content"]
    assert f"id: {last['seq']}\nevent: run_completed\n" in response.text


def test_cancel_and_go_on(web, shop):
    web.run("refund", thread_id="t")
    assert web.post("/api/threads/t/cancel").json() == {"cancelled": True}
    assert web.post("/api/threads/t/cancel", json={"graceful": True}).json() == {"cancelled": False}
    assert web.get("/api/threads/t").json()["requirements"] == []
    assert web.run(None, thread_id="t")["status"] == "paused"


def test_a_failed_run_is_never_a_success(web):
    response = web.post("/api/teams/shop/runs", json={"task": "crash", "thread_id": "t"})
    assert (response.status_code, response.json()["error"]["thread_id"]) == (502, "t")
    assert "provider is down" in web.get("/api/threads/t").json()["error"]
    streamed = web.post("/api/teams/shop/runs", json={"task": None, "thread_id": "t"}, headers=SSE)
    assert list(events_in(streamed))[-1]["type"] == "run_failed"


def test_files_and_schemas_reach_the_run(web, shop):
    files = [{"name": "note.txt", "data": base64.b64encode(b"the note").decode()}]
    web.run("say hello", files=files)
    assert b"the note" in shop.model.requests[0].files.values()
    assert web.run('say {"a": 1}', output_schema={"type": "object"})["output"] == {"a": 1}
    tree = {"$defs": {"n": {"type": "array", "items": {"$ref": "#/$defs/n"}}}}
    tree |= {"type": "object", "properties": {"$ref": {"$ref": "#/$defs/n"}}}
    assert web.run('say {"$ref": [[]]}', output_schema=tree)["output"] == {"$ref": [[]]}


@pytest.mark.parametrize("name", ["a/b", "50%2F50", "été ?#", "x/events"])
def test_any_name_has_an_address(serve, name):
    web, quoted = serve(Shop(name=name).team), quote(name, safe="")
    web.run("say hi", team=quoted, thread_id=name)
    assert web.get(f"/api/threads/{quoted}").json()["id"] == name
    assert web.get(f"/threads/{quoted}", follow_redirects=True).status_code == 200


def test_one_id_in_two_stores_needs_the_team(serve):
    web = serve(Shop().team, Shop(name="other").team)
    for team in ("shop", "other"):
        web.run(f"say {team}", team=team, thread_id="t")
    assert web.get("/api/threads/t").json()["error"]["field"] == "team"
    assert web.get("/api/threads/t?team=other").json()["result"]["content"] == "other"


def test_a_bad_request_names_its_field(web):
    runs, decisions = "/api/teams/shop/runs", "/api/threads/t/decisions"
    waiting = web.run("refund", thread_id="t")
    unusable = [{"items": {"$ref": to}} for to in ("#/nowhere", "#/items", f"{web.url}/schema")]
    odd_part = {"role": "user", "content": [{"type": []}]}
    for path, body, status, field in [
        (runs, {}, 400, "task"),
        (runs, {"task": 3}, 400, "task"),
        (runs, {"task": "  "}, 400, "task"),
        (runs, {"task": None}, 400, "task"),
        (runs, {"task": approve(waiting), "thread_id": "t"}, 400, "task[0].role"),
        (runs, {"task": "x", "thread": "t"}, 400, "thread"),
        (runs, {"task": "x", "thread_id": "a\nb"}, 400, "thread_id"),
        (runs, {"task": "x", "files": ["README.md"]}, 400, "files[0]"),
        (runs, {"task": "x", "files": [{"name": "a.txt", "data": ""}]}, 400, "files"),
        (runs, {"task": "x", "output_schema": {"type": "thing"}}, 400, "output_schema"),
        *((runs, {"task": "x", "output_schema": s}, 400, "output_schema") for s in unusable),
        (runs, {"task": "x", "thread_id": ".."}, 400, "thread_id"),
        (runs, {"task": [{"role": "user", "content": ""}]}, 400, "task"),
        (runs, {"task": [odd_part]}, 400, "task[0].content[0].type"),
        (runs, {"task": "x", "state": [1]}, 400, "state"),
        (runs, [], 400, "body"),
        (f"{runs}?events=some", {"task": "x"}, 400, "events"),
        ("/api/teams/shpo/runs", {"task": "x"}, 404, "team"),
        (decisions, [], 400, "body"),
        (decisions, [{"id": "x", "action": "allow"}], 400, "[0].action"),
        (decisions, approve(waiting, value={"amount": "much"}), 400, "decisions"),
        ("/api/threads/none/cancel", {}, 404, None),
    ]:
        response = web.post(path, json=body)
        assert (response.status_code, response.json()["error"]["field"]) == (status, field), body
    for content in (b"{", b"\xff", b"[" * 5000):
        assert web.post(runs, content=content).json()["error"]["field"] == "body"
    late = web.get("/api/threads/t/events", headers={"Last-Event-ID": "x"})
    assert (late.status_code, late.json()["error"]["field"]) == (400, "Last-Event-ID")
    assert len(web.get("/api/teams/shop/threads").json()) == 1


def test_the_openapi_document_is_valid_whole_and_true(web):
    document = web.get("/openapi.json").json()
    openapi_spec_validator.validate(document)
    routes = {route.path.replace("{thread}", "{id}") for route in api.ROUTES}
    assert routes - {"/openapi.json"} == document["paths"].keys()
    paused = web.run("refund", thread_id="t")
    for method, path, body in [
        ("get", "/api/teams", None),
        ("post", "/api/teams/{team}/runs", {"task": "refund"}),
        ("post", "/api/teams/{team}/runs", {}),
        ("get", "/api/threads/{id}", None),
        ("post", "/api/threads/{id}/decisions", approve(paused)),
        ("get", "/api/teams/{team}/threads", None),
        ("post", "/api/threads/{id}/cancel", {}),
    ]:
        response = web.request(method, path.format(team="shop", id="t"), json=body)
        described = document["paths"][path][method]["responses"]
        content = described["200" if response.is_success else "4XX"]["content"]
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        jsonschema.validate(response.json(), schema)


def test_the_openapi_document_describes_each_event(web):
    components = web.get("/openapi.json").json()["components"]
    result = components["schemas"]["RunEnded"]["properties"]["result"]
    assert result["$ref"] == "#/components/schemas/RunResult"
    assert ">>>" not in components["schemas"]["Requirement"]["description"]
    paused = web.run("refund", thread_id="t")
    web.post("/api/threads/t/decisions", json=approve(paused))

    lines = web.get("/api/threads/t/events").text.splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]

    assert {"requirement", "run_continued", "run_completed"} <= {event["type"] for event in events}
    schema = jsonschema.Draft202012Validator(
        components["schemas"]["Event"] | {"components": components}
    )
    assert all(map(schema.is_valid, events))
    assert not schema.is_valid(events[0] | {"task": None})


def test_one_server_decides_what_another_began(serve, any_store):
    shops = [Shop(), Shop()]
    one, other = (serve(shop.team, store=any_store) for shop in shops)
    paused = one.run("refund", thread_id="t")
    assert (
        other.post("/api/threads/t/decisions", json=approve(paused)).json()["status"] == "completed"
    )
    assert until(lambda: one.get("/api/threads/t").json()["result"]["status"] == "completed")
    assert [shop.refunds for shop in shops] == [[], [("17", 40)]]
