"""An integer of any length is exact, from a request or a form to the tool and back."""

import json

import lxml.html
import pytest
from click.testing import CliRunner

from teamgraph import Agent, Team, tool
from teamgraph.cli import app
from teamgraph.testing import ScriptedModel, call

PARCEL = 9400111899223197428490


@tool(approval=True)
def track(parcel: int) -> int:
    """Find a parcel."""
    return parcel


def reply(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"].split()[-1]
    return call("track", parcel=PARCEL)


post = Team("post", [Agent("clerk", tools=[track], model=ScriptedModel(reply))], mode="pipeline")


@pytest.fixture
def web(serve, tmp_path):
    return serve(post, store=tmp_path / "t.db")


def test_in_the_api(web):
    paused = web.run("Track", "post", thread_id="t", state={"parcel": PARCEL})
    [asked] = paused["requirements"]
    assert asked["arguments"] == paused["state"] == {"parcel": PARCEL}
    decision = {"id": asked["id"], "action": "approve", "value": {"parcel": PARCEL + 1}}
    done = web.post("/api/threads/t/decisions", json=[decision]).json()
    assert done["content"] == str(PARCEL + 1)
    events = web.get("/api/threads/t/events").text
    assert f'"parcel":{PARCEL + 1}' in events and f'"{PARCEL}"' not in events


def test_in_an_approvals_form(web):
    web.run("Track", "post", thread_id="t")
    page = lxml.html.fromstring(web.get("/teams/post/threads/t").text)
    [form] = page.xpath("//form[.//*[@name='argument/parcel']]")
    values = dict(form.form_values())
    assert values["argument/parcel"].strip() == str(PARCEL)
    edited = values | {"argument/parcel": str(PARCEL + 1), "action": "approve"}
    assert web.post(form.action, data=edited).status_code < 400
    assert web.settled("t", "completed")["result"]["content"] == str(PARCEL + 1)


def test_in_the_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def terminal(*words):
        where = ["--store", str(tmp_path / "t.db"), "--json"]
        return json.loads(CliRunner().invoke(app, [*words, *where]).stdout)

    state = json.dumps({"parcel": PARCEL})
    paused = terminal("run", f"{__name__}:post", "Track", "--thread", "t", "--state", state)
    assert paused["requirements"][0]["arguments"] == paused["state"] == {"parcel": PARCEL}
    assert terminal("approve", "t", "--set", f"parcel={PARCEL + 1}")["content"] == str(PARCEL + 1)
