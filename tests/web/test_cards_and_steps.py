"""The debugger on steps with no output, and cards that take a secret."""

import lxml.html

from teamgraph import Agent, Hooks, Team, tool
from teamgraph.testing import ScriptedModel, call

THREAD = "/teams/shop/threads/t"


def test_a_hook_that_returned_none_is_shown_forked_and_compared(serve):
    hooks, model = Hooks(post=[lambda ctx, text: None]), ScriptedModel(["Hi."])
    team = Team("shop", [Agent("a")], mode="swarm", model=model, hooks=hooks)
    web = serve(team)
    web.run("Go", thread_id="t")
    assert "Nothing." in web.get(f"{THREAD}/debug?step=1").raise_for_status().text
    web.post(f"{THREAD}/fork", data={"step": "1", "how": "edit", "text": ""})
    fork = team.threads()[0]
    assert web.settled(fork.id, "completed")["result"]["content"] == "Hi."
    assert "gave the same" in web.get(f"{THREAD}/compare?with={fork.id}").text


def test_a_secret_number_is_typed_unseen_and_shown_nowhere(serve):
    @tool(user_input=["code"], category="password")
    def unlock(code: int) -> str:
        return f"{code} is {'right' if code == 918273 else 'wrong'}"

    model = ScriptedModel([call("unlock"), "Done."])
    web = serve(Team("shop", [Agent("a", tools=[unlock])], mode="swarm", model=model))
    web.run("Go", thread_id="t")
    [form] = lxml.html.fromstring(web.get(THREAD).text).xpath("//*[@id='cards']//form")
    assert form.inputs["field.code"].type == "password"
    typed = {"field.code": "918273", "action": "answer"}
    web.post(f"{THREAD}/decide", data=dict(form.form_values()) | typed)
    [asked] = web.settled("t", "paused")["requirements"]
    web.post("/api/threads/t/decisions", json=[{"id": asked["id"], "action": "approve"}])
    assert "is right" in web.get(THREAD).text
    for address in THREAD, f"{THREAD}/debug?step=1", "/api/threads/t", "/api/threads/t/events":
        assert "918273" not in web.get(address).raise_for_status().text
